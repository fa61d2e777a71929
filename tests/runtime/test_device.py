"""Allocations keep their addresses, so pointers work wherever they are kept."""

import pickle
import threading
import tracemalloc

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.machine import undo
from gpusim.machine.address_map import HEAP
from gpusim.machine.allocations import Allocation, ArrayView, MemoryKind
from gpusim.runtime import address_space
from tests.helpers import kinds, pointer_kernels, ptx_kernel, same_bits


@pytest.fixture
def kernels(tmp_path):
    return pointer_kernels(tmp_path)


def address(array):
    return array.device_ctypes_pointer.value


def zeros(count):
    return np.zeros(count, np.int32)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: cuda.to_device(zeros(n)),
        lambda n: cuda.managed_array(n, np.int32),
        lambda n: cuda.as_cuda_array(zeros(n)),
        zeros,
    ],
)
def test_a_pointer_kept_by_one_launch_means_the_same_array_in_the_next(kernels, make):
    a, b = make(2), make(2)
    kernels["keep"][1, 1](a)
    kernels["fill_kept"][1, 2](b)
    assert (list(a), list(b)) == ([1, 2], [0, 0])


def test_a_pointer_to_a_freed_array_faults_and_says_where_it_was_made_and_freed(kernels):
    a = cuda.to_device(zeros(2))
    kernels["keep"][1, 1](a)
    del a
    others = [cuda.to_device(zeros(2)) for _ in range(20)]
    with pytest.raises(gpusim.KernelError) as caught:
        kernels["fill_kept"][1, 2](others[0])
    finding = caught.value.finding
    assert (finding.kind, finding.message) == (
        "use-after-free",
        "thread 0 of block 0 writes `p[0]`, but `p` has been freed",
    )
    made, freed = (int(note.rpartition(":")[2]) for note in finding.notes[:2])
    assert (freed - made, "test_device.py" in finding.notes[0]) == (2, True)
    assert not np.any(others)


def test_pointers_in_a_table_and_in_a_struct(kernels):
    rows = [cuda.to_device(zeros(4)) for _ in range(3)]
    kernels["fill_rows"][3, 4](np.array([address(row) for row in rows], np.uint64))
    assert np.array(rows).tolist() == [[1, 2, 3, 4]] * 3
    kernels["fill_member"][1, 2](np.array((7, address(rows[1][2:])), "i8,u8")[()])
    assert list(rows[1]) == [1, 2, 1, 2]


def test_the_race_check_follows_kept_pointers_tables_and_structs(kernels):
    a = cuda.to_device(zeros(4))
    kernels["keep"][1, 1](a)
    table, struct = np.array([address(a)] * 2, np.uint64), np.array((0, address(a)), "i8,u8")[()]
    for name, argument in (("shift_kept", None), ("shift_rows", table), ("shift_member", struct)):
        assert kinds(kernels[name][1, 2].bind(argument)) == ["race"], name
        assert kinds(kernels[name][1, 1].bind(argument)) == [], name
        with pytest.warns(gpusim.KernelWarning, match="race"):
            kernels[name][1, 2](argument)


def test_a_store_through_a_pointer_in_disguise_is_still_checked(tmp_path):
    a = cuda.to_device(zeros(1))
    kernel = ptx_kernel(tmp_path, "not.b64 %rd1, %out; st.global.u32 [%rd1], %t;")
    with pytest.warns(gpusim.KernelWarning, match="race"):
        kernel[1, 2](~np.uint64(address(a)))


def test_a_bound_launch_has_its_own_copy_of_what_its_pointers_reach(kernels):
    inner, out = cuda.to_device(np.arange(4, dtype=np.int32)), zeros(4)
    table = cuda.to_device(np.array([address(inner)], np.uint64))
    kernels["keep"][1, 1](table)
    launch = kernels["read_through_kept_table"][1, 4].bind(out)
    inner[:] = 9
    del inner, table
    assert [launch.run()["p"].tolist() for _ in range(2)] == [[0, 1, 2, 3]] * 2


def test_running_a_bound_launch_leaves_the_device_alone(kernels):
    a = cuda.to_device(zeros(2))
    kernels["keep"][1, 1](a)
    kernels["fill_kept"][1, 2].bind(None).run()
    assert list(a) == [0, 0]


LEFT_NEIGHBOUR = "ld.global.u32 %r1, [%at+-4]; bar.sync 0; st.global.u32 [%at], %r1;"


