"""Runs a kernel's source with whichever `numba` is imported: the real one, or gpusim's stand-in."""

import hashlib
import runpy
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np


def defined(source, folder):
    """The globals of a module with this source."""
    with tempfile.NamedTemporaryFile("w", suffix=".py", dir=folder, delete=False) as file:
        file.write(source)
    return runpy.run_path(file.name)


def launched(function, threads, args):
    """The arguments, after a launch of one block."""
    from numba import cuda

    cuda.jit(function)[1, threads](*args)
    return args


def ptx_of(function, args):
    """What the real numba-cuda compiles it to. That takes no GPU."""
    from numba import cuda, typeof

    h100 = SimpleNamespace(compute_capability=(9, 0))
    with mock.patch("numba.cuda.dispatcher.get_current_device", lambda: h100):  # Device functions ask for it.
        return cuda.compile_ptx(function, tuple(map(typeof, args)), cc=(9, 0), device=False)[0]


def simulated(ptx, threads, args, folder):
    """The arguments, after the simulator has run numba-cuda's PTX on them."""
    import gpusim

    path = Path(folder, "numba.ptx")
    path.write_text(ptx)
    parameters = []
    for value in args:
        if isinstance(value, np.ndarray):  # Numba passes an owner and a parent, both null, and then these.
            parameters += [0, 0, value.size, value.itemsize, value, *value.shape, *value.strides]
        else:
            parameters.append(value)
    name = ptx.partition(".entry ")[2].partition("(")[0]
    gpusim.load(path)[name][1, threads](*parameters)
    return args


def digest(arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:12]
