"""`gpusim calibrate`."""

from dataclasses import asdict

from cuda_backend import driver
from cuda_backend.older_gpus import nearest_model
from gpusim.cli import output
from gpusim.cli.output import Json
from gpusim.views.text import DIM, STRONG, paragraph, table

_LEAST = 0.001
"""A cost too small for the timer can come out as nothing, or less."""


def _measured() -> dict[str, float]:
    from cuda_backend.calibration.bench import Bench
    from cuda_backend.calibration.measurements import GROUPS

    with driver.session() as stack:
        bench = Bench(stack)
        return {name: max(float(f"{value:.4g}"), _LEAST) for group in GROUPS for name, value in group(bench)}


def _shown(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def calibrate(as_json: Json = False) -> None:
    """Measure the time model's constants on this computer's GPU, and predict with them from now on."""
    from gpusim.timing import calibrations
    from gpusim.timing.constants import built_in_constants

    try:
        device = driver.device()
    except driver.NoGpu as reason:
        raise driver.NoGpu(f"{reason}; only calibrating needs a GPU, and predictions work without it") from None
    gpu, calibration = nearest_model(device.capability), calibrations.Calibration(device.name, _measured())
    path = calibrations.save(gpu, calibration)
    if as_json:
        output.show_json({"gpu": gpu.name, "file": str(path), **asdict(calibration)})
        return
    rows = [["", "measured", f"built in ({gpu.name})"]]
    for name, built_in in asdict(built_in_constants(gpu)).items():
        if name != "source":
            value = calibration.constants.get(name)
            rows.append([name, "lacks it" if value is None else _shown(value), _shown(built_in)])
    note = f"Predictions for `--gpu {gpu.name}` now use these. To go back to the built-in ones, delete {path}"
    width = output.width()
    output.show(
        [*paragraph(f"Measured on this {device.name}", width, STRONG), *table(rows), *paragraph(note, width, DIM)]
    )
