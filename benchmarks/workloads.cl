// The workloads of workloads.py, for Oclgrind.

kernel void add(global const float *a, global const float *b, global float *c) {
    int i = get_global_id(0);
    if (i < get_global_size(0)) c[i] = a[i] + b[i];
}

kernel void gemv(global const float *a, global const float *x, global float *y) {
    local float partial[32];
    int row = get_group_id(0), t = get_local_id(0);
    float s = 0;
    for (int k = t; k < 128; k += 32) s += a[row * 128 + k] * x[k];
    partial[t] = s;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = 16; step > 0; step /= 2) {
        if (t < step) partial[t] += partial[t + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (t == 0) y[row] = partial[0];
}

kernel void block_sums(global const float *x, global float *out) {
    local float partial[256];
    int t = get_local_id(0);
    partial[t] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = 128; step > 0; step /= 2) {
        if (t < step) partial[t] += partial[t + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (t == 0) out[get_group_id(0)] = partial[0];
}
