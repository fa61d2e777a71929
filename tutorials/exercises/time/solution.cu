// Lesson 17: out[i][j] = the squared distance between row i of `a` and row j of `b`.

__global__ void distances(const float* a, const float* b, float* out, int n) {
    __shared__ float a_tile[32][32];
    __shared__ float b_tile[32][33];  // A warp reads a column of this one, so it is padded.
    int tx = threadIdx.x, ty = threadIdx.y;
    int top = blockIdx.y * 32, left = blockIdx.x * 32;
    float total = 0;
    for (int first = 0; first < n; first += 32) {
        // Neighbouring lanes load neighbouring elements, from both matrices.
        a_tile[ty][tx] = a[(top + ty) * n + first + tx];
        b_tile[ty][tx] = b[(left + ty) * n + first + tx];
        __syncthreads();
        for (int k = 0; k < 32; k++) {
            float difference = a_tile[ty][k] - b_tile[tx][k];
            total += difference * difference;
        }
        __syncthreads();
    }
    out[(top + ty) * n + left + tx] = total;
}
