// C = A B in f32, through 16 x 16 tiles in shared memory. Block (16, 16).
constexpr int TILE = 16;

extern "C" __global__ void sgemm_tiles(const float* a, const float* b, float* c, int m, int n, int k) {
    __shared__ float a_tile[TILE][TILE];
    __shared__ float b_tile[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty;
    int column = blockIdx.x * TILE + tx;  // x runs along a row, so that loads and stores are coalesced
    float s = 0;
    for (int first_k = 0; first_k < k; first_k += TILE) {
        // Each thread loads one element of each tile. Past an edge it stores 0, which adds nothing.
        a_tile[ty][tx] = row < m && first_k + tx < k ? a[row * k + first_k + tx] : 0;
        b_tile[ty][tx] = first_k + ty < k && column < n ? b[(first_k + ty) * n + column] : 0;
        __syncthreads();  // the tiles are whole
        for (int i = 0; i < TILE; ++i)
            s += a_tile[ty][i] * b_tile[i][tx];  // mostly values that other threads loaded
        __syncthreads();  // everyone has finished with them
    }
    // No earlier return: threads outside C still load tiles for the others.
    if (row < m && column < n) c[row * n + column] = s;
}
