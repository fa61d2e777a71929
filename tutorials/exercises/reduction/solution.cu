// Lesson 3: set out[row] to the largest of the 8 values in that row of a.
//
// A block is one warp, and takes four rows. Budget: one load for each warp, and no shared memory or atomics.

constexpr unsigned ALL_LANES = 0xFFFFFFFF;

__global__ void row_max(const float* a, float* out) {
    int lane = threadIdx.x;
    int row = blockIdx.x * 4 + lane / 8;
    int column = lane % 8;
    float value = a[row * 8 + column];
    for (int mask = 4; mask > 0; mask /= 2) {
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, mask));
    }
    if (column == 0) out[row] = value;
}
