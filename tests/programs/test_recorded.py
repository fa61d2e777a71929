"""Each program in recorded/ must print what it printed on an H100."""

from pathlib import Path

import pytest

QUICK = {"memory", "printing", "streams"}
PROGRAMS = [
    pytest.param(path, marks=[] if path.stem in QUICK else [pytest.mark.slow])
    for path in sorted(Path(__file__).with_name("recorded").glob("*.cu"))
]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_prints_what_an_h100_prints(in_process, program):
    ran = in_process("run", program)
    assert ran.stdout == program.with_suffix(".txt").read_text(), ran.stderr
    assert ran.returncode in (0, 1), ran.stderr  # They make mistakes on purpose, and those are findings.
