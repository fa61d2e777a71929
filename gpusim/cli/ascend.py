"""`gpusim ascend`: one product on Ascend's Cube unit, with and without GEMV mode."""

from typing import Annotated

import numpy as np
import typer

from gpusim.analysis.profile import share
from gpusim.ascend import gemv
from gpusim.cli import output
from gpusim.cli.mma import measured_gemv
from gpusim.cli.output import Json, Svg
from gpusim.views import ascend
from gpusim.views.text import line, paragraph

_LARGEST = 16384


def command(
    k: Annotated[int, typer.Option(min=1, max=_LARGEST, help="The vector's length.")] = 256,
    n: Annotated[int, typer.Option(min=1, max=_LARGEST, help="The matrix's columns.")] = 32,
    svg: Svg = None,
    as_json: Json = False,
) -> None:
    """Draw Ascend's fractal layouts, and compare its GEMV mode with padding and with NVIDIA's MMA."""
    random = np.random.default_rng(0)
    a = random.standard_normal(k, np.float32).astype(np.float16)
    b = random.standard_normal((k, n), np.float32).astype(np.float16)
    modes = {"gemv_mode": gemv(a, b), "padded": gemv(a, b, gemv_mode=False)}
    error = max(float(np.abs(mode.result - a.astype(np.float64) @ b).max()) for mode in modes.values())
    nvidia = measured_gemv(1).fraction
    if as_json:
        counted = {
            name: {
                "fractals": {buffer: mode.fractals(buffer) for buffer in ("L0A", "L0B", "L0C")},
                "bytes_moved": mode.bytes_moved,
                "l0c_useful_fraction": mode.l0c_useful_fraction,
            }
            for name, mode in modes.items()
        }
        output.show_json({**counted, "max_abs_error": error, "nvidia_useful_fraction": nvidia})
        return
    agreement = paragraph(
        f"Both results are within {error:.2g} of float64. No bit-exactness is claimed for Ascend.", 80
    )
    output.show(
        [
            *ascend.layouts(),
            line(),
            *ascend.comparison(k, n, modes["gemv_mode"], modes["padded"], share(nvidia)),
            *agreement,
        ],
        svg,
        "gpusim ascend",
    )
