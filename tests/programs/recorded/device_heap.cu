// malloc, free, new, delete and virtual functions in kernels.
#include <initializer_list>
#include "show.h"

struct Shape {
  __device__ virtual int area() const = 0;
  __device__ virtual ~Shape() {}
};
__device__ int destroyed;
struct Square : Shape {
  int side;
  __device__ Square(int side) : side(side) {}
  __device__ int area() const override { return side * side; }
  __device__ ~Square() { atomicAdd(&destroyed, 1); }
};
struct Strip : Shape {
  int count, *lengths;
  __device__ Strip(int count) : count(count), lengths(new int[count]) {
    for (int i = 0; i < count; i++) lengths[i] = i + 1;
  }
  __device__ int area() const override { return lengths[0] + lengths[count - 1]; }
  __device__ ~Strip() {
    delete[] lengths;
    atomicAdd(&destroyed, 100);
  }
};

__global__ void create(Shape **shapes) {
  int i = threadIdx.x;
  shapes[i] = i % 2 ? (Shape *)new Square(i) : new Strip(i + 1);
}
__global__ void measure(Shape **shapes, int *areas) { areas[threadIdx.x] = shapes[7 - threadIdx.x]->area(); }
__global__ void destroy(Shape **shapes) { delete shapes[threadIdx.x]; }

__global__ void allocate(void **pointer, size_t bytes) { *pointer = malloc(bytes); }
__global__ void release(void **pointer) { free(*pointer); }

struct alignas(256) Wide {
  int value;
};
__global__ void alignments(int *results) {
  void *small = malloc(1), *odd = malloc(20), *chosen = __nv_aligned_device_malloc(8, 1024);
  Wide *wide = new Wide;
  results[0] = (uintptr_t)small % 16, results[1] = (uintptr_t)odd % 16;
  results[2] = (uintptr_t)chosen % 1024, results[3] = (uintptr_t)wide % 256;
  free(small), free(odd), free(chosen), free(nullptr);
  delete wide;
}

// One thread allocates for its block.
__global__ void share(int *sums) {
  __shared__ int *data;
  if (threadIdx.x == 0) data = (int *)malloc(blockDim.x * sizeof(int));
  __syncthreads();
  data[threadIdx.x] = blockIdx.x + threadIdx.x;
  __syncthreads();
  if (threadIdx.x == 0) {
    sums[blockIdx.x] = 0;
    for (int i = 0; i < blockDim.x; i++) sums[blockIdx.x] += data[i];
    free(data);
  }
}

void **slot;

void *allocated(size_t bytes) {
  void *pointer;
  allocate<<<1, 1>>>(slot, bytes);
  QUIET(cudaMemcpy(&pointer, slot, 8, cudaMemcpyDeviceToHost));
  return pointer;
}

bool fits(size_t bytes) {
  bool is_given = allocated(bytes);
  release<<<1, 1>>>(slot);
  return is_given;
}

size_t heap_size() {
  size_t bytes;
  QUIET(cudaDeviceGetLimit(&bytes, cudaLimitMallocHeapSize));
  return bytes;
}

int main() {
  Shape **shapes;
  int *results, host = 0;
  for (size_t bytes : {0, 1, 1 << 20, (4 << 20) + 1, 10000000, 16 << 20}) {
    QUIET(cudaDeviceSetLimit(cudaLimitMallocHeapSize, bytes));
    printf("asked for %zu, got %zu\n", bytes, heap_size());
  }
  QUIET(cudaMalloc(&shapes, 8 * sizeof(Shape *)));
  QUIET(cudaMalloc(&results, 8 * sizeof(int)));
  QUIET(cudaMalloc(&slot, 8));

  create<<<1, 8>>>(shapes);
  measure<<<1, 8>>>(shapes, results);
  show_device_ints("areas", results, 8);
  destroy<<<1, 8>>>(shapes);
  QUIET(cudaMemcpyFromSymbol(&host, destroyed, 4));
  VALUE(host);
  alignments<<<1, 1>>>(results);
  show_device_ints("remainders", results, 4);
  share<<<3, 40>>>(results);
  show_device_ints("sums", results, 3);

  VALUE(fits(0));
  VALUE(fits(12 << 20));
  VALUE(fits(12 << 20));
  VALUE(fits(17 << 20));
  SHOW(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
  SHOW(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20));
  VALUE(heap_size());

  void *pointer = allocated(64);
  SHOW(cudaMemcpy(&host, pointer, 4, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy(pointer, &host, 4, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(results, pointer, 4, cudaMemcpyDeviceToDevice));
  SHOW(cudaFree(pointer));
  SHOW(cudaDeviceReset());
  SHOW(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
}
