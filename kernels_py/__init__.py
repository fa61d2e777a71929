"""Classic kernels, ported to gpusim's Python: a file for each, and a host function that takes and returns arrays."""

from kernels_py.flash_attention import flash_attention
from kernels_py.gemm_naive_f16 import gemm_host_f16, gemm_naive_f16
from kernels_py.hgemv_batched_mma import hgemv_batched_mma
from kernels_py.hgemv_f16_cute import hgemv_f16_cute
from kernels_py.hgemv_f16x8_cute import hgemv_f16x8_cute
from kernels_py.hgemv_f32_accumulate import hgemv_f32_accumulate
from kernels_py.hgemv_k16_f16 import hgemv_k16_f16
from kernels_py.hgemv_k32_f16 import hgemv_k32_f16
from kernels_py.hgemv_k128_f16x4 import hgemv_k128_f16x4
from kernels_py.hgemv_tensor_core_cute import hgemv_tensor_core_cute
from kernels_py.hopper_gemm import hopper_gemm
from kernels_py.sgemm_hierarchical import sgemm_hierarchical
from kernels_py.sgemm_tiled import sgemm_tiled
from kernels_py.sgemv import sgemv
from kernels_py.softmax_online import softmax_online
from kernels_py.tile_gemm import tile_gemm

__all__ = [
    "flash_attention",
    "gemm_host_f16",
    "gemm_naive_f16",
    "hgemv_batched_mma",
    "hgemv_f16_cute",
    "hgemv_f16x8_cute",
    "hgemv_f32_accumulate",
    "hgemv_k16_f16",
    "hgemv_k32_f16",
    "hgemv_k128_f16x4",
    "hgemv_tensor_core_cute",
    "hopper_gemm",
    "sgemm_hierarchical",
    "sgemm_tiled",
    "sgemv",
    "softmax_online",
    "tile_gemm",
]
