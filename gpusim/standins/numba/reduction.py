"""`numba.cuda.reduce`. It combines the elements in Numba's order, so that a sum of floats has Numba's last bits."""

from typing import Any

from gpusim import cuda
from gpusim.cuda import reduction
from gpusim.gpus import WARP_SIZE
from gpusim.standins.numba.kernels import jit

_BLOCK, _MOST_BLOCKS = 4 * WARP_SIZE, 64


@jit
def reduce_blocks(combine: Any, values: Any, results: Any, init: Any, takes_init: bool) -> None:
    """Each thread combines its own elements, each warp those of its threads, and then the block those of its warps."""
    tile, thread, count = cuda.shared.array(_BLOCK, values.dtype), cuda.threadIdx.x, cuda.blockDim.x
    total = values[cuda.grid(1)]
    for i in range(cuda.grid(1) + cuda.gridsize(1), len(values), cuda.gridsize(1)):
        total = combine(total, values[i])
    tile[thread] = total

    # A warp works as a tree, but for the last of a small block, which goes from left to right.
    first = thread - cuda.laneid
    is_tree = count == _BLOCK or first + WARP_SIZE < count
    for half in (16, 8, 4, 2, 1):
        cuda.syncthreads()
        if is_tree and cuda.laneid < half:
            tile[thread] = combine(tile[thread], tile[thread + half])
    if thread == first and not is_tree:
        for other in range(first + 1, count):
            tile[first] = combine(tile[first], tile[other])
    cuda.syncthreads()

    if thread == 0:
        if count == _BLOCK:
            tile[0], tile[32] = combine(tile[0], tile[64]), combine(tile[32], tile[96])
        for other in range(WARP_SIZE, 64 if count == _BLOCK else count, WARP_SIZE):
            tile[0] = combine(tile[0], tile[other])
        results[cuda.blockIdx.x] = combine(tile[0], init) if takes_init and cuda.blockIdx.x == 0 else tile[0]


class Reduce(reduction.Reduce):
    def _reduced(self, values: Any, init: Any) -> Any:
        """Whole blocks come first, then the elements left over, and then the results of both."""
        init, left_over = values.dtype.type(init), len(values) % _BLOCK
        if not len(values):
            return init
        whole, blocks = len(values) - left_over, min(len(values) // _BLOCK, _MOST_BLOCKS)
        results = cuda.device_array(blocks + bool(left_over), values.dtype)
        if blocks:
            reduce_blocks[blocks, _BLOCK](self._combine, values[:whole], results, init, True)
        if left_over:
            reduce_blocks[1, left_over](self._combine, values[whole:], results[blocks:], init, not blocks)
        if len(results) > 1:
            reduce_blocks[1, len(results)](self._combine, results, results, init, False)
        return results[0]
