"""The modelled GPUs, as data. docs/exactness.md says what was measured and what was only read."""

from dataclasses import dataclass

from gpusim.diagnostics import InputError

KIB = 1024
WARP_SIZE = 32
WARPGROUP_SIZE = 128
SCHEDULERS_PER_SM = 4
SECTOR_BYTES = 32
BANK_COUNT = 32
BANK_BYTES = 4

MAX_THREADS_PER_BLOCK = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_STATIC_SHARED_BYTES = 48 * KIB
MAX_LOCAL_BYTES = 512 * KIB
MAX_CONSTANT_BYTES = 64 * KIB
RESERVED_SHARED_BYTES = KIB
REGISTERS_PER_SM = 65536


@dataclass(frozen=True)
class TensorCore:
    """How a tensor core adds (Khattak and Mikaitis, doi 10.1145/3830409; Xie et al., arXiv 2511.10909)."""

    fraction_bits: int
    """Bits kept below the largest term's exponent."""
    block: int
    """16-bit products in one fused sum; tf32 takes half as many."""
    floor_f32: int
    floor_f16: int
    """The lowest exponent that terms are aligned to, by output type."""
    result_bits: int = 23
    """Fraction bits that an f32 result keeps."""


@dataclass(frozen=True)
class Gpu:
    name: str
    title: str
    capability: tuple[int, int]
    tensor_core: TensorCore
    sms: int
    warps_per_sm: int
    blocks_per_sm: int
    shared_bytes_per_sm: int
    l2_bytes: int
    dram_bytes_per_second: float
    f32_flops: float
    tensor_flops: float
    """Dense f16 with f32 accumulation."""
    memory_bytes: int
    memory_bus_bits: int

    @property
    def architecture(self) -> str:
        """What code is compiled for, as in `sm_80`. Hopper's `a` adds the instructions that later GPUs dropped."""
        major, minor = self.capability
        return f"{major}{minor}{'a' if self.capability == (9, 0) else ''}"

    @property
    def reserved_shared_bytes(self) -> int:
        """What the system keeps of each block's shared memory. It began to with Ampere."""
        return RESERVED_SHARED_BYTES if self.capability >= (8, 0) else 0

    @property
    def shared_bytes_per_block(self) -> int:
        return self.shared_bytes_per_sm - self.reserved_shared_bytes

    def shared_bytes_taken(self, shared_bytes: int) -> int:
        """How much of an SM's shared memory a block takes, if it asks for this much."""
        unit = 128 if self.capability >= (8, 0) else 256
        return -(-max(shared_bytes + self.reserved_shared_bytes, 1) // unit) * unit


_AMPERE = TensorCore(fraction_bits=24, block=8, floor_f32=-132, floor_f16=-20)
_HOPPER = TensorCore(fraction_bits=25, block=16, floor_f32=-133, floor_f16=-21)

GPUS = {
    gpu.name: gpu
    for gpu in (
        Gpu(
            "h100",
            "H100 SXM5",
            (9, 0),
            _HOPPER,
            132,
            64,
            32,
            228 * KIB,
            50 * KIB**2,
            3350e9,
            66.9e12,
            989e12,
            85_017_493_504,
            5120,
        ),
        Gpu(
            "a100",
            "A100 SXM 40 GB",
            (8, 0),
            _AMPERE,
            108,
            64,
            32,
            164 * KIB,
            40 * KIB**2,
            1555e9,
            19.5e12,
            312e12,
            40 * KIB**3,
            5120,
        ),
        Gpu(
            "rtx4090",
            "RTX 4090",
            (8, 9),
            _AMPERE,
            128,
            48,
            24,
            100 * KIB,
            72 * KIB**2,
            1008e9,
            82.6e12,
            165e12,
            24 * KIB**3,
            384,
        ),
        Gpu(
            "rtx5080",
            "RTX 5080",
            (12, 0),
            _HOPPER,
            84,
            48,
            24,
            100 * KIB,
            64 * KIB**2,
            960e9,
            56.3e12,
            113e12,
            16 * KIB**3,
            256,
        ),
        # All of this was read, and none of it measured. Xie et al. give Turing's tensor cores Ampere's rule for f16.
        Gpu(
            "t4",
            "T4",
            (7, 5),
            _AMPERE,
            40,
            32,
            16,
            64 * KIB,
            4 * KIB**2,
            320e9,
            8.1e12,
            65e12,
            16 * KIB**3,
            256,
        ),
    )
}


def find_gpu(name: str) -> Gpu:
    if (key := str(name).lower()) not in GPUS:
        raise InputError(f"no GPU named {name!r} is modelled; choose one of {', '.join(GPUS)}")
    return GPUS[key]
