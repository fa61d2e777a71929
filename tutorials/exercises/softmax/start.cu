// Lesson 11: out[t] = the mean of column t of `values`, weighted by the softmax of column t of `scores`.
//
// Both are n x 32, and thread t takes column t.
// Some scores are far too large for a bare expf, and some columns have only very negative ones.
// Budget: load each score and each value once, and keep no copy of them.
#include <cmath>
#include <cstdio>

__global__ void attend(const float* scores, const float* values, float* out, int n) {
    int t = threadIdx.x;
    float max_score = -INFINITY;
    float total = 0;     // of the weights
    float weighted = 0;  // the sum of weight * value
    for (int i = 0; i < n; i++) {
        max_score = fmaxf(max_score, scores[i * 32 + t]);
    }
    for (int i = 0; i < n; i++) {
        float weight = expf(scores[i * 32 + t] - max_score);
        total += weight;
        weighted += weight * values[i * 32 + t];
    }
    out[t] = weighted / total;
}

__managed__ float scores[2 * 32], values[2 * 32], out[32];

int main() {
    scores[0] = 1000, values[0] = 0;
    scores[32] = 1001, values[32] = 1;
    attend<<<1, 32>>>(scores, values, out, 2);
    cudaDeviceSynchronize();
    printf("%g should be near 0.731\n", out[0]);
}
