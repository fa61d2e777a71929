/* The yardsticks: plain loops, for gcc -O2. */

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
