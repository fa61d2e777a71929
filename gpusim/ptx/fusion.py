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

Whatever is left unfused gets an explicit `.rn`, so that no assembler changes the printed result again.
"""

from dataclasses import dataclass, field, replace
from itertools import accumulate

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
    fusible: bool = True
    uses: int = 0
    needed: bool = False
    """Whether something still reads the rounded product, if only to no purpose."""
    carriers: list[int] = field(default_factory=list)
    """The `mov` and `neg` instructions that pass it on."""


_Term = tuple[_Product, bool]
"""A product, and whether it has been negated."""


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


def fuse(function: Function, effects_of: EffectsOf) -> Function:
    """A copy of `function` as the assembler would run it."""

    def is_open(instruction: Instruction) -> bool:
        return _open_to_fusion(instruction, effects_of(instruction), *_FUSIBLE)

    if not any(map(is_open, function.body)):
        return function
    flow = FlowGraph(function, effects_of)
    result = replace(function, registers=dict(function.registers))
    rewritten = [[instruction] for instruction in function.body]  # each becomes any number of instructions
    for chain in () if function.debug else flow.block_chains():
        indices = [index for start in chain for index in flow.blocks[start]]
        _rewrite(result, flow, rewritten, indices, _find_sums(flow, indices))
    starts = [0, *accumulate(map(len, rewritten))]
    result.labels = {name: starts[index] for name, index in function.labels.items()}
    result.body = [
        replace(instruction, modifiers=("rn", *instruction.modifiers)) if is_open(instruction) else instruction
        for group in rewritten
        for instruction in group
    ]
    return result


def _find_sums(flow: FlowGraph, indices: list[int]) -> dict[int, list[_Term | None]]:
    """Follow every product through one chain of blocks. Returns the two terms of each addition that takes one."""
    held: dict[str, _Term] = {}  # by the register that holds it
    sums: dict[int, list[_Term | None]] = {}
    for index in indices:
        instruction, effects, writes = flow.body[index], flow.effects[index], flow.writes[index]
        terms = [held.get(source.name) if isinstance(source, Register) else None for source in instruction.operands[1:]]
        is_plain = instruction.guard is None and bool(writes) and isinstance(instruction.operands[0], Register)
        result: _Term | None = None
        other_uses = writes if instruction.guard else []  # a guarded write keeps the old value in some lanes

        if is_plain and terms and terms[0] and _passes_on(instruction, effects, terms[0][0]):
            product, negated = terms[0]
            product.carriers.append(index)
            result = product, negated ^ (effects.operation is Operation.NEG)
        elif any(terms) and _open_to_fusion(instruction, effects, *_SUMS):
            sums[index] = terms
            products = [term[0] for term in terms if term]
            for product in products:
                product.uses += 1
                product.fusible &= _precision(product.mul) == _precision(instruction) and products.count(product) == 1
        else:
            other_uses = other_uses + flow.reads[index]
            if is_plain and _is_product(instruction, effects):
                result = _Product(index, instruction), False

        for name in filter(held.__contains__, other_uses):
            is_dead = is_plain and not flow.live_after(index) & flow.mask(writes)
            held[name][0].needed = True
            held[name][0].fusible &= is_dead
        if ends_block(instruction, effects):
            _escape(flow, held, flow.live_after(index))
        for name in writes:
            held.pop(name, None)
            if result:
                held[name] = result
    _escape(flow, held, flow.live_after(indices[-1]))
    return sums


def _escape(flow: FlowGraph, held: dict[str, _Term], live: int) -> None:
    """A product that outlives its block is rounded."""
    for name, (product, _) in held.items():
        product.fusible &= not live & flow.bit[name]
    held.clear()


def _passes_on(instruction: Instruction, effects: Effects, product: _Product) -> bool:
    """Whether it is a move of the product, or a negation in the product's own type."""
    same_type = instruction.modifiers[-1:] == product.mul.modifiers[-1:]
    return effects.operation is Operation.MOVE or (effects.operation is Operation.NEG and same_type)


def _rewrite(
    function: Function,
    flow: FlowGraph,
    code: list[list[Instruction]],
    indices: list[int],
    sums: dict[int, list[_Term | None]],
) -> None:
    """Turn each of `sums` that has a fusible product into an `fma`."""
    for left, right in sums.values():
        if left and right and left[0].fusible and right[0].fusible:
            (left[0] if left[0].uses > right[0].uses else right[0]).fusible = False

    last_write = {name: index for index in indices for name in flow.writes[index]}
    factors: dict[_Product, list[Operand]] = {}
    for index, terms in sums.items():
        for side, term in enumerate(terms):
            if term and term[0].fusible:
                product, negated = term
                if product not in factors:
                    factors[product] = _keep_factors(function, flow, code, product, last_write)
                subtracts = flow.effects[index].operation is Operation.SUB
                code[index] = _fma(function, function.body[index], subtracts, side, factors[product], negated)


def _temporary(function: Function, type: str) -> Register:
    name = f"%fused{len(function.registers)}"
    function.registers[name] = {"pred": "pred", "f16": "b16", "bf16": "b16", "f64": "b64"}.get(type, "b32")
    return Register(name)


def _keep_factors(
    function: Function, flow: FlowGraph, code: list[list[Instruction]], product: _Product, last_write: dict[str, int]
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
        if isinstance(factor, Register) and last_write.get(factor.name, -1) >= product.index:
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
