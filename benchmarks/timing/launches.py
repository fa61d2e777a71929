"""Lists of launches, as JSON, and the gpusim Launch of each row. README.md describes the rows."""

import json
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np

import gpusim

FOLDER = Path(__file__).parent


def read(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def write(path, rows):
    """One row a line."""
    Path(path).write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n", encoding="utf-8")


def title_of(row):
    shape = f"{row['grid']} x {row['block']}".replace(", ", ",")
    return f"{row['family']:26} {row['kernel']:22} {shape:22}"


def _filled(fill, length, random):
    kind = fill.rstrip("0123456789")
    number = int(fill[len(kind) :] or 0)
    fills = {
        "zeros": lambda: np.zeros(length, np.int8),
        "ones": lambda: np.ones(length, np.int8),
        "iota": lambda: np.arange(length, dtype=np.int32),
        "shuffled": lambda: random.permutation(length),
        "rand": lambda: random.random(length, np.float32),
        "below": lambda: random.integers(0, number, length, np.int32),
        "sorted": lambda: np.sort(random.integers(0, number, length, np.int32)),
    }
    return fills[kind]()


def array_of(text, seed):
    """The array that `dtype:fill:length` stands for."""
    name, fill, length = text.split(":")
    dtype = ml_dtypes.bfloat16 if name == "bf16" else np.dtype(f"{name[0]}{int(name[1:]) // 8}")
    return _filled(fill, int(length), np.random.default_rng(seed)).astype(dtype, copy=False)


def arguments_of(row):
    return [array_of(value, seed) if isinstance(value, str) else value for seed, value in enumerate(row["args"])]


def variables_of(row):
    return {name: array_of(text, 0) for name, text in row.get("variables", {}).items()}


@cache
def _module(path):
    return gpusim.load(path)


def launch_of(row, folder=FOLDER):
    """`folder` is what the row's `file` is relative to."""
    module = _module(Path(folder, row["file"]))
    kernel = module[row["kernel"]]
    for name, values in variables_of(row).items():
        module.variable(name)[:] = values
    return kernel[row["grid"], row["block"], 0, row["shared_bytes"]].bind(*arguments_of(row))