def test_a_slice_of_a_device_array_is_a_pointer_into_it(tmp_path):
    padded, kernel = cuda.to_device(np.arange(5, dtype=np.int32)), ptx_kernel(tmp_path, LEFT_NEIGHBOUR)
    assert kernel[1, 4].bind(padded[1:]).run()["out"].tolist() == [0, 1, 2, 3]
    kernel[1, 4](padded[1:])
    assert list(padded) == [0, 0, 1, 2, 3]
    with pytest.raises(gpusim.KernelError, match=r"reads `out\[-1\]`"):
        kernel[1, 4](padded)


def test_a_view_of_a_numpy_array_ends_where_the_view_does(tmp_path):
    with pytest.raises(gpusim.KernelError, match=r"(?s)reads `out\[-1\]`.*pass the whole array"):
        ptx_kernel(tmp_path, LEFT_NEIGHBOUR)[1, 4](zeros(5)[1:])


def test_a_slice_keeps_the_alignment_that_it_has_on_a_gpu(tmp_path):
    kernel, whole = ptx_kernel(tmp_path, "ld.global.v2.u32 {%r1, %r2}, [%out];"), cuda.to_device(zeros(8))
    assert [kinds(kernel[1, 1].bind(whole[start:])) for start in (1, 2)] == [["misaligned"], []]


def test_a_numpy_array_is_not_held_after_its_launch(tmp_path):
    x = zeros(4)
    ptx_kernel(tmp_path, "st.global.u32 [%at], 1;")[1, 4](x)
    x.resize(8)  # NumPy refuses this while anything refers to the array
    assert x.tolist() == [1] * 4 + [0] * 4


@cuda.jit
def add_to_row(x, row):
    for _ in range(5):
        x[row, cuda.grid(1)] += 1


