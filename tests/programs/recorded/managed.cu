// Managed memory: allocations, variables, linked structures and hints.
#include "show.h"

struct Node {
  int value;
  Node *next;
};

__managed__ int total = 100;
__managed__ int table[4] = {1, 2, 3, 4};

__global__ void twice(int *values) { values[threadIdx.x] *= 2; }
__global__ void add_table() { atomicAdd(&total, table[threadIdx.x]); }
__global__ void running_sum(Node *node) {
  for (; node->next; node = node->next) node->next->value += node->value;
}

int main() {
  int *m, *device, host[4] = {};
  void *p = host;
  SHOW(cudaMallocManaged(&p, 0));
  VALUE(p == nullptr);
  SHOW(cudaMallocManaged(&p, 16, 0));
  SHOW(cudaMallocManaged(&p, 16, cudaMemAttachSingle));
  SHOW(cudaMallocManaged((void **)nullptr, 16));
  SHOW(cudaMallocManaged(&p, 16, cudaMemAttachHost));
  SHOW(cudaFreeHost(p));
  SHOW(cudaFree(p));

  SHOW(cudaMallocManaged(&m, 16));
  VALUE((uintptr_t)m % 256);
  for (int i = 0; i < 4; i++) m[i] = i + 1;
  LAUNCH(twice<<<1, 4>>>(m));
  SHOW(cudaDeviceSynchronize());
  show_ints("m", m, 4);
  SHOW(cudaMemset(m, 0, 4));
  SHOW(cudaDeviceSynchronize());
  show_ints("m", m, 4);

  VALUE(total);
  table[0] = 11;
  LAUNCH(add_table<<<1, 4>>>());
  LAUNCH(twice<<<1, 4>>>(table));
  SHOW(cudaDeviceSynchronize());
  VALUE(total);
  show_ints("table", table, 4);
  SHOW(cudaMemcpyFromSymbol(host, table, 16));
  show_ints("host", host, 4);

  Node *head = nullptr;
  for (int i = 1; i <= 3; i++) {
    Node *node;
    QUIET(cudaMallocManaged(&node, sizeof(Node)));
    node->value = i;
    node->next = head;
    head = node;
  }
  LAUNCH(running_sum<<<1, 1>>>(head));
  SHOW(cudaDeviceSynchronize());
  while (head) {
    VALUE(head->value);
    Node *next = head->next;
    QUIET(cudaFree(head));
    head = next;
  }

  QUIET(cudaMalloc(&device, 16));
  cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0}, cpu = {cudaMemLocationTypeHost, 0};
  cudaMemLocation missing_gpu = {cudaMemLocationTypeDevice, 99};
  SHOW(cudaMemPrefetchAsync(m, 16, gpu, 0));
  SHOW(cudaMemPrefetchAsync(m, 16, cpu, 0));
  SHOW(cudaMemPrefetchAsync(m, 0, gpu, 0));
  SHOW(cudaMemPrefetchAsync(m, 16, missing_gpu, 0));
  SHOW(cudaMemPrefetchAsync(m, 16, gpu, 1));
  SHOW(cudaMemPrefetchAsync(device, 16, gpu, 0));
  SHOW(cudaMemPrefetchAsync(nullptr, 16, gpu, 0));
  SHOW(cudaMemAdvise(m, 16, cudaMemAdviseSetReadMostly, gpu));
  SHOW(cudaMemAdvise(m, 16, cudaMemAdviseUnsetReadMostly, gpu));
  SHOW(cudaMemAdvise(m, 16, cudaMemAdviseSetPreferredLocation, cpu));
  SHOW(cudaMemAdvise(m, 16, cudaMemAdviseSetAccessedBy, gpu));
  SHOW(cudaMemAdvise(m, 16, cudaMemAdviseSetAccessedBy, missing_gpu));
  SHOW(cudaMemAdvise(m, 16, (cudaMemoryAdvise)0, gpu));
  SHOW(cudaMemAdvise(device, 16, cudaMemAdviseSetReadMostly, gpu));
  SHOW(cudaDeviceSynchronize());

  cudaStream_t stream;
  QUIET(cudaStreamCreate(&stream));
  SHOW(cudaStreamAttachMemAsync(stream, m));
  LAUNCH(twice<<<1, 4, 0, stream>>>(m));
  SHOW(cudaStreamAttachMemAsync(stream, m, 0, cudaMemAttachHost));
  SHOW(cudaStreamAttachMemAsync(stream, m, 16, cudaMemAttachGlobal));
  SHOW(cudaStreamAttachMemAsync(stream, m, 8, cudaMemAttachGlobal));
  SHOW(cudaStreamAttachMemAsync(0, m, 0, cudaMemAttachSingle));
  SHOW(cudaStreamAttachMemAsync(stream, device));
  SHOW(cudaStreamSynchronize(stream));
  show_ints("m", m, 4);
  QUIET(cudaStreamDestroy(stream));
  QUIET(cudaFree(device));
  SHOW(cudaFree(m));
  SHOW(cudaFree(m));
}
