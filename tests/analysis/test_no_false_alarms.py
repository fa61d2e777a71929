"""Correct code that looks suspicious; and the race check against a brute-force one."""

import itertools
import random

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.machine import grid
from tests.helpers import ALL, kinds, ptx_kernel


def neighbouring_halves_of_one_word(out):
    halves = cuda.shared.array(64, np.float16)
    halves[cuda.threadIdx.x] = cuda.threadIdx.x
    out.view(np.uint8)[cuda.grid(1)] = halves[cuda.threadIdx.x]


def everyone_stores_the_same_value_and_reads_it(out):
    flag = cuda.shared.array(1, np.int32)
    flag[0] = cuda.blockIdx.x
    out[cuda.blockIdx.x] = flag[0]
    out[5] = 1


def garbage_that_is_never_used(out):
    tile, t = cuda.shared.array(128, np.int32), cuda.threadIdx.x
    tile[t] = t
    cuda.syncthreads()
    v = tile[t + 8] * 3 + cuda.shfl_down_sync(ALL, tile[t + 32], 1)
    out[cuda.grid(1)] = cuda.selp(t < 16, v, 0)


def half_of_a_pair_is_garbage(out):
    tile, t = cuda.shared.array(128, np.float16), cuda.threadIdx.x
    tile[2 * t] = 1
    pair = tile.view(cuda.half2)[t]
    out[cuda.grid(1)] = (pair * pair).x


def garbage_rows_of_an_mma_are_dropped(out):
    tile = cuda.shared.array((16, 16), np.float16)
    if cuda.threadIdx.x < 8:
        tile[cuda.threadIdx.x] = 1
    cuda.syncthreads()
    a = cuda.ldmatrix(tile, (cuda.laneid % 16, cuda.laneid // 16 * 8))
    out[cuda.grid(1)] = cuda.mma(a, (np.float16(1),) * 4, (np.float32(0),) * 4)[0]


def threads_skip_a_barrier_and_exit(out):
    if cuda.threadIdx.x < 40:
        cuda.syncthreads()
        out[cuda.grid(1)] = 1


def blocks_meet_different_barriers(out):
    tile, t = cuda.shared.array(64, np.int32), cuda.threadIdx.x
    tile[t] = t
    if cuda.blockIdx.x % 2:
        cuda.syncthreads()
        out[cuda.grid(1)] = tile[63 - t]
    else:
        cuda.syncthreads()
        out[cuda.grid(1)] = tile[t ^ 33]


def first_guess_of_a_compare_and_swap_loop(out):
    old = out[0]
    while (found := cuda.atomic.cas(out, 0, old, old + 2)) != old:
        old = found


def one_thread_holds_the_lock_for_its_block(out):
    if cuda.threadIdx.x == 0:
        while cuda.atomic.cas(out, 0, 0, 1):
            pass
    cuda.syncthreads()
    out[1 + cuda.threadIdx.x] += 1
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        cuda.threadfence()
        cuda.atomic.exch(out, 0, 0)


def last_block_resets_the_counter(out):
    if cuda.threadIdx.x == 0:
        out[1 + cuda.blockIdx.x] = 5
        cuda.threadfence()
        if cuda.atomic.add(out, 0, 1) == cuda.gridDim.x - 1:
            out[9] = out[1] + out[2] + out[3]
            out[0] = 0


def order_passes_from_one_syncwarp_to_the_next(out):
    s, lane = cuda.shared.array(2, np.int32), cuda.laneid
    if lane == 0:
        s[cuda.threadIdx.x // 32] = 1
    if lane < 2:
        cuda.syncwarp(0b011)
    if 0 < lane < 3:
        cuda.syncwarp(0b110)
    if lane == 2:
        out[cuda.grid(1)] = s[cuda.threadIdx.x // 32]


@pytest.mark.parametrize("batch_lanes", [64, 32768])
@pytest.mark.parametrize(
    "function", [f for name, f in list(globals().items()) if getattr(f, "__module__", "") == __name__]
)
def test_silent(function, batch_lanes, monkeypatch):
    monkeypatch.setattr(grid, "BATCH_LANES", batch_lanes)
    launch = cuda.jit(function)[3, 64].bind(np.zeros(192, np.int32))
    assert [str(finding) for finding in gpusim.check(launch)] == []
    with gpusim.options(check=False):
        unchecked = launch.run()["out"]
    assert launch.run()["out"].tobytes() == unchecked.tobytes()


def random_program(r, threads):
    """Loads and stores of several widths, by a few threads each, between barriers and warp syncs."""
    program = []
    for _ in range(r.randint(2, 7)):
        if r.random() < 0.35:
            program.append((r.choice(["bar.sync 0", "bar.warp.sync -1"]),))
        else:
            size = r.choice([1, 2, 4])
            who = {r.randrange(threads): r.randrange(8 // size) * size for _ in range(r.randint(1, 2))}
            program.append((r.choice(["ld", "st"]), size, who))
    return program


def has_race(program):
    touches = [
        (n, step[0], t, set(range(at, at + step[1])))
        for n, step in enumerate(program)
        if step[1:]
        for t, at in step[2].items()
    ]
    for (first, one, t, these), (second, other, u, those) in itertools.combinations(touches, 2):
        between = {step[0] for step in program[first:second]}
        ordered = t == u or "bar.sync 0" in between or ("bar.warp.sync -1" in between and t // 32 == u // 32)
        if "st" in (one, other) and these & those and not ordered:
            return True
    return False


@pytest.mark.parametrize("space", ["shared", "global"])
def test_races_agree_with_comparing_every_pair(space, tmp_path):
    r, verdicts = random.Random(space), set()
    for _ in range(150):
        program = random_program(r, 64)
        code = [".shared .align 4 .b8 s[8]; mov.u64 %rd1, s;" if space == "shared" else "mov.u64 %rd1, %out;"]
        value = itertools.count(1)
        for kind, *access in program:
            if not access:
                code.append(f"{kind};")
                continue
            code.append("mov.u64 %rd2, %rd1; setp.ne.u32 %p2, %t, %t;")
            for thread, at in access[1].items():
                code.append(f"setp.eq.u32 %p1, %t, {thread}; @%p1 add.u64 %rd2, %rd1, {at}; or.pred %p2, %p2, %p1;")
                code.append(f"@%p1 mov.u32 %r1, {next(value) * 0x01010101};")
            code.append(f"@%p2 {kind}.{space}.u{8 * access[0]} {'%r2, [%rd2]' if kind == 'ld' else '[%rd2], %r1'};")
            code.append("add.u32 %r3, %r3, %r2;" if kind == "ld" else "")
        found = "race" in kinds(ptx_kernel(tmp_path, "\n".join(code))[1, 64].bind(np.zeros(2, np.int32)))
        assert found == has_race(program), program
        verdicts.add(found)
    assert verdicts == {True, False}
