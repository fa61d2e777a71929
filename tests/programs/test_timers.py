"""A program's events, against what the same programs print on an H100."""

from pathlib import Path

import pytest

TIMING = Path(__file__).parents[2] / "benchmarks" / "timing"
GRAPH = """
#include <cstdio>
__global__ void nothing() {}
int main() {
  cudaStream_t stream; cudaGraph_t graph; cudaGraphExec_t instance; cudaEvent_t start, stop; float ms;
  cudaStreamCreate(&stream); cudaEventCreate(&start); cudaEventCreate(&stop);
  for (int is_captured = 0; is_captured < 2; is_captured++) {
    if (is_captured) cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cudaEventRecordWithFlags(start, stream, is_captured ? cudaEventRecordExternal : 0);
    for (int i = 0; i < 100; i++) nothing<<<1, 32, 0, stream>>>();
    cudaEventRecordWithFlags(stop, stream, is_captured ? cudaEventRecordExternal : 0);
    if (is_captured) {
      cudaStreamEndCapture(stream, &graph); cudaGraphInstantiate(&instance, graph, 0);
      cudaGraphLaunch(instance, stream);
    }
    cudaStreamSynchronize(stream); cudaEventElapsedTime(&ms, start, stop);
    printf("%f\\n", 10 * ms);
  }
}
"""


def rates(text):
    return {row[:20].strip(): float(row.split()[-2]) for row in text.splitlines()}


@pytest.mark.slow
def test_a_courses_rates_are_near_an_h100s(in_process):
    ran = in_process("run", TIMING / "bandwidth.cu", "--no-check")
    predicted, recorded = rates(ran.stdout), rates((TIMING / "bandwidth.txt").read_text("utf-8"))
    assert 0.5 < predicted.pop("cublasSgemm") / recorded.pop("cublasSgemm") < 2  # A library's kernel is not simulated.
    assert predicted == pytest.approx(recorded, rel=0.3)
    assert [ran.stderr.count(words) for words in ("predicted times", "a library call's time")] == [1, 1]


@pytest.mark.slow
def test_a_graph_spares_the_hosts_calls(in_process, tmp_path):
    """On an H100 an empty launch took 4.2 µs in a stream, and 0.9 in a graph."""
    (tmp_path / "graph.cu").write_text(GRAPH, encoding="utf-8")
    printed = in_process("run", tmp_path / "graph.cu").stdout
    assert list(map(float, printed.split())) == pytest.approx([4.2, 0.9], abs=0.5)
