"""Where threads contend, the checks must not keep something for each pair of accesses."""

import pytest

from benchmarks import contention
from benchmarks.contention import zeros

LAUNCHES = {
    "one counter": lambda _: contention.racy_counter[4000, 256](zeros()),
    "compare-and-swap": lambda _: contention.compare_and_swap_loop[16, 128](zeros()),
    "a lock": lambda _: contention.locked_counter[400, 32](zeros(), zeros()),
    "syncwarp": lambda _: contention.swap_with_neighbour[1, 128](zeros(128), 400),
}


@pytest.mark.parametrize("name", LAUNCHES)
def test_the_checks_take_little_memory(name):
    _, megabytes = contention.cost(LAUNCHES[name], None, check=True)
    assert megabytes < 24
