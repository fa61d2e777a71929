// The layers of a language model, forward and backward. Attention heads are 64 wide.
#include <cuda_bf16.h>
#include "../tensor_cores.cuh"

KERNEL norm_row_a_thread(const float* x, const float* gain, const float* bias, float* y, int rows, int width) {
  size_t row = TID;
  if (row >= rows) return;
  x += row * width, y += row * width;
  float mean = 0, variance = 0;
  for (int i = 0; i < width; i++) mean += x[i];
  mean /= width;
  for (int i = 0; i < width; i++) variance += (x[i] - mean) * (x[i] - mean);
  float scale = 1.0 / sqrt(variance / width + 1e-5);
  for (int i = 0; i < width; i++) y[i] = (x[i] - mean) * scale * gain[i] + bias[i];
}
KERNEL norm_row_a_warp(const float* __restrict__ x, const float* __restrict__ gain, const float* __restrict__ bias,
                       float* __restrict__ y, int rows, int width) {
  size_t row = TID / 32;
  if (row >= rows) return;
  x += row * width, y += row * width;
  float sum = 0, squares = 0;
  for (int i = threadIdx.x % 32; i < width; i += 32) sum += x[i], squares += x[i] * x[i];
  float mean = warp_sum(sum) / width, scale = rsqrtf(warp_sum(squares) / width - mean * mean + 1e-5f);
  for (int i = threadIdx.x % 32; i < width; i += 32) __stcs(y + i, (__ldcs(x + i) - mean) * scale * gain[i] + bias[i]);
}
// A warp a row, with one atomic an element for the gain's gradient.
KERNEL rms_norm_backward(const float* x, const float* gain, const float* dy, float* dx, float* dgain, int rows, int width) {
  long row = TID / 32, start = row * width;
  if (row >= rows) return;
  float squares = 0, dot = 0;
  for (int i = threadIdx.x % 32; i < width; i += 32) squares += x[start + i] * x[start + i], dot += x[start + i] * gain[i] * dy[start + i];
  float scale = rsqrtf(warp_sum(squares) / width + 1e-5f);
  dot = warp_sum(dot) / width * scale * scale;
  for (int i = threadIdx.x % 32; i < width; i += 32) {
    atomicAdd(dgain + i, dy[start + i] * x[start + i] * scale);
    dx[start + i] = scale * (gain[i] * dy[start + i] - x[start + i] * dot);
  }
}
// A warp a row; row r of a head has r + 1 scores.
KERNEL causal_softmax(const float* x, float* y, int rows, int length) {
  int row = TID / 32, lane = threadIdx.x % 32, last = row % length;
  if (row >= rows) return;
  x += (size_t)row * length, y += (size_t)row * length;
  float mine = -1e30f, total = 0;
  for (int i = lane; i <= last; i += 32) {
    float before = mine;
    mine = fmaxf(mine, x[i]);
    total = total * expf(before - mine) + expf(x[i] - mine);
  }
  float peak = warp_max(mine), scale = 1 / warp_sum(total * expf(mine - peak));
  for (int i = lane; i <= last; i += 32) y[i] = expf(x[i] - peak) * scale;
}
KERNEL gelu_backward(const __nv_bfloat16* in, const __nv_bfloat16* dy, __nv_bfloat16* dx, int n) {
  int i = TID;
  if (i >= n) return;
  float x = in[i], inner = 0.79788456f * (x + 0.044715f * x * x * x), c = coshf(inner);
  dx[i] = (0.5f * (1 + tanhf(inner)) + x * 0.5f / (c * c) * 0.79788456f * (1 + 0.134145f * x * x)) * float(dy[i]);
}
// [token][3][head][64] to three of [head][token][64].
KERNEL split_qkv(const float* in, float* q, float* k, float* v, int length, int heads, int width) {
  int i = TID;
  if (i >= heads * length * width) return;
  int head = i / (length * width), token = i / width % length, at = (token * 3 * heads + head) * width + i % width;
  q[i] = __ldcs(in + at), k[i] = __ldcs(in + at + heads * width), v[i] = __ldcs(in + at + 2 * heads * width);
}
KERNEL quantise_rows(const half* __restrict__ x, signed char* __restrict__ y, float* scales, int width) {
  size_t start = (size_t)blockIdx.x * width;
  float peak = 1e-8f;
  for (int i = threadIdx.x; i < width; i += blockDim.x) peak = fmaxf(peak, fabsf(float(x[start + i])));
  float scale = block_max(peak) / 127;
  for (int i = threadIdx.x; i < width; i += blockDim.x) y[start + i] = roundf(float(x[start + i]) / scale);
  if (threadIdx.x == 0) scales[blockIdx.x] = scale;
}
KERNEL greedy_token(const float* logits, int* tokens, int words) {
  struct Best { float value; int word; };
  __shared__ Best s[1024];
  int t = threadIdx.x;
  Best best = {-1e30f, 0};
  for (int i = t; i < words; i += blockDim.x)
    if (logits[(long)blockIdx.x * words + i] > best.value) best = {logits[(long)blockIdx.x * words + i], i};
  s[t] = best;
  for (int d = blockDim.x / 2; d; d /= 2) {
    __syncthreads();
    if (t < d && s[t + d].value > s[t].value) s[t] = s[t + d];
  }
  if (t == 0) tokens[blockIdx.x] = s[0].word;
}

