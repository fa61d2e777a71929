// Graphs: captured from streams, updated, and built node by node.
#include "show.h"

__global__ void add(int *value, int amount) { *value += amount; }
__global__ void sum(int *values) { values[2] = values[0] + values[1]; }

void negate_first(void *values) { *(int *)values *= -1; }

cudaStream_t stream, side;
cudaEvent_t forked, joined;
int *device, *host;

void show_status(const char *label, cudaStream_t of) {
  cudaStreamCaptureStatus status;
  QUIET(cudaStreamIsCapturing(of, &status));
  printf("capture status of %s: %d\n", label, status);
}

cudaGraph_t capture_diamond(int amount) {
  cudaGraph_t graph;
  SHOW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  show_status("stream", stream);
  show_status("side", side);
  QUIET(cudaEventRecord(forked, stream));
  QUIET(cudaStreamWaitEvent(side, forked));
  show_status("side", side);
  add<<<1, 1, 0, stream>>>(device, amount);
  add<<<1, 1, 0, side>>>(device + 1, 10 * amount);
  QUIET(cudaEventRecord(joined, side));
  QUIET(cudaStreamWaitEvent(stream, joined));
  sum<<<1, 1, 0, stream>>>(device);
  QUIET(cudaMemcpyAsync(host, device, 12, cudaMemcpyDeviceToHost, stream));
  SHOW(cudaStreamEndCapture(stream, &graph));
  show_status("side", side);
  return graph;
}

void run(cudaGraphExec_t exec) {
  SHOW(cudaGraphLaunch(exec, stream));
  QUIET(cudaStreamSynchronize(stream));
  show_ints("host", host, 3);
}

void end_capture() {
  cudaGraph_t graph = nullptr;
  show_status("stream", stream);
  SHOW(cudaStreamEndCapture(stream, &graph));
  VALUE(graph != nullptr);
  if (graph) QUIET(cudaGraphDestroy(graph));
}

// Shows one call made during a capture, and what becomes of the capture.
#define DURING_CAPTURE(mode, ...)                                       \
  do {                                                                  \
    printf("-- during a capture in mode %s\n", #mode);                  \
    QUIET(cudaStreamBeginCapture(stream, cudaStreamCaptureMode##mode)); \
    __VA_ARGS__;                                                        \
    end_capture();                                                      \
  } while (0)

void captured() {
  cudaGraph_t graph = capture_diamond(1), empty;
  show_device_ints("device", device, 3);
  size_t count = 0;
  cudaGraphNode_t nodes[8];
  SHOW(cudaGraphGetNodes(graph, nullptr, &count));
  VALUE(count);
  count = 8;
  SHOW(cudaGraphGetNodes(graph, nodes, &count));
  VALUE(count);
  for (size_t i = 0; i < count; i++) {
    cudaGraphNodeType type;
    QUIET(cudaGraphNodeGetType(nodes[i], &type));
    VALUE(type);
  }
  cudaGraphExec_t exec;
  SHOW(cudaGraphInstantiate(&exec, graph, 0));
  SHOW(cudaGraphDestroy(graph));
  run(exec);
  run(exec);

  cudaGraphExecUpdateResultInfo info;
  graph = capture_diamond(5);
  SHOW(cudaGraphExecUpdate(exec, graph, &info));
  VALUE(info.result);
  run(exec);
  SHOW(cudaGraphCreate(&empty, 0));
  SHOW(cudaGraphExecUpdate(exec, empty, &info));
  VALUE(info.result);
  run(exec);
  SHOW(cudaGraphExecDestroy(exec));
  QUIET(cudaGraphDestroy(graph));
  QUIET(cudaGraphDestroy(empty));
}

void illegal() {
  cudaGraph_t graph;
  void *p = nullptr;
  SHOW(cudaStreamEndCapture(stream, &graph));
  SHOW(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal));
  DURING_CAPTURE(Global, SHOW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)));
  DURING_CAPTURE(Global, SHOW(cudaStreamSynchronize(stream));
                 LAUNCH(add<<<1, 1, 0, stream>>>(device, 1)));
  DURING_CAPTURE(Global, SHOW(cudaStreamQuery(stream)));
  DURING_CAPTURE(Global, SHOW(cudaStreamSynchronize(side)));
  DURING_CAPTURE(Global, SHOW(cudaDeviceSynchronize()));
  DURING_CAPTURE(Global, SHOW(cudaMalloc(&p, 16)));
  DURING_CAPTURE(Relaxed, SHOW(cudaMalloc(&p, 16)));
  DURING_CAPTURE(Global, SHOW(cudaFree(p)));
  SHOW(cudaFree(p));
  DURING_CAPTURE(Global, SHOW(cudaMemcpy(host, device, 4, cudaMemcpyDeviceToHost)));
  DURING_CAPTURE(Global, SHOW(cudaMemset(device, 0, 4)));
  DURING_CAPTURE(Global, LAUNCH(add<<<1, 1>>>(device, 1)));
  DURING_CAPTURE(Global, LAUNCH(add<<<0, 1, 0, stream>>>(device, 1)));
  DURING_CAPTURE(Global, SHOW(cudaEventRecord(forked, stream)); SHOW(cudaEventSynchronize(forked)));
  DURING_CAPTURE(Global, SHOW(cudaEventRecord(forked, stream));
                 SHOW(cudaStreamWaitEvent(side, forked));
                 LAUNCH(add<<<1, 1, 0, side>>>(device, 1)));
  show_status("side", side);
  show_device_ints("device", device, 3);
}

