// What beginners write first. `loops.c` does the same work in plain loops.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void add_all(int n, const float *x, float *y) {
    for (int i = 0; i < n; i++) y[i] = x[i] + y[i];
}

__global__ void collatz(int n, int *steps) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int count = 0;
    for (unsigned long long x = i + 1; x != 1; count++) x = x % 2 ? 3 * x + 1 : x / 2;
    steps[i] = count;
}

__global__ void mandelbrot(int n, int *trips) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= n || row >= n) return;
    double re = -2.0 + 3.0 * column / n, im = -1.5 + 3.0 * row / n, x = 0, y = 0;
    int trip = 0;
    for (; trip < 256 && x * x + y * y <= 4.0; trip++) {
        double next = x * x - y * y + re;
        y = 2 * x * y + im;
        x = next;
    }
    trips[row * n + column] = trip;
}

__global__ void sgemm(const float *a, const float *b, float *c, int n) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= n || row >= n) return;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

__global__ void nbody(int n, const float *position, float *force) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float fx = 0, fy = 0, fz = 0;
    for (int j = 0; j < n; j++) {
        float dx = position[3 * j] - position[3 * i];
        float dy = position[3 * j + 1] - position[3 * i + 1];
        float dz = position[3 * j + 2] - position[3 * i + 2];
        float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 1e-9f), cubed = inverse * inverse * inverse;
        fx += dx * cubed, fy += dy * cubed, fz += dz * cubed;
    }
    force[3 * i] = fx, force[3 * i + 1] = fy, force[3 * i + 2] = fz;
}

__global__ void tree_sum(int n, const float *x, float *sums) {
    __shared__ float partial[256];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    partial[t] = i < n ? x[i] : 0;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        if (t < half) partial[t] += partial[t + half];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = partial[0];
}

__global__ void stencil(int n, const float *before, float *after) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > 0 && i < n - 1) after[i] = 0.25f * before[i - 1] + 0.5f * before[i] + 0.25f * before[i + 1];
}

float *on_device(int count) {
    std::vector<float> host(count);
    for (float &x : host) x = 1 + rand() / (float)RAND_MAX;
    float *device;
    cudaMalloc(&device, count * sizeof(float));
    cudaMemcpy(device, host.data(), count * sizeof(float), cudaMemcpyHostToDevice);
    return device;
}

// course sgemm|stencil SIZE LAUNCHES: prints how many seconds the launches took.
int main(int argc, char **argv) {
    bool is_sgemm = argv[1][1] == 'g';
    int n = atoi(argv[2]), launches = atoi(argv[3]), count = is_sgemm ? n * n : n;
    float *a = on_device(count), *b = on_device(count), *c;
    cudaMalloc(&c, count * sizeof(float));
    auto start = std::chrono::steady_clock::now();
    for (int launch = 0; launch < launches; launch++) {
        if (is_sgemm) sgemm<<<dim3(n / 16, n / 16), dim3(16, 16)>>>(a, b, c, n);
        else stencil<<<n / 256, 256>>>(n, launch % 2 ? b : a, launch % 2 ? a : b);
    }
    cudaDeviceSynchronize();
    printf("%f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    cudaFree(a), cudaFree(b), cudaFree(c);
}
