import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from gpusim import cuda


@cuda.jit
def elementwise(function, inputs, outputs):
    i = cuda.grid(1)
    if i < len(inputs[0]):
        result = function(*[values[i] for values in inputs])
        for output, value in zip(outputs, result if isinstance(result, tuple) else (result,)):
            output[i] = value


@pytest.fixture
def apply() -> Callable[..., Any]:
    """Calls a function in a kernel, a thread for each element. `to` is the dtype, or dtypes, of what it returns."""

    def run(function: Any, *inputs: Any, to: Any = None) -> Any:
        arrays = tuple(map(np.asarray, inputs))
        dtypes = to if isinstance(to, tuple) else (to or arrays[0].dtype,)
        outputs = tuple(np.zeros(len(arrays[0]), dtype) for dtype in dtypes)
        elementwise.forall(len(arrays[0]))(function, arrays, outputs)
        return outputs if isinstance(to, tuple) else outputs[0]

    return run


@pytest.fixture
def load(tmp_path: Path) -> Callable[..., Any]:
    """Imports source text from a file, after lines 1 to 3 have imported math, np and cuda."""

    def run(text: str, encoding: str = "utf-8", newline: str = "\n", first_line: str = "import math") -> Any:
        folder = tmp_path / f"my kernels 核 {len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        header = f"{first_line}\nimport numpy as np\nfrom gpusim import cuda\n"
        (folder / "homework.py").write_text(header + text, encoding, newline=newline)
        spec = importlib.util.spec_from_file_location("gpusim_homework", folder / "homework.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return run
