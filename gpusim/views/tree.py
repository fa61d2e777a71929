"""Provenance as a tree. The longest chain runs straight down; what joins it branches off, or is folded."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property

from rich.text import Text

from gpusim.analysis.provenance import Node
from gpusim.diagnostics import plural, ranges
from gpusim.ptx.effects import Operation
from gpusim.views.rounding import error_text, remark
from gpusim.views.text import ACCENT, BAD, CHANGED, DIM, SECOND, STRONG, Lines, decimal, fitted, line, paragraph

MAX_DEPTH = 40
# At depth 1, a chain shows this many steps at its start and at its end, and this many branches at each step.
_CHAIN_HEAD, _CHAIN_TAIL, _BRANCHES = 7, 2, 4
_PRODUCTS_WIDTH = 72


def _post_order(root: Node) -> list[Node]:
    """Every node once, children first. It uses a stack, as a long sum would pass Python's recursion limit."""
    order = []
    seen = {root}
    stack = [(root, iter(root.children))]
    while stack:
        node, children = stack[-1]
        child = next((child for child in children if child not in seen), None)
        if child is None:
            order.append(node)
            stack.pop()
        else:
            seen.add(child)
            stack.append((child, iter(child.children)))
    return order


def _input_name(node: Node) -> str:
    """An input's name, also if it came by way of shared memory or a plain conversion."""
    while len(node.children) == 1 and (node.kind == "memory" or (node.label == "cvt" and not node.rounding)):
        node = node.children[0]
    return node.label if node.kind == "input" else ""


def _is_not_finite(node: Node) -> bool:
    return decimal(node.value).strip("-") in ("nan", "inf")


def _is_mma(node: Node) -> bool:
    return node.rounding is not None and node.rounding.operation is Operation.MMA


