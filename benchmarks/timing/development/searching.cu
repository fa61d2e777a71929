// Searching, sorting, counting, and arithmetic on integers.
#include "../common.cuh"

KERNEL find_pattern(const char* text, const char* pattern, unsigned* count, int length) {
  int matched = 0;
  while (matched < length && text[TID + matched] == pattern[matched]) matched++;
  if (matched == length) atomicAdd(count, 1);
}
// Linear probing, until the key or an empty slot, which holds 0.
KERNEL probe_table(const int* slots, const int* keys, int* places, int bits) {
  int key = keys[TID], at = key * 2654435761u >> (32 - bits);
  for (int tries = 0; tries < 64 && slots[at] != 0 && slots[at] != key; tries++) at = (at + 1) & ((1 << bits) - 1);
  places[TID] = at;
}
KERNEL bloom_insert(const unsigned* keys, unsigned* words, int bits) {
  unsigned long long hash = keys[TID];
  for (int i = 0; i < 3; i++) {
    hash = (hash ^ hash >> 29) * 0xBF58476D1CE4E5B9ull + i;
    unsigned bit = hash >> (64 - bits);
    atomicOr(words + bit / 32, 1u << bit % 32);
  }
}
// Complete trees of depth 8, with 256 thresholds each, over 16 features.
__constant__ float thresholds[64 * 256];
KERNEL decision_forest(const float* samples, int* votes, int trees) {
  float features[16];
  for (int f = 0; f < 16; f++) features[f] = samples[f * THREADS + TID];
  int sum = 0;
  for (int tree = 0; tree < trees; tree++) {
    int node = 1;
    while (node < 256) node = 2 * node + (features[(node + tree) % 16] > thresholds[tree * 256 + node]);
    sum += node & 1;
  }
  votes[TID] = sum;
}
// Keeps the k least distances, up to 16, in order.
KERNEL nearest_k(const float2* queries, const float2* points, float* distances, int count, int k) {
  float best[16];
  for (int j = 0; j < k; j++) best[j] = 1e30f;
  float2 q = queries[TID];
  for (int i = 0; i < count; i++) {
    float x = points[i].x - q.x, y = points[i].y - q.y, square = x * x + y * y;
    if (square >= best[k - 1]) continue;
    int j = k - 1;
    for (; j > 0 && best[j - 1] > square; j--) best[j] = best[j - 1];
    best[j] = square;
  }
  distances[TID] = best[k - 1];
}
// Matches descriptors of 256 bits.
KERNEL nearest_hamming(const uint4* queries, const uint4* known, int* matches, int count) {
  uint4 p = queries[2 * TID], q = queries[2 * TID + 1];
  int least = 257, match = 0;
  for (int i = 0; i < count; i++) {
    uint4 a = known[2 * i], b = known[2 * i + 1];
    int distance = __popc(p.x ^ a.x) + __popc(p.y ^ a.y) + __popc(p.z ^ a.z) + __popc(p.w ^ a.w) +
                   __popc(q.x ^ b.x) + __popc(q.y ^ b.y) + __popc(q.z ^ b.z) + __popc(q.w ^ b.w);
    if (distance < least) least = distance, match = i;
  }
  matches[TID] = match;
}

// Each thread finds where its part of the output starts in two arrays of n, and merges from there.
KERNEL merge_by_co_rank(const int* a, const int* b, int* merged, int n, int each) {
  int k = TID * each, i = max(k - n, 0), high = min(k, n);
  while (i < high) {
    int middle = (i + high) / 2;
    if (a[middle] <= b[k - middle - 1]) i = middle + 1;
    else high = middle;
  }
  for (int j = k - i, end = k + each; k < end; k++) merged[k] = j >= n || (i < n && a[i] <= b[j]) ? a[i++] : b[j++];
}
// How many earlier threads of the block are flagged, and how many in all.
__device__ inline int flagged_before(bool flag, int& total) {
  __shared__ int counts[32];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  unsigned votes = __ballot_sync(~0u, flag);
  if (lane == 0) counts[warp] = __popc(votes);
  total = __syncthreads_count(flag);
  int before = __popc(votes & ((1u << lane) - 1));
  for (int w = 0; w < warp; w++) before += counts[w];
  return before;
}
// Sorts each block's keys, a bit at a time.
KERNEL radix_sort_block(const unsigned* x, unsigned* y, int bits) {
  __shared__ unsigned keys[1024];
  unsigned key = x[TID];
  for (int bit = 0; bit < bits; bit++) {
    bool one = key >> bit & 1;
    int ones, before = flagged_before(one, ones);
    keys[one ? blockDim.x - ones + before : threadIdx.x - before] = key;
    __syncthreads();
    key = keys[threadIdx.x];
  }
  y[TID] = key;
}
// Packs the first element of each run at the front of the block's part of the output.
KERNEL compact_unique(const int* x, int* kept, int* counts) {
  int v = x[TID], total;
  bool first = TID == 0 || x[TID - 1] != v;
  int before = flagged_before(first, total);
  if (first) kept[blockIdx.x * blockDim.x + before] = v;
  if (threadIdx.x == 0) counts[blockIdx.x] = total;
}
// A histogram in which each thread adds a run of equal bytes at once.
KERNEL count_runs(const unsigned char* x, unsigned* bins, int n) {
  int last = 0, run = 0;
  for (int i = TID; i < n; i += THREADS, run++)
    if (x[i] != last) {
      if (run) atomicAdd(bins + last, run);
      last = x[i], run = 0;
    }
  atomicAdd(bins + last, run);
}
KERNEL sum_by_group(const int* groups, const double* x, double* sums) { atomicAdd(sums + groups[TID], x[TID]); }

KERNEL euclid(const unsigned* x, const unsigned* y, unsigned* divisors) {
  unsigned a = x[TID], b = y[TID];
  while (b) {
    unsigned rest = a % b;
    a = b, b = rest;
  }
  divisors[TID] = a;
}
// Whether 2 to the power n - 1 is 1 modulo n, for odd n from `first`.
KERNEL fermat_test(unsigned char* passed, int first) {
  unsigned long long n = first + 2 * TID, base = 2, power = 1;
  for (unsigned exponent = n - 1; exponent; exponent /= 2) {
    if (exponent & 1) power = power * base % n;
    base = base * base % n;
  }
  passed[TID] = power == 1;
}
