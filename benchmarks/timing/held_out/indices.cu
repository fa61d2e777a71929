// Histograms, gathers, sparse work, searching and sorting.
#include "../common.cuh"

KERNEL levels_direct(const int* x, int* bins) { atomicAdd(bins + x[TID], 1); }
KERNEL levels_privatised(const int* x, int* bins, int n) {
  __shared__ int s[1024];
  for (int i = threadIdx.x; i < 1024; i += blockDim.x) s[i] = 0;
  __syncthreads();
  for (int i = TID; i < n; i += THREADS) atomicAdd(s + x[i], 1);
  __syncthreads();
  for (int i = threadIdx.x; i < 1024; i += blockDim.x) atomicAdd(bins + i, s[i]);
}
KERNEL scatter_maximum(const int* at, const int* x, int* y) { atomicMax(y + at[TID], x[TID]); }
KERNEL fetch_embeddings(const int* ids, const float* table, float* y, int c) { y[TID] = table[ids[TID / c] * c + TID % c]; }
KERNEL edge_differences(const int* from, const int* to, const float* x, float* y) { y[TID] = x[to[TID]] - x[from[TID]]; }
template <int LANES> __device__ void sparse_row(const int* starts, const int* columns, const float* a, const float* x, float* y) {
  int row = TID / LANES, lane = TID % LANES;
  float s = 0;
  for (int i = starts[row] + lane; i < starts[row + 1]; i += LANES) s += a[i] * x[columns[i]];
  for (int d = LANES / 2; d; d /= 2) s += __shfl_down_sync(~0u, s, d, LANES);
  if (lane == 0) y[row] = s;
}
KERNEL csr_one_lane(const int* s, const int* c, const float* a, const float* x, float* y) { sparse_row<1>(s, c, a, x, y); }
KERNEL csr_four_lanes(const int* s, const int* c, const float* a, const float* x, float* y) { sparse_row<4>(s, c, a, x, y); }
KERNEL insertion_points(const int* keys, const int* queries, int* y, int n) {
  int low = 0, q = queries[TID];
  while (low < n) {
    int middle = (low + n) / 2;
    if (keys[middle] < q) low = middle + 1;
    else n = middle;
  }
  y[TID] = low;
}
KERNEL sort_tiles_512(const float* x, float* y) {
  __shared__ float s[512];
  int t = threadIdx.x;
  s[t] = x[TID];
  __syncthreads();
  for (int k = 2; k <= 512; k *= 2)
    for (int j = k / 2; j; j /= 2) {
      if ((t ^ j) > t) {
        float a = s[t], b = s[t ^ j];
        if ((a > b) == !(t & k)) s[t] = b, s[t ^ j] = a;
      }
      __syncthreads();
    }
  y[TID] = s[t];
}
// Shell sort in a local array.
KERNEL quartile_range(const float* x, float* y, int count) {
  float v[24];
  for (int i = 0; i < count; i++) v[i] = x[i * THREADS + TID];
  for (int gap = count / 2; gap; gap /= 2)
    for (int i = gap; i < count; i++) {
      float key = v[i];
      int j = i;
      for (; j >= gap && v[j - gap] > key; j -= gap) v[j] = v[j - gap];
      v[j] = key;
    }
  y[TID] = v[3 * count / 4] - v[count / 4];
}
