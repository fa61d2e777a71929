"""PyTorch's headers, cut down to what one source file names.

`torch/extension.h` declares thousands of operators and all of `torch::nn`, and nvcc reads it four times. Here the same
names lead only to the tensor class, and to the operators and methods whose names occur in the file. Nothing is defined
differently, so a wrong guess can only make the build fail, and it is then made again with the whole headers.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from gpusim.diagnostics import Finding, InputError, source_lines
from gpusim.nvrtc.files import code_only, read_source
from gpusim.standins.torch.extensions import headers

_INCLUDE = re.compile(r'^[ \t]*#\s*include\s*[<"]([^">\n]+)[">].*', re.MULTILINE)
_QUALIFIED = re.compile(r"\b(?:torch|at)\s*::\s*(\w+)")
_OPENS_NAMESPACE = re.compile(r"\bnamespace\s+(?:\w+\s*=\s*)?(?:torch|at)\b(?!::indexing)")
_METHOD = re.compile(r"^// aten::(\w+).*\ninline [^\n(]*? Tensor::(\w+)\(.*\n.*\n\}\n", re.MULTILINE)
_FACTORY = re.compile(r"^inline at::Tensor (\w+)\((?:.*\n)+?\}\n", re.MULTILINE)
_FACTORIES = "torch/csrc/autograd/generated/variable_factories.h"
_MOST_FILES = 200

_NEED_EVERYTHING = {"nn", "autograd", "jit", "optim", "data", "fft", "special", "linalg", "sparse", "nested", "native"}
"""After `torch::` or `at::`."""
_PARTS = {
    **dict.fromkeys(("ATen/TensorOperators.h", "ATen/Formatting.h", "c10/util/Optional.h"), r""),
    "ATen/ops/from_blob.h": r"\bfrom_blob\b",
    **dict.fromkeys(("ATen/ExpandUtils.h", "ATen/TensorIndexing.h"), r"[iI]ndexing\b|\.index(_put_)?\("),
    "ATen/OpMathType.h": r"\bopmath_type\b",
    "c10/core/StreamGuard.h": r"\bStreamGuard\b",
    "ATen/DeviceGuard.h": r"\bdevice_of\b|DeviceGuard\b",
    "ATen/Context.h": r"\bglobalContext\b|\bmanual_seed\b",
    "ATen/TensorUtils.h": r"\bTensorArg\b",
    "ATen/Parallel.h": r"\bparallel_for\b",
    "c10/util/Logging.h": r"\bTORCH_CHECK_[A-Z]{2}\b|\bLOG\(",
    "torch/csrc/api/include/torch/detail/TensorDataContainer.h": r"::tensor\b",
    "torch/library.h": r"\bTORCH_LIBRARY",
}
"""Each is included if the file has this pattern."""
_STANDARD = {
    **dict.fromkeys(("math.h", "stdlib.h", "cassert", "cfloat", "climits", "iostream", "map"), r""),
    **{name: rf"\b{name}\s*(<|::)" for name in ("bitset", "chrono", "list", "queue", "set", "stack", "unordered_set")},
    "iomanip": r"\bset(w|precision|fill)\b",
    "thread": r"::(this_)?thread\b",
}
"""The whole headers bring these along, and files count on that. Without the first two, `abs` would take an `int`."""
_BINDS = re.compile(r"\bPYBIND11_\w+|\bpy\s*::|\bpybind11\b|\bPyObject\b")

_TYPES = """
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>
#include <torch/version.h>
namespace torch {
using namespace at;
using std::nullopt;
using std::optional;
using NoGradGuard = c10::NoGradGuard;
using Deleter = std::function<void(void*)>;
namespace autograd {
inline at::Tensor make_variable(at::Tensor made, bool requires_grad) { return made.set_requires_grad(requires_grad); }
}
%s
}
"""


def for_source(source: Path, include_folders: list[str]) -> dict[str, str] | None:
    """The cut-down headers for a source file, by their names; None if it needs the whole ones."""
    code = _code_with_includes(source, include_folders)
    qualified, words = set(_QUALIFIED.findall(code)), _words(code)
    if qualified & _NEED_EVERYTHING or re.search(r"<(torch/script|torch/csrc/api|ATen/ops/|ATen/native/)", code):
        return None
    parts = [name for name, pattern in _PARTS.items() if re.search(pattern, code)]
    standard = [name for name, pattern in _STANDARD.items() if re.search(pattern, code)]
    of_parts = "".join(map(headers.text_of, parts))
    named = words if _OPENS_NAMESPACE.search(code) else qualified
    operators = _operators({*named, *re.findall(r"<ATen/ops/(\w+)\.h>", of_parts), "scalar_tensor"})
    aten = _includes(*standard, "ATen/core/Tensor.h", "ATen/Dispatch.h", "ATen/Functions.h", *parts)
    binding = _includes("torch/csrc/Exceptions.h") if _BINDS.search(code) else ""
    generated = {
        "ATen/Functions.h": operators,
        "ATen/NativeFunctions.h": "",
        "ATen/ATen.h": aten,
        "torch/types.h": _includes("ATen/ATen.h") + _TYPES % (_type_names() + _factories(named)),
        "torch/all.h": _includes("torch/types.h", "torch/cuda.h"),
        "torch/python.h": _includes("torch/types.h") + binding,
        "torch/extension.h": _includes("torch/all.h", "torch/python.h"),
    }
    once = {name: f"#pragma once\n{text}" for name, text in generated.items()}
    return headers.edited() | once | {"ATen/core/TensorBody.h": _tensor_class(words | _words(code_only(of_parts)))}


def could_explain(error: Finding) -> bool:
    """Whether the whole headers might compile what these did not. They cannot help a plain line of a kernel."""
    if "No such file" in error.message:
        return False
    if not error.places or re.search(r"::|\b[A-Z]\w+_", (place := error.places[0]).text):
        return True
    before = code_only("\n".join(source_lines(place.file)[: place.line - 1]))
    *earlier, function = re.split(r"\b__(?:global|device)__\b[^;{}]*\{", before)
    depths = accumulate((character == "{") - (character == "}") for character in function)
    return not earlier or min(depths, default=0) < 0 or bool(_OPENS_NAMESPACE.search(before))


def _code_with_includes(source: Path, include_folders: list[str]) -> str:
    """A file's code, followed by that of the user's own headers that it includes."""
    files, texts = [source.resolve()], []
    for file in files:
        with suppress(InputError):
            texts.append(code_only(text := read_source(file)))
            for name in _INCLUDE.findall(text):
                paths = (Path(folder, name).resolve() for folder in (str(file.parent), *include_folders))
                found = next((path for path in paths if path.is_file()), None)
                if found and found not in files and len(files) < _MOST_FILES and headers.TORCH not in found.parents:
                    files.append(found)
    return "\n".join(texts)


def _words(code: str) -> set[str]:
    return set(re.findall(r"\w+", code))


def _includes(*names: str) -> str:
    return "".join(f"#include <{name}>\n" for name in names)


def _operator_file(name: str, suffix: str = "") -> str | None:
    """One header has an operator's variants: `add`, `add_` and `add_out`; `__and__` and `__iand__`."""
    stems = (name, re.sub(r"(_symint)?(_outf?)?_?$", "", name), name.strip("_"), name.strip("_").removeprefix("i"))
    files = (f"ATen/ops/{stem}{suffix}.h" for stem in stems)
    return next((file for file in files if (headers.TORCH / file).is_file()), None)


