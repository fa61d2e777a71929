// behaviours NAME: things that a program may do as a process.
#include <cstdio>
#include <cstdlib>
#include <string>

struct Matrix { int width; float* elements; };

namespace shapes {
template <class T> __global__ void number(Matrix m) { m.elements[threadIdx.x] = T(0.5) * threadIdx.x; }
}
__global__ void spin(volatile unsigned* count) { while (true) *count = *count + 1; }
__global__ void architecture() {
#ifdef __CUDA_ARCH__
    printf("%d\n", __CUDA_ARCH__);
#endif
}

int main(int count, char** arguments) {
    std::string name = arguments[1];
    if (name == "echo") {
        int status;
        for (int i = 2; i < count; i++) printf("[%s]", arguments[i]);
        if (scanf("%d", &status) == 1) printf(" read %d\n", status);
        return status;
    }
    if (name == "architecture") {
        cudaDeviceProp properties;
        cudaGetDeviceProperties(&properties, 0);
        printf("%d.%d ", properties.major, properties.minor);
        architecture<<<1, 1>>>();
        return cudaDeviceSynchronize();
    }

    Matrix m = {8};
    cudaMalloc(&m.elements, 8 * sizeof(float));
    shapes::number<float><<<1, 8>>>(m);
    puts("started");
    fflush(stdout);
    if (name == "spin") spin<<<1, 1>>>((unsigned*)m.elements);
    if (name == "crash") *(volatile int*)nullptr = 1;
    if (name == "abort") abort();
    if (name == "exit") exit(3);
    cudaFree(m.elements);
}
