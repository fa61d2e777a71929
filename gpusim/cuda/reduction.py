"""`cuda.reduce`: a tree reduction in shared memory, launched again on its own results until one value is left."""

from collections.abc import Callable
from typing import Any

from gpusim.cuda.device_arrays import device_array, to_device
from gpusim.cuda.jit import jit
from gpusim.cuda.memory import shared
from gpusim.cuda.threads import blockIdx, syncthreads, threadIdx
from gpusim.diagnostics import ArgumentError

_BLOCK = 256


@jit
def reduce_blocks(combine: Any, values: Any, results: Any) -> None:
    """Each block reduces its share of `values` to one result, by combining the upper half into the lower."""
    tile, thread, first = shared.array(_BLOCK, values.dtype), threadIdx.x, blockIdx.x * _BLOCK
    count = min(len(values) - first, _BLOCK)
    if thread < count:
        tile[thread] = values[first + thread]
    half = _BLOCK // 2
    while half:
        syncthreads()
        if thread < half and thread + half < count:
            tile[thread] = combine(tile[thread], tile[thread + half])
        half //= 2
    if thread == 0:
        results[blockIdx.x] = tile[0]


class Reduce:
    """Makes a reduction over a one-dimensional array out of a function of two numbers."""

    def __init__(self, combine: Callable[[Any, Any], Any]) -> None:
        self._combine = combine

    def __call__(self, arr: Any, size: int | None = None, res: Any = None, init: Any = 0, stream: Any = 0) -> Any:
        """Combine `init` and the first `size` elements. The result is returned, or stored in `res[0]`."""
        source = to_device(arr)
        if source.ndim != 1:
            raise ArgumentError(f"`cuda.reduce` takes a one-dimensional array, not shape {source.shape}; use `ravel()`")
        result = self._reduced(source[:size], init)
        if res is None:
            return result
        res[0] = result
        return None

    def _reduced(self, source: Any, init: Any) -> Any:
        values = device_array(1 + len(source), source.dtype)
        values[0] = init
        values[1:] = source
        while len(values) > 1:
            blocks = (len(values) + _BLOCK - 1) // _BLOCK
            results = device_array(blocks, values.dtype)
            reduce_blocks[blocks, _BLOCK](self._combine, values, results)
            values = results
        return values[0]


reduce = Reduce
