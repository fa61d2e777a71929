"""PyTorch's "cuda" tensors, as kernels and the rest of PyTorch see them."""

import gc
import sys
import threading
import warnings

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.runtime.device import DEVICE
from gpusim.standins.benchmarks import Benchmarks
from gpusim.standins.notebooks.timeit import show_predicted_time

torch = pytest.importorskip("torch")


@pytest.fixture
def standins():
    with gpusim.standins():
        yield


@cuda.jit
def add_one(values):
    values[cuda.threadIdx.x] += 1


def allocation_of(tensor):
    return DEVICE.heap.addresses.table.holding(tensor.data_ptr())


def test_a_kernel_works_in_place_on_a_view_at_the_address_that_data_ptr_gives(standins):
    x = torch.zeros(4, 3, device="cuda")
    with gpusim.capture() as launches:
        add_one[1, 4](x[:, 1])
    assert x.tolist() == [[0, 1, 0]] * 4
    assert int.from_bytes(launches[0]._job.parameters[0], "little") == x.data_ptr() + 4


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int8", "int64"])
def test_a_kernel_sees_the_tensors_type(standins, dtype):
    x = torch.arange(4, device="cuda").to(getattr(torch, dtype))
    add_one[1, 4](x)
    assert x.tolist() == [1, 2, 3, 4]


def test_reading_what_torch_empty_left_is_a_hazard(standins):
    with pytest.warns(gpusim.KernelWarning, match="undefined-value"):
        add_one[1, 4](torch.empty(8, device="cuda")[2:6].view(4))


@pytest.mark.parametrize(
    "fill",
    [
        lambda x: x.zero_(),
        lambda x: x.data.normal_(),
        lambda x: x.__setitem__(slice(None), 1),
        lambda x: x.copy_(torch.ones(4)),
        lambda x: torch.ones(4, out=x),
        lambda x: torch.nn.init.uniform_(x),
        lambda x: torch._foreach_zero_([x]),
        lambda x: torch.ops.aten.fill_.Scalar(x, 1),
        lambda x: torch.ops.aten.ones.out([4], out=x),
        lambda x: x.untyped_storage().fill_(0),
    ],
)
@pytest.mark.parametrize("is_placed", [False, True])
def test_an_operators_writes_count_as_defined(standins, fill, is_placed):
    x = torch.empty(4, device="cuda")
    assert not is_placed or allocation_of(x).defined is not None
    fill(x)
    add_one[1, 4](x)
    assert allocation_of(x).defined is None


def test_an_allocation_lives_as_long_as_any_view_of_its_storage(standins):
    x = torch.arange(8.0, device="cuda")
    allocation, shared = allocation_of(x), cuda.as_cuda_array(x[4:])[2:]
    del x
    gc.collect()
    assert shared.copy_to_host().tolist() == [6, 7]
    assert allocation.contents() is not None and allocation.made_at.file == __file__
    del shared
    assert allocation.contents() is None


def test_a_resized_tensor_gets_a_new_allocation(standins):
    x = torch.zeros(2, device="cuda")
    add_one[1, 2](x)
    add_one[1, 1000](x.resize_(1000).zero_())
    assert x.sum().item() == 1000 and allocation_of(x).nbytes == 4000


def test_a_tensor_can_share_a_device_arrays_memory(standins):
    array = cuda.to_device(np.zeros(8, np.float32))
    x = torch.as_tensor(array[4:], device="cuda")
    add_one[1, 4](x.add_(2))
    assert array.copy_to_host().tolist() == [0] * 4 + [3] * 4
    assert x.is_cuda and x.data_ptr() == array.device_ctypes_pointer.value + 16


def test_gpusims_own_kernels_still_borrow_cpu_tensors(standins):
    x = torch.zeros(4)
    add_one[1, 4](x)
    assert x.tolist() == [1] * 4 and not x.is_cuda


def test_a_cpu_tensor_for_another_librarys_kernel_is_a_fault(standins):
    from gpusim.standins.torch import storage

    with pytest.raises(gpusim.KernelError, match="`x` is a CPU tensor") as caught:
        storage.kernel_argument("x", torch.zeros(4))
    assert (caught.value.finding.kind, caught.value.finding.places[0].file) == ("host-pointer", __file__)
    assert storage.kernel_argument("x", torch.zeros(4).pin_memory()).array.shape == (4,)


def test_it_is_said_once_that_operators_ran_on_the_cpu_and_only_if_one_did(standins, capsys):
    x = torch.arange(4.0).cuda()
    add_one[1, 4](x)
    print(x, torch.ones(2) + 1)
    assert capsys.readouterr().err == ""
    (x + 1).sin()
    assert capsys.readouterr().err.count("ran on the CPU") == 1


def test_torch_cuda_describes_the_chosen_gpu(standins):
    with gpusim.options(gpu="a100"):
        assert torch.cuda.get_device_capability() == (8, 0)
        assert torch.cuda.get_device_properties("cuda").multi_processor_count == 108
    with pytest.raises(gpusim.InputError, match="`torch.cuda.CUDAGraph` is not modelled"):
        torch.cuda.CUDAGraph()


def test_events_time_an_operator_by_its_bytes_or_its_arithmetic(standins):
    def milliseconds(work):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        work()
        end.record()
        end.synchronize()
        return start.elapsed_time(end)

    x = torch.ones(1024, 1024, device="cuda")
    # An H100 does 67 TFLOP/s in float32, and its link to the host carries less than 64 GB/s.
    assert 2 * 1024**3 / 67e9 < milliseconds(lambda: x @ x) < 2 * 2 * 1024**3 / 67e9
    assert milliseconds(lambda: x.view(-1)) < milliseconds(lambda: x + x) < 0.02
    assert 2**22 / 64e6 < milliseconds(x.cpu) < 1


def test_timeit_predicts_operators_on_the_gpu_only(standins, capsys):
    names = {"x": torch.ones(4, device="cuda"), "y": torch.ones(4)}
    assert show_predicted_time(Benchmarks(), "", "x + x", names) and "predicted" in capsys.readouterr().out
    assert not show_predicted_time(Benchmarks(), "", "y + y", names)


def attributes_of_torch():
    modules = [module for name, module in sys.modules.items() if name.partition(".")[0] == "torch"]
    owners = [*modules, threading.Thread]
    owners += [value for module in modules for value in vars(module).values() if issubclass(type(value), type)]
    return {(id(owner), name): value for owner in owners for name, value in vars(owner).items() if name[:3] != "__w"}


def test_afterwards_torch_is_as_it_was():
    import torch.utils.cpp_extension

    with gpusim.standins():  # What it imports must be in both lists.
        pass
    before, registry = attributes_of_torch(), list(torch.serialization._package_registry)
    with gpusim.standins():
        assert attributes_of_torch().keys() != before.keys()
        torch.set_default_device("cuda")
        x = torch.ones(2)
    after = attributes_of_torch()
    assert [key for key in before.keys() | after.keys() if before.get(key, ()) is not after.get(key, ())] == []
    assert torch.serialization._package_registry == registry
    assert not torch._C._dispatch_has_backend_fallback(torch._C._parse_dispatch_key("TESTING_ONLY_GenericMode"))
    assert torch._C._len_torch_function_stack() == 0 and not torch.cuda.is_available()
    assert x.numpy().tolist() == [1, 1] and torch.ones(1).device.type == "cpu"
    with warnings.catch_warnings(action="ignore"), pytest.raises((AssertionError, RuntimeError), match="CUDA|NVIDIA"):
        x.cuda()
