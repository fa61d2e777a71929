"""Provenance as a tree. The longest chain runs straight down; what joins it branches off, or is folded."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property

from rich.text import Text

from gpusim.analysis.provenance import Node
from gpusim.diagnostics import plural
from gpusim.views.rounding import error_text, remark
from gpusim.views.text import ACCENT, BAD, CHANGED, DIM, SECOND, STRONG, Lines, decimal, fitted, line, paragraph

MAX_DEPTH = 40
_CHAIN_HEAD, _CHAIN_TAIL, _BRANCHES = 7, 2, 4


def _children_first(root: Node) -> list[Node]:
    order, seen, stack = [], {root}, [(root, iter(root.children))]
    while stack:
        if (child := next((child for child in stack[-1][1] if child not in seen), None)) is None:
            order.append(stack.pop()[0])
        else:
            seen.add(child)
            stack.append((child, iter(child.children)))
    return order


def _name(node: Node) -> str:
    """An input's name, also if it came by way of shared memory or a plain conversion."""
    while len(node.children) == 1 and (node.kind == "memory" or (node.label == "cvt" and not node.rounding)):
        node = node.children[0]
    return node.label if node.kind == "input" else ""


def _error(node: Node) -> Fraction:
    return (node.rounding and node.rounding.error) or Fraction(0)