KERNEL hgemv_scalar(half* a, half* x, half* y, int rows, int width) {
  int row = blockIdx.x * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  half sum = 0;
  for (int i = threadIdx.x; i < width; i += 32) sum += a[row * width + i] * x[i];
  sum = warp_sum(sum);
  if (threadIdx.x == 0) y[row] = sum;
}
KERNEL hgemv_packed(const uint4* __restrict__ a, const uint4* __restrict__ x, half* y, int rows, int width) {
  int row = blockIdx.x * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  half2 sum = {0, 0};
#pragma unroll 4
  for (int i = threadIdx.x; i < width / 8; i += 32) {
    uint4 u = a[(size_t)row * (width / 8) + i], v = x[i];
    for (int j = 0; j < 4; j++) sum = __hfma2(((half2*)&u)[j], ((half2*)&v)[j], sum);
  }
  float total = warp_sum(float(sum.x) + float(sum.y));
  if (threadIdx.x == 0) y[row] = total;
}

// One new token against a cache; a block of 256 a head, with the scores in shared memory.
KERNEL decode_attention(const half* q, const half* k, const half* v, float* y, int length) {
  extern __shared__ float scores[];
  size_t start = (size_t)blockIdx.x * length * 64;
  float total = 0, sum = 0;
  for (int t = threadIdx.x; t < length; t += 256) {
    float dot = 0;
    for (int d = 0; d < 64; d++) dot += float(q[blockIdx.x * 64 + d]) * float(k[start + t * 64 + d]);
    total += scores[t] = __expf(dot / 8);
  }
  total = block_sum(total);
  for (int t = threadIdx.x / 64; t < length; t += 4) sum += scores[t] * float(v[start + t * 64 + threadIdx.x % 64]);
  atomicAdd(y + blockIdx.x * 64 + threadIdx.x % 64, sum / total);
}
// A first flash attention: 32 threads, each with a query, and the output rescaled in global memory.
KERNEL flash_first_try(const float* q, const float* k, const float* v, float* y, int length) {
  __shared__ float qs[32][64], ks[32][64], vs[32][64], p[32][32];
  int t = threadIdx.x, head = blockIdx.y * length * 64, mine = head + TID * 64;
  float peak = -1e30f, total = 0;
  for (int d = 0; d < 64; d++) qs[t][d] = q[mine + d], y[mine + d] = 0;
  for (int first = 0; first < length; first += 32) {
    for (int d = 0; d < 64; d++) ks[t][d] = k[head + (first + t) * 64 + d], vs[t][d] = v[head + (first + t) * 64 + d];
    __syncthreads();
    float higher = peak, sum = 0;
    for (int j = 0; j < 32; j++) {
      float dot = 0;
      for (int d = 0; d < 64; d++) dot += qs[t][d] * ks[j][d];
      higher = fmaxf(higher, p[t][j] = dot / 8);
    }
    for (int j = 0; j < 32; j++) sum += p[t][j] = __expf(p[t][j] - higher);
    float kept = total * __expf(peak - higher);
    peak = higher, total = kept + sum;
    for (int d = 0; d < 64; d++) {
      float dot = 0;
      for (int j = 0; j < 32; j++) dot += p[t][j] * vs[j][d];
      y[mine + d] = (kept * y[mine + d] + dot) / total;
    }
    __syncthreads();
  }
}
// Four warps with 16 queries each, on tensor cores. The values are stored transposed.
KERNEL __launch_bounds__(128) flash_mma(const half* q, const half* k, const half* v, half* y, int length) {
  __shared__ __align__(16) half ks[64][72], vs[64][72];
  int lane = threadIdx.x % 32, row = lane % 8 + lane / 16 * 8, column = lane / 8 % 2 * 8;
  size_t head = (size_t)blockIdx.y * length * 64, mine = head + (TID / 32 * 16 + lane / 4) * 64 + lane % 4 * 2;
  unsigned a[4][4], b[4];
  float out[8][4] = {}, peak[2] = {-1e30f, -1e30f}, total[2] = {};
  for (int i = 0; i < 16; i++) a[i / 4][i % 4] = *(const unsigned*)(q + mine + i % 2 * 512 + i / 2 * 8);
  for (int first = 0; first < length; first += 64) {
    for (int i = threadIdx.x; i < 512; i += 128) {
      copy_16_async(&ks[i / 8][i % 8 * 8], k + head + first * 64 + i * 8);
      copy_16_async(&vs[i / 8][i % 8 * 8], v + head + i / 8 * length + first + i % 8 * 8);
    }
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
    auto multiply = [&](float (&c)[8][4], unsigned (&left)[4][4], half (&right)[64][72]) {
#pragma unroll
      for (int i = 0; i < 16; i++) {
        load_matrices(b, &right[i % 4 * 16 + row][i / 4 * 16 + column]);
        mma_16x8x16(c[i % 4 * 2], left[i / 4], b[0], b[1]);
        mma_16x8x16(c[i % 4 * 2 + 1], left[i / 4], b[2], b[3]);
      }
    };
    float s[8][4] = {};
    unsigned p[4][4];
    multiply(s, a, ks);
#pragma unroll
    for (int h = 0; h < 2; h++) {
      float higher = peak[h];
      for (int j = 0; j < 8; j++) higher = fmaxf(higher, fmaxf(s[j][2 * h], s[j][2 * h + 1]));
      for (int d = 1; d < 4; d *= 2) higher = fmaxf(higher, __shfl_xor_sync(~0u, higher, d));
      float kept = __expf((peak[h] - higher) / 8);
      peak[h] = higher, total[h] *= kept;
#pragma unroll
      for (int j = 0; j < 8; j++) {
        float u = __expf((s[j][2 * h] - higher) / 8), w = __expf((s[j][2 * h + 1] - higher) / 8);
        total[h] += u + w, out[j][2 * h] *= kept, out[j][2 * h + 1] *= kept;
        (half2&)p[j / 2][j % 2 * 2 + h] = __floats2half2_rn(u, w);
      }
    }
    multiply(out, p, vs);
    __syncthreads();
  }
#pragma unroll
  for (int h = 0; h < 2; h++) {
    for (int d = 1; d < 4; d *= 2) total[h] += __shfl_xor_sync(~0u, total[h], d);
    float scale = 1 / total[h];
    for (int j = 0; j < 8; j++) *(half2*)(y + mine + h * 512 + j * 8) = __floats2half2_rn(out[j][2 * h] * scale, out[j][2 * h + 1] * scale);
  }
}
