"""The assembler's fusion of `mul` and `add` into `fma`.

CUDA's `half` operators reach PTX as separate instructions, and ptxas fuses them. Its rule is not documented; this one
was inferred from probes on an H100:

- Neither instruction has a rounding suffix.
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

from gpusim.ptx.flow import Flow
from gpusim.ptx.ir import Address, Function, Immediate, Instruction, Operand, Register
from gpusim.ptx.types import FLOAT_TYPES

_ROUNDINGS = {"rn", "rz", "rm", "rp"}


@dataclass(eq=False)
class _Product:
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


def _open_to_fusion(instruction: Instruction, *opcodes: str) -> bool:
    return (
        instruction.opcode in opcodes
        and len(instruction.operands) == 3
        and isinstance(instruction.operands[0], Register)
        and any(type in FLOAT_TYPES for type in instruction.modifiers[-1:])
        and not _ROUNDINGS.intersection(instruction.modifiers)
    )


def _is_product(instruction: Instruction) -> bool:
    if instruction.opcode == "div":
        return _open_to_fusion(instruction, "div") and instruction.modifiers[-1] == "f32"
    return _open_to_fusion(instruction, "mul") and "sat" not in instruction.modifiers


def _ends_block(instruction: Instruction) -> bool:
    if instruction.opcode in ("div", "rem", "rcp", "sqrt"):
        by_constant = isinstance(instruction.operands[-1], Immediate) and instruction.modifiers[-1] not in FLOAT_TYPES
        return not by_constant and not {"approx", "full"}.intersection(instruction.modifiers)
    waits = "sync" in instruction.modifiers
    return instruction.guard is not None and (waits or any(isinstance(x, Address) for x in instruction.operands))


def _kind(instruction: Instruction) -> tuple[str, bool]:
    return instruction.modifiers[-1], "ftz" in instruction.modifiers


def fuse(function: Function) -> Function:
    """A copy of `function` as the assembler would run it."""
    if not any(_open_to_fusion(instruction, "mul", "add", "sub") for instruction in function.body):
        return function
    flow = Flow(function)
    result = replace(function, registers=dict(function.registers))
    rewritten = [[instruction] for instruction in function.body]
    for run in flow.straight_runs():
        indices = [index for start in run for index in flow.blocks[start]]
        _rewrite(result, rewritten, indices, _find_sums(flow, indices))
    starts = [0, *accumulate(map(len, rewritten))]
    result.labels = {name: starts[index] for name, index in function.labels.items()}
    result.body = [_rounded(instruction) for group in rewritten for instruction in group]
    return result


def _rounded(instruction: Instruction) -> Instruction:
    if _open_to_fusion(instruction, "mul", "add", "sub"):
        return replace(instruction, modifiers=("rn", *instruction.modifiers))
    return instruction


def _find_sums(flow: Flow, indices: list[int]) -> dict[int, list[_Term | None]]:
    """Follow every product through one straight run. Returns the two terms of each addition that takes one."""
    held: dict[str, _Term] = {}
    sums: dict[int, list[_Term | None]] = {}
    for index in indices:
        instruction = flow.body[index]
        terms = [held.get(source.name) if isinstance(source, Register) else None for source in instruction.operands[1:]]
        plain = instruction.guard is None and instruction.has_result and isinstance(instruction.operands[0], Register)
        passed_on, other_uses = None, instruction.writes if instruction.guard else []
        if plain and instruction.opcode in ("mov", "neg") and terms and terms[0] and _keeps(instruction, terms[0][0]):
            terms[0][0].carriers.append(index)
            passed_on = (terms[0][0], terms[0][1] ^ (instruction.opcode == "neg"))
        elif _open_to_fusion(instruction, "add", "sub") and any(terms):
            sums[index] = terms
            products = [term[0] for term in terms if term]
            for product in products:
                product.uses += 1
                product.fusible &= _kind(product.mul) == _kind(instruction) and products.count(product) == 1
        elif held:
            other_uses = other_uses + instruction.reads
        for name in filter(held.__contains__, other_uses):
            held[name][0].needed = True
            held[name][0].fusible &= plain and not flow.live_after(index) & flow.mask(instruction.writes)
        if _ends_block(instruction):
            _escape(flow, held, flow.live_after(index))
        for name in instruction.writes:
            held.pop(name, None)
            if term := passed_on or (plain and _is_product(instruction) and (_Product(index, instruction), False)):
                held[name] = term
    _escape(flow, held, flow.live_after(indices[-1]))
    return sums


def _escape(flow: Flow, held: dict[str, _Term], live: int) -> None:
    """A product that outlives its block is rounded."""
    for name, (product, _) in held.items():
        product.fusible &= not live & flow.bit[name]
    held.clear()


def _keeps(carrier: Instruction, product: _Product) -> bool:
    return carrier.opcode == "mov" or carrier.modifiers[-1:] == product.mul.modifiers[-1:]


def _rewrite(
    function: Function, code: list[list[Instruction]], indices: list[int], sums: dict[int, list[_Term | None]]
) -> None:
    for left, right in sums.values():
        if left and right and left[0].fusible and right[0].fusible:
            (left[0] if left[0].uses > right[0].uses else right[0]).fusible = False

    last_write = {name: index for index in indices for name in function.body[index].writes}
    factors: dict[_Product, list[Operand]] = {}
    for index, terms in sums.items():
        for side, term in enumerate(terms):
            if term and term[0].fusible:
                product, negated = term
                if product not in factors:
                    factors[product] = _keep_factors(function, code, product, last_write)
                code[index] = _fma(function, function.body[index], side, factors[product], negated)


def _temporary(function: Function, type: str) -> Register:
    name = f"%fused{len(function.registers)}"
    function.registers[name] = {"pred": "pred", "f16": "b16", "bf16": "b16", "f64": "b64"}.get(type, "b32")
    return Register(name)


def _keep_factors(
    function: Function, code: list[list[Instruction]], product: _Product, last_write: dict[str, int]
) -> list[Operand]:
    """Drop the `mul`, unless a variable shows its result, and copy any factor that is overwritten later."""
    chain = [product.index, *product.carriers]
    if not product.needed and not any(
        name in function.source_names for index in chain for name in function.body[index].writes
    ):
        for index in chain:
            code[index] = []
    factors = list(product.mul.operands[1:])
    if product.mul.opcode == "div":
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

    def emit(spelling: str, *operands: Operand | float) -> Register:
        opcode, *modifiers = spelling.split(".")
        result = _temporary(function, "pred" if opcode == "setp" else "f32")
        sources = (Immediate(x) if isinstance(x, float) else x for x in operands)
        steps.append(Instruction(opcode, tuple(modifiers), (result, *sources), div.place))
        return result

    (_, a, b), ftz = div.operands, ".ftz" * ("ftz" in div.modifiers)
    size = emit("abs.f32", b)
    scale = emit("selp.f32", 1.0 if ftz else 2.0**24, 1.0, emit("setp.lt.f32", size, 2.0**-126))
    if "full" in div.modifiers:
        scale = emit("selp.f32", 0.25, scale, emit("setp.gt.f32", size, 2.0**126))
    return steps, [emit(f"mul.rn{ftz}.f32", a, scale), emit("rcp.approx.ftz.f32", emit(f"mul.rn{ftz}.f32", b, scale))]


def _fma(function: Function, add: Instruction, side: int, factors: list[Operand], negated: bool) -> list[Instruction]:
    """`add`, whose operand `side` is the product, as an `fma` after whatever negations it needs."""
    code, type = [], add.modifiers[-1]

    def signed(operand: Operand, negative: bool) -> Operand:
        if not negative:
            return operand
        result = _temporary(function, type)
        code.append(Instruction("neg", (type,), (result, operand), add.place))
        return result

    subtracts = add.opcode == "sub"
    a = signed(factors[0], negated ^ (subtracts and side == 1))
    c = signed(add.operands[2 - side], subtracts and side == 0)
    return [
        *code,
        Instruction("fma", ("rn", *add.modifiers), (add.operands[0], a, factors[1], c), add.place, add.guard),
    ]
