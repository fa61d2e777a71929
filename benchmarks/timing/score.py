"""Compare gpusim's predictions with a list of timed launches."""

import argparse
import statistics
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from launches import launch_of, read, title_of

import gpusim

QUARTER = 0.25


class Result(NamedTuple):
    title: str
    family: str
    measured: float
    predicted: float

    @property
    def ratio(self):
        return self.predicted / self.measured

    @property
    def factor(self):
        return max(self.ratio, 1 / self.ratio)


def differ(a, b):
    """Whether two launches do the same job, and one takes a quarter longer."""
    return a.family == b.family and max(a.measured, b.measured) >= (1 + QUARTER) * min(a.measured, b.measured)


def summary(results):
    errors = [abs(result.ratio - 1) for result in results]
    close = sum(error <= QUARTER for error in errors)
    worst = max(results, key=lambda result: result.factor)
    pairs = [(a, b) for a, b in combinations(results, 2) if differ(a, b)]
    wrong = [(a, b) for a, b in pairs if (a.measured - b.measured) * (a.predicted - b.predicted) <= 0]
    return [
        f"median error: {statistics.median(errors):.1%}",
        f"within 25%: {close} of {len(results)} ({close / len(results):.1%})",
        f"worst: {worst.factor:.2f} times too {'slow' if worst.ratio > 1 else 'fast'} ({worst.title})",
        f"pairs ordered rightly: {len(pairs) - len(wrong)} of {len(pairs)}",
        *(f"  wrong: {a.title} and {b.title}" for a, b in wrong),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list", type=Path, help="the timed launches")
    parser.add_argument("words", nargs="*", help="only the rows whose kernel or family holds one of these")
    options = parser.parse_args()
    words = options.words or [""]
    rows = [row for row in read(options.list) if any(w in row["kernel"] or w in row["family"] for w in words)]
    if not rows:
        parser.error("no kernel or family holds any of these words")
    if any("microseconds" not in row for row in rows):
        parser.error(f"{options.list} has no times; measure.py adds them")
    print(f"{'family':26} {'kernel':22} {'grid x block':22} {'measured':>10} {'predicted':>10} {'ratio':>6}")
    results = []
    for row in rows:
        predicted = gpusim.predict(launch_of(row, options.list.parent)).microseconds
        result = Result(" ".join(title_of(row).split()), row["family"], row["microseconds"], predicted)
        print(f"{title_of(row)} {result.measured:10.2f} {predicted:10.2f} {result.ratio:6.2f}", flush=True)
        results.append(result)
    print("", *summary(results), sep="\n")


if __name__ == "__main__":
    main()
