"""How two results differ: in count, in value, in bits and in ulps."""

import numpy as np

from gpusim.numerics.formats import FORMAT_OF, Array, bits, is_nan, magnitude_bits

_SHOWN = 5


def ulps_apart(a: Array, b: Array) -> Array:
    """How many steps through the format lie between two floats."""
    size_a, size_b = (magnitude_bits(x).astype(np.uint64) for x in (a, b))
    opposite = (bits(a) ^ bits(b)) >> (8 * a.itemsize - 1) == 1
    return np.where(opposite, size_a + size_b, np.maximum(size_a, size_b) - np.minimum(size_a, size_b))


def differences(left: dict[str, Array], right: dict[str, Array], sides: tuple[str, str]) -> list[str]:
    """Lines of text; none if every bit agrees."""
    lines = []
    for (name, a), b in zip(left.items(), right.values()):
        raw_a, raw_b = (x.reshape(-1).view(np.uint8).reshape(-1, x.itemsize) for x in (a, b))
        if not len(wrong := np.flatnonzero((raw_a != raw_b).any(axis=1))):
            continue
        shape, a, b = a.shape, a.reshape(-1)[wrong], b.reshape(-1)[wrong]
        lines.append(f"`{name}`: {len(wrong):,} of {len(raw_a):,} elements differ")
        gaps = [""] * _SHOWN
        if a.dtype in FORMAT_OF:
            numbers, ulps = ~is_nan(a) & ~is_nan(b), ulps_apart(a, b)
            lines[-1] += f", by at most {ulps[numbers].max():,} ulps" if numbers.any() else ", all where one is a NaN"
            gaps = [f"  {gap:,} ulps" if number else "" for gap, number in zip(ulps[:_SHOWN], numbers)]
        for n, (at, gap) in enumerate(zip(wrong, gaps)):
            index = ", ".join(map(str, np.unravel_index(at, shape)))
            values = (
                f"{side} {x[n]!s} (0x{raw[at, ::-1].tobytes().hex()})"
                for side, x, raw in zip(sides, (a, b), (raw_a, raw_b))
            )
            lines.append(f"  {name}[{index}]: {'  '.join(values)}{gap}")
    return lines
