"""The tests run from the source tree, so only this notices a package that a wheel would lack."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]["packages"]
    files = [file for top in ("gpusim", "kernels_py", "cuda_backend") for file in (ROOT / top).rglob("*.py")]
    assert {".".join(file.parent.relative_to(ROOT).parts) for file in files} - set(listed) == set()
