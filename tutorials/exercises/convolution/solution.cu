// Lesson 14: out = the image, convolved with 3 x 3 weights. Pixels outside the image count as 0.

__constant__ float weights[3][3] = {{-2, -1, 1}, {-3, 1, 3}, {-1, 2, 2}};

__device__ float pixel_or_zero(const float* image, int rows, int columns, int row, int column) {
    bool is_inside = 0 <= row && row < rows && 0 <= column && column < columns;
    return is_inside ? image[row * columns + column] : 0;
}

__global__ void convolve(const float* image, float* out, int rows, int columns) {
    __shared__ float tile[18][18];
    int tx = threadIdx.x, ty = threadIdx.y;
    int top = blockIdx.y * 16, left = blockIdx.x * 16;
    // Every thread helps to load, even one that has no output.
    for (int i = ty; i < 18; i += 16) {
        for (int j = tx; j < 18; j += 16) tile[i][j] = pixel_or_zero(image, rows, columns, top + i - 1, left + j - 1);
    }
    __syncthreads();
    if (top + ty < rows && left + tx < columns) {
        float total = 0;
        for (int i = 0; i < 3; i++) {
            for (int j = 0; j < 3; j++) total += weights[i][j] * tile[ty + i][tx + j];
        }
        out[(top + ty) * columns + left + tx] = total;
    }
}