class Tree:
    def __init__(self, root: Node, title: str = "") -> None:
        """Without a `title`, `root` is an element of an array."""
        self.title, self.root, self.nodes = title, root, _children_first(root)
        self.rounded = [node for node in self.nodes if node.rounding and node.rounding.error]
        self.lost = [node for node in self.rounded if node.rounding and node.rounding.lost_addend]
        self.largest = max(self.rounded, key=lambda node: abs(_error(node)), default=None)
        births = [node for node in self.nodes if node.rounding and node.rounding.first_not_finite]
        self.first_not_finite = min(births, key=lambda node: node.time, default=None)
        self._drawn: set[Node] = set()

    @cached_property
    def _weights(self) -> dict[Node, tuple[int, bool]]:
        """For each node: the operations under it, and whether a marked one is among them."""
        weights: dict[Node, tuple[int, bool]] = {}
        for node in self.nodes:
            below = [weights[child] for child in node.children]
            count = min(sum(n for n, _ in below) + (node.kind == "operation"), len(self.nodes))
            weights[node] = count, self._is_marked(node) or any(marked for _, marked in below)
        return weights

    def _is_marked(self, node: Node) -> bool:
        return node is self.largest or node is self.first_not_finite or (bool(self.lost) and node is self.lost[0])

    def _describe(self, node: Node) -> Text:
        def operand(child: Node) -> str:
            return f"{name} ({decimal(child.value)})" if (name := _name(child)) else decimal(child.value)

        text, rounding = line((decimal(node.value), STRONG)), node.rounding
        if node.kind == "operation":
            names = iter(map(operand, node.children))
            function = node.label.removeprefix("atomic ").split(" ")[0]
            formula = (
                rounding.formula(lambda _: next(names)) if rounding else f"{function}({', '.join(list(names)[:4])})"
            )
            text.append(f" = {formula}").append(f"  {node.label}" * node.label.startswith("atomic"), SECOND)
        else:
            text.append({"shuffle": " shuffled ", "memory": " via "}.get(node.kind, " ") + node.label, SECOND)
        if rounding:
            text.append(f"  {error_text(rounding)}", ACCENT)
        text.append(f"  line {node.place.line}" if node.place and node.kind == "operation" else "", DIM)
        marks = ["largest error" * (node is self.largest), remark(rounding) if rounding else ""]
        return text.append("".join(f"  ◀ {mark}" for mark in marks if mark), BAD)

    def _chain(self, node: Node) -> list[tuple[Node, list[Node]]]:
        """From `node` down through the heaviest child each time, with the branches that join at each."""
        chain = []
        while True:
            open_ = [c for c in node.children if (c.children or c.kind in ("shuffle", "untraced")) and not _name(c)]
            main = max(open_, key=lambda c: (c.kind != "shuffle", self._weights[c][0]), default=None)
            if main is not None and (main in self._drawn or (main.kind == "shuffle" and node.kind == "operation")):
                main = None
            self._drawn.add(node)
            chain.append((node, [child for child in open_ if child is not main]))
            if main is None:
                return chain
            node = main

    def _draw(self, start: Node, depth: int, room: int) -> Iterator[Text]:
        chain, skipped = self._chain(start), 0
        for index, (node, branches) in enumerate(chain):
            wanted = self._is_marked(node) or any(self._weights[branch][1] for branch in branches)
            if (
                not wanted
                and depth < MAX_DEPTH // 2
                and _CHAIN_HEAD * max(depth, 1) <= index + 4 * (depth < 1) < len(chain) - _CHAIN_TAIL + 4 * (depth < 1)
            ):
                skipped += 1
                continue
            if skipped:
                yield line((f"┆ {plural(skipped, 'more step')}, folded", DIM))
                skipped = 0
            yield line(("● ", CHANGED), self._describe(node))
            bar = "│ " if index + 1 < len(chain) else "  "
            shown = [b for n, b in enumerate(branches) if n < _BRANCHES * max(depth, 1) or self._weights[b][1]]
            for branch in shown:
                count, marked = self._weights[branch]
                if branch not in self._drawn and room and (depth > 1 or marked):
                    for n, row in enumerate(self._draw(branch, depth - 1, room - 1)):
                        yield line((bar if n else "├─" if bar.strip() else "└─", DIM), row)
                else:
                    note = (
                        "see above"
                        if branch in self._drawn
                        else f"{plural(count, 'operation')} folded"
                        if count > 1
                        else ""
                    )
                    yield line(
                        ("├─○ " if bar.strip() else "└─○ ", DIM),
                        self._describe(branch),
                        (f"  ({note})" * bool(note), DIM),
                    )
            if len(shown) < len(branches):
                yield line((f"{bar}… and {len(branches) - len(shown)} more operands", DIM))

    def _summary(self) -> Iterator[str]:
        inputs = {node.label for node in self.nodes if node.kind == "input"}
        shuffles = sum(node.kind == "shuffle" for node in self.nodes)
        yield (
            f"It was made from {plural(len(inputs), 'input')}, with {plural(shuffles, 'shuffle')} "
            f"and {plural(len(self.rounded), 'inexact rounding')}."
        )
        for node, lead in (
            (self.largest, "The largest error"),
            (self.first_not_finite, "The first infinity or NaN"),
            (next(iter(self.lost), None), ""),
        ):
            if node and node.rounding and node.place:
                where = (
                    f"{node.rounding.formula(decimal)} = {decimal(node.value)}, "
                    f"at {node.place.brief} in thread {node.thread}"
                )
                if not lead:
                    remedy = " Accumulate in f32." * (node.rounding.format.width == 16)
                    yield (
                        f"An addend was lost entirely {f'{len(self.lost):,} times' if self.lost[1:] else 'once'}, "
                        f"as in {where}.{remedy}"
                    )
                elif node is self.first_not_finite:
                    yield f"{lead} arose as {where}."
                else:
                    yield f"{lead} is {float(node.rounding.error or 0):.3g}: {where}."
        if self.first_not_finite is None and (
            bad := [n.label for n in self.nodes if n.kind == "input" and decimal(n.value).strip("-") in ("nan", "inf")]
        ):
            yield f"The input {bad[0]} is already infinite or NaN."

    def lines(self, width: int, depth: int = 1) -> Lines:
        """`depth` is how many levels of branches are opened. Those that lead to a marked step always are."""
        root, self._drawn = self.root, set()
        stored = f", stored at {root.place.brief} by thread {root.thread}" if not self.title and root.place else ""
        top = root.children[0] if stored else root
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
