// Sparse matrices, graphs, scattered addresses and atomics.
#include "../common.cuh"

// Every row has `each` entries. ELL stores them by columns, and COO by rows.
KERNEL spmv_ell(const int* columns, const float* values, const float* x, float* y, int each) {
  float sum = 0;
  for (int k = 0; k < each; k++) sum += values[k * THREADS + TID] * x[columns[k * THREADS + TID]];
  y[TID] = sum;
}
KERNEL spmv_coo(const int* rows, const int* columns, const float* values, const float* x, float* y) {
  atomicAdd(y + rows[TID], values[TID] * x[columns[TID]]);
}

KERNEL breadth_first_step(const int* starts, const int* neighbours, const int* levels, int* reached, int level) {
  if (levels[TID] != level) return;
  for (int edge = starts[TID]; edge < starts[TID + 1]; edge++)
    if (levels[neighbours[edge]] > level) reached[neighbours[edge]] = 1;
}

KERNEL embedding_gradient(const float* gradient, const int* tokens, float* table, int width) {
  for (int i = threadIdx.x; i < width; i += blockDim.x)
    atomicAdd(table + tokens[blockIdx.x] * width + i, gradient[blockIdx.x * width + i]);
}
KERNEL reverse_bits(const float2* x, float2* y, int bits) { y[TID] = x[__brev(TID) >> (32 - bits)]; }

template <bool INTERLEAVED> __device__ void count_letters(const unsigned char* text, unsigned* counts, int each) {
  __shared__ unsigned mine[26];
  if (threadIdx.x < 26) mine[threadIdx.x] = 0;
  __syncthreads();
  for (int i = 0; i < each; i++) {
    int letter = text[INTERLEAVED ? i * THREADS + TID : TID * each + i] - 'a';
    if (letter >= 0 && letter < 26) atomicAdd(mine + letter, 1);
  }
  __syncthreads();
  if (threadIdx.x < 26) atomicAdd(counts + threadIdx.x, mine[threadIdx.x]);
}
KERNEL letters_contiguous(const unsigned char* text, unsigned* counts, int each) { count_letters<false>(text, counts, each); }
KERNEL letters_interleaved(const unsigned char* text, unsigned* counts, int each) { count_letters<true>(text, counts, each); }

__device__ int nearest_centre(const float* point, int stride, const float* centres, int count, int features) {
  float least = 1e30f;
  int nearest = 0;
  for (int c = 0; c < count; c++) {
    float distance = 0;
    for (int f = 0; f < features; f++) {
      float d = point[f * stride] - centres[c * features + f];
      distance += d * d;
    }
    if (distance < least) least = distance, nearest = c;
  }
  return nearest;
}
KERNEL k_means_by_points(const float* points, const float* centres, int* labels, int count, int features) {
  labels[TID] = nearest_centre(points + TID * features, 1, centres, count, features);
}
KERNEL k_means_by_features(const float* points, const float* centres, int* labels, int count, int features) {
  labels[TID] = nearest_centre(points + TID, THREADS, centres, count, features);
}
