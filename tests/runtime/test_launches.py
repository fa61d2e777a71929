from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpusim
import kernels_py
from gpusim import cuda
from tests.helpers import normal, ptx_kernel, same_bits


@cuda.jit
def double(x):
    if cuda.grid(1) < len(x):
        x[cuda.grid(1)] *= 2


def test_a_bound_launch_has_its_own_inputs_and_can_run_again():
    launch = double[1, 4].bind(x := np.arange(4))
    x[:] = 0
    assert [launch.run()["x"].tolist() for _ in range(2)] == [[0, 2, 4, 6]] * 2
    assert (launch.inputs["x"].tolist(), x.tolist(), launch.grid) == ([0, 1, 2, 3], [0] * 4, (1, 1, 1))


def test_capture_nests_and_the_launches_still_run():
    x = np.ones(1)
    with gpusim.capture() as outer:
        double[1, 1](x)
        with gpusim.capture() as inner:
            double[1, 1](x)
    assert ([launch.inputs["x"][0] for launch in outer], len(inner), x[0]) == ([1, 2], 1, 4)


def test_a_launch_keeps_its_gpu_unless_options_name_another():
    a, x = normal(0, (16, 64), np.float16), normal(1, 64, np.float16)
    with gpusim.options(gpu="a100"), gpusim.capture() as launches:
        ampere = kernels_py.hgemv_tensor_core_cute(a, x)
    assert same_bits(launches[0].run()["y"], ampere)
    with gpusim.options(gpu="h100"):
        assert not same_bits(launches[0].run()["y"], ampere)


def test_overlapping_arguments_share_memory():
    @cuda.jit
    def kernel(a, b):
        a[1] = 7
        b[1] = b[0] + 1

    kernel[1, 1](x := np.zeros(3, np.int32), x[1:])
    assert x.tolist() == [0, 7, 8]


def test_empty_arrays_are_fine_until_touched(tmp_path):
    double[1, 32](np.zeros(0))
    with pytest.raises(gpusim.KernelError, match="has 0 elements"):
        ptx_kernel(tmp_path, "st.global.u32 [%out], 1;")[1, 1](np.zeros(0))


def test_a_strided_array_reaches_a_ptx_kernel_as_a_copy_and_comes_back(tmp_path):
    x = np.zeros(8, np.int32)
    ptx_kernel(tmp_path, "st.global.u32 [%at], %t;")[1, 4](x[::2])
    assert x.tolist() == [0, 0, 1, 0, 2, 0, 3, 0]


def test_module_variables_last_from_launch_to_launch(tmp_path):
    ptx_kernel(tmp_path, "red.global.add.u32 [count], 1;", ".global .u32 count = 5;")
    module = gpusim.load(tmp_path / "kernel.ptx")
    module["k"][1, 3](None)
    module.variable("count")[0] *= 10
    module["k"][1, 3](None)
    assert module.variable("count").tolist() == [83]


@pytest.mark.parametrize(
    ("args", "words"),
    [((), "takes 1 argument"), (([1],), "is a list"), ((np.float32(1),), "8 bytes"), ((2**64,), "fit")],
)
def test_wrong_arguments(args, words, tmp_path):
    with pytest.raises(gpusim.ArgumentError, match=words):
        ptx_kernel(tmp_path, "")[1, 1](*args)


def test_launches_from_several_threads_keep_their_own_options():
    a, x = normal(0, (16, 64), np.float16), normal(1, 64, np.float16)

    def work(gpu):
        with gpusim.options(gpu=gpu):
            return kernels_py.hgemv_tensor_core_cute(a, x).tobytes()

    gpus = ["h100", "a100"] * 6
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, gpus)) == list(map(work, gpus))


def test_the_public_names_exist():
    assert [name for name in gpusim.__all__ if not callable(getattr(gpusim, name))] == []
