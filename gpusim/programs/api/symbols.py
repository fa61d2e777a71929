"""`__device__`, `__constant__` and `__managed__` variables. The host names one by the address of its own stand-in."""

from __future__ import annotations

from gpusim.machine.allocations import Allocation
from gpusim.programs import transfers
from gpusim.programs.calls import Int, Pointer, Size, call, call_without_context
from gpusim.programs.failures import CudaError
from gpusim.programs.host_program import HostProgram
from gpusim.programs.modules import ProgramModule, ProgramSymbol
from gpusim.programs.transfers import Box, Direction, End, end_at


@call_without_context
def __cudaRegisterVar(
    program: HostProgram, module: Pointer, stand_in: Pointer, _: Pointer, symbol: Pointer, is_extern: Int, nbytes: Size
) -> None:
    owner = program.named_by(module, ProgramModule, "module")
    program.symbols[stand_in] = ProgramSymbol(owner, program.memory.string(symbol), nbytes)


@call_without_context
def __cudaRegisterManagedVar(
    program: HostProgram, module: Pointer, pointer: Pointer, _: Pointer, symbol: Pointer, is_extern: Int, nbytes: Size
) -> None:
    """The host uses a managed variable through a pointer, which is set here."""
    variable = ProgramSymbol(program.named_by(module, ProgramModule, "module"), program.memory.string(symbol), nbytes)
    address = allocation_of(program, variable, managed=True).address
    program.symbols[address] = program.symbols[pointer] = variable
    program.memory.put(pointer, "Q", address)


def allocation_of(program: HostProgram, variable: ProgramSymbol, managed: bool = False) -> Allocation:
    """The host can copy only to and from what lies in the shared file, so a variable is placed there."""
    if variable not in program.variables:
        backing = program.memory.new_backing(variable.nbytes)
        allocation = program.device.variable(variable.module.parsed, variable.symbol, backing.data)
        program.variables[variable] = allocation, allocation.data.copy()
        program.memory.keep(allocation, backing, mapped=managed)
    return program.variables[variable][0]


def place_variables(program: HostProgram, module: ProgramModule) -> None:
    """Do this before the device first uses a module, or else it would put the variables in memory of its own."""
    if module not in program.placed_modules:
        program.placed_modules.add(module)
        own = [v for v in program.symbols.values() if v.module is module and v.symbol in module.parsed.variables]
        for variable in own:
            allocation_of(program, variable)


def _named(program: HostProgram, symbol: Pointer) -> Allocation:
    if (variable := program.symbols.get(symbol)) is None:
        help = "give the variable itself: no `&`, no quotes, and no pointer from `cudaMalloc`"
        raise CudaError("InvalidSymbol", "this is not a `__device__` or `__constant__` variable", help)
    place_variables(program, variable.module)
    return allocation_of(program, variable)


def _symbol_end(program: HostProgram, symbol: Pointer, offset: int, nbytes: int, kind: int, usual: Direction) -> End:
    allocation = _named(program, symbol)
    if kind not in (usual, Direction.DeviceToDevice, Direction.Default):
        cause = f"`{program.site.name}` cannot go in that direction"
        raise CudaError("InvalidMemcpyDirection", cause, f"say `cudaMemcpy{usual.name}`", kind="copy-direction")
    return End(program.site, None, allocation.address + offset, Box(nbytes), nbytes, nbytes, allocation)


@call
def cudaMemcpyToSymbolAsync(
    program: HostProgram, symbol: Pointer, source: Pointer, nbytes: Size, offset: Size, kind: Int, stream: Pointer
) -> None:
    if nbytes:
        target = _symbol_end(program, symbol, offset, nbytes, kind, Direction.HostToDevice)
        is_async = program.site.name.endswith("Async")
        transfers.copy(program, target, end_at(program, 1, source, Box(nbytes)), kind, program.stream(stream), is_async)


@call
def cudaMemcpyToSymbol(
    program: HostProgram, symbol: Pointer, source: Pointer, nbytes: Size, offset: Size, kind: Int
) -> None:
    cudaMemcpyToSymbolAsync(program, symbol, source, nbytes, offset, kind, 0)


@call
def cudaMemcpyFromSymbolAsync(
    program: HostProgram, to: Pointer, symbol: Pointer, nbytes: Size, offset: Size, kind: Int, stream: Pointer
) -> None:
    if nbytes:
        source = _symbol_end(program, symbol, offset, nbytes, kind, Direction.DeviceToHost)
        is_async = program.site.name.endswith("Async")
        transfers.copy(program, end_at(program, 0, to, Box(nbytes)), source, kind, program.stream(stream), is_async)


@call
def cudaMemcpyFromSymbol(
    program: HostProgram, to: Pointer, symbol: Pointer, nbytes: Size, offset: Size, kind: Int
) -> None:
    cudaMemcpyFromSymbolAsync(program, to, symbol, nbytes, offset, kind, 0)


@call
def cudaGetSymbolAddress(program: HostProgram, result: Pointer, symbol: Pointer) -> None:
    program.memory.put(result, "Q", _named(program, symbol).address)


@call
def cudaGetSymbolSize(program: HostProgram, result: Pointer, symbol: Pointer) -> None:
    program.memory.put(result, "Q", _named(program, symbol).nbytes)
