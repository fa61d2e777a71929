// Lesson 11: out[t] = the mean of column t of `values`, weighted by the softmax of column t of `scores`.
//
// Both are n x 32, and thread t takes column t.
// Some scores are far too large for a bare expf, and some columns have only very negative ones.
// Budget: load each score and each value once, and keep no copy of them.
#include <cmath>

__global__ void attend(const float* scores, const float* values, float* out, int n) {
    int t = threadIdx.x;
    float max_score = -INFINITY;
    float total = 0;     // of the weights
    float weighted = 0;  // the sum of weight * value
    for (int i = 0; i < n; i++) {
        float score = scores[i * 32 + t];
        float new_max = fmaxf(max_score, score);
        float rescale = expf(max_score - new_max);  // moves both sums from the old maximum to the new one
        float weight = expf(score - new_max);
        total = total * rescale + weight;
        weighted = weighted * rescale + weight * values[i * 32 + t];
        max_score = new_max;
    }
    out[t] = weighted / total;
}
