// Variables of every kind, for the stepper to show. The tests find lines by their text, so keep each one different.
#include <cuda_fp16.h>

enum Colour { RED, GREEN };
struct Point {
    float x;
    int n;
};
struct Flags {
    int low : 3;
    unsigned high : 5;
};

__device__ __forceinline__ float square(float v) {
    float product = v * v;
    return product;
}

__device__ float shifted(float v, Point p, int& calls) {
    float w = square(v) + p.x;
    calls++;
    return w;
}

__device__ int factorial(int n) {
    int result = 1;
    if (n > 1) result = n * factorial(n - 1);
    return result;
}

__global__ void kinds(const float* x, float* out, int n) {
    __shared__ int total;
    int i = threadIdx.x;
    const int three = 3;
    char letter = -i;
    unsigned short wrapped = letter;
    long long wide = -(1LL << 40) * i;
    double third = x[i] / 3.0;
    half narrow = x[i];
    bool first = i < 5;
    bool middle = i > 2 && i < 20;
    Colour colour = GREEN;
    float4 vector = make_float4(x[i], 1, 2, i);
    Point point = {x[i], i + n};
    Flags flags;
    flags.low = i;
    flags.high = i;
    const float* next = x + i + 1;
    float& mine = out[i];
    float pair[2];
    int calls = 0;
    if (i == 0) total = 7;
    for (int k = 0; k < 2; k++) {
        pair[k] = shifted(x[k], point, calls);
    }
    int product = factorial(i % 4 + 1);
    mine = expf(pair[1]) + letter + wrapped + wide + third + float(narrow) + first + middle + colour + *next + product;
}

__global__ void paths(int* out) {
    int i = threadIdx.x;
    int a = 1;
    int b = i;
    bool odd = i % 2 == 1;
    for (int k = 0; k < 3; k++) {
        int old = a;
        a = b;
        b = old;
        if (k == i) continue;
        odd = !odd;
        if (i == 13 && k == 1) {
            a = -5;
            break;
        }
    }
    int c = i % 2 ? a : b;
    c = i % 3 ? c : 9;
    if (i == 7) {
        c = 100;
        out[i] = c;
        return;
    }
    int dead = 4;
    out[i] = a + b + c + odd + dead;
    dead = i + 1;
    out[i] += 1;
    {
        int i = 50;
        out[threadIdx.x] += i;
    }
}

__device__ float warp_sum(float v) {
    for (int distance = 16; distance > 0; distance /= 2) v += __shfl_xor_sync(~0u, v, distance);
    return v;
}

__global__ void reduce(const float* x, float* out) {
    extern __shared__ char bytes[];
    float* sums = (float*)bytes;
    int t = threadIdx.x;
    sums[t] = x[blockIdx.x * blockDim.x + t];
    __syncthreads();
    for (int stride = blockDim.x / 2; stride >= 32; stride /= 2) {
        if (t < stride) sums[t] += sums[t + stride];
        __syncthreads();
    }
    if (t < 32) {
        float total = warp_sum(sums[t]);
        if (t == 0) atomicAdd(out, total);
    }
}
