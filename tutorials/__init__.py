"""gpusim's course. `gpusim learn` shows and grades it, and `python -m gpusim.tutorials` regenerates its outputs."""

ORDER = (
    *("threads", "program", "halves", "reduction", "coalescing", "shared"),
    *("convolution", "histogram", "scan", "time", "crosscheck"),
    *("layouts", "mma", "batching", "tile-gemm", "softmax", "triton", "hopper", "ascend"),
)
"""For a beginner: the machine, then the classic patterns and their speed, then tensor cores."""
