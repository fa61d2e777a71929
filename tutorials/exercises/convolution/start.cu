// Lesson 14: out = the image, convolved with 3 x 3 weights. Pixels outside the image count as 0.
//
// A block is 16 x 16 threads, and the image's sides need not be multiples of that.
// Budget: each block loads at most 18 x 18 pixels from global memory.
#include <cstdio>

__constant__ float weights[3][3] = {{-2, -1, 1}, {-3, 1, 3}, {-1, 2, 2}};

__device__ float pixel_or_zero(const float* image, int rows, int columns, int row, int column) {
    bool is_inside = 0 <= row && row < rows && 0 <= column && column < columns;
    return is_inside ? image[row * columns + column] : 0;
}

__global__ void convolve(const float* image, float* out, int rows, int columns) {
    int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
    if (row >= rows || column >= columns) return;
    float total = 0;
    for (int i = 0; i < 3; i++) {
        for (int j = 0; j < 3; j++) {
            total += weights[i][j] * pixel_or_zero(image, rows, columns, row + i - 1, column + j - 1);
        }
    }
    out[row * columns + column] = total;
}

__managed__ float image[20 * 20], out[20 * 20];

int main() {
    for (float& pixel : image) pixel = 1;
    convolve<<<dim3(2, 2), dim3(16, 16)>>>(image, out, 20, 20);
    cudaDeviceSynchronize();
    printf("%g %g should be 8 2\n", out[0], out[16 * 20 + 16]);
}
