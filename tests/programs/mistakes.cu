// mistakes CASE wrong|right. Each case has a mistake and its corrected twin.
// A comment "CASE: kind" stands on the line that must be reported.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

const int n = 64;
const size_t bytes = n * sizeof(float);
float host[2 * n];
bool wrong;

__global__ void fill(float* out) {
    out[threadIdx.x] = threadIdx.x;  // host_pointer: host-pointer, kernel_after_free: use-after-free
}
__global__ void fill_some(float* out, int count) {
    if (threadIdx.x < count) out[threadIdx.x] = 1;  // allocation_count: out-of-bounds
}
__global__ void twice(const float* in, float* out) {
    out[threadIdx.x] = 2 * in[threadIdx.x];  // unwritten_result: undefined-value
}
__global__ void accumulate(float* total) {
    atomicAdd(total, 1.0f);  // unwritten_total: undefined-value
}
__global__ void branch(const float* in) {
    if (in[threadIdx.x] > 1000) printf("large\n");  // unwritten_branch: undefined-value
}
__global__ void gather(const int* index, float* out) {
    out[index[threadIdx.x]] = 1;  // unwritten_address: undefined-value
}
__global__ void print(const float* in) {
    printf("%g\n", in[0]);  // unwritten_print: undefined-value
}
__global__ void copy(const float* in, float* out) { out[threadIdx.x] = in[threadIdx.x]; }
struct Matrix { int width; float* elements; };
__global__ void clear(Matrix m) {
    m.elements[threadIdx.x] = 0;  // host_pointer_in_struct: host-pointer
}

float* device() {
    float* d_data;
    cudaMalloc(&d_data, bytes);
    return d_data;
}

float* zeroed_if_right() {
    float* d = device();
    if (!wrong) cudaMemset(d, 0, bytes);
    return d;
}

std::map<std::string, void (*)()> cases;
#define CASE(name) void name(); bool name##_is_listed = cases[#name] = name; void name()

