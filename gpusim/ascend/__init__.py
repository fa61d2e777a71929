"""A model of the Cube unit of Huawei's Ascend NPUs, to set its GEMV mode beside a GPU's MMA. See docs/ascend.md."""

from gpusim.ascend.cube import Cube
from gpusim.ascend.fractals import fractal_layout
from gpusim.ascend.product import Gemv, gemv

__all__ = ["Cube", "Gemv", "fractal_layout", "gemv"]
