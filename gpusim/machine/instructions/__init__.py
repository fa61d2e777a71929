"""What each instruction means: a file for each family, and a small function for each instruction."""

from gpusim.machine.instructions import (
    async_copy,
    atomic,
    bitwise,
    compare,
    control,
    convert,
    floating,
    integer,
    matrix,
    mma,
    movement,
    surface,
    synchronisation,
    texture,
    video,
    warp,
    wgmma,
)

NOT_MODELLED = {
    "mbarrier": "use `cp.async.wait_group` and a block barrier instead",
    "cp.async.bulk": "use plain `cp.async` instead",
    "tcgen05": "use `mma.sync` instead",
    "cluster": "thread-block clusters are not modelled; use global memory between blocks",
}

__all__ = [
    "NOT_MODELLED",
    "async_copy",
    "atomic",
    "bitwise",
    "compare",
    "control",
    "convert",
    "floating",
    "integer",
    "matrix",
    "mma",
    "movement",
    "surface",
    "synchronisation",
    "texture",
    "video",
    "warp",
    "wgmma",
]
