"""The assembler's fusion of `mul` and `add` into `fma`.

CUDA's `half` operators reach PTX as separate instructions, and ptxas fuses them. Its rule is not documented; this one
was inferred from probes on an H100:

- Neither instruction has a rounding suffix.
- Every use of the product, followed through `mov` and `neg`, is such an `add` or `sub` in the same basic block.
- `u + u` does not fuse.
- Of two products in one addition, the one with fewer uses fuses; on a tie, the left one. The other is rounded.

Whatever is left unfused gets an explicit `.rn`, so that no assembler changes the printed result again.
"""

from dataclasses import dataclass, field, replace
from itertools import accumulate

from gpusim.ptx.flow import Flow
from gpusim.ptx.ir import Function, Instruction, Operand, Register
from gpusim.ptx.types import FLOAT_TYPES

_ROUNDINGS = {"rn", "rz", "rm", "rp"}


@dataclass(eq=False)
class _Product:
    index: int
    mul: Instruction
    fusible: bool = True
    uses: int = 0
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
        _rewrite(result, rewritten, indices, _find_sums(flow, indices, flow.live_out(run[-1])))
    starts = [0, *accumulate(map(len, rewritten))]
    result.labels = {name: starts[index] for name, index in function.labels.items()}
    result.body = [_rounded(instruction) for group in rewritten for instruction in group]
    return result


def _rounded(instruction: Instruction) -> Instruction:
    if _open_to_fusion(instruction, "mul", "add", "sub"):
        return replace(instruction, modifiers=("rn", *instruction.modifiers))
    return instruction


def _find_sums(flow: Flow, indices: list[int], live_out: int) -> dict[int, list[_Term | None]]:
    """Follow every product through one straight run. Returns the two terms of each addition that takes one."""
    held: dict[str, _Term] = {}
    sums: dict[int, list[_Term | None]] = {}
    for index in indices:
        instruction = flow.body[index]
        terms = [held.get(source.name) if isinstance(source, Register) else None for source in instruction.operands[1:]]
        plain = instruction.guard is None and instruction.has_result and isinstance(instruction.operands[0], Register)
        passed_on = None
        if plain and instruction.opcode in ("mov", "neg") and terms and terms[0] and _keeps(instruction, terms[0][0]):
            terms[0][0].carriers.append(index)
            passed_on = (terms[0][0], terms[0][1] ^ (instruction.opcode == "neg"))
        elif plain and _open_to_fusion(instruction, "add", "sub") and any(terms):
            sums[index] = terms
            products = [term[0] for term in terms if term]
            for product in products:
                product.uses += 1
                product.fusible &= _kind(product.mul) == _kind(instruction) and products.count(product) == 1
        else:
            for name in instruction.reads + (instruction.writes if instruction.guard else []):
                if name in held:
                    held[name][0].fusible = False
            if plain and _open_to_fusion(instruction, "mul") and "sat" not in instruction.modifiers:
                passed_on = (_Product(index, instruction), False)
        for name in instruction.writes:
            held.pop(name, None)
            if passed_on:
                held[name] = passed_on
    for name, (product, _) in held.items():
        product.fusible &= not live_out & flow.bit[name]
    return sums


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
    function.registers[name] = {"f16": "b16", "bf16": "b16", "f64": "b64"}.get(type, "b32")
    return Register(name)


def _keep_factors(
    function: Function, code: list[list[Instruction]], product: _Product, last_write: dict[str, int]
) -> list[Operand]:
    """Drop the `mul`, unless a variable shows its result, and copy any factor that is overwritten later."""
    chain = [product.index, *product.carriers]
    if not any(name in function.source_names for index in chain for name in function.body[index].writes):
        for index in chain:
            code[index] = []
    factors = list(product.mul.operands[1:])
    for side, factor in enumerate(factors):
        if isinstance(factor, Register) and last_write.get(factor.name, -1) >= product.index:
            factors[side] = copy = _temporary(function, product.mul.modifiers[-1])
            mov = Instruction("mov", (function.registers[copy.name],), (copy, factor), product.mul.place)
            code[product.index].insert(0, mov)
    return factors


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
    return [*code, Instruction("fma", ("rn", *add.modifiers), (add.operands[0], a, factors[1], c), add.place)]
