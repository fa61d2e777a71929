"""NVIDIA's headers: where they are, and which of them a piece of device code needs."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from gpusim.nvrtc.tokens import Token, Tokens, text_at

# Only these packages are searched. A system's toolkit may be another version, and would give other PTX.
_INCLUDE_DIRS = {
    "nvidia-cuda-runtime": "nvidia/cu13/include",
    "nvidia-cuda-crt": "nvidia/cu13/include",
    "nvidia-cuda-cccl": "nvidia/cu13/include/cccl",
    "nvidia-cutlass": "cutlass_library/source/include",
}
_TOOLKIT_HEADER = re.compile(
    r"(cuda_(fp\d+|bf16|pipeline\w*|awbarrier\w*)|mma|cooperative_groups|math_constants|cuComplex)\.h"
)

# For each library's folder, a pattern for the names that show that code uses it. A library is slow to compile, and
# parts of it need a host, so it is only included if device code mentions such a name.
_MENTIONS = {
    "cooperative_groups": "cooperative_groups",
    "cub": "cub|CUB_.*",
    "thrust": "thrust",
    "cuda": "cuda|cooperative_groups",
    "nv": "nv|NV_.*",
    "cute": "cute|cutlass|CUTE_.*|CUTLASS_.*",
    "cutlass": "cute|cutlass|CUTLASS_.*",
}
_HOST_ONLY = re.compile(
    r"cub/(cub\.cuh|device/|util_(allocator|device|debug))|cutlass/(util/|.*/device/)"
    r"|thrust/(?!(complex|pair|tuple|functional|swap)\.h)"
)

# Names that imply a header. Files often include it only through a host library's header, which is skipped here.
_IMPLIED = {
    r"(__)?(nv_)?half2?(_raw)?|__float2half\w*": "cuda_fp16.h",
    r"(__)?nv_bfloat162?(_raw)?|__float2bfloat16\w*": "cuda_bf16.h",
    r"__nv_fp8\w+": "cuda_fp8.h",
    r"cu(Float|Double)?Complex": "cuComplex.h",
    r"CUDART_(?!VERSION)\w+": "math_constants.h",
}

# libcu++ is the standard library for device code. What is not listed here is in its <type_traits> or <utility>.
_STANDARD = {
    "limits": "numeric_limits",
    "array": "array",
    "complex": "complex",
    "tuple": "tuple make_tuple tie get",
    "functional": "plus minus multiplies less greater",
    "optional": "optional nullopt",
    "cstddef": "byte nullptr_t",
    "bit": "bit_cast",
    "__algorithm/min.h": "min",
    "__algorithm/max.h": "max",
    "__algorithm/clamp.h": "clamp",
}
_STANDARD_HEADER = {name: header for header, names in _STANDARD.items() for name in names.split()}
_GLOBAL = re.compile(
    r"(a?(sin|cos|tan)h?|atan2|exp(2|m1)?|log(2|10|1p)?|pow|sqrt|cbrt|hypot|erfc?|[lt]gamma|f?abs|fm(in|ax|a|od)"
    r"|floor|ceil|trunc|l{0,2}(round|rint)|nearbyint|copysign|ldexp|frexp|modf|remainder|nextafter)f?"
    r"|is(nan|inf|finite)|signbit|printf|mem(cpy|set)|u?int(\d+|ptr)_t|size_t|ptrdiff_t"
)
"""Names in `std` that device code has at global scope."""
# Names in `std` that are recognised without their prefix, as after `using namespace std`.
_UNQUALIFIED = re.compile(
    r"numeric_limits|is_same(_v)?|enable_if(_t)?|conditional(_t)?|is_(integral|floating_point)(_v)?"
)


@functools.cache
def installed(package: str) -> metadata.Distribution | None:
    try:
        return metadata.distribution(package)
    except metadata.PackageNotFoundError:
        return None


def has_toolkit_headers() -> bool:
    return all(installed(package) for package in _INCLUDE_DIRS if package.startswith("nvidia-cuda"))


def include_dirs() -> list[str]:
    found = (str(package.locate_file(path)) for name, path in _INCLUDE_DIRS.items() if (package := installed(name)))
    return list(dict.fromkeys(found))


def versions() -> list[str]:
    packages = [*_INCLUDE_DIRS, "nvidia-cuda-nvrtc"]
    return [sys.platform, *(f"{name} {package.version}" for name in packages if (package := installed(name)))]


def user_copies(folders: Iterable[str]) -> list[Path]:
    """The libraries, such as a checkout of CUTLASS, that are in the user's own include folders."""
    return [Path(folder, name) for folder in folders for name in _MENTIONS if Path(folder, name).is_dir()]


