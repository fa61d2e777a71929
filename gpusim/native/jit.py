"""From LLVM's assembly language to a function that Python can call."""

import ctypes
import threading
from collections.abc import Callable
from functools import cache

import llvmlite.binding as llvm

from gpusim.native.code import Code

_OLDEST_LLVM = 20
_LOCK = threading.Lock()


def works_here() -> bool:
    """The processor must have fused multiply-add and conversions to f16; LLVM would otherwise call a library."""
    if llvm.llvm_version_info[0] < _OLDEST_LLVM:
        return False
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.check_jit_execution()
    processor = llvm.get_process_triple().split("-")[0]
    if processor == "x86_64":
        return {"+fma", "+f16c"} <= set(_features().split(","))
    return processor in ("aarch64", "arm64")


@cache
def _features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # Some systems do not tell.
        return ""


class Compiled:
    """A function in machine code, which is freed with this object. Its arguments and its result are 64-bit integers."""

    def __init__(self, code: Code, optimise: bool = True) -> None:
        """Without `optimise`, compiling is some twenty times quicker, and the code a few times slower."""
        with _LOCK:
            target, level = llvm.Target.from_triple(llvm.get_process_triple()), 2 if optimise else 0
            machine = target.create_target_machine(llvm.get_host_cpu_name(), _features(), opt=level, jit=True)
            module = llvm.parse_assembly(code.text())
            module.triple, module.data_layout = llvm.get_process_triple(), str(machine.target_data)
            module.verify()
            options = llvm.create_pipeline_tuning_options(speed_level=1)
            options.loop_vectorization = options.loop_unrolling = False
            builder = llvm.create_pass_builder(machine, options)
            if optimise:
                passes = builder.getModulePassManager()
            else:
                passes = llvm.ModulePassManager()
                passes.add_sroa_pass()
                passes.add_simplify_cfg_pass()
            passes.run(module, builder)
            self._engine = llvm.create_mcjit_compiler(module, machine)
            self._engine.finalize_object()
        self.address: int = self._engine.get_function_address(Code.NAME)
        # This kind of function keeps the interpreter's lock, and raises any exception that it has left pending.
        signature = ctypes.PYFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(code.arguments))
        self.call: Callable[..., int] = signature(self.address)