def _operators(names: Iterable[str]) -> str:
    """Each one's header, without the many others that it includes and does not need."""
    files = sorted(set(filter(None, map(_operator_file, names))) - {"ATen/ops/from_blob.h"})
    text = "".join(headers.text_of(file).replace("#pragma once", "") for file in files)
    core = (f"ATen/core/{name}.h" for name in ("Tensor", "Generator", "Reduction", "LegacyTypeDispatch"))
    needed = _includes(*core, "ATen/TracerMode.h")
    if re.search(r"ITensorListRef|c10::List", text):
        needed += _includes("ATen/core/IListRef.h", "ATen/core/List.h")
    return needed + _INCLUDE.sub(lambda found: found[0] if found[1].endswith("_ops.h") else "", text)


def _tensor_class(words: set[str]) -> str:
    """The tensor class, with all its methods declared but only those defined that the file or the class names."""
    text = headers.text_of("ATen/core/TensorBody.h")
    called_inside = re.findall(r"(?:return |\.|->)(\w+)\(", code_only(_METHOD.sub("", text)))
    used = {*words, *called_inside}
    files = {_operator_file(operator, "_ops") for operator, method in _METHOD.findall(text) if method in used}
    text = _METHOD.sub(lambda found: found[0] if found[2] in used else "", text)
    needed = _includes("ATen/core/ATen_fwd.h", *sorted(filter(None, files)))
    return text.replace("#include <ATen/MethodOperators.h>", needed)


def _type_names() -> str:
    """The declarations of names such as `torch::kFloat32`."""
    text = headers.text_of("torch/csrc/api/include/torch/types.h")
    return "".join(re.findall(r"^(?:using Dtype|(?:inline )?constexpr auto k).*\n", text, re.MULTILINE))


def _factories(names: set[str]) -> str:
    """The factory functions among these names. Unlike `at::zeros`, `torch::zeros` heeds `requires_grad`."""
    return "".join(found[0] for found in _FACTORY.finditer(headers.text_of(_FACTORIES)) if found[1] in names)
