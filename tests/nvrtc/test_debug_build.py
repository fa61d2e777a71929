"""`check` repeats a C++ launch in a debug build, which shows the mistakes that the optimiser hides."""

import numpy as np
import pytest

import gpusim
import gpusim.cli
from gpusim.runtime import context, debug_run
from gpusim.runtime.checking import Collector
from gpusim.runtime.launch import job_of

SOURCE = """
#define KERNEL(name) __global__ void name(const float* x, float* y, int n)
struct Padded { char tag; float value; };
struct Pair { float first, second; };
struct Empty { __device__ float operator()(float a) const { return a; } };
__constant__ int where;
__device__ int ticket;
__device__ float item(const float* p, int i) { return p[i]; }
__device__ float apply(Empty f, Padded p) { return f(p.value); }

KERNEL(unset) {
    float sum;
    if (FIX) sum = 0;
    for (int k = 0; k < 16; k++) sum += x[k];
    y[threadIdx.x] = sum;
}
KERNEL(unset_into_atomic) {
    float total;
    if (FIX) total = 0;
    for (int k = 0; k < 4; k++) total += x[k];
    atomicAdd(y, total);
}
KERNEL(unset_maximum) {
    float most;
    if (FIX) most = 0;
    for (int k = 0; k < 4; k++) most = fmaxf(most, x[k]);
    y[threadIdx.x] = most;
}
KERNEL(unset_array) {
    float acc[2];
    acc[0] = 0;
    if (FIX) acc[1] = 0;
    for (int k = 0; k < 4; k++) acc[k % 2] += x[k];
    y[threadIdx.x] = acc[0] + acc[1];
}
KERNEL(overrun) {
    float a[4], b[4];
    for (int i = 0; i < 4; i++) a[i] = x[i], b[i] = x[i + 4];
    y[threadIdx.x] = a[n - FIX] + b[n - 4];
}
KERNEL(overrun_in_last_block) {
    float a[4] = {1, 2, 3, 4}, b[4] = {x[0]};
    int i = blockIdx.x == gridDim.x - 1 ? where - FIX : 0;
    y[0] = item(a, i) + b[i / 8];
}
KERNEL(correct) {
    float a[4], b[4], sum = 0, some;
    for (int i = 0; i < 4; i++) a[i] = b[i] = x[i];
    for (float v : a) sum += v;
    for (float* p = a + 4; p != a;) sum += *--p;
    for (float* p = &b[4]; p != b; p--) sum += p[-1];
    float *end_a = &a[4], *end_b = b + 4;
    sum += end_a[-1] + end_b[-1] + (&a[4])[-n] + (&b[4])[-n] + (a - 1)[n] + (b - 1)[n];
    Padded p;
    p.tag = 1, p.value = sum;
    ((Padded*)y)[threadIdx.x] = p;
    Pair half_set;
    half_set.first = sum;
    Pair copy = half_set;
    if (threadIdx.x < n) some = expf(x[0]);
    __syncthreads();
    if (threadIdx.x < n) y[threadIdx.x] = some + apply(Empty(), p) + copy.first;
    if (n < 0) printf("%f", sum);
}
KERNEL(waits_for_every_block) {
    if (threadIdx.x == 0) {
        atomicAdd(&ticket, 1);
        while (atomicAdd(&ticket, 0) < gridDim.x) {}
    }
}
KERNEL(counts) { for (int i = 0; i < n; i++) y[threadIdx.x] += 1; }
"""


@pytest.fixture
def module(load):
    return load(SOURCE, defines={"FIX": 0})


def arguments(n=4):
    return np.ones(64, np.float32), np.zeros(64, np.float32), n


def repeated(launch, times=1):
    """The findings of the debug build alone, and what it says that it left out."""
    with context.changed(collector=(collector := Collector())):
        found = [finding for _ in range(times) for finding in debug_run.debug_findings(job_of(launch))]
    return found, list(collector.unchecked)


MISTAKES = {
    "unset": ("undefined-value", "`sum`", "= sum;"),
    "unset_into_atomic": ("undefined-value", "`total`", "atomicAdd"),
    "unset_maximum": ("undefined-value", "`most`", "= most;"),
    "unset_array": ("undefined-value", "`acc[1]`", "acc[0] + acc[1]"),
    "overrun": ("out-of-bounds", "`a[4]`", "a[n - FIX]"),
}


def test_each_mistake_is_found_once_by_name_and_line(module):
    for name, (kind, variable, line) in MISTAKES.items():
        [finding] = gpusim.check(module[name][1, 32].bind(*arguments()))
        assert (finding.kind, variable in finding.message, line in finding.places[-1].text) == (kind, True, True)


def test_the_command_reports_it(nvrtc, write, capsys):
    arrays = ["x=ones:64", "y=zeros:64", "n=4"]
    words = ["check", str(write(SOURCE)), "-D", "FIX=0", "--kernel", "overrun", "--grid", "1", "--block", "32"]
    assert gpusim.cli.main([*words, *arrays]) == 1
    assert "reads `a[4]`" in capsys.readouterr().out


def test_correct_kernels_are_silent_and_wholly_checked(load):
    module = load(SOURCE, defines={"FIX": 1})
    for name in (*MISTAKES, "overrun_in_last_block", "correct"):
        module.variable("where")[:] = 4
        assert repeated(module[name][1, 32].bind(*arguments())) == ([], []), name


def test_the_last_block_of_a_huge_grid_runs_with_the_variables_as_they_are(module):
    module.variable("where")[:] = 4
    [finding], _ = repeated(module["overrun_in_last_block"][10**6, 32].bind(*arguments()))
    assert finding.block == 10**6 - 1 and "`a[4]`" in finding.message


def test_what_is_left_out_is_said_and_is_no_finding(module, monkeypatch):
    monkeypatch.setattr(debug_run, "WORK_PER_LAUNCH", 2000)
    monkeypatch.setattr(debug_run, "WORK_PER_KERNEL", 3000)
    cases = [
        (module["counts"][10**6, 32].bind(*arguments(1)), 1, "between its first and last blocks"),
        (module["counts"][1, 32].bind(*arguments(10**9)), 1, "runs for too long"),
        (module["counts"][1, 32].bind(*arguments(1)), 20, "later launches"),
        (module["waits_for_every_block"][300, 32].bind(*arguments()), 1, "beyond where its debug build"),
    ]
    for launch, times, words in cases:
        found, [unchecked] = repeated(launch, times)
        assert found == [] and words in unchecked


def test_the_real_launch_runs_once(module):
    x, y, n = arguments()
    with context.changed(listeners=(debug_run.debug_findings,)):
        module["counts"][1, 32](x, y, n)
    assert y[:32].tolist() == [4] * 32
