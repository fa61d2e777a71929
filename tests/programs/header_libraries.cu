#include <cstdio>
#include <cub/block/block_reduce.cuh>
#include <curand_kernel.h>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>
#include <vector>

__global__ void sum_and_draw(int* sum, int* uniform) {
    using Reduce = cub::BlockReduce<int, 64>;
    __shared__ Reduce::TempStorage scratch;
    int total = Reduce(scratch).Sum((int)threadIdx.x);
    if (threadIdx.x == 0) *sum = total;

    curandState state;
    curand_init(1, threadIdx.x, 0, &state);
    float x = curand_uniform(&state);
    if (x <= 0 || x > 1) *uniform = 0;
}

int main() {
    std::vector<int> shuffled(1000);
    for (int i = 0; i < 1000; i++) shuffled[i] = i * 7 % 1000;
    thrust::device_vector<int> numbers(shuffled), results(2, 1);
    thrust::sort(numbers.begin(), numbers.end());
    thrust::copy(numbers.begin(), numbers.end(), shuffled.begin());
    bool sorted = true;
    for (int i = 0; i < 1000; i++) sorted &= shuffled[i] == i;

    sum_and_draw<<<1, 64>>>(results.data().get(), results.data().get() + 1);
    int sum = thrust::reduce(numbers.begin(), numbers.end());
    printf("sorted %d, sum %d, block sum %d, uniform %d\n", sorted, sum, (int)results[0], (int)results[1]);
}
