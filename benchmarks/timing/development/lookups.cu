// Gathers, sparse products and searches.
#include "../common.cuh"

// A bag is the sum of `each` table rows of 64 floats.
KERNEL bag_sum_thread(const float* table, const int* ids, float* bags, int each) {
  for (int c = 0; c < 64; c++) {
    float sum = 0;
    for (int i = 0; i < each; i++) sum += table[ids[TID * each + i] * 64 + c];
    bags[TID * 64 + c] = sum;
  }
}
KERNEL bag_sum_half_warp(const float4* __restrict__ table, const int* __restrict__ ids, float4* bags, int each) {
  float4 sum = {};
  for (int i = 0; i < each; i++) {
    float4 v = table[ids[TID / 16 * each + i] * 16 + TID % 16];
    sum = {sum.x + v.x, sum.y + v.y, sum.z + v.z, sum.w + v.w};
  }
  bags[TID] = sum;
}

// A warp makes one entry of a product that is wanted only at given places.
KERNEL sampled_product(const int* rows, const int* columns, const float* a, const float* b, float* values, int depth) {
  int entry = TID / 32, row = rows[entry], column = columns[entry];
  float sum = 0;
  for (int k = threadIdx.x % 32; k < depth; k += 32) sum += a[row * depth + k] * b[column * depth + k];
  sum = warp_sum(sum);
  if (threadIdx.x % 32 == 0) values[entry] = sum;
}

// A sparse matrix of 4 by 4 blocks times a vector. Four threads share a row of blocks.
KERNEL block_sparse_f64(const int* starts, const int* columns, const double* blocks, const double* x, double* y) {
  int row = TID / 4, within = TID % 4;
  double sum = 0;
  for (int b = starts[row]; b < starts[row + 1]; b++)
    for (int j = 0; j < 4; j++) sum += blocks[b * 16 + within * 4 + j] * x[columns[b] * 4 + j];
  y[TID] = sum;
}

// Which of 256 ranges a value falls in.
__constant__ int range_ends[255];
KERNEL bucket_by_scanning(const int* x, unsigned char* buckets) {
  int v = x[TID], bucket = 0;
  while (bucket < 255 && range_ends[bucket] <= v) bucket++;
  buckets[TID] = bucket;
}
KERNEL bucket_by_halving(const int* x, const int* ends, unsigned char* buckets, int n) {
  __shared__ int staged[255];
  for (int i = threadIdx.x; i < 255; i += blockDim.x) staged[i] = ends[i];
  __syncthreads();
  for (int i = TID; i < n; i += THREADS) {
    int v = x[i], bucket = 0;
    for (int step = 128; step; step /= 2) bucket += staged[bucket + step - 1] <= v ? step : 0;
    buckets[i] = bucket;
  }
}

// A depth-first walk, with a stack, of a full binary tree. It enters a child whose bound is below the query's.
KERNEL pruned_tree_walk(const float2* bounds, const float* queries, int* hits, int inner_nodes) {
  int stack[32], size = 0, found = 0;
  float limit = 0.5f + 0.15f * queries[TID];
  stack[size++] = 64 + TID % 64;
  while (size) {
    int node = stack[--size];
    if (node >= inner_nodes) {
      found++;
      continue;
    }
    float2 children = bounds[node];
    if (children.x < limit) stack[size++] = 2 * node;
    if (children.y < limit) stack[size++] = 2 * node + 1;
  }
  hits[TID] = found;
}