CASE(copy_overrun) {
    float* d = device();
    cudaMemcpy(d, host, wrong ? bytes + 4 : bytes, cudaMemcpyHostToDevice);  // copy_overrun: copy-overrun
}
CASE(host_overrun) {
    float *d = device(), *h = (float*)malloc(wrong ? n : bytes);
    fill<<<1, n>>>(d);
    cudaMemcpy(h, d, bytes, cudaMemcpyDeviceToHost);  // host_overrun: copy-overrun
}
CASE(memset_overrun) {
    float* d = device();
    cudaMemset(d + wrong, 0, bytes);  // memset_overrun: copy-overrun
}
CASE(direction) {
    float* d = device();
    cudaMemcpy(d, host, bytes, wrong ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice);  // direction: copy-direction
}
CASE(copy_count) {
    float* d;
    cudaMalloc(&d, n * sizeof(float));
    if (wrong) cudaMemcpy(d, host, n, cudaMemcpyHostToDevice);  // copy_count: count-for-bytes
    else cudaMemcpy(d, host, n * sizeof(float), cudaMemcpyHostToDevice);
}
CASE(allocation_count) {
    float* d;
    if (wrong) cudaMalloc(&d, n);
    else cudaMalloc(&d, n * sizeof(float));
    fill_some<<<1, n>>>(d, n);
}
CASE(host_pointer) { fill<<<1, n>>>(wrong ? host : device()); }
CASE(host_pointer_in_struct) { clear<<<1, n>>>(Matrix{n, wrong ? host : device()}); }
CASE(device_pointer) {
    float* d = device();
    fill<<<1, n>>>(d);
    cudaMemcpy(host, d, bytes, cudaMemcpyDeviceToHost);
    printf("%g\n", (wrong ? d : host)[3]);  // device_pointer: device-pointer
}
CASE(kernel_after_free) {
    float* d = device();
    if (wrong) cudaFree(d);
    fill<<<1, n>>>(d);
}
CASE(copy_after_free) {
    float* d = device();
    if (wrong) cudaFree(d);
    cudaMemcpy(d, host, bytes, cudaMemcpyHostToDevice);  // copy_after_free: copy-after-free
}
CASE(host_after_free) {
    float* m;
    cudaMallocManaged(&m, bytes);
    if (wrong) cudaFree(m);
    m[0] = 1;  // host_after_free: use-after-free
}
CASE(double_free) {
    float *d = device(), *e = device();
    cudaFree(d);
    cudaFree(wrong ? d : e);  // double_free: double-free
}
CASE(on_one_line) {
    float *a, *b;
    cudaMalloc(&a, bytes); cudaMalloc(&b, bytes);
    float* pointers[] = {a, b};
    cudaFree(b); cudaFree(pointers[wrong]);  // on_one_line: double-free
}
#define RELEASE(pointer) cudaFree(pointer)
#define CHECKED_RELEASE(pointer) do { if (cudaFree(pointer)) puts("refused"); } while (0)
CASE(in_a_macro) {
    float* d = device();
    if (wrong) RELEASE(d);
    RELEASE(d);  // in_a_macro: double-free
}
CASE(checked_in_a_macro) {
    CHECKED_RELEASE(host);
}
CASE(wrong_free) {
    float* p;
    cudaMallocHost(&p, bytes);
    if (wrong) cudaFree(p);  // wrong_free: bad-free
    else cudaFreeHost(p);
}
CASE(unwritten_result) { twice<<<1, n>>>(zeroed_if_right(), device()); }
CASE(unwritten_total) { accumulate<<<1, n>>>(zeroed_if_right()); }
CASE(unwritten_branch) { branch<<<1, n>>>(zeroed_if_right()); }
CASE(unwritten_address) { gather<<<1, 1>>>((int*)zeroed_if_right(), device()); }
CASE(unwritten_print) { print<<<1, 1>>>(zeroed_if_right()); }
CASE(unwritten_through_copies) {
    float *a = device(), *b = device(), *c = device();
    copy<<<1, n>>>(a, b);
    cudaMemcpy(c, b, bytes, cudaMemcpyDeviceToDevice);
    if (wrong) twice<<<1, n>>>(c, a);
}
CASE(managed_read) {
    float* m;
    cudaMallocManaged(&m, bytes);
    fill<<<1, n>>>(m);
    if (!wrong) cudaDeviceSynchronize();
    printf("%g\n", m[3]);  // managed_read: missing-sync
}
CASE(pinned_write) {
    float *p, *d = device();
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    cudaMallocHost(&p, bytes);
    memset(p, 0, bytes);
    cudaMemcpyAsync(d, p, bytes, cudaMemcpyHostToDevice, stream);
    if (!wrong) cudaStreamSynchronize(stream);
    p[5] = 1;  // pinned_write: missing-sync
}
CASE(streams) {
    float *a = device(), *b = device();
    cudaStream_t first, second;
    cudaEvent_t filled;
    cudaStreamCreate(&first), cudaStreamCreate(&second), cudaEventCreate(&filled);
    fill<<<1, n, 0, first>>>(a);
    cudaEventRecord(filled, first);
    if (!wrong) cudaStreamWaitEvent(second, filled);
    twice<<<1, n, 0, second>>>(a, b);  // streams: stream-race
}
CASE(stream_halves) {
    float* a = device();
    cudaStream_t first, second;
    cudaStreamCreate(&first), cudaStreamCreate(&second);
    fill<<<1, n / 2, 0, first>>>(a);
    fill<<<1, n / 2, 0, second>>>(a + n / 2 - wrong);  // stream_halves: stream-race
}
CASE(failed_launch) {
    float* d = device();
    fill<<<1, wrong ? 2048 : n>>>(d);  // failed_launch: failed-launch
}
CASE(failed_call) {
    cudaSetDevice(wrong ? 1 : 0);  // failed_call: failed-call
}

// These get only hints.
CASE(asked_afterwards) {
    fill<<<1, 2048>>>(device());
    puts(cudaGetErrorName(cudaGetLastError()));
}
CASE(result_checked) {
    if (cudaSetDevice(1) != cudaSuccess) puts("refused");
}
CASE(leak) {
    device();
    exit(0);
}

CASE(lost_output) {
    float* d = device();
    fill<<<1, n>>>(d);
    print<<<1, 1>>>(d);  // lost_output: lost-output
    if (wrong) exit(0);
}

int main(int, char** arguments) {
    wrong = !strcmp(arguments[2], "wrong");
    cases.at(arguments[1])();
    cudaDeviceReset();
}
