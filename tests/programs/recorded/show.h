// What the recorded programs print with.
#pragma once
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda_runtime.h>

// Prints a call and the name of its result.
#define SHOW(...) printf("%s -> %s\n", #__VA_ARGS__, cudaGetErrorName(__VA_ARGS__))

// Prints an integer expression and its value.
#define VALUE(...) printf("%s = %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))

// Makes a call that only sets the scene: prints it only if it fails.
#define QUIET(...)                                                  \
  do {                                                              \
    cudaError_t result_ = (__VA_ARGS__);                            \
    if (result_ != cudaSuccess)                                     \
      printf("%s -> %s\n", #__VA_ARGS__, cudaGetErrorName(result_)); \
  } while (0)

// Prints a <<<...>>> launch and the error it leaves. Clears any earlier error first.
#define LAUNCH(...)                                                           \
  do {                                                                        \
    cudaGetLastError();                                                       \
    __VA_ARGS__;                                                              \
    printf("%s -> %s\n", #__VA_ARGS__, cudaGetErrorName(cudaGetLastError())); \
  } while (0)

// Prints `count` ints that the host can read.
inline void show_ints(const char *label, const int *values, int count) {
  printf("%s:", label);
  for (int i = 0; i < count; i++) printf(" %d", values[i]);
  printf("\n");
}

// Prints `count` ints (at most 64) of device memory.
inline void show_device_ints(const char *label, const int *values, int count) {
  int host[64] = {};
  QUIET(cudaMemcpy(host, values, count * sizeof(int), cudaMemcpyDeviceToHost));
  show_ints(label, host, count);
}
