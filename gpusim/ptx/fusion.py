"""The assembler's fusion of `mul` and `add` into `fma`.

CUDA's `half` operators reach PTX as separate instructions, and ptxas fuses them. Its rule is not documented; this one
was inferred from probes on an H100:

- Neither instruction has a rounding suffix, and the build is not a debug one.
- Every use of the product, followed through `mov` and `neg`, is such an `add` or `sub` in the same basic block.
- A guarded product does not fuse, but a guarded sum does. A use whose own result is dead does not count.
- A block also ends at a guarded memory access or shuffle, and at an exact division or square root.
- An approximate division is a product with a reciprocal, and fuses like any other.
- `u + u` does not fuse.
- Of two products in one addition, the one with fewer uses fuses; on a tie, the left one. The other is rounded.

It goes further in two cases, which were read off its machine code:

- A product with a constant factor, such as a literal or a kernel's parameter, fuses into sums in any block. Keeping
  its other factor takes no more registers than keeping the product. One of two literals is simply computed.
- The `abs` of an f32 square is dropped, unless it is subtracted.

Whatever is left unfused gets an explicit `.rn`, so that no assembler changes the printed result again.
"""

from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import NamedTuple

from gpusim.ptx.definitions import Definitions
from gpusim.ptx.effects import Effects, EffectsOf, Operation, Wait
from gpusim.ptx.flow import FlowGraph
from gpusim.ptx.ir import Address, Function, Immediate, Instruction, Operand, Register

_ROUNDINGS = {"rn", "rz", "rm", "rp"}
_SUMS = (Operation.ADD, Operation.SUB)
_FUSIBLE = (Operation.MUL, *_SUMS)
_DONE_BY_SUBROUTINE = (Operation.DIV, Operation.REM, Operation.RCP, Operation.SQRT)


@dataclass(eq=False)
class _Product:
    """A `mul` that may be fused into the sums that use it, and what is known of its uses so far."""

    index: int
    mul: Instruction
    overwritten: list[Operand]
    """The factors whose registers may change before a sum."""
    travels: bool = False
    """Whether it may fuse in other blocks than its own."""
    fusible: bool = True
    uses: int = 0
    needed: bool = False
    """Whether something still reads the rounded product, if only to no purpose."""
    carriers: list[int] = field(default_factory=list)
    """The `mov` and `neg` instructions that pass it on."""


class _Term(NamedTuple):
    """A product, as a register holds it."""

    product: _Product
    negated: bool = False
    absolute: bool = False


_Sums = dict[int, list[_Term | None]]
"""The two terms of each addition that takes a product, by the addition's index."""


def _open_to_fusion(instruction: Instruction, effects: Effects, *operations: Operation) -> bool:
    """Whether this is floating-point arithmetic of one of these kinds, with no rounding suffix."""
    return (
        effects.operation in operations
        and effects.is_pure
        and effects.rounds_to is not None
        and len(instruction.operands) == 3
        and isinstance(instruction.operands[0], Register)
        and not _ROUNDINGS.intersection(instruction.modifiers)
    )


def _is_product(instruction: Instruction, effects: Effects) -> bool:
    is_candidate = _open_to_fusion(instruction, effects, Operation.MUL, Operation.DIV)
    return is_candidate and "sat" not in instruction.modifiers


def ends_block(instruction: Instruction, effects: Effects) -> bool:
    """Whether the assembler's code for it has a branch, which no product is carried across."""
    if effects.operation in _DONE_BY_SUBROUTINE:
        by_integer_constant = effects.rounds_to is None and isinstance(instruction.operands[-1], Immediate)
        return not (by_integer_constant or effects.approximate)
    waits = effects.waits_for not in (Wait.NOTHING, Wait.COPIES)
    return instruction.guard is not None and (waits or any(isinstance(x, Address) for x in instruction.operands))


def _precision(instruction: Instruction) -> tuple[str, bool]:
    return instruction.modifiers[-1], "ftz" in instruction.modifiers


