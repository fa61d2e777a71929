// Kernels whose results depend on whether products are fused into sums. Each takes 256 items of a, b and out.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define KERNEL(name) extern "C" __global__ void name(const float* a, const float* b, float* out)

__device__ float axpy(float a, float x, float y) { return a * x + y; }
__device__ __forceinline__ float less(float a, float x, float y) { return y - a * x; }

KERNEL(products) {
    int i = threadIdx.x;
    out[i] = a[i] * b[i] + a[255 - i] * b[255 - i] - a[i] * a[i];
}

KERNEL(functions) {
    int i = threadIdx.x;
    out[i] = less(a[i], b[255 - i], axpy(a[i], b[i], a[255 - i]));
}

KERNEL(doubles) {
    int i = threadIdx.x;
    double x = a[i] / 3.0, y = b[i] / 7.0, product = x * y;
    out[i] = (x * y - product) * 1e17 + x;
}

KERNEL(halves) {
    int i = threadIdx.x;
    half x = a[i], y = b[i], z = a[255 - i];
    half2 pair = __halves2half2(x, y) * __halves2half2(y, z) + __halves2half2(z, x);
    out[i] = float(x * y + z) + 4 * float(pair.x) + 16 * float(pair.y);
}

KERNEL(bfloats) {
    int i = threadIdx.x;
    __nv_bfloat16 x = a[i], y = b[i], z = a[255 - i];
    out[i] = x * y + z;
}

KERNEL(library) {
    int i = threadIdx.x;
    float x = a[i], y = fabsf(b[i]);
    out[i] = expf(x) * logf(y) + sinf(x) * sqrtf(y) + tanhf(x) / y + powf(y, x) + erff(x) * rsqrtf(y) + fmaf(x, y, x);
}

KERNEL(intrinsics) {
    int i = threadIdx.x;
    float x = a[i], y = fabsf(b[i]);
    out[i] = __expf(x) * __logf(y) + __fdividef(x, y) + __sinf(x);
}

KERNEL(softmax) {
    int i = threadIdx.x;
    float peak = a[i];
    for (int distance = 16; distance > 0; distance /= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, distance));
    float weight = expf(a[i] - peak), total = weight;
    for (int distance = 16; distance > 0; distance /= 2) total += __shfl_xor_sync(~0u, total, distance);
    out[i] = weight / total * b[i] + b[255 - i];
}

KERNEL(tiles) {
    __shared__ float left[16][16], right[16][16];
    int x = threadIdx.x % 16, y = threadIdx.x / 16;
    left[y][x] = a[threadIdx.x];
    right[y][x] = b[threadIdx.x];
    __syncthreads();
    float sum = 0;
    for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
    out[threadIdx.x] = sum;
}
