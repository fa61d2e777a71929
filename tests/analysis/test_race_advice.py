"""Real idioms in CUDA C++ stay clean. Without one of their lines they race, and the advice says to put it back."""

import re

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.analysis import access_log, touches
from gpusim.nvrtc import compiler

SOURCE = """
__global__ void tiles(int* x, int* out) {
    __shared__ int tile[64];
    int sum = 0;
    for (int phase = 0; phase < x[0] + 2; phase++) {
        tile[threadIdx.x] = x[phase * 64 + threadIdx.x] + phase;
        __syncthreads();  // filled
        for (int k = 0; k < 4; k++) sum += tile[16 * k];
        __syncthreads();  // used
    }
    out[blockIdx.x * 64 + threadIdx.x] = sum;
}
__global__ void flag(int* x, int* out) {
    volatile int* ready = x;
    if (threadIdx.x) return;
    if (blockIdx.x == 0) {
        x[1] = 42;
        __threadfence();  // release
        *ready = 1;
    } else {
        while (*ready == 0);
        __threadfence();  // acquire
        out[blockIdx.x] = x[1];
    }
}
__global__ void lock(int* x, int* out) {
    do { while (*(volatile int*)x); } while (atomicCAS(x, 0, 1));
    __threadfence();
    *out += 1;
    __threadfence();  // unlock
    atomicExch(x, 0);
}
__global__ void last_block(int* x, int* out) {
    __shared__ bool is_last;
    if (threadIdx.x == 0) x[1 + blockIdx.x] = blockIdx.x;
    __threadfence();  // publish
    if (threadIdx.x == 0) is_last = atomicInc((unsigned*)x, gridDim.x) == gridDim.x - 1;
    __syncthreads();
    if (is_last && threadIdx.x < gridDim.x) out[threadIdx.x] = x[1 + threadIdx.x];
}
__global__ void look_back(int* x, int* out) {  // A tile's status and its sum share a word, as in CUB's scan.
    volatile int* tiles = x;
    if (threadIdx.x) return;
    int before = 0;
    tiles[blockIdx.x] = 5 << 2 | 1;
    for (int tile = blockIdx.x - 1; tile >= 0; tile--) {
        int word = tiles[tile];
        while ((word & 3) == 0) word = tiles[tile];
        before += word >> 2;
        if (word & 2) break;
    }
    tiles[blockIdx.x] = (before + 5) << 2 | 2;
    out[blockIdx.x] = before;
}
__global__ void last_warp(int* x, int* out) {
    __shared__ volatile int s[64];
    s[threadIdx.x] = threadIdx.x;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    for (int delta = 16; delta; delta /= 2) {
        int sum = s[threadIdx.x] + s[threadIdx.x + delta];
        __syncwarp();  // lockstep
        s[threadIdx.x] = sum;
        __syncwarp();
    }
    out[blockIdx.x * 32 + threadIdx.x] = s[0];
}
__global__ void pipeline(int* x, int* out) {  // What the last trip fetches is never used.
    __shared__ int s[64];
    s[threadIdx.x] = threadIdx.x;
    __syncthreads();
    int sum = 0, next = 0;
    #pragma unroll 1
    for (int trip = 0; trip < x[0] + 3; trip++) {
        sum += next;
        __syncthreads();
        unsigned from = __cvta_generic_to_shared(s + (threadIdx.x + trip + 1) % 64);
        asm volatile("ld.shared.u32 %0, [%1];" : "=r"(next) : "r"(from) : "memory");
    }
    __syncthreads();  // drained
    s[threadIdx.x] = sum;
    __syncthreads();
    sum = s[63 - threadIdx.x];
    out[blockIdx.x * 64 + threadIdx.x] = sum;
}
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSIM_CACHE_DIR", str(tmp_path / "cache"))


def line_of(mark):
    return SOURCE[: SOURCE.index(f"// {mark}\n")].count("\n") + 1


def findings(folder, kernel, source):
    if not compiler.available():
        pytest.skip("needs NVRTC, from the extra `cuda`")
    (folder / "idioms.cu").write_text(source, encoding="utf-8")
    launch = gpusim.load(folder / "idioms.cu")[kernel][3, 64].bind(np.zeros(192, np.int32), np.zeros(192, np.int32))
    return [finding for finding in gpusim.check(launch, hints=True) if "race" in finding.kind]


def without(mark):
    return re.sub(rf".*// {mark}\n", "\n", SOURCE)


@pytest.mark.parametrize("kernel", re.findall(r"void (\w+)", SOURCE))
def test_the_idiom_is_clean(kernel, tmp_path):
    assert findings(tmp_path, kernel, SOURCE) == []


@pytest.mark.parametrize(
    ("kernel", "mark", "advice"),
    [
        ("tiles", "filled", f"`__syncthreads()` between lines {line_of('filled') - 1} and {line_of('filled') + 1}"),
        ("tiles", "used", f"`__syncthreads()` after line {line_of('used') - 1}, before the loop comes round"),
        ("flag", "release", "`__threadfence()` before the atomic or volatile store"),
        ("flag", "acquire", "again after the load that waits"),
        ("lock", "unlock", "`__threadfence()` before the atomic"),
        ("last_block", "publish", "`__threadfence()` before"),
        ("last_warp", "lockstep", "`__syncwarp()` will do"),
    ],
)
def test_the_advice_is_the_line_that_was_dropped(kernel, mark, advice, tmp_path):
    found = findings(tmp_path, kernel, without(mark))
    assert {finding.kind for finding in found} == {"race"}
    assert all(advice in finding.help for finding in found)


def test_a_race_on_a_value_that_is_never_used_is_a_hint(tmp_path):
    [hint] = findings(tmp_path, "pipeline", without("drained"))
    assert (hint.kind, hint.level) == ("unused-race", "hint")
    [hazard] = findings(tmp_path, "pipeline", without("drained").replace("sum = s[63", "sum = next + s[63"))
    assert hazard.kind == "race"


def test_a_counter_that_nobody_waits_for_is_no_barrier_for_the_grid():
    @cuda.jit
    def kernel(a, done, out, wait):
        a[cuda.grid(1)] = 1
        cuda.threadfence()
        cuda.atomic.add(done, 0, 1)
        while wait and cuda.atomic.add(done, 0, 0) < len(a):
            pass
        out[cuda.grid(1)] = a[0]

    arrays = [np.zeros(size, np.int32) for size in (128, 1, 128)]
    [finding] = gpusim.check(kernel[2, 64].bind(*arrays, None))
    assert "none waits for another block" in finding.help
    assert gpusim.check(kernel[2, 64].bind(*arrays, "wait")) == []


@pytest.mark.parametrize("late_reader", [False, True])
def test_a_log_that_a_loop_has_filled_is_shortened_and_loses_no_race(late_reader, monkeypatch):
    @cuda.jit
    def kernel(out, trips, late_reader):
        s, t = cuda.shared.array(64, np.int32), cuda.threadIdx.x
        for trip in range(trips if t < 32 else 0):
            s[t] = trip
            cuda.syncwarp()
            out[t] += s[t ^ 1]
            cuda.syncwarp()
        for _ in range(trips):
            s[32 + t % 32] = 1
            cuda.syncwarp()
        if late_reader and t == 32:
            out[t] = s[0]

    longest, add = [0], access_log.AccessLog.add
    monkeypatch.setattr(access_log, "_FIRST_REVIEW_BYTES", 0)
    monkeypatch.setattr(
        access_log.AccessLog, "add", lambda log, *rest: longest.append(len(log.entries)) or add(log, *rest)
    )
    found = gpusim.check(kernel[1, 64].bind(np.zeros(64, np.int32), 200, late_reader))
    assert [finding.kind for finding in found] == ["race"] * late_reader
    assert max(longest) < 150


def test_a_finding_says_so_if_too_many_threads_race_to_compare_them_all():
    @cuda.jit
    def kernel(out):
        out[0] += 1

    assert "the rest were not compared" in "".join(map(str, gpusim.check(kernel[64, 256].bind(np.zeros(1)))))


@pytest.mark.parametrize("element", [0, 100, 255])
def test_an_array_that_is_judged_in_slabs_loses_no_race(element, monkeypatch):
    @cuda.jit
    def kernel(a, out, element):
        t = cuda.threadIdx.x
        a[t] = t
        cuda.syncthreads()
        out[t] = a[255 - t]
        if t == element:
            a[t] = -1

    monkeypatch.setattr(touches, "_SLAB_CELLS", 50)
    [finding] = gpusim.check(kernel[1, 256].bind(np.zeros(256), np.zeros(256), element))
    assert f"`a[{element}]`" in finding.message
