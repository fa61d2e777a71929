/* The yardsticks: plain loops, for gcc -O2. */

#include <math.h>

void sgemm(const float *a, const float *b, float *c, int n) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            float s = 0;
            for (int k = 0; k < n; k++) s += a[i * n + k] * b[k * n + j];
            c[i * n + j] = s;
        }
}

void hgemv(const _Float16 *a, const _Float16 *x, _Float16 *y, int m, int k) {
    for (int i = 0; i < m; i++) {
        _Float16 s = 0;
        for (int j = 0; j < k; j++) s += a[i * k + j] * x[j];
        y[i] = s;
    }
}

/* The work of the kernels in course.cu. */

void add_all(int n, const float *x, float *y) {
    for (int i = 0; i < n; i++) y[i] = x[i] + y[i];
}

void collatz(int n, int *steps) {
    for (int i = 0; i < n; i++) {
        int count = 0;
        for (unsigned long long x = i + 1; x != 1; count++) x = x % 2 ? 3 * x + 1 : x / 2;
        steps[i] = count;
    }
}

void mandelbrot(int n, int *trips) {
    for (int row = 0; row < n; row++)
        for (int column = 0; column < n; column++) {
            double re = -2.0 + 3.0 * column / n, im = -1.5 + 3.0 * row / n, x = 0, y = 0;
            int trip = 0;
            for (; trip < 256 && x * x + y * y <= 4.0; trip++) {
                double next = x * x - y * y + re;
                y = 2 * x * y + im;
                x = next;
            }
            trips[row * n + column] = trip;
        }
}

void nbody(int n, const float *position, float *force) {
    for (int i = 0; i < n; i++) {
        float fx = 0, fy = 0, fz = 0;
        for (int j = 0; j < n; j++) {
            float dx = position[3 * j] - position[3 * i];
            float dy = position[3 * j + 1] - position[3 * i + 1];
            float dz = position[3 * j + 2] - position[3 * i + 2];
            float inverse = 1 / sqrtf(dx * dx + dy * dy + dz * dz + 1e-9f), cubed = inverse * inverse * inverse;
            fx += dx * cubed, fy += dy * cubed, fz += dz * cubed;
        }
        force[3 * i] = fx, force[3 * i + 1] = fy, force[3 * i + 2] = fz;
    }
}

void tree_sum(int n, const float *x, float *sums) {
    for (int block = 0; block < n / 256; block++) {
        float sum = 0;
        for (int i = 0; i < 256; i++) sum += x[256 * block + i];
        sums[block] = sum;
    }
}

void stencil(int n, float *before, float *after, int steps) {
    for (int step = 0; step < steps; step++) {
        for (int i = 1; i < n - 1; i++) after[i] = 0.25f * before[i - 1] + 0.5f * before[i] + 0.25f * before[i + 1];
        float *latest = after;
        after = before, before = latest;
    }
}
