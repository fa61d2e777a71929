"""Hints and `why`, on C++ kernels and on scripts with several launches."""

from pathlib import Path

import pytest

from gpusim.nvrtc import compiler

needs_nvrtc = pytest.mark.skipif(not compiler.available(), reason="needs NVRTC, from the extra `cuda`")
HALF_SUM = """import numpy as np
from gpusim import cuda

@cuda.jit
def pairs(x, out):
    i = cuda.grid(1)
    out[i] = x[2 * i] + x[2 * i + 1]

part, out = np.zeros(2, np.float16), np.zeros(1, np.float16)
pairs[1, 2](np.full(4, 16384, np.float16), part)
pairs[1, 1](part, out)
"""
TOTAL = """__global__ void total(const float* x, float* out) {
  __shared__ float s[48];
  int t = threadIdx.x;
  s[t] = x[t];
  __syncthreads();
  for (int h = FIRST; h > 0; h /= 2) {
    if (t < h && t + h < blockDim.x) s[t] += s[t + h];
    __syncthreads();
  }
  if (t == 0) out[0] = s[0];
}"""
PICK = """__global__ void pick(const char* table, char* out, int row, int width) {
  int at = row * width + threadIdx.x;
  out[threadIdx.x] = table[at];
}"""
UNSIGNED_HASH = """__global__ void gather(const float* x, float* out, unsigned n) {
  unsigned h = threadIdx.x;
  for (unsigned k = 0; k < n; k++) h = h * 33 + k;
  out[threadIdx.x] = x[h % n] + h;
}"""
WRONG_REGISTER = """#include <cuda_fp16.h>
__global__ void tile(const half* a, const half* b, float* c) {
  int g = threadIdx.x / 4, q = threadIdx.x % 4;
  const unsigned *A = (const unsigned*)a + g * 8 + q, *B = (const unsigned*)b + g * 8 + q;
  float d[4] = {};
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "r"(A[0]), "r"(A[4]), "r"(A[4]), "r"(A[68]), "r"(B[0]), "r"(B[4]));
  for (int i = 0; i < 4; i++) c[(g + i / 2 * 8) * 8 + q * 2 + i % 2] = d[i];
}"""


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")


@pytest.mark.parametrize("command", ["run", "check"])
def test_the_hint_leads_to_the_launch_that_overflowed(cli, command):
    write("sum.py", HALF_SUM)
    status, text = cli(f"{command} sum.py")
    assert status == 0 and "32768 + 32768 gives inf; f16 ends at 65504" in text
    assert 'gpusim why sum.py "out[0]" --launch 2' in text
    assert cli(f"{command} sum.py --strict")[0] == 1


def test_why_names_its_launch(cli):
    write("sum.py", HALF_SUM)
    assert "launch 1 of sum.py: pairs" in cli("why sum.py out[0]")[1]
    text = cli("why sum.py out[0] --launch 2")[1]
    assert "launch 2 of sum.py: pairs" in text and "out[0] = inf" in text


@needs_nvrtc
def test_a_tree_that_skips_a_slot(cli):
    write("total.cu", TOTAL)
    command = "check total.cu --grid 1 --block 48 x=ones:48 out=zeros:1 --strict"
    status, text = cli(f"{command} -DFIRST=24")
    assert status == 1 and "16 of the 48 elements loaded from `x` reach no output" in text
    assert cli(f"{command} -DFIRST=32")[0] == 0


@needs_nvrtc
def test_an_index_that_overflows(cli):
    write("pick.cu", PICK)
    status, text = cli("check pick.cu --grid 1 --block 4 table=zeros:8 out=zeros:4 row=32768 width=65536")
    assert status == 1 and "overflowed 32 bits at pick.cu:2" in text


@needs_nvrtc
def test_unsigned_arithmetic_may_wrap(cli):
    write("gather.cu", UNSIGNED_HASH)
    assert cli("check gather.cu --grid 1 --block 32 x=ones:32 out=zeros:32 n=32 --strict")[0] == 0


@needs_nvrtc
def test_why_shows_what_an_mma_multiplied(cli):
    write("tile.cu", WRONG_REGISTER)
    text = cli("why tile.cu --grid 1 --block 32 a=arange:16x16 b=ones:8x16 c=zeros:16x8 c[8,0]")[1]
    assert all(f"a[0, {8 + k}] × b[0, {k}]" in text for k in range(8))
    assert all(f"a[8, {k}] × b[0, {k}]" in text for k in range(8, 16))


def test_a_hints_command_has_the_users_own_words(cli):
    write("my sum.py", HALF_SUM)
    text = cli("run", "my sum.py", "--gpu", "a100", "--", "-n", "3")[1]
    assert """`gpusim why 'my sum.py' --gpu a100 "out[0]" --launch 2 -- -n 3`""" in text


def test_only_an_overflow_is_told_to_use_a_wider_type(cli):
    write("sum.py", HALF_SUM)
    assert "wider type" in cli("run sum.py")[1]
    write("pole.py", HALF_SUM.replace("x[2 * i] + x[2 * i + 1]", "x[2 * i] / (x[0] - x[1])"))
    text = cli("run pole.py")[1]
    assert "16384 / 0 gives inf" in text and "wider type" not in text and "ends at" not in text


def test_run_keeps_to_the_chosen_kernel_as_check_does(cli):
    other = "@cuda.jit\ndef clash(out):\n    out[0] = cuda.grid(1)\n\nclash[1, 2](out)\n"
    write("two.py", HALF_SUM + other)
    assert cli("run two.py --kernel clash")[0] == 1
    status, text = cli("run two.py --kernel pairs")
    assert status == 0 and "not checked: kernels other than `pairs`" in text
    status, text = cli("run two.py --kernel pears")
    assert status == 2 and "launched no kernel `pears`" in text