def _products(mma: Node) -> Iterator[Text]:
    """The elements that an MMA multiplied. Factors that are not inputs show as branches."""
    factors = mma.children[1:]
    if not any(map(_input_name, factors)):
        return
    names = [_input_name(factor) or decimal(factor.value) for factor in factors]
    products = [f"{a} × {b}" for a, b in zip(names[::2], names[1::2])]
    per_row = max(1, _PRODUCTS_WIDTH // (max(map(len, products)) + 3))
    for start in range(0, len(products), per_row):
        yield line(("│ ", DIM), (" ".join(f"+ {product}" for product in products[start : start + per_row]), SECOND))


def _operand_name(factors: list[Node]) -> str:
    """One row of an MMA's A, or one column of its B, such as "a[3, 16-31]". "" unless it is all from one array."""
    parts = [
        re.fullmatch(r"(\w+)\[([\d, ]+)\]", _input_name(factor)) for factor in factors if factor.kind != "constant"
    ]
    found = [part for part in parts if part]
    if not found or len(found) < len(parts) or len({part[1] for part in found}) > 1:
        return ""
    axes = [ranges(map(int, axis)) for axis in zip(*(part[2].split(",") for part in found))]
    return f"{found[0][1]}[{', '.join(f'{{{axis}}}' if ',' in axis else axis for axis in axes)}]"


def _mma_formula(mma: Node, c: str) -> str:
    a, b = _operand_name(mma.children[1::2]), _operand_name(mma.children[2::2])
    products = plural(len(mma.children) // 2, "product")
    return f"{c} + {products}" + (f" of {a or 'computed values'} and {b or 'computed values'}" if a or b else "")


def _error(node: Node) -> Fraction:
    return (node.rounding and node.rounding.error) or Fraction(0)


def _where(node: Node) -> str:
    """A rounded operation with its operands, line and thread; "" if those are not known."""
    if not (node.rounding and node.place):
        return ""
    return f"{node.rounding.formula(decimal)} = {decimal(node.value)}, at {node.place.brief} in thread {node.thread}"


def _can_fold(index: int, length: int, depth: int) -> bool:
    """Whether a step lies in the middle of its chain. The head that stays visible grows with `depth`."""
    if depth >= MAX_DEPTH // 2:
        return False
    head = _CHAIN_HEAD * depth if depth >= 1 else _CHAIN_HEAD - 4
    return head <= index < length - _CHAIN_TAIL


class Tree:
    """Draws the operations behind one value.

    A chain is a path through the largest child of each node, and the other children are its branches. Three steps
    are marked, and are never folded: the largest rounding error, the first infinity or NaN, and the first lost addend.
    """

    def __init__(self, root: Node, title: str = "") -> None:
        """Without a `title`, `root` is an element of an array."""
        self.title, self.root = title, root
        self.nodes = _post_order(root)
        self.rounded = [node for node in self.nodes if node.rounding and node.rounding.error]
        self.lost = [node for node in self.rounded if node.rounding and node.rounding.lost_addend]
        self.largest = max(self.rounded, key=lambda node: abs(_error(node)), default=None)
        not_finite = [node for node in self.nodes if node.rounding and node.rounding.first_not_finite]
        self.first_not_finite = min(not_finite, key=lambda node: node.time, default=None)
        self._drawn: set[Node] = set()
        self._has_listed_products = False
        """At depth 1, only the first MMA lists its products."""

    @cached_property
    def _weights(self) -> dict[Node, tuple[int, bool]]:
        """For each node: the operations under it, and whether a marked one is among them."""
        weights: dict[Node, tuple[int, bool]] = {}
        for node in self.nodes:
            below = [weights[child] for child in node.children]
            count = sum(operations for operations, _ in below)
            if node.kind == "operation":
                count += 1
            count = min(count, len(self.nodes))  # A node that is used twice is counted twice.
            weights[node] = count, self._is_marked(node) or any(marked for _, marked in below)
        return weights

    def _is_marked(self, node: Node) -> bool:
        return node is self.largest or node is self.first_not_finite or (bool(self.lost) and node is self.lost[0])

    def _describe(self, node: Node) -> Text:
        def operand(child: Node) -> str:
            return f"{name} ({decimal(child.value)})" if (name := _input_name(child)) else decimal(child.value)

        text = line((decimal(node.value), STRONG))
        rounding = node.rounding
        if node.kind == "operation":
            names = iter(map(operand, node.children))
            function = node.label.removeprefix("atomic ").split(" ")[0]
            formula = (
                rounding.formula(lambda _: next(names)) if rounding else f"{function}({', '.join(list(names)[:4])})"
            )
            text.append(f" = {_mma_formula(node, operand(node.children[0])) if _is_mma(node) else formula}")
            if node.label.startswith("atomic"):
                text.append(f"  {node.label}", SECOND)
        else:
            text.append({"shuffle": " shuffled ", "memory": " via "}.get(node.kind, " ") + node.label, SECOND)
        if rounding:
            text.append(f"  {error_text(rounding)}", ACCENT)
        if node.place and node.kind == "operation":
            text.append(f"  line {node.place.line}", DIM)
        if node is self.largest:
            text.append("  ◀ largest error", BAD)
        if rounding and (note := remark(rounding)):
            text.append(f"  ◀ {note}", BAD)
        return text

    def _chain(self, node: Node) -> list[tuple[Node, list[Node]]]:
        """From `node` down through the heaviest child each time, with the branches that join at each."""
        chain = []
        while True:
            # Inputs and constants are left out, because the node's own formula shows them.
            drawable = [
                c for c in node.children if (c.children or c.kind in ("shuffle", "untraced")) and not _input_name(c)
            ]
            # The chain stays in one lane, so a shuffled operand is a branch. It follows an infinity to its source.
            main = max(
                drawable, key=lambda c: (c.kind != "shuffle", _is_not_finite(c), self._weights[c][0]), default=None
            )
            if main is not None and (main in self._drawn or (main.kind == "shuffle" and node.kind == "operation")):
                main = None
            self._drawn.add(node)
            chain.append((node, [child for child in drawable if child is not main]))
            if main is None:
                return chain
            node = main

    def _draw(self, start: Node, depth: int, levels_left: int) -> Iterator[Text]:
        """A chain with its branches. `levels_left` bounds the nesting, even on the way to a marked step."""
        chain = self._chain(start)
        folded = 0
        for index, (node, branches) in enumerate(chain):
            leads_to_mark = self._is_marked(node) or any(self._weights[branch][1] for branch in branches)
            if not leads_to_mark and _can_fold(index, len(chain), depth):
                folded += 1
                continue
            if folded:
                yield line((f"┆ {plural(folded, 'more step')}, folded", DIM))
                folded = 0
            yield line(("● ", CHANGED), self._describe(node))
            if _is_mma(node) and (depth > 1 or not self._has_listed_products):
                self._has_listed_products = True
                yield from _products(node)
            yield from self._draw_branches(branches, depth, levels_left, chain_goes_on=index + 1 < len(chain))

    def _draw_branches(self, branches: list[Node], depth: int, levels_left: int, chain_goes_on: bool) -> Iterator[Text]:
        fork, bar = ("├─", "│ ") if chain_goes_on else ("└─", "  ")
        shown = [b for n, b in enumerate(branches) if n < _BRANCHES * max(depth, 1) or self._weights[b][1]]
        for branch in shown:
            count, marked = self._weights[branch]
            if branch not in self._drawn and levels_left and (depth > 1 or marked):
                for index, row in enumerate(self._draw(branch, depth - 1, levels_left - 1)):
                    yield line((bar if index else fork, DIM), row)
                continue
            row = line((f"{fork}○ ", DIM), self._describe(branch))
            if branch in self._drawn:
                row.append("  (see above)", DIM)
            elif count > 1:
                row.append(f"  ({plural(count, 'operation')} folded)", DIM)
            yield row
        if len(shown) < len(branches):
            yield line((f"{bar}… and {len(branches) - len(shown)} more operands", DIM))

    def _summary(self) -> Iterator[str]:
        inputs = {node.label for node in self.nodes if node.kind == "input"}
        shuffles = sum(node.kind == "shuffle" for node in self.nodes)
        untraced = sum(node.kind == "untraced" for node in self.nodes)
        subject = f"Leaving out {plural(untraced, 'value')} not traced, it" if untraced else "It"
        yield (
            f"{subject} was made from {plural(len(inputs), 'input')}, with {plural(shuffles, 'shuffle')} "
            f"and {plural(len(self.rounded), 'inexact rounding')}."
        )
        if self.largest and (where := _where(self.largest)):
            if self.largest is self.first_not_finite:
                yield f"The largest error arose as {where}."
            else:
                yield f"The largest error is {float(_error(self.largest)):.3g}: {where}."
        if self.first_not_finite and (where := _where(self.first_not_finite)):
            yield f"The first infinity or NaN arose as {where}."
        if self.lost and (where := _where(self.lost[0])):
            times = "once" if len(self.lost) == 1 else f"{len(self.lost):,} times"
            rounding = self.lost[0].rounding
            remedy = " Accumulate in f32." if rounding and rounding.format.width == 16 else ""
            yield f"An addend was lost entirely {times}, as in {where}.{remedy}"
        if self.first_not_finite is None:
            for node in self.nodes:
                if node.kind == "input" and _is_not_finite(node):
                    yield f"The input {node.label} is already infinite or NaN."
                    break

    def lines(self, width: int, depth: int = 1) -> Lines:
        """`depth` is how many levels of branches are opened. Those that lead to a marked step always are."""
        root = self.root
        self._drawn, self._has_listed_products = set(), False
        stored = f", stored at {root.place.brief} by thread {root.thread}" if not self.title and root.place else ""
        top = root.children[0] if stored and root.children else root
        rows = [
            line(
                (f"{self.title or root.label} = {decimal(root.value)}", STRONG), (f" ({root.value.dtype}){stored}", DIM)
            )
        ]
        for row in self._draw(top, depth, MAX_DEPTH) if root.children else ():
            rows += [row] if row.cell_len <= width else _wrapped(row, width)
        return [*rows, line(), *(row for text in self._summary() for row in paragraph(text, width))]


def _wrapped(row: Text, width: int) -> Lines:
    """Break a long row between its parts, keeping the tree's lines."""
    indent = max(row.plain.find("●"), row.plain.find("○"), 0)
    if (cut := row.plain.rfind("  ", indent + 3, width + 2)) < 0:
        return [fitted(row, width)]
    bars = row.plain[:indent].replace("├", "│").replace("─", " ").replace("└", " ")
    return [row[:cut], fitted(line((bars + "│ ", DIM), row[cut:]), width)]
