"""Native code against the recordings of a real GPU, and against its NumPy definitions."""

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.gpus import GPUS
from gpusim.numerics import tensor_core
from gpusim.numerics.formats import FORMATS, UNSIGNED
from gpusim.runtime.launch import job_of
from tests.gpu import forms, probes, random_kernels, record
from tests.helpers import PORTS, hardware_arrays, hardware_cases, hardware_module, normal, same_bits
from tests.machine.test_hardware import DIGESTS, SPELLINGS, SUITES
from tests.native.both_paths import forced, run_natively, same_on_both_paths

slow = pytest.mark.slow


def _wrong_forms(spellings, folder):
    with gpusim.options(check=False):
        results = run_natively(forms.launch(spellings, folder))["results"]
    return [name for name, row in zip(spellings, results) if record.digest(row) != DIGESTS["forms"][name]]


def test_some_of_the_recorded_forms(tier, tmp_path):
    assert _wrong_forms(SPELLINGS[::80], tmp_path) == []


@slow
@pytest.mark.parametrize("first", range(0, len(SPELLINGS), record.FORMS_AT_ONCE))
def test_every_recorded_form(first, never_optimised, tmp_path):
    assert _wrong_forms(SPELLINGS[first : first + record.FORMS_AT_ONCE], tmp_path) == []


@slow
@pytest.mark.parametrize("suite", SUITES)
def test_recorded_launches(suite, never_optimised):
    arrays = hardware_arrays(suite)
    for case in hardware_cases(suite):
        args = [arrays[key].copy() for key in case["args"]]
        with forced():
            hardware_module(case["ptx"])[case["entry"]][case["grid"], case["block"], 0, case["shared"]](*args)
        assert all(same_bits(args[int(at)], arrays[key]) for at, key in case["outputs"].items()), case["name"]


@slow
def test_probes_and_matrix_instructions(never_optimised, tmp_path):
    with forced():
        for name in probes.PROBES:
            assert record.digest([*probes.launch(name, tmp_path).run().values()][1]) == DIGESTS["probes"][name], name
        for name, kernel in record.KERNELS.items():
            assert record.digest(kernel().launch(tmp_path).run()["results"]) == DIGESTS["kernels"][name], name


def _check_random_kernel(seed, folder):
    arrays = run_natively(random_kernels.launch(seed, folder))
    which = int(any(array.dtype == np.float64 for array in arrays.values()))
    assert record.random_digests(arrays)[which] == DIGESTS["random"][seed].split()[which]


def test_a_random_kernel(tier, tmp_path):
    _check_random_kernel(1, tmp_path)


@slow
@pytest.mark.parametrize("seed", range(random_kernels.COUNT))
def test_every_random_kernel(seed, never_optimised, tmp_path):
    _check_random_kernel(seed, tmp_path)


@pytest.mark.parametrize(
    "name", [name if name == "hgemv_batched_mma" else pytest.param(name, marks=slow) for name in PORTS]
)
def test_the_ports_raise_no_doubt(name, doubts, never_optimised):
    with gpusim.capture() as launches:
        PORTS[name].function(**PORTS[name].inputs(**PORTS[name].step_sizes), **PORTS[name].scalars)
    assert [same_on_both_paths(launch) for launch in launches[:1]] in ([[]], [])
    assert doubts == []


def _any_numbers(random, fmt, shape, spread):
    """With a `spread`, finite numbers of like size, which cancel. Without, any bits at all."""
    if spread:
        return (random.standard_normal(shape) * 2.0 ** random.integers(-spread, spread, shape)).astype(fmt.dtype)
    numbers = random.integers(0, 2**fmt.width, shape).astype(UNSIGNED[fmt.dtype.itemsize]).view(fmt.dtype)
    return np.where(random.random(shape) < 0.5, np.zeros(shape, fmt.dtype), numbers)


@pytest.mark.parametrize(
    ("gpu", "inputs", "sums"),
    [
        ("h100", "f16", "f32"),
        ("h100", "bf16", "f32"),
        *(
            pytest.param(gpu, *types, marks=slow)
            for gpu in ("h100", "a100", "t4")
            for types in (("f16", "f16"), ("tf32", "f32"), ("e4m3", "f32"), ("e5m2", "f16"))
        ),
    ],
)
def test_the_tensor_cores_sum(gpu, inputs, sums):
    from gpusim.native import tensor_sum

    random, core, fmt = np.random.default_rng(0), GPUS[gpu].tensor_core, FORMATS[inputs]
    for spread in (0, 2, 6):
        a, b = (_any_numbers(random, fmt, (32, rows, 40), spread) for rows in (16, 8))
        with np.errstate(all="ignore"):
            c = _any_numbers(random, FORMATS[sums], (16, 8, 40), spread)
            arguments = core, fmt, a, b, c, None, None
            assert same_bits(tensor_sum.multiply_accumulate(*arguments), tensor_core.multiply_accumulate(*arguments))


def test_under_an_observer_the_dearest_instructions_are_still_native():
    @cuda.jit
    def kernel(x, out):
        i = cuda.grid(1)
        out[i] = cuda.fma(x[0, i], x[1, i], x[2, i])

    class Functions(gpusim.Observer):
        def on_batch_end(self, batch):
            self.names = [op.instruction.spelling for op in batch.run.accelerator.functions]

    launch = kernel[2, forms.LANES // 2].bind(forms.pool("f64").view(np.float64), np.zeros(forms.LANES))
    with gpusim.options(native=False):
        expected = launch.run()["out"]
    with forced(), gpusim.observe(Functions()) as functions:
        assert same_bits(launch.run()["out"], expected)
    assert functions.names == ["fma.rn.f64"]


def test_a_nan_gets_the_gpus_bits_only_where_they_show(tier):
    from gpusim.native.facts import facts_of

    @cuda.jit
    def kernel(x, out):
        i = cuda.grid(1)
        difference = x[i] - x[i]
        out[i] = difference / x[i] if difference + x[i] != 1 else 0

    for dtype, settled in ((np.float32, ["div"]), (np.float64, ["sub", "div"])):
        launch = kernel[1, 4].bind(np.array([np.inf, np.nan, -np.nan, 0], dtype), np.zeros(4, dtype))
        same_on_both_paths(launch, hints=False)
        program = job_of(launch).program
        showing = facts_of(program).routines[program.entry].showing_nans
        arithmetic = [op for op in program.ops if op.effects.rounds_to and op.targets[0] in showing]
        assert [op.form.opcode for op in arithmetic] == settled


@pytest.mark.parametrize("uneven", [False, True])
def test_float_atomics_and_prints_keep_their_order(uneven, doubts):
    @cuda.jit
    def kernel(x, total, uneven):
        i = cuda.grid(1)
        for _ in range(cuda.blockIdx.x % 2 if uneven else 2):
            cuda.syncthreads()
        for k in range(i % 5):
            if x[i, k] > 0:
                cuda.atomic.add(total, 0, x[i, k])
            if x[i, k] > 2:
                print(i, k)

    launch = kernel[4, 64].bind(normal(0, (256, 5)), np.zeros(1, np.float32), uneven)
    assert (same_on_both_paths(launch), doubts) == ([], [])
