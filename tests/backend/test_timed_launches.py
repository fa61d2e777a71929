"""The lists of benchmarks/timing/, and the script that scores predictions against them."""

from importlib import import_module
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "benchmarks" / "timing"


@pytest.fixture(autouse=True)
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)


def test_the_summary_counts_errors_and_pairs():
    score = import_module("score")
    results = [
        score.Result("a", "one job", measured=10, predicted=11),
        score.Result("b", "one job", measured=12, predicted=12),
        score.Result("c", "one job", measured=24, predicted=11.5),
        score.Result("d", "another", measured=100, predicted=130),
    ]
    assert score.summary(results) == [
        "median error: 20.0%",
        "within 25%: 2 of 4 (50.0%)",
        "worst: 2.09 times too fast (c)",
        "pairs ordered rightly: 1 of 2",
        "  wrong: b and c",
    ]


def test_no_kernel_is_in_two_lists():
    launches = import_module("launches")
    lists = [
        {row["kernel"] for row in launches.read(path)}
        for path in (FOLDER / "development.json", *FOLDER.glob("held_out*.json"))
    ]
    assert len(lists) > 1
    assert len(set().union(*lists)) == sum(map(len, lists))
