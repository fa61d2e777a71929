"""Records what the real numba-cuda computes for the random kernels, or compares gpusim with that record.

    python -m tests.standins.numba_kernels.record ptx     numba-cuda compiles them, and the simulator runs its PTX
    python -m tests.standins.numba_kernels.record gpu     numba-cuda runs them on a GPU
    python -m tests.standins.numba_kernels.record check   gpusim compiles and runs them

The first two need `pip install numba-cuda`, and each rewrites its own part of digests.json.
"""

import json
import sys
import tempfile
import warnings
from pathlib import Path

from tests.standins.numba_kernels import generate, running

DIGESTS = Path(__file__).with_name("digests.json")
COUNTS = {"plain": 500, "wild": 200}


def digest_of(seed, wild, folder, through_ptx=False):
    """Of one kernel's results, under whichever `numba` is imported."""
    kernel, args = running.defined(generate.source(seed, wild), folder)["kernel"], generate.arguments(seed)
    if through_ptx:
        running.simulated(running.ptx_of(kernel, args), generate.THREADS, args, folder)
    else:
        running.launched(kernel, generate.THREADS, args)
    return running.digest(args[-2:])


def recorded():
    """By route and then by family, a digest for each seed."""
    routes = json.loads(DIGESTS.read_text())
    return {route: {family: text.split() for family, text in families.items()} for route, families in routes.items()}


def digests(through_ptx=False):
    with tempfile.TemporaryDirectory() as folder:
        return {
            family: [digest_of(seed, family == "wild", folder, through_ptx) for seed in range(count)]
            for family, count in COUNTS.items()
        }


def check():
    import gpusim

    with gpusim.standins():
        ours = digests()
    for route, families in recorded().items():
        for family, theirs in families.items():
            differing = [seed for seed, digest in enumerate(theirs) if digest != ours[family][seed]]
            print(f"{route}, {family}: {len(theirs) - len(differing)} of {len(theirs)} agree; not {differing}")


def record(route):
    warnings.simplefilter("ignore")  # Numba finds a grid of one block too small.
    families = {family: " ".join(found) for family, found in digests(route == "ptx").items()}
    DIGESTS.write_text(json.dumps(json.loads(DIGESTS.read_text()) | {route: families}, indent=1) + "\n")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["check"]:
            check()
        case ["ptx" | "gpu" as route]:
            record(route)
        case _:
            sys.exit(__doc__)
