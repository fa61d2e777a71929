"""The headers that an extension is compiled with.

They are PyTorch's own. Those in include/ come first and stand in for its CUDA parts, and three are edited here, so that
a tensor says where it is. `quick_headers.py` leaves out what a file does not use.
"""

from __future__ import annotations

import hashlib
import re
import sysconfig
from functools import cache
from pathlib import Path

import torch

from gpusim.diagnostics import InputError
from gpusim.programs import compiler
from gpusim.standins.table import STAND_INS

OURS = Path(__file__).with_name("include")
TORCH = Path(torch.__file__).with_name("include")
TORCH_API = TORCH / "torch" / "csrc" / "api" / "include"

_MAKE_ANYWHERE = """Tensor make_tensor(); Tensor make_anywhere() {
    if (!opts_.device().is_cuda()) return make_tensor();
    void* address = data_;
    if (deleter_) deleter_ = [own = deleter_, address](void*) { own(address); };
    data_ = (void*)gpusim_ask(gpusim::HOST_ADDRESS, (uint64_t)address, 0);
    TORCH_CHECK(data_, "from_blob is told that its data is on the GPU, but the pointer leads to no device memory");
    opts_ = opts_.device(kCPU), device_ = std::nullopt;
    Tensor made = make_tensor();
    gpusim_ask(gpusim::PLACE_AT, gpusim::storage_of(made.unsafeGetTensorImpl()), (uint64_t)address);
    return made;
}""".replace("\n", "")

# For each header, patterns and their replacements. None adds a line, so messages still point at the right ones.
_EDITS = {
    "ATen/core/TensorBase.h": {
        r"#include <c10/core/TensorImpl.h>": "#include <gpusim_torch.h>",
        r"impl_->device\(\)": "gpusim::device_of(impl_.get())",
        r"impl_->get_device\(\)": "device().index()",
        r"impl_->is_(cpu|cuda)\(\)": r"device().is_\1()",
        r"this->unsafeGetTensorImpl\(\)->(mutable_)?data\(\)": r"gpusim::address_in(impl_.get(), \g<0>)",
        r"( (?:const_|mutable_|)data_ptr\(\) const);": r"\1 { return gpusim::typed_address<T>(impl_.get()); }",
    },
    "ATen/core/TensorBody.h": {
        r"legacyExtractDispatchKey\(key_set\(\)\)": r"is_cuda() ? c10::DispatchKey::CUDA : \g<0>",
    },
    "ATen/ops/from_blob.h": {r"\.make_tensor\(\)": ".make_anywhere()", r"Tensor make_tensor\(\);": _MAKE_ANYWHERE},
}


@cache
def text_of(name: str) -> str:
    """One of PyTorch's headers, as it is compiled here."""
    text = (TORCH / name).read_text(encoding="utf-8")
    for pattern, replacement in _EDITS.get(name, {}).items():
        text, count = re.subn(pattern, replacement, text)
        if not count:
            [stand_in] = [each for each in STAND_INS if each.library == "torch"]
            raise InputError(stand_in.misfit(torch.__version__, f"its {name} has changed"))
    return text


def edited() -> dict[str, str]:
    return {name: text_of(name) for name in _EDITS}


def include_flags(generated: dict[str, str]) -> list[str]:
    """`generated` has headers by their names. They are written to a folder that is named after all that is ours."""
    ours = [file.read_bytes() for file in sorted(OURS.rglob("*.*"))]
    digest = hashlib.sha256(repr([generated, ours, str(TORCH), torch.__version__]).encode()).hexdigest()
    folder = compiler.cache_folder() / f"torch-headers-{digest[:16]}"
    if not folder.exists():
        with compiler.scratch_folder() as scratch:
            for name, text in generated.items():
                (file := scratch / "all" / name).parent.mkdir(parents=True, exist_ok=True)
                # Under PyTorch's name, findings do not take it for the user's own file.
                file.write_text(f'#line 1 "{TORCH / name}"\n{text}', encoding="utf-8")
            try:
                (scratch / "all").rename(folder)
            except OSError:
                if not folder.exists():  # Otherwise another build has just made it.
                    raise
    python = sysconfig.get_path("include", scheme="posix_prefix")
    if not Path(python, "Python.h").is_file():
        raise InputError("an extension needs Python's headers; install them, as with `sudo apt install python3-dev`")
    return [word for each in (folder, OURS, TORCH, TORCH_API, python) for word in ("-isystem", str(each))]