@pytest.mark.parametrize("make", [cuda.to_device, np.array])
def test_launches_from_several_threads_lose_nothing(make):
    x = make(np.zeros((4, 32)))

    def work(row):
        for _ in range(20):
            add_to_row[1, 32, cuda.stream()](x, row)
            add_to_row[1, 32](x, 0)

    threads = [threading.Thread(target=work, args=(row,)) for row in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert np.array(x)[:, 0].tolist() == [500, 100, 100, 100]


def test_a_small_store_into_a_large_array_takes_little_memory():
    x = cuda.to_device(np.zeros((2**20, 32), np.float32))
    add_to_row[1, 32](x, 0)
    tracemalloc.start()
    add_to_row[1, 32](x, 2**19)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (peak < x.nbytes // 500, x[2**19, 5]) == (True, 5)


def test_a_race_in_a_large_array_names_its_element():
    @cuda.jit
    def kernel(x):
        x[100_000 * (cuda.threadIdx.x // 2) + 3] = cuda.threadIdx.x

    [finding] = gpusim.check(kernel[1, 4].bind(zeros(2**20)[7:]))
    assert (finding.message.split()[0], finding.notes[-1]) == ("`x[3]`", "1 more element seen to race here")


@cuda.jit
def scatter_then_fail(x, where):
    for row in range(len(where)):
        x[where[row, cuda.grid(1)]] = -1
        cuda.atomic.add(x, where[row, cuda.grid(1)] // 2, 1)
    assert cuda.grid(1) < 0


@pytest.mark.parametrize("size", [100, 2**15 + 3, 2**21 + 5])
@pytest.mark.parametrize("seed", range(3))
def test_a_fault_undoes_every_store(size, seed):
    random = np.random.RandomState(seed)
    before = random.randint(100, size=size).astype(np.int32)
    dense = (random.randint(size) + np.arange(64)) % size
    where = np.array([random.randint(size, size=64), dense, dense, np.full(64, size - 1)])
    for x in (before.copy(), cuda.to_device(before)):
        with pytest.raises(gpusim.KernelError, match="assertion"), gpusim.options(check=False):
            scatter_then_fail[1, 64](x, where)
        assert same_bits(np.array(x), before)


def test_a_fault_undoes_stores_to_variables_and_through_pointers(kernels):
    a, b = cuda.to_device(zeros(2)), cuda.to_device(zeros(2))
    kernels["keep"][1, 1](a)
    with pytest.raises(gpusim.KernelError):
        kernels["fill_keep_and_trap"][1, 2](b)
    assert (list(a), kernels.variable("saved").tolist()) == ([0, 0], [address(a)])


def test_the_undo_log_saves_little_more_than_is_written():
    journal = []
    log = undo.UndoLog(np.zeros(2**26, np.uint8), journal)
    log.save(np.arange(32)[None] * 2**21, np.ones((1, 1), bool), 4)
    assert sum(len(page) for _, page in journal) <= 32 * 4096


def test_addresses_never_overlap_however_many_come_and_go():
    space, live, random = address_space.AddressSpace(), [], np.random.RandomState(0)
    for _ in range(6000):
        nbytes = int(random.choice([0, 4, 2**20, 2**33], p=[0.1, 0.7, 0.19, 0.01]))
        view = ArrayView("a", np.dtype("u1"), (nbytes,))
        live.append(Allocation(space.find_room(nbytes), nbytes, MemoryKind.DEVICE, view, lambda: None))
        space.add(live[-1])
        if random.random_sample() < (0.9 if len(live) < 200 else 0.8):
            space.retire(live.pop(random.randint(len(live))))
    ordered = sorted(live, key=lambda allocation: allocation.address)
    assert all(a.address + a.nbytes + 2**20 <= b.address for a, b in zip(ordered, ordered[1:]))  # noqa: RUF007
    assert all(a.address in HEAP and a.address % 256 == 0 and space.table.nearest(a.address - 8) is a for a in live)


@cuda.jit
def copy(target, source):
    target[cuda.grid(1)] = source[cuda.grid(1)]


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


def test_a_read_only_view_does_not_protect_the_rest_of_its_array():
    for a in (np.arange(8), cuda.managed_array(8, np.int64)):
        a[:] = range(8)
        cuda.as_cuda_array(a)
        copy[1, 4](a[:4], np.broadcast_to(a[7:], 4))
        assert a.tolist() == [7, 7, 7, 7, 4, 5, 6, 7]


def test_a_read_only_view_does_not_protect_its_array_from_a_kept_pointer(kernels):
    a = zeros(4)
    kernels["keep"][1, 1](read_only(a))
    kernels["keep"][1, 1](a)
    copy[1, 4](zeros(4), read_only(a))
    kernels["fill_kept"][1, 2](None)
    assert a.tolist() == [1, 2, 0, 0]
    kernels["fill_kept"][1, 4](read_only(a))
    assert a.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("make", [cuda.managed_array, cuda.pinned_array, np.zeros])
@pytest.mark.parametrize("protect", [read_only, lambda a: np.broadcast_to(a[:1], 4)])
def test_a_read_only_view_of_any_memory_is_not_written(make, protect):
    a = make(4)
    with pytest.raises(gpusim.KernelError, match="`target` is a read-only array"):
        copy[1, 1](protect(a), np.ones(1))
    assert kinds(copy[1, 1].bind(protect(a), np.ones(1))) == ["read-only"]
    assert not a.any()


def test_read_only_memory_is_not_written_through_a_pointer(kernels):
    constant = bytes(bytearray(16))
    array = cuda.as_cuda_array(np.frombuffer(constant, np.int32))
    with pytest.raises(gpusim.KernelError, match="read-only"):
        kernels["fill_rows"][1, 4](np.array([address(array)], np.uint64))
    assert not any(constant)


def map_and_unmap(array, kernels):
    with cuda.mapped(array):
        pass


@pytest.mark.parametrize(
    "earlier", [map_and_unmap, lambda a, _: cuda.as_cuda_array(a), lambda a, kernels: kernels["keep"][1, 1](a)]
)
@pytest.mark.parametrize("wrap", [np.asarray, cuda.as_cuda_array])
def test_a_numpy_view_brings_only_its_own_bytes_whatever_came_before(kernels, tmp_path, earlier, wrap):
    a = zeros(8)
    earlier(a, kernels)
    with pytest.raises(gpusim.KernelError, match=r"writes `out\[4\]`, but `out` has 4 elements"):
        ptx_kernel(tmp_path, "st.global.u32 [%at], 1;")[1, 8](wrap(a[:4]))
    ptx_kernel(tmp_path, "st.global.v4.u32 [%out], {1, 2, 3, 4};")[1, 1](wrap(a[1:5]))
    assert a.tolist() == [0, 1, 2, 3, 4, 0, 0, 0]


def test_a_slice_of_a_device_array_over_numpy_memory_is_a_pointer_into_it(kernels, tmp_path):
    a = np.arange(5, dtype=np.int32)
    kernels["keep"][1, 1](a[1:])
    whole = cuda.as_cuda_array(a)
    assert address(whole[1:]) == address(cuda.as_cuda_array(whole[1:])) == address(whole) + 4
    ptx_kernel(tmp_path, LEFT_NEIGHBOUR)[1, 4](whole[1:])
    assert a.tolist() == [0, 0, 1, 2, 3]


def test_a_fault_undoes_stores_to_one_array_through_two_allocations(tmp_path):
    a = zeros(4)
    whole = cuda.as_cuda_array(a)
    store_to_whole = f"mov.u64 %rd1, {address(whole)}; st.global.u32 [%rd1+4], 2;"
    for body in (f"st.global.u32 [%out], 1; {store_to_whole}", f"{store_to_whole} st.global.u32 [%out], 1;"):
        with pytest.raises(gpusim.KernelError, match="trap"):
            ptx_kernel(tmp_path, body + " trap;")[1, 1](a[:2])
        assert not a.any()


def test_a_mapping_ends_with_its_block(kernels):
    a, pinned = zeros(2), cuda.pinned_array(2, np.int32)
    with cuda.mapped(a, pinned) as (mapped, mapped_pinned):
        kernels["keep"][1, 1](mapped)
        table = np.array([address(mapped_pinned)], np.uint64)
    assert kinds(kernels["fill_kept"][1, 2].bind(None)) == ["use-after-free"]
    kernels["fill_rows"][1, 2](table)
    copy[1, 2](mapped, pinned)  # The array object itself stays usable.
    assert a.tolist() == [1, 2]


def test_an_unpickled_device_array_has_memory_of_its_own():
    a = cuda.to_device(zeros(2))
    b = pickle.loads(pickle.dumps(a))
    copy[1, 2](b, np.ones(2, np.int32))
    assert (list(a), list(b), address(a) == address(b)) == ([0, 0], [1, 1], False)


def test_captured_launches_share_the_memory_that_did_not_change_between_them():
    x = cuda.to_device(np.zeros((1024, 1024), np.int32))
    add_to_row[1, 32](x, 0)
    tracemalloc.start()
    with gpusim.capture() as launches:
        for row in range(0, 1024, 128):
            add_to_row[1, 32](x[row:], 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * x.nbytes
    x[:] = 9
    assert [(launch.inputs["x"].sum(), launch.run()["x"].sum()) for launch in launches[1:]] == [(0, 160)] * 7


def test_each_captured_launch_sees_what_the_one_before_left():
    x = cuda.to_device(np.zeros((1024, 32), np.int32))
    with gpusim.capture() as launches:
        for row in (0, 1023, 0):
            add_to_row[1, 32](x, row)
    assert [launch.inputs["x"][[0, -1], 0].tolist() for launch in launches] == [[0, 0], [5, 0], [5, 5]]


@pytest.mark.filterwarnings("error")
def test_a_hazard_raised_as_an_error_still_leaves_the_results_in_a_strided_array(tmp_path):
    a = zeros(4)
    with pytest.raises(gpusim.KernelWarning, match="race"):
        ptx_kernel(tmp_path, "st.global.u32 [%out], %t;")[1, 4](a[::2])
    assert a.tolist() == [3, 0, 0, 0]


def test_a_pointer_kept_to_a_strided_array_is_explained(kernels):
    a = zeros(8)
    kernels["keep"][1, 1](a[::2])
    with pytest.raises(gpusim.KernelError, match=r"(?s)temporary copy of a non-contiguous array.*pass it a contiguous"):
        kernels["fill_kept"][1, 4](None)


def test_an_overrun_of_a_kept_pointer_is_told_against_the_whole_array(kernels):
    a = cuda.to_device(zeros(8))
    kernels["keep"][1, 1](a[6:])
    copy[1, 2](zeros(2), a[2:4])
    with pytest.raises(gpusim.KernelError, match=r"thread 2 .* writes `source\[8\]`, but `source` has 8 elements"):
        kernels["fill_kept"][1, 4](None)


@pytest.mark.parametrize(("index", "row"), [(slice(4, None), 4), (slice(2, 2), 2), (slice(9, None), 4), (slice(0), 0)])
def test_an_empty_slice_points_to_where_it_was_cut(kernels, index, row):
    a = cuda.device_array((5, 3), np.int32)[1:]
    assert kernels["keep"][1, 1].bind(a[index]).run()["p"].shape == (0, 3)
    kernels["keep"][1, 1](a[index])
    assert kernels.variable("saved")[0] == address(a[index]) == address(a) + 12 * row
