// Graphs, sparse matrices and dynamic programming. Vertex v's edges run from starts[v] to starts[v + 1].
#include "../common.cuh"

KERNEL page_rank_pull(const int* starts, const int* edges, const float* shares, float* ranks) {
  float sum = 0;
  for (int e = starts[TID]; e < starts[TID + 1]; e++) sum += shares[edges[e]];
  ranks[TID] = 0.15f + 0.85f * sum;
}
KERNEL page_rank_push(const int* starts, const int* edges, const float* shares, float* ranks) {
  float share = 0.85f * shares[TID];
  for (int e = starts[TID]; e < starts[TID + 1]; e++) atomicAdd(ranks + edges[e], share);
}
KERNEL page_rank_eight_lanes(const int* starts, const int* edges, const float* shares, float* ranks) {
  int v = TID / 8;
  float sum = 0;
  for (int e = starts[v] + TID % 8; e < starts[v + 1]; e += 8) sum += shares[edges[e]];
  for (int d = 4; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d, 8);
  if (TID % 8 == 0) ranks[v] = 0.15f + 0.85f * sum;
}
// A Bellman-Ford step, with a thread for each edge.
KERNEL relax_edges(const int* from, const int* to, const int* lengths, const int* distances, int* next) {
  int through = distances[from[TID]] + lengths[TID];
  if (through < distances[to[TID]]) atomicMin(next + to[TID], through);
}
// Each unvisited vertex stops at its first neighbour in the frontier.
KERNEL bottom_up_step(const int* starts, const int* edges, const unsigned char* levels, int* parents, int level) {
  if (levels[TID] <= level) return;
  for (int e = starts[TID]; e < starts[TID + 1]; e++)
    if (levels[edges[e]] == level) {
      parents[TID] = edges[e];
      break;
    }
}
// One round of list ranking.
KERNEL jump_pointers(const int* next, const int* ranks, int* new_next, int* new_ranks) {
  int after = next[TID];
  new_ranks[TID] = ranks[TID] + ranks[after];
  new_next[TID] = next[after];
}
// A sparse matrix times a dense one: a block for each vertex, a thread for each feature.
KERNEL average_neighbours(const int* starts, const int* edges, const float* features, float* out) {
  int first = starts[blockIdx.x], last = starts[blockIdx.x + 1];
  float sum = 0;
  for (int e = first; e < last; e++) sum += features[edges[e] * blockDim.x + threadIdx.x];
  out[TID] = sum / max(last - first, 1);
}
// Common neighbours of each pair of vertices, in a matrix of bits, with a warp for each pair.
KERNEL count_triangles(const unsigned* rows, const int* from, const int* to, unsigned long long* total, int words) {
  const unsigned *a = rows + from[TID / 32] * words, *b = rows + to[TID / 32] * words;
  int count = 0;
  for (int i = threadIdx.x % 32; i < words; i += 32) count += __popc(a[i] & b[i]);
  count = __reduce_add_sync(~0u, count);
  if (threadIdx.x % 32 == 0) atomicAdd(total, (unsigned long long)count);
}

KERNEL floyd_step(const int* distances, int* next, int n, int k) {
  int i = TID_Y, j = TID;
  next[i * n + j] = min(distances[i * n + j], distances[i * n + k] + distances[k * n + j]);
}
// The last phase of blocked Floyd-Warshall, on tiles of 32 by 32.
KERNEL floyd_tiles(const int* distances, int* next, int n, int k) {
  __shared__ int into[32][32], onward[32][32];
  int r = threadIdx.y, c = threadIdx.x, best = distances[TID_Y * n + TID];
  into[r][c] = distances[TID_Y * n + k + c];
  onward[r][c] = distances[(k + r) * n + TID];
  __syncthreads();
  for (int m = 0; m < 32; m++) best = min(best, into[r][m] + onward[m][c]);
  next[TID_Y * n + TID] = best;
}
// The cheapest way down each block's strip of a grid of costs.
KERNEL cheapest_path(const int* costs, int* totals, int rows) {
  __shared__ int above[1024];
  int t = threadIdx.x, total = 0;
  for (int r = 0; r < rows; r++) {
    above[t] = total;
    __syncthreads();
    total = costs[r * THREADS + TID] + min(total, min(above[max(t - 1, 0)], above[min(t + 1, blockDim.x - 1)]));
    __syncthreads();
  }
  totals[TID] = total;
}
// A block aligns two sequences of 64 letters, one anti-diagonal at a time.
KERNEL align_wavefront(const char* a, const char* b, int* scores) {
  __shared__ int s[65][66];
  __shared__ char across[64];
  int t = threadIdx.x;
  char mine = a[TID];
  across[t] = b[TID];
  s[0][t + 1] = s[t + 1][0] = -t - 1;
  if (t == 0) s[0][0] = 0;
  for (int diagonal = 0; diagonal < 127; diagonal++) {
    __syncthreads();
    int j = diagonal - t;
    if (j >= 0 && j < 64) s[t + 1][j + 1] = max(s[t][j] + (mine == across[j] ? 2 : -1), max(s[t][j + 1], s[t + 1][j]) - 1);
  }
  if (t == 63) scores[blockIdx.x] = s[64][64];
}
// Each thread compares its word, of up to 64 letters, with the query.
KERNEL edit_distance(const char* words, const char* query, int* distances, int length) {
  int row[65];
  for (int j = 0; j <= length; j++) row[j] = j;
  for (int i = 0; i < length; i++) {
    char letter = words[TID * length + i];
    int corner = row[0]++;
    for (int j = 1; j <= length; j++) {
      int best = min(corner + (letter != query[j - 1]), min(row[j], row[j - 1]) + 1);
      corner = row[j];
      row[j] = best;
    }
  }
  distances[TID] = row[length];
}