void built() {
  cudaGraph_t graph;
  cudaGraphNode_t set, kernel, empty, copy, function;
  SHOW(cudaGraphCreate(&graph, 1));
  SHOW(cudaGraphCreate(&graph, 0));

  cudaMemsetParams fill = {};
  fill.dst = device;
  fill.value = 300;
  fill.elementSize = 4;
  fill.width = 3;
  fill.height = 1;
  SHOW(cudaGraphAddMemsetNode(&set, graph, nullptr, 0, &fill));

  int amount = 7;
  void *arguments[] = {&device, &amount};
  cudaKernelNodeParams launch = {(void *)add, dim3(1), dim3(1), 0, arguments, nullptr};
  SHOW(cudaGraphAddKernelNode(&kernel, graph, &set, 1, &launch));
  amount = 8;  // The node keeps the value that it was given.

  cudaMemcpy3DParms out = {};
  out.srcPtr = make_cudaPitchedPtr(device, 12, 12, 1);
  out.dstPtr = make_cudaPitchedPtr(host, 12, 12, 1);
  out.extent = make_cudaExtent(12, 1, 1);
  out.kind = cudaMemcpyDeviceToHost;
  cudaHostNodeParams call = {negate_first, host};
  SHOW(cudaGraphAddMemcpyNode(&copy, graph, nullptr, 0, &out));
  SHOW(cudaGraphAddHostNode(&function, graph, &copy, 1, &call));
  SHOW(cudaGraphAddEmptyNode(&empty, graph, &kernel, 1));
  SHOW(cudaGraphAddDependencies(graph, &empty, &copy, nullptr, 1));
  SHOW(cudaGraphAddDependencies(graph, &empty, &copy, nullptr, 1));

  cudaGraphExec_t exec;
  SHOW(cudaGraphInstantiate(&exec, graph, 0));
  run(exec);
  SHOW(cudaGraphExecKernelNodeSetParams(exec, kernel, &launch));
  run(exec);
  SHOW(cudaGraphExecDestroy(exec));

  SHOW(cudaGraphAddDependencies(graph, &function, &set, nullptr, 1));  // A cycle.
  SHOW(cudaGraphInstantiate(&exec, graph, 0));
  SHOW(cudaGraphLaunch(nullptr, stream));
  SHOW(cudaGraphDestroy(nullptr));
  SHOW(cudaGraphDestroy(graph));
}

int main() {
  QUIET(cudaStreamCreate(&stream));
  QUIET(cudaStreamCreate(&side));
  QUIET(cudaEventCreate(&forked));
  QUIET(cudaEventCreate(&joined));
  QUIET(cudaMalloc(&device, 12));
  QUIET(cudaMallocHost(&host, 12));
  QUIET(cudaMemset(device, 0, 12));
  captured();
  illegal();
  built();
  QUIET(cudaFree(device));
  QUIET(cudaFreeHost(host));
  QUIET(cudaEventDestroy(forked));
  QUIET(cudaEventDestroy(joined));
  QUIET(cudaStreamDestroy(stream));
  QUIET(cudaStreamDestroy(side));
}
