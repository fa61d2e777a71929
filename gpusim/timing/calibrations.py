"""What `gpusim calibrate` measured on this computer, kept in one file for each modelled GPU."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

from gpusim import cache
from gpusim.diagnostics import InputError
from gpusim.gpus import Gpu


@dataclass(frozen=True)
class Calibration:
    """One real GPU's constants."""

    device: str
    """The driver's name for it."""
    constants: dict[str, float]
    """Fields of `Constants`. Those of units that it lacks are left out."""

    def is_of(self, gpu: Gpu) -> bool:
        """Whether that is the modelled GPU itself, and not only one of its generation."""
        return gpu.name in self.device.lower().replace(" ", "") and self.constants.get("sms") == gpu.sms


def path_for(gpu: Gpu) -> Path:
    return cache.folder() / "calibrations" / f"{gpu.name}.json"


def save(gpu: Gpu, calibration: Calibration) -> Path:
    path = path_for(gpu)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(calibration), indent=1), encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; set GPUSIM_CACHE_DIR to another folder") from None
    return path


def load(gpu: Gpu) -> Calibration | None:
    try:
        path = path_for(gpu)
        data = path.read_bytes()
    except (OSError, RuntimeError):  # `Path.home` raises the latter where there is no home.
        return None
    try:
        calibration = Calibration(**json.loads(data))
        is_sound = isinstance(calibration.device, str) and all(0 < x < math.inf for x in calibration.constants.values())
    except (ValueError, TypeError, AttributeError):
        is_sound = False
    if not is_sound:
        raise InputError(f"{path} is not a calibration with positive constants; delete it, or run `gpusim calibrate`")
    return calibration
