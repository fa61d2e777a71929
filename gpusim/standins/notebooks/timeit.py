"""`%timeit` repeats its code hundreds of times, and would time the simulator. Here the code runs once."""

import re
from collections.abc import Mapping
from typing import Any

from gpusim.runtime import context
from gpusim.runtime.device import DEVICE
from gpusim.standins.benchmarks import Benchmarks

_OPTIONS = re.compile(r"(?:\s*-(?:[tcqo]*[nrpv]\s*\w+|[tcqo]+)(?=\s|$))*\s*")


def split_options(line: str) -> tuple[str, str]:
    """Its options, and the code after them."""
    found = _OPTIONS.match(line)
    assert found
    return found[0], line[found.end() :]


def show_predicted_time(benchmarks: Benchmarks, setup: str, code: Any, names: Mapping[str, Any]) -> bool:
    """False, with nothing shown, if the code gives the GPU no work. What it assigns is not kept, as in IPython."""
    scope = dict(names)
    exec(setup, scope)
    if milliseconds := benchmarks.run(lambda: exec(code, scope), DEVICE.streams.default):
        benchmarks.say_remarks()
        amount = f"{milliseconds:,.2f} ms" if milliseconds >= 1 else f"{1000 * milliseconds:.1f} μs"
        print(f"{amount} per loop (predicted for the {context.current_gpu().title})")
    return bool(milliseconds)
