"""Each host-side mistake in mistakes.cu is found at its own line, and its corrected twin is silent."""

import json
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("mistakes.cu")
LINES = SOURCE.read_text().splitlines()
MARKED = {
    case: (kind, number)
    for number, line in enumerate(LINES[2:], 3)
    for case, kind in re.findall(r"(\w+): ([\w-]+)", line.partition("  // ")[2])
}
MARKED["unwritten_through_copies"] = MARKED["unwritten_result"]
HINTS = {"asked_afterwards": "failed-launch", "result_checked": "failed-call", "leak": "leak"}
HINTS["checked_in_a_macro"] = "bad-free"


@pytest.fixture
def check(in_process):
    def run(*arguments):
        ran = in_process("check", SOURCE, "--json", "--", *arguments)
        return ran.returncode, json.loads(ran.stdout)

    return run


def test_every_case_is_tested():
    assert set(re.findall(r"^CASE\((\w+)\)", SOURCE.read_text(), re.MULTILINE)) == {*MARKED, *HINTS}


@pytest.mark.parametrize("case", MARKED)
def test_a_mistake_is_found_at_its_line_and_its_twin_is_silent(check, case):
    status, report = check(case, "wrong")
    assert [(found["kind"], found["places"][-1]["line"]) for found in report["findings"]] == [MARKED[case]]
    assert status == 1

    status, report = check(case, "right")
    assert (status, report["findings"], report["hints"]) == (0, [], [])


@pytest.mark.parametrize("case", HINTS)
def test_an_error_that_is_asked_about_and_a_leak_are_only_hints(check, case):
    status, report = check(case, "wrong")
    assert (status, report["findings"], [hint["kind"] for hint in report["hints"]]) == (0, [], [HINTS[case]])


def test_a_finding_names_the_allocation_and_where_it_was_made_and_freed(check):
    [finding] = check("kernel_after_free", "wrong")[1]["findings"]
    made = next(number for number, line in enumerate(LINES, 1) if "cudaMalloc(&d_data" in line)
    assert re.fullmatch(rf"`d_data` was allocated at \S*mistakes.cu:{made}", finding["notes"][0])
    assert finding["notes"][1].startswith("`d_data` was freed at ")


def test_an_allocation_is_named_even_when_a_header_renames_the_call(check):
    [finding] = check("pinned_write", "wrong")[1]["findings"]
    assert "the host writes byte 20 of `p`" in finding["message"]


def test_calls_on_one_line_are_told_apart(check):
    assert check("on_one_line", "wrong")[1]["findings"][0]["message"] == "`b` is freed twice"


def test_strict_lets_hints_fail(command):
    assert command("check", SOURCE, "--strict", "--", "leak", "wrong").returncode == 1
