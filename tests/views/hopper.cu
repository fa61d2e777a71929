// Small kernels that use Hopper's barriers, copies and clusters, for the stepper to describe.
#include <cuda_fp16.h>

struct alignas(64) TensorMap {
    unsigned long long words[16];
};

#define SHARED(pointer) unsigned(__cvta_generic_to_shared(pointer))
#define WAIT(bar, parity) \
    asm volatile("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra L; }" ::"r"(SHARED(bar)), "r"(parity))

__global__ void tile_copy(const __grid_constant__ TensorMap map, const float* a, float* out, int nbytes) {
    __shared__ alignas(1024) float tile[8][32];
    __shared__ unsigned long long full;
    int t = threadIdx.x;
    if (t == 0) {
        asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(SHARED(&full)));
        asm volatile("fence.proxy.async;");
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(SHARED(&full)), "r"(nbytes));
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 8}], [%2];" ::"r"(SHARED(tile)), "l"(&map), "r"(SHARED(&full)));
    }
    __syncthreads();
    WAIT(&full, 0);
    if (t < 32) tile[1][t] *= 2;
    asm volatile("fence.proxy.async;");
    __syncthreads();
    if (t == 0) {
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024;" ::"l"(out), "r"(SHARED(tile)));
        asm volatile("cp.async.bulk.commit_group;");
        asm volatile("cp.async.bulk.wait_group.read 0;");
    }
}

#define CLUSTER_SYNC() asm volatile("barrier.cluster.arrive; barrier.cluster.wait;")

__global__ void __cluster_dims__(2, 1, 1) neighbours(int* out) {
    __shared__ int box[32];
    int t = threadIdx.x;
    box[t] = -1;
    CLUSTER_SYNC();
    int* theirs = (int*)__cluster_map_shared_rank(box, blockIdx.x % 2 ^ 1);
    theirs[t] = 100 * blockIdx.x + t;
    CLUSTER_SYNC();
    out[blockIdx.x * 32 + t] = box[t];
}
