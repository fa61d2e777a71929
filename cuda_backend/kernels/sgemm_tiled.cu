// C = A B in f32, through 16 x 16 tiles in shared memory. Block (16, 16).
constexpr int TILE = 16;

extern "C" __global__ void sgemm_tiles(const float* a, const float* b, float* c, int m, int n, int k) {
    __shared__ float a_tile[TILE][TILE];
    __shared__ float b_tile[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty, column = blockIdx.x * TILE + tx;
    float s = 0;
    for (int first = 0; first < k; first += TILE) {
        a_tile[ty][tx] = row < m && first + tx < k ? a[row * k + first + tx] : 0;
        b_tile[ty][tx] = first + ty < k && column < n ? b[(first + ty) * n + column] : 0;
        __syncthreads();  // the tiles are whole
        for (int i = 0; i < TILE; ++i)
            s += a_tile[ty][i] * b_tile[i][tx];
        __syncthreads();  // everyone has finished with them
    }
    if (row < m && column < n) c[row * n + column] = s;
}