def fuse(function: Function, effects_of: EffectsOf, goes_further: bool = True) -> Function:
    """A copy of `function` as the assembler would run it; or as it would, but for the cases where it `goes_further`."""

    def is_open(instruction: Instruction) -> bool:
        return _open_to_fusion(instruction, effects_of(instruction), *_FUSIBLE)

    if not any(map(is_open, function.body)):
        return function
    flow = FlowGraph(function, effects_of)
    result = replace(function, registers=dict(function.registers))
    rewritten = [[instruction] for instruction in function.body]  # each becomes any number of instructions
    if not function.debug:
        _rewrite(result, flow, rewritten, _Search(flow, Definitions(function, flow) if goes_further else None).sums)
    starts = [0, *accumulate(map(len, rewritten))]
    result.labels = {name: starts[index] for name, index in function.labels.items()}
    result.body = [
        replace(instruction, modifiers=("rn", *instruction.modifiers)) if is_open(instruction) else instruction
        for group in rewritten
        for instruction in group
    ]
    return result


class _Search:
    """Follows every product to its uses, and so finds `sums`."""

    def __init__(self, flow: FlowGraph, definitions: Definitions | None) -> None:
        self._flow, self._definitions = flow, definitions
        self._held: dict[str, _Term] = {}
        """By the register that holds it."""
        self.sums: _Sums = {}
        chains = {chain[0]: chain for chain in flow.block_chains()}
        for chain in (chains[start] for start in flow.reverse_postorder if start in chains):
            indices = [index for start in chain for index in flow.blocks[start]]
            self._last_write = {name: index for index in indices for name in flow.writes[index]}
            for index in indices:
                self._visit(index)
            self._end_block(indices[-1])

    def _visit(self, index: int) -> None:
        flow, held = self._flow, self._held
        instruction, effects, writes = flow.body[index], flow.effects[index], flow.writes[index]
        terms = [held.get(source.name) if isinstance(source, Register) else None for source in instruction.operands[1:]]
        is_plain = instruction.guard is None and bool(writes) and isinstance(instruction.operands[0], Register)
        result: _Term | None = None
        other_uses = writes if instruction.guard else []  # a guarded write keeps the old value in some lanes

        if is_plain and terms and terms[0] and (result := self._passed_on(index, terms[0])):
            result.product.carriers.append(index)
        elif any(terms) and _open_to_fusion(instruction, effects, *_SUMS):
            self._note_sum(index, terms)
        else:
            other_uses = other_uses + flow.reads[index]
            if is_plain and _is_product(instruction, effects):
                result = self._new_product(index)

        for name in filter(held.__contains__, other_uses):
            is_dead = is_plain and not flow.live_after(index) & flow.mask(writes)
            held[name].product.needed = True
            held[name].product.fusible &= is_dead
        if ends_block(instruction, effects):
            self._end_block(index)
        for name in writes:
            held.pop(name, None)
            if result:
                held[name] = result

    def _new_product(self, index: int) -> _Term | None:
        mul, known = self._flow.body[index], self._definitions
        factors = mul.operands[1:]
        registers = [factor for factor in factors if isinstance(factor, Register)]
        if known and self._flow.effects[index].operation is Operation.MUL:
            if all(map(known.is_literal, factors)):
                return None
            if any(map(known.is_constant, factors)):
                return _Term(_Product(index, mul, [x for x in registers if not known.is_fixed(x)], travels=True))
        return _Term(_Product(index, mul, [x for x in registers if self._last_write.get(x.name, -1) >= index]))

    def _passed_on(self, index: int, term: _Term) -> _Term | None:
        """What the instruction makes of `term`, if it only moves it or changes its sign."""
        operation, mul, known = self._flow.effects[index].operation, term.product.mul, self._definitions
        if operation is Operation.MOVE:
            return term
        if self._flow.body[index].modifiers[-1:] != mul.modifiers[-1:]:
            return None
        if operation is Operation.NEG:
            return term._replace(negated=not term.negated)
        if operation is Operation.ABS and known and self._flow.effects[term.product.index].operation is Operation.MUL:
            is_square = known.origin(mul.operands[1]) == known.origin(mul.operands[2])
            return _Term(term.product, absolute=True) if is_square and mul.modifiers[-1] == "f32" else None
        return None

    def _note_sum(self, index: int, terms: list[_Term | None]) -> None:
        self.sums[index] = terms
        products = [term.product for term in terms if term]
        for side, term in enumerate(terms):
            if term:
                product = term.product
                is_subtracted = term.negated != (side == 1 and self._flow.effects[index].operation is Operation.SUB)
                product.uses += 1
                product.fusible &= _precision(product.mul) == _precision(self._flow.body[index])
                product.fusible &= products.count(product) == 1 and not (term.absolute and is_subtracted)

    def _end_block(self, index: int) -> None:
        """A product that outlives its block is rounded, unless it travels in a register that holds nothing else."""
        for name, (product, _, _) in list(self._held.items()):
            if not (product.travels and self._definitions and self._definitions.is_fixed(Register(name))):
                product.fusible &= not self._flow.live_after(index) & self._flow.bit[name]
                del self._held[name]


