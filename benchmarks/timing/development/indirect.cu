// Gathers, scatters and sparse work.
#include "../common.cuh"

// Copy pages of a cache, in the order that a table gives.
KERNEL gather_pages_half(const half* cache, const int* table, half* out, int page) {
  out[TID] = cache[table[TID / page] * page + TID % page];
}
KERNEL gather_pages_packed(const uint4* cache, const int* table, uint4* out, int page) {
  int pieces = page / 8, from = table[blockIdx.x] * pieces;
  for (int i = threadIdx.x; i < pieces; i += blockDim.x) out[blockIdx.x * pieces + i] = cache[from + i];
}

// A CSR matrix times a dense one that is 32 wide. A warp makes one row.
KERNEL spmm_direct(const int* starts, const int* columns, const float* values, const float* b, float* c) {
  int row = TID / 32, lane = threadIdx.x % 32;
  float sum = 0;
  for (int e = starts[row]; e < starts[row + 1]; e++) sum += values[e] * b[columns[e] * 32 + lane];
  c[TID] = sum;
}
// The lanes fetch 32 entries at once and pass them round.
KERNEL spmm_shuffled(const int* starts, const int* columns, const float* values, const float* b, float* c) {
  int row = TID / 32, lane = threadIdx.x % 32, end = starts[row + 1];
  float sum = 0;
  for (int first = starts[row]; first < end; first += 32) {
    int column = first + lane < end ? columns[first + lane] : 0;
    float value = first + lane < end ? values[first + lane] : 0.0f;
    for (int i = 0; i < min(32, end - first); i++) sum += __shfl_sync(~0u, value, i) * b[__shfl_sync(~0u, column, i) * 32 + lane];
  }
  c[TID] = sum;
}

// Add each triangle's normal to its three corners.
KERNEL vertex_normals(const float3* vertices, const int3* triangles, float* normals) {
  int3 t = triangles[TID];
  float3 a = vertices[t.x], b = vertices[t.y], c = vertices[t.z];
  float3 u = {b.x - a.x, b.y - a.y, b.z - a.z}, v = {c.x - a.x, c.y - a.y, c.z - a.z};
  int corners[] = {t.x, t.y, t.z};
  for (int corner : corners) {
    atomicAdd(normals + 3 * corner, u.y * v.z - u.z * v.y);
    atomicAdd(normals + 3 * corner + 1, u.z * v.x - u.x * v.z);
    atomicAdd(normals + 3 * corner + 2, u.x * v.y - u.y * v.x);
  }
}

// Four-bit codes name entries of a small book, and every 64 share a scale.
__constant__ float code_book[16];
KERNEL decode_nibbles_constant(const unsigned char* codes, const float* scales, half2* y) {
  int pair = codes[TID];
  float scale = scales[TID / 32];
  y[TID] = __floats2half2_rn(scale * code_book[pair & 15], scale * code_book[pair >> 4]);
}
KERNEL decode_nibbles_shared(const unsigned char* codes, const float* scales, uint4* y) {
  __shared__ float book[16];
  if (threadIdx.x < 16) book[threadIdx.x] = code_book[threadIdx.x];
  __syncthreads();
  unsigned word = ((const unsigned*)codes)[TID];
  float scale = scales[TID / 8];
  uint4 packed;
  for (int i = 0; i < 4; i++, word >>= 8) ((half2*)&packed)[i] = __floats2half2_rn(scale * book[word & 15], scale * book[word >> 4 & 15]);
  y[TID] = packed;
}

// Find each energy in a sorted grid, and interpolate the four cross sections on either side.
KERNEL cross_sections(const int* grid, const float4* sections, const int* energies, float* totals, int n) {
  int energy = energies[TID], low = 0, high = n - 1;
  while (high - low > 1) {
    int middle = (low + high) / 2;
    if (grid[middle] > energy) high = middle;
    else low = middle;
  }
  float4 a = sections[low], b = sections[high];
  float f = float(energy - grid[low]) / (grid[high] - grid[low] + 1);
  totals[TID] = (1 - f) * (a.x + a.y + a.z + a.w) + f * (b.x + b.y + b.z + b.w);
}
