// Moving data between layouts, and walking it in the wrong one.
#include "../common.cuh"

KERNEL increment_offset(float* x, int n, int offset) {
  int i = TID;
  if (i < n) x[i + offset] += 1;
}
KERNEL increment_strided(double* x, int n, int stride) {
  size_t i = TID;
  if (i < n) x[i * stride] += 1;
}
KERNEL copy_bytes(const char* from, char* to, int n) {
  for (size_t i = TID; i < n; i += THREADS) to[i] = from[i];
}
// Each thread copies its own run of 64 bytes.
KERNEL copy_runs(const int* __restrict__ from, int* __restrict__ to, int n) {
  for (int i = TID * 16; i < TID * 16 + 16 && i < n / 4; i++) to[i] = from[i];
}
// Four loads of 16 bytes are in flight before the first store.
KERNEL copy_batched(const int4* __restrict__ from, int4* __restrict__ to, int n) {
  int first = blockIdx.x * blockDim.x * 4 + threadIdx.x;
  int4 v[4];
#pragma unroll
  for (int j = 0; j < 4; j++)
    if (first + j * blockDim.x < n / 16) v[j] = __ldg(from + first + j * blockDim.x);
#pragma unroll
  for (int j = 0; j < 4; j++)
    if (first + j * blockDim.x < n / 16) to[first + j * blockDim.x] = v[j];
}

KERNEL flip_strided_reads(const float* __restrict__ a, float* __restrict__ t, int rows, int columns) {
  int row = TID, column = TID_Y;
  if (row < rows && column < columns) t[(size_t)column * rows + row] = a[(size_t)row * columns + column];
}
KERNEL flip_float4(const float4* a, float* t, int rows, int columns) {
  int i = TID, row = i / (columns / 4), column = i % (columns / 4) * 4;
  if (row >= rows) return;
  float4 v = a[i];
  t[column * rows + row] = v.x, t[(column + 1) * rows + row] = v.y, t[(column + 2) * rows + row] = v.z, t[(column + 3) * rows + row] = v.w;
}
// Blocks of 32 by 8 move swizzled tiles, taken in diagonal order.
KERNEL flip_diagonal(const float* a, float* t, int rows, int columns) {
  __shared__ float s[32][32];
  int block = blockIdx.y * gridDim.x + blockIdx.x, x = threadIdx.x;
  int top = block % gridDim.y * 32, left = (block / gridDim.y + block % gridDim.y) % gridDim.x * 32;
  for (int y = threadIdx.y; y < 32; y += 8)
    if (top + y < rows && left + x < columns) s[y][x ^ y] = a[(top + y) * columns + left + x];
  __syncthreads();
  for (int y = threadIdx.y; y < 32; y += 8)
    if (left + y < columns && top + x < rows) t[(left + y) * rows + top + x] = s[x][x ^ y];
}
KERNEL flip_in_place(double* a, int n) {
  int x = TID, y = TID_Y;
  if (y >= n || x >= y) return;
  double lower = a[y * n + x];
  a[y * n + x] = a[x * n + y];
  a[x * n + y] = lower;
}

// Any permutation of four axes: s1 to s3 are the output's last sizes, and t0 to t3 the input's strides in that order.
KERNEL permute_axes(const half* x, half* y, int n, int s1, int s2, int s3, int t0, int t1, int t2, int t3) {
  long shape[] = {n, s1, s2, s3}, strides[] = {t0, t1, t2, t3};
  for (long i = TID; i < n; i += THREADS) {
    long rest = i, at = 0;
    for (int axis = 3; axis >= 0; axis--) at += rest % shape[axis] * strides[axis], rest /= shape[axis];
    y[i] = x[at];
  }
}
KERNEL pad_reflected(const float* x, float* y, int n, int pad) {
  int u = TID, v = TID_Y, wide = n + 2 * pad;
  if (u >= wide || v >= wide) return;
  int column = n - 1 - abs(n - 1 - abs(u - pad)), row = n - 1 - abs(n - 1 - abs(v - pad));
  y[(blockIdx.z * wide + v) * wide + u] = x[(blockIdx.z * n + row) * n + column];
}
KERNEL planes_to_rgb(const float* planes, unsigned char* rgb, int n) {
  int i = TID;
  if (i < n)
    for (int c = 0; c < 3; c++) rgb[3 * i + c] = fminf(fmaxf(planes[c * n + i] * 255, 0), 255);
}
// Reads two fields of a 64-byte record and writes a third.
struct Order { float price, amount, total; int details[13]; };
KERNEL order_totals(float* records, int n) {
  Order* orders = (Order*)records;
  int i = TID;
  if (i < n) orders[i].total = orders[i].price * orders[i].amount;
}
KERNEL pick_orders(const float* orders, const int* index, float* picked, int n) {
  int i = TID;
  if (i < n) ((Order*)picked)[i] = ((const Order*)orders)[index[i]];
}
// The largest value along the middle axis of [outer][middle][inner].
KERNEL max_over_axis(const float* __restrict__ x, float* __restrict__ y, int outer, int middle, int inner) {
  size_t i = TID;
  if (i >= (size_t)outer * inner) return;
  float peak = -INFINITY;
  for (size_t j = 0; j < middle; j++) peak = fmaxf(peak, x[(i / inner * middle + j) * inner + i % inner]);
  y[i] = peak;
}
