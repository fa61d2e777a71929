"""C++ is compiled for the chosen GPU, and what that GPU lacks is a hazard."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import cuda_backend
import gpusim
from cuda_backend.older_gpus import architecture_for, with_older_header
from gpusim import cuda
from gpusim.runtime.launch import compiled_for
from tests.backend.test_crosscheck import pretend
from tests.helpers import ptx_kernel

WHICH = """__device__ int launches;
__global__ void k(int* out) {
    out[0] = __CUDA_ARCH__;
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    out[0] += 1;
#endif
    launches++;
}"""


def test_the_architecture_is_that_of_each_launch_and_variables_are_shared(load):
    module, out = load(WHICH), np.zeros(1, np.int32)
    bound = module["k"][1, 1].bind(out)
    for gpu, expected in {"h100": 901, "a100": 800, "rtx4090": 890, "rtx5080": 1200, "t4": 750}.items():
        with gpusim.options(gpu=gpu):
            module["k"][1, 1](out)
            assert out[0] == bound.run()["out"][0] == expected
    assert module.variable("launches")[0] == 5


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("__global__ void k(float* x) { atomicAdd((float2*)x, make_float2(1, 2)); }", "has no `atom.*v2.f32`.*sm_90"),
        ("#if __CUDA_ARCH__ >= 900\n__global__ void k(float* x) { *x = 1; }\n#endif", "does not compile for the A100"),
    ],
)
def test_code_for_hopper_runs_on_an_a100_with_a_hazard(load, source, message):
    kernel, x = load(source)["k"], np.zeros(2, np.float32)
    assert gpusim.check(kernel[1, 1].bind(x)) == []
    with gpusim.options(gpu="a100"), pytest.warns(gpusim.KernelWarning, match=message):
        kernel[1, 1](x)
    assert x[0] == 1


@pytest.mark.parametrize(("gpu", "kinds"), [("a100", ["unavailable-instruction"]), ("rtx4090", []), ("h100", [])])
def test_the_hazard_names_the_oldest_gpu_that_has_the_instruction(tmp_path, gpu, kinds):
    body = ".reg .b16 h; cvt.rn.satfinite.e4m3x2.f32 h, 0f00000000, 0f00000000;"
    with gpusim.options(gpu=gpu):
        found = gpusim.check(ptx_kernel(tmp_path, body)[1, 1].bind(np.zeros(1, np.int32)))
    assert [finding.kind for finding in found] == kinds
    assert all("--gpu rtx4090" in finding.help for finding in found)


@pytest.mark.parametrize("gpu", ["h100", "rtx5080"])
def test_blackwell_copies_256_bits_at_once(load, gpu):
    kernel = load("struct alignas(32) V { float a[8]; }; __global__ void k(V* v) { v[0] = v[1]; __prof_trigger(0); }")
    rows = np.arange(16, dtype=np.float32).reshape(2, 8)
    with gpusim.options(gpu=gpu):
        launch = kernel["k"][1, 1].bind(rows)
        assert (".v8." in launch.ptx) == (gpu == "rtx5080")
        assert (launch.run()["v"] == rows[1]).all()


def test_a_python_kernel_is_judged_by_the_ptx_that_a_gpu_is_given():
    @cuda.jit
    def square(x):
        x[0] *= x[0]

    with gpusim.options(gpu="a100"):
        assert gpusim.check(square[1, 1].bind(np.ones(1, bfloat16))) == []


def test_a_recording_of_the_code_for_ampere_is_compared_with_that_code(load, no_gpu, tmp_path):
    """That is what release 1.0.0 recorded, on any GPU."""
    launch, path = load(WHICH)["k"][1, 1].bind(np.zeros(1, np.int32)), tmp_path / "r.gpurec"
    for recorded in (compiled_for(launch, "80"), launch):
        with pytest.MonkeyPatch.context() as patch:
            pretend(patch)
            cuda_backend.assert_matches_gpu(recorded, recording=path)
        report = cuda_backend.assert_matches_gpu(launch, recording=path)
        assert report.replayed
        assert not report.other_code


def test_a_real_gpu_is_given_code_that_it_can_load():
    capabilities = [(7, 5), (8, 6), (8, 9), (9, 0), (10, 0), (12, 1)]
    assert [architecture_for(each) for each in capabilities] == ["75", "80", "89", "90a", "90", "120"]
    assert with_older_header(".target sm_90a\n", (10, 0), "13.0") == ".target sm_90\n"
    assert with_older_header(".target sm_90a\n", (9, 0), "13.0") == ".target sm_90a\n"
