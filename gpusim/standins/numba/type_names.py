"""`numba.types`: the types that signatures are written with, and the sets of them that scripts loop over."""

from typing import Any

from gpusim.cuda.signatures import TYPE_NAMES, ArrayType, NumbaType
from gpusim.standins.numba.pointers import CPointer


def _domain(kinds: str) -> frozenset[Any]:
    """Numba leaves float16 out of these."""
    scalars = (type for type in TYPE_NAMES.values() if hasattr(type, "kernel_type"))
    return frozenset(type for type in scalars if type.dtype.kind in kinds and type.name != "float16")


TYPES = {name: type for name, type in TYPE_NAMES.items() if name != "bool"}
"""`numba` and `numba.cuda` have these too."""
MEMBERS = TYPES | {
    "Type": NumbaType,
    "Array": ArrayType,
    "CPointer": CPointer,
    "signed_domain": _domain("i"),
    "unsigned_domain": _domain("u"),
    "integer_domain": _domain("iu"),
    "real_domain": _domain("f"),
    "complex_domain": _domain("c"),
    "number_domain": _domain("iufc"),
}
