from collections.abc import Callable
from pathlib import Path

import pytest

import gpusim
from gpusim.nvrtc import compiler
from gpusim.nvrtc.compiler import Options
from gpusim.nvrtc.outline import Outline
from gpusim.nvrtc.preprocessor import SourceFiles
from gpusim.runtime.module import Module


@pytest.fixture(autouse=True)
def cache_dir(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("GPUSIM_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def nvrtc() -> None:
    if not compiler.available():
        pytest.skip("needs NVRTC, from the extra `cuda`")


@pytest.fixture
def write(tmp_path: Path) -> Callable[..., Path]:
    def write(text: str | bytes, name: str = "kernel.cu") -> Path:
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode() if isinstance(text, str) else text)
        return file

    return write


@pytest.fixture
def load(nvrtc: None, write: Callable[..., Path]) -> Callable[..., Module]:
    return lambda text, name="kernel.cu", **options: gpusim.load(write(text, name), **options)


@pytest.fixture
def outline(write: Callable[..., Path]) -> Callable[..., Outline]:
    return lambda text, *defines: Outline(write(text), Options(defines), "80", SourceFiles(()), {})
