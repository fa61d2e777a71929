"""The oldest GPU and the oldest version of PTX that some code needs, from the manual's notes on each instruction."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from gpusim.ptx.ir import Function


class Needs(NamedTuple):
    """A compute capability, and a version of PTX."""

    capability: tuple[int, int]
    version: tuple[int, int]
    is_specific: bool = False
    """Whether the target needs the suffix `a`, whose code runs on no later GPU."""

    @property
    def target(self) -> str:
        return target_name(self.capability) + "a" * self.is_specific


OLDEST = Needs((7, 5), (6, 3))
"""Turing, the oldest GPU that is modelled, and the first PTX that knew it."""

_LARGE_PARAMETERS = Needs((7, 5), (8, 1))
_SMALL_PARAMETER_BYTES = 4096

_HOPPER_ONLY = "wgmma"

# An instruction needs the most that any row asks for whose pattern is found in its spelling.
_ROWS = (
    # Turing has these, but the first PTX for it did not.
    (r"^(ldmatrix|cvt\.pack)|^abs.*\.f16|^mma|^set\..*\.[su](16|32)\.f16", (7, 5), (6, 5)),
    (r"^tanh|^ex2.*\.f16", (7, 5), (7, 0)),
    (r"\.L1::|\.L2::(64|128)B", (7, 5), (7, 4)),
    (r"^(bmsk|szext)", (7, 5), (7, 6)),
    (r"^cvta.*\.param", (7, 5), (7, 7)),
    (r"^movmatrix|::cta|^bar(rier)?\.cta", (7, 5), (7, 8)),
    (r"^cvt.*\.satfinite.*\.b?f16(x2)?\.f32", (7, 5), (8, 1)),
    (r"\.mmio", (7, 5), (8, 2)),
    (r"^(ld|st)\..*\.b128", (7, 5), (8, 3)),
    # Ampere
    (r"\.(bf16|tf32|NaN|relu)|^(redux|cp\.async|mbarrier)", (8, 0), (7, 0)),
    (r"^(min|max).*\.f16|^cvt.*\.f16x2\.f32", (8, 0), (7, 0)),
    (r"^w?mma.*\.f64|^mma.*\.m16n8k(16|32|64|128|256)\.", (8, 0), (7, 0)),
    (r"^cvt.*\.f32\.bf16|^w?mma.*\.and\.popc|^mma\.sp", (8, 0), (7, 1)),
    (r"\.L2::(cache_hint|256B|evict)|^(createpolicy|applypriority|discard)", (8, 0), (7, 4)),
    (r"^cvt.*\.satfinite.*\.tf32", (8, 0), (8, 1)),
    (r"::ordered_metadata", (8, 0), (8, 5)),
    (r"\.xorsign", (8, 6), (7, 2)),
    # Ada
    (r"^cvt.*\.(e4m3|e5m2)", (8, 9), (8, 1)),
    (r"^mma.*\.(e4m3|e5m2)", (8, 9), (8, 4)),
    (r"^mma.*\.(m16n8k16|f16)\..*(e4m3|e5m2)", (8, 9), (8, 7)),
    # Hopper
    (r"^(add|sub|mul|set|setp|ex2|tanh|atom|red)\..*bf16", (9, 0), (7, 8)),
    (r"^cvt.*\.(bf16\.(?!f32)|(?<!f32\.)bf16$)|^cvt.*\.ftz.*\.f32\.bf16|^cvt\.r[nz]\..*tf32", (9, 0), (7, 8)),
    (r"^(stmatrix|griddepcontrol|mapa|getctarank)|cluster|^mma.*\.m16n8k\d+\..*f64", (9, 0), (7, 8)),
    (r"^(add|min|max).*\.[su]16x2|^(min|max).*\.relu|^(elect|wgmma|setmaxnreg)|\.async\.bulk", (9, 0), (8, 0)),
    (r"^wgmma.*\.sp\.", (9, 0), (8, 2)),
    (r"^wgmma.*\.(s8\.u8|u8\.s8)", (9, 0), (8, 4)),
    (r"^(atom|red)\..*\.v[248]\.", (9, 0), (8, 1)),
    (r"^mbarrier.*(try_wait|_tx)|^fence\.(proxy\.async|mbarrier_init)|^(st|red)\.async", (9, 0), (8, 1)),
    (r"^atom.*\.b128|tensormap", (9, 0), (8, 3)),
    # Blackwell
    (r"^(ld|st)\..*\.(v8\.|v4\.[bfsu]64)", (10, 0), (8, 8)),
    (r"^cvt\.r[nz]\..*satfinite.*\.tf32", (10, 0), (8, 6)),
)


def _most(needs: Iterable[Needs]) -> Needs:
    capabilities, versions, specific = zip(OLDEST, *needs)
    return Needs(max(capabilities), max(versions), any(specific))


def is_specific(spelling: str) -> bool:
    """Whether an instruction needs an architecture-specific target, such as `sm_90a`."""
    return spelling.startswith(("wgmma", "setmaxnreg", "tensormap.replace"))


@lru_cache(maxsize=4096)
def needs_of(spelling: str) -> Needs:
    """For one instruction, such as `redux.sync.add.s32`."""
    needs = _most(Needs(capability, version) for pattern, capability, version in _ROWS if re.search(pattern, spelling))
    return needs._replace(is_specific=is_specific(spelling))


@lru_cache(maxsize=4096)
def exists_on(spelling: str, capability: tuple[int, int]) -> bool:
    """Whether a GPU has an instruction. Every launch asks, so this tries only the rows that could say no."""
    if spelling.startswith(_HOPPER_ONLY):
        return capability == (9, 0)
    return not any(needed > capability and re.search(pattern, spelling) for pattern, needed, _ in _ROWS)


def needs_of_kernel(kernel: Function) -> Needs:
    """For a kernel's own instructions and parameters."""
    needs = [needs_of(instruction.spelling) for instruction in kernel.body]
    parameter_bytes = 0
    for parameter in kernel.params:
        parameter_bytes += -parameter_bytes % parameter.alignment + parameter.nbytes
    if parameter_bytes > _SMALL_PARAMETER_BYTES:
        needs.append(_LARGE_PARAMETERS)
    return _most(needs)


def target_name(capability: tuple[int, int]) -> str:
    return f"sm_{capability[0]}{capability[1]}"


def version_name(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"
