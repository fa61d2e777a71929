// behaviours NAME: things that a program may do as a process.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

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

__global__ void chatter() { for (int i = 0;; i++) printf("trip %d\n", i); }
__global__ void await_host(volatile int* flag) { while (!*flag) {} }
__global__ void refused(void* line) { asm volatile("discard.global.L2 [%0], 128;" ::"l"(line)); }

int recurse(int depth) {
    volatile char frame[1000] = {};
    return recurse(depth + 1) + frame[0];
}

void allocate_in_child() {
    if (fork() == 0) {
        void* memory;
        puts(cudaGetErrorString(cudaMalloc(&memory, 4)));
        exit(0);
    }
    wait(nullptr);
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

    if (name == "fork-first") allocate_in_child();

    Matrix m = {8};
    cudaMalloc(&m.elements, 8 * sizeof(float));
    shapes::number<float><<<1, 8>>>(m);
    if (name.find("child") == 0 && fork() == 0) _exit(sleep(30));
    if (name == "brief-child" && fork() == 0) exit(usleep(200000) + !puts("last words"));
    puts("started");
    fflush(stdout);
    if (name == "spin") spin<<<1, 1>>>((unsigned*)m.elements);
    if (name == "crash") *(volatile int*)nullptr = 1;
    if (name == "abort") abort();
    if (name == "exit") exit(3);
    if (name == "divide") return count / (count - 2);
    if (name == "throw") throw name;
    if (name == "recurse") recurse(0);
    if (name == "recurse-in-thread") std::thread(recurse, 0).join();
    if (name == "killed") raise(SIGKILL);
    if (name == "fork") allocate_in_child();
    if (name == "child-awaited") wait(nullptr);
    if (name == "chatter") chatter<<<1, 1>>>();
    if (name == "print") while (true) puts("again");
    if (name == "refused") refused<<<1, 1>>>(m.elements);
    if (name == "abandon") {
        std::thread([&] { spin<<<1, 1>>>((unsigned*)m.elements); }).detach();
        exit(usleep(300000));
    }
    if (name == "await-host") {
        int* flag;
        cudaMallocHost(&flag, sizeof *flag);
        await_host<<<1, 1>>>(flag);
        *flag = 1;
    }
    if (name == "large" || name == "fill") {
        size_t nbytes = atol(arguments[2]) << 20;
        cudaMalloc(&m.elements, nbytes);
        if (name == "fill") cudaMemset(m.elements, 0, nbytes);
        shapes::number<float><<<1, 8>>>(m);
    }
    cudaFree(m.elements);
}