def is_library(header: str) -> bool:
    """Whether `#include <header>` names one of NVIDIA's headers, as opposed to the user's or the host's."""
    family, _, rest = header.removesuffix(".h").partition("/")
    if rest and family in ("cuda", "nv"):  # A project may well have a folder of its own by that name.
        return any(Path(folder, header).is_file() for folder in include_dirs())
    return bool(rest and family in _MENTIONS) or bool(_TOOLKIT_HEADER.fullmatch(header))


def is_library_path(path: list[str]) -> bool:
    """Whether a path, given as its parts, leads to a library's header."""
    tails = ["/".join(path[start:]) for start in range(len(path)) if path[start - 1] in ("include", "cccl")]
    return any(is_library(tail) or tail.startswith("crt/") for tail in tails)


def device_headers(header: str, names: set[str]) -> list[str]:
    """What to include in place of one of the user's library headers, for device code that uses `names`."""
    mention = _MENTIONS.get(header.removesuffix(".h").partition("/")[0])
    if mention and not any(re.fullmatch(mention, name) for name in names):
        return []
    if not _HOST_ONLY.match(header):
        return [header]
    if not header.startswith("cub/"):
        return []
    # <cub/cub.cuh> needs a host, so include only the headers of the primitives that the code names.
    parts = ["cub/util_type.cuh", "cub/util_ptx.cuh", "cub/thread/thread_operators.cuh"]
    for name in sorted(names):
        if re.fullmatch(r"(Block|Warp|Thread)[A-Z][A-Za-z]+", name):  # BlockReduce is in block/block_reduce.cuh
            words = [word.lower() for word in re.findall("[A-Z][a-z]*", name)]
            parts += [f"cub/{words[0]}/{'_'.join(words[:count])}.cuh" for count in (2, 3)]
    return [part for part in parts if any(Path(folder, part).is_file() for folder in include_dirs())]


def defines_integer_types(header: str) -> bool:
    """Whether a library's header brings its own `int64_t`."""
    return not re.fullmatch(r"(cuda_(fp\d+|bf16)|mma|math_constants|cuComplex)\.h", header)


def implied_headers(names: set[str]) -> list[str]:
    return [header for pattern, header in _IMPLIED.items() if any(re.fullmatch(pattern, name) for name in names)]


def redirect_std(tokens: Tokens, own_names: set[str], headers: set[str]) -> list[Token]:
    """Rewrite `std::name` as `::cuda::std::name` or a global name, and add to `headers` those that this needs."""
    result = list(tokens)
    for index, token in enumerate(tokens):
        before = text_at(tokens, index - 1)
        is_member = before in (".", "->") or (before == "::" and tokens[index - 2].kind == "name")
        if token.text == "std" and text_at(tokens, index + 1) == "::" and not is_member:
            name = text_at(tokens, index + 2)
            result[index] = token._replace(text="" if _GLOBAL.fullmatch(name) else " ::cuda::std")
            if before == "::":
                result[index - 1] = tokens[index - 1]._replace(text="")
        elif before != "::" and token.text not in own_names and _UNQUALIFIED.fullmatch(token.text):
            name = token.text  # after `using namespace std`
            result[index] = token._replace(text=f" ::cuda::std::{name}")
        else:
            continue
        if not _GLOBAL.fullmatch(name):
            parts = [_STANDARD_HEADER[name]] if name in _STANDARD_HEADER else ["type_traits", "utility"]
            headers.update(f"cuda/std/{part}" for part in parts)
    return result
