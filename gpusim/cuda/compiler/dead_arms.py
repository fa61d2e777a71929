"""Which tests Numba decides at compile time. With any other, even a dead arm has a say in the variables' types."""

import ast
from collections.abc import Callable

from gpusim.cuda.compiler.dispatch import is_literal

_KNOWN_FROM_TYPES = ("len", "isinstance", "hasattr", "ndim")


def is_decided(test: ast.expr, is_computed: Callable[[str], bool]) -> bool:
    """Whether it is on plain constants, or on types. `is_computed` tells the names that are no plain constants."""
    parts = list(ast.walk(test))
    words = {getattr(part, "id", None) or getattr(part, "attr", None) for part in parts}
    if words.intersection(_KNOWN_FROM_TYPES) or any(isinstance(part, ast.Is | ast.IsNot) for part in parts):
        return True
    return not any(
        isinstance(part, ast.Call | ast.Attribute)
        or (isinstance(part, ast.BinOp) and not is_literal(part))
        or (isinstance(part, ast.Name) and is_computed(part.id))
        for part in parts
    )


def unchained(test: ast.expr) -> ast.expr:
    """`a < b < c` as `a < b and b < c`, if it does no harm to evaluate `b` twice. Each link is decided on its own."""
    if not isinstance(test, ast.Compare) or len(test.ops) == 1:
        return test
    if not all(isinstance(middle, ast.Name) or is_literal(middle) for middle in test.comparators[:-1]):
        return test
    links = zip([test.left, *test.comparators], test.ops, test.comparators)
    pairs: list[ast.expr] = [ast.copy_location(ast.Compare(a, [op], [b]), test) for a, op, b in links]
    return ast.copy_location(ast.BoolOp(ast.And(), pairs), test)
