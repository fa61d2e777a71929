"""What a cooperative launch gives its kernel.

Grid-wide sync is no instruction. It is a counter in global memory, on which one thread of each block arrives and then
spins. The driver passes that counter's address in two special registers, which are 0 in an ordinary launch.
"""

import numpy as np

from gpusim.machine.address_map import GRID_WORKSPACE
from gpusim.machine.allocations import Allocation, ArrayView, MemoryKind

WORKSPACE_REGISTERS = {"envreg1": GRID_WORKSPACE >> 32, "envreg2": GRID_WORKSPACE % 2**32}
"""The high and the low half of the workspace's address."""
COUNTER_OFFSET = 4


def new_workspace() -> Allocation:
    data = np.zeros(COUNTER_OFFSET + 4, np.uint8)
    view = ArrayView("the grid's barrier", np.dtype(np.uint32), (2,))
    return Allocation(GRID_WORKSPACE, len(data), MemoryKind.DRIVER, view, lambda: data)
