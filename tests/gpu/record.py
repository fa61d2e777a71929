"""Makes this folder's recordings again. On a machine with an H100: python -m tests.gpu.record"""

import hashlib
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import cuda_backend
from cuda_backend import driver
from cuda_backend.cases import cases
from cuda_backend.checks import compare_port
from tests.gpu import forms, matrix_forms, probes, random_kernels, scalar_forms

HERE = Path(__file__).parent
FORMS_AT_ONCE = 100
KERNELS = matrix_forms.PROBES | scalar_forms.PROBES


def digest(*arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:10]


def random_digests(arrays):
    """Of the exact bits; and with all NaNs made alike, for when an f64 operation meets two different ones."""
    outputs = [array for name, array in arrays.items() if name.startswith("out")]
    alike = (
        np.where(array != array, array.dtype.type(np.nan), array) if array.dtype.kind not in "iu" else array
        for array in outputs
    )
    return [digest(*outputs), digest(*alike)]


def recording_of(case):
    return HERE / "recordings" / f"{case.kernel}-{case.label}.gpurec"


def recorded():
    return json.loads((HERE / "digests.json").read_text(encoding="utf-8"))


def main(folder):
    spellings, run = list(recorded()["forms"]), cuda_backend.run
    digests = {"gpu": driver.device().name, "forms": {}}
    for first in range(0, len(spellings), FORMS_AT_ONCE):
        some = spellings[first : first + FORMS_AT_ONCE]
        digests["forms"] |= dict(zip(some, map(digest, run(forms.launch(some, folder))["results"])))
    digests["probes"] = {name: digest(*list(run(probes.launch(name, folder)).values())[1:]) for name in probes.PROBES}
    digests["random"] = [
        " ".join(random_digests(run(random_kernels.launch(seed, folder)))) for seed in range(random_kernels.COUNT)
    ]
    digests["kernels"] = {name: digest(run(make().launch(folder))["results"]) for name, make in KERNELS.items()}
    (HERE / "digests.json").write_text(json.dumps(digests, indent=0) + "\n", encoding="utf-8")
    for case in cases():
        compare_port(case.kernel, (), case.arguments, recording_of(case))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary)))