def _rewrite(function: Function, flow: FlowGraph, code: list[list[Instruction]], sums: _Sums) -> None:
    """Turn each of `sums` that has a fusible product into an `fma`."""
    for left, right in sums.values():
        if left and right and left.product.fusible and right.product.fusible:
            (left if left.product.uses > right.product.uses else right).product.fusible = False

    factors: dict[_Product, list[Operand]] = {}
    for index, terms in sorted(sums.items()):
        for side, term in enumerate(terms):
            if term and term.product.fusible:
                product, negated, _ = term
                if product not in factors:
                    factors[product] = _keep_factors(function, flow, code, product)
                subtracts = flow.effects[index].operation is Operation.SUB
                code[index] = _fma(function, function.body[index], subtracts, side, factors[product], negated)


def _temporary(function: Function, type: str) -> Register:
    name = f"%fused{len(function.registers)}"
    function.registers[name] = {"pred": "pred", "f16": "b16", "bf16": "b16", "f64": "b64"}.get(type, "b32")
    return Register(name)


def _keep_factors(
    function: Function, flow: FlowGraph, code: list[list[Instruction]], product: _Product
) -> list[Operand]:
    """Drop the `mul`, unless a variable shows its result, and copy any factor that is overwritten later."""
    chain = [product.index, *product.carriers]
    is_shown = any(name in function.source_names for index in chain for name in flow.writes[index])
    if not product.needed and not is_shown:
        for index in chain:
            code[index] = []
    factors = list(product.mul.operands[1:])
    if flow.effects[product.index].operation is Operation.DIV:
        steps, factors = _as_factors(function, product.mul)
        code[product.index][:0] = steps
        return factors
    for side, factor in enumerate(factors):
        if factor in product.overwritten:
            factors[side] = copy = _temporary(function, product.mul.modifiers[-1])
            mov = Instruction("mov", (function.registers[copy.name],), (copy, factor), product.mul.place)
            code[product.index].insert(0, mov)
    return factors


def _as_factors(function: Function, div: Instruction) -> tuple[list[Instruction], list[Operand]]:
    """a / b as a times 1 / b, both scaled first where the reciprocal would not be a normal number."""
    steps = []

    def emit(spelling: str, *operands: Operand | float, result_type: str = "f32") -> Register:
        opcode, *modifiers = spelling.split(".")
        result = _temporary(function, result_type)
        sources = (Immediate(x) if isinstance(x, float) else x for x in operands)
        steps.append(Instruction(opcode, tuple(modifiers), (result, *sources), div.place))
        return result

    _, a, b = div.operands
    ftz = ".ftz" if "ftz" in div.modifiers else ""
    size = emit("abs.f32", b)
    scale = emit("selp.f32", 1.0 if ftz else 2.0**24, 1.0, emit("setp.lt.f32", size, 2.0**-126, result_type="pred"))
    if "full" in div.modifiers:
        scale = emit("selp.f32", 0.25, scale, emit("setp.gt.f32", size, 2.0**126, result_type="pred"))
    return steps, [emit(f"mul.rn{ftz}.f32", a, scale), emit("rcp.approx.ftz.f32", emit(f"mul.rn{ftz}.f32", b, scale))]


def _fma(
    function: Function, add: Instruction, subtracts: bool, side: int, factors: list[Operand], negated: bool
) -> list[Instruction]:
    """`add`, whose operand `side` is the product, as an `fma` after whatever negations it needs."""
    code, type = [], add.modifiers[-1]

    def signed(operand: Operand, negative: bool) -> Operand:
        if not negative:
            return operand
        result = _temporary(function, type)
        code.append(Instruction("neg", (type,), (result, operand), add.place))
        return result

    a = signed(factors[0], negated ^ (subtracts and side == 1))
    c = signed(add.operands[2 - side], subtracts and side == 0)
    return [
        *code,
        Instruction("fma", ("rn", *add.modifiers), (add.operands[0], a, factors[1], c), add.place, add.guard),
    ]
