// The layers of a neural network, and its optimiser.
#include <cuda_bf16.h>
#include "../common.cuh"
typedef __nv_bfloat16 bf16;

KERNEL bias_relu(const float* x, const float* bias, float* y, int n, int columns) {
  for (int i = TID; i < n; i += THREADS) y[i] = fmaxf(x[i] + bias[i % columns], 0.0f);
}
__device__ inline bf16 gated(bf16 x, bf16 gate) {
  float g = gate;
  return float(x) * 0.5f * g * (1 + erff(g * 0.70710678f));
}
KERNEL geglu_bf16(const bf16* x, const bf16* gate, bf16* y) { y[TID] = gated(x[TID], gate[TID]); }
KERNEL geglu_bf16_packed(const uint4* x, const uint4* gate, uint4* y) {
  uint4 values = x[TID], gates = gate[TID];
  bf16 *v = (bf16*)&values, *g = (bf16*)&gates;
  for (int i = 0; i < 8; i++) v[i] = gated(v[i], g[i]);
  y[TID] = values;
}
KERNEL adamw_step(float* weights, const float* gradients, float* means, float* squares, float rate, int step) {
  int i = TID;
  float g = gradients[i], m = 0.9f * means[i] + 0.1f * g, v = 0.999f * squares[i] + 0.001f * g * g;
  means[i] = m;
  squares[i] = v;
  m /= 1 - powf(0.9f, step);
  v /= 1 - powf(0.999f, step);
  weights[i] -= rate * (m / (sqrtf(v) + 1e-8f) + 0.01f * weights[i]);
}
// A token's row plus its position's row.
KERNEL encode_tokens(const int* tokens, const bf16* words, const bf16* places, bf16* y, int length, int width) {
  int token = TID / width, c = TID % width;
  y[TID] = float(words[tokens[token] * width + c]) + float(places[token % length * width + c]);
}

KERNEL rope_computed(const half2* x, half2* y, int heads, int pairs) {
  float s, c, angle = TID / (heads * pairs) * powf(10000.0f, -float(TID % pairs) / pairs);
  sincosf(angle, &s, &c);
  float2 v = __half22float2(x[TID]);
  y[TID] = __floats2half2_rn(v.x * c - v.y * s, v.x * s + v.y * c);
}
// The grid is heads by positions.
KERNEL rope_from_table(const half2* x, const float2* turns, half2* y) {
  int i = blockIdx.y * THREADS + TID;
  float2 v = __half22float2(x[i]), t = turns[blockIdx.y * blockDim.x + threadIdx.x];
  y[i] = __floats2half2_rn(v.x * t.x - v.y * t.y, v.x * t.y + v.y * t.x);
}

// One block for each channel of an NCHW tensor.
KERNEL batch_norm(const float* x, float* y, int images, int pixels) {
  float sum = 0, squares = 0;
  for (int n = 0; n < images; n++)
    for (int p = threadIdx.x; p < pixels; p += blockDim.x) {
      float v = x[(n * gridDim.x + blockIdx.x) * pixels + p];
      sum += v;
      squares += v * v;
    }
  float mean = block_sum(sum) / (images * pixels);
  float scale = rsqrtf(block_sum(squares) / (images * pixels) - mean * mean + 1e-5f);
  for (int n = 0; n < images; n++)
    for (int p = threadIdx.x; p < pixels; p += blockDim.x) {
      int i = (n * gridDim.x + blockIdx.x) * pixels + p;
      y[i] = (x[i] - mean) * scale;
    }
}
// Cross-entropy's gradient, with a block for each row.
KERNEL logit_gradients(const half* logits, const int* targets, half* gradients, int words) {
  int start = blockIdx.x * words, target = targets[blockIdx.x];
  float peak = -1e30f, total = 0;
  for (int i = threadIdx.x; i < words; i += blockDim.x) peak = fmaxf(peak, logits[start + i]);
  peak = block_max(peak);
  for (int i = threadIdx.x; i < words; i += blockDim.x) total += __expf(float(logits[start + i]) - peak);
  float scale = 1 / block_sum(total);
  for (int i = threadIdx.x; i < words; i += blockDim.x)
    gradients[start + i] = __expf(float(logits[start + i]) - peak) * scale - (i == target);
}

// Heads are 32 wide, and blockIdx.y is the head.
constexpr int HEAD = 32;
KERNEL causal_scores(const float* q, const float* k, float* scores, int length) {
  int query = TID / length, key = TID % length, first = blockIdx.y * length;
  float sum = -1e30f;
  if (key <= query) {
    sum = 0;
    for (int d = 0; d < HEAD; d++) sum += q[(first + query) * HEAD + d] * k[(first + key) * HEAD + d];
  }
  scores[first * length + TID] = sum * 0.177f;
}
struct Query {
  float q[HEAD], out[HEAD] = {}, peak = -1e30f, total = 0;
  __device__ Query(const float* row) {
    for (int d = 0; d < HEAD; d++) q[d] = row[d] * 0.177f;
  }
  __device__ void attend(const float* key, const float* value) {
    float score = 0;
    for (int d = 0; d < HEAD; d++) score += q[d] * key[d];
    float higher = fmaxf(peak, score), fade = __expf(peak - higher), weight = __expf(score - higher);
    for (int d = 0; d < HEAD; d++) out[d] = out[d] * fade + weight * value[d];
    total = total * fade + weight;
    peak = higher;
  }
  __device__ void store(float* row) {
    for (int d = 0; d < HEAD; d++) row[d] = out[d] / total;
  }
};
KERNEL attention_global(const float* q, const float* k, const float* v, float* y, int length) {
  int first = blockIdx.y * length;
  Query query(q + (first + TID) * HEAD);
  for (int j = first; j < first + length; j++) query.attend(k + j * HEAD, v + j * HEAD);
  query.store(y + (first + TID) * HEAD);
}
KERNEL attention_tiled(const float* q, const float* k, const float* v, float* y, int length) {
  __shared__ float keys[64 * HEAD], values[64 * HEAD];
  int first = blockIdx.y * length;
  Query query(q + (first + TID) * HEAD);
  for (int tile = first; tile < first + length; tile += 64) {
    for (int i = threadIdx.x; i < 64 * HEAD; i += blockDim.x) keys[i] = k[tile * HEAD + i], values[i] = v[tile * HEAD + i];
    __syncthreads();
    for (int j = 0; j < 64; j++) query.attend(keys + j * HEAD, values + j * HEAD);
    __syncthreads();
  }
  query.store(y + (first + TID) * HEAD);
}

// Windows of 3 by 3 at a stride of 2, over planes of n by n.
KERNEL max_pool(const float* x, float* y, int n) {
  int m = n / 2, column = TID % m, row = TID / m % m, plane = TID / (m * m);
  float peak = -1e30f;
  for (int r = max(2 * row - 1, 0); r <= 2 * row + 1; r++)
    for (int c = max(2 * column - 1, 0); c <= 2 * column + 1; c++) peak = fmaxf(peak, x[(plane * n + r) * n + c]);
  y[TID] = peak;
}
// Unfolds each pixel's 3 by 3 neighbourhood into a column.
KERNEL image_to_columns(const float* x, float* y, int n) {
  int column = TID % n, row = TID / n % n, plane = TID / (n * n);
  for (int tap = 0; tap < 9; tap++) {
    int r = row + tap / 3 - 1, c = column + tap % 3 - 1;
    bool inside = r >= 0 && r < n && c >= 0 && c < n;
    y[((plane * 9 + tap) * n + row) * n + column] = inside ? x[(plane * n + r) * n + c] : 0.0f;
  }
}
