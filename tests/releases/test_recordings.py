"""What a release recorded stays usable. The files in 1.0.0/ must never be recorded again."""

from pathlib import Path

import cuda_backend
from tests.releases.launches import launches

FOLDER = Path(__file__).with_name("1.0.0")


def test_every_recording_of_release_1_0_0_still_passes(no_gpu, tmp_path):
    reports = {
        name: cuda_backend.assert_matches_gpu(launch, recording=FOLDER / f"{name}.gpurec")
        for name, launch in launches(tmp_path)
    }
    assert set(reports) == {file.stem for file in FOLDER.glob("*.gpurec")}
    assert all(report.replayed and "H100" in report.gpu for report in reports.values())
    assert reports["tile_gemm"].other_code  # The port has been rewritten since.
    assert not reports["variables_set"].other_code
