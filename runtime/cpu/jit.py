"""Compiles Numba kernels to machine code, through the disk cache, and loads them."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from opsmith import cache as disk
from opsmith.cpu.access import CpuTarget
from opsmith.program import Pass
from opsmith.scalar.emit import Target
from opsmith.undisturbed import undisturbed

# Only this linker, which Windows lacks, keeps a kernel's code and constants together. The older
# one may put them on either side of a large array, out of reach of 32-bit offsets.
_JIT_LINK = sys.platform != "win32"

_lock = threading.RLock()
_loaded: dict[str, Any] = {}


@cache
@undisturbed()
def host() -> tuple[str, str]:
    """The CPU's name and features, or those that Numba has been told to compile for."""
    name = os.environ.get("NUMBA_CPU_NAME")
    detected = "" if name == "generic" else llvm.get_host_cpu_features().flatten()
    return name or llvm.get_host_cpu_name(), os.environ.get("NUMBA_CPU_FEATURES", detected)


@cache
def register_bytes() -> int:
    features = host()[1].split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


@cache
def _machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = host()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    model = "small" if _JIT_LINK else "large"
    return target.create_target_machine(name, features, opt=2, reloc="pic", codemodel=model)


@cache
def _engine() -> Any:
    engine = llvm.create_lljit_compiler(_machine(), use_jit_link=_JIT_LINK, suppress_errors=True)
    return immortal(engine)


def immortal(holder: Any) -> Any:
    """Worker threads may still be running this code while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder))
    return holder


@undisturbed()
def optimise(functions: Mapping[str, Callable[..., Any]], target: Target) -> llvm.ModuleRef:
    from opsmith.cpu.numba_frontend import lower

    with _lock:
        module, *others = map(llvm.parse_assembly, lower(functions, target))
        for other in others:
            module.link_in(other)
        for variable in module.global_variables:
            variable.linkage = "internal"
        module.verify()
        # The kernels are vectors already; unrolling them costs compile time and gains nothing.
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
        passes = llvm.create_pass_builder(_machine(), options)
        passes.getModulePassManager().run(module, passes)
        return module


@undisturbed()
def load(
    functions: Mapping[str, Callable[..., Any]],
    target: Target,
    recipe: Sequence[Any] = (),
    imports: Mapping[str, int] | None = None,
) -> Mapping[str, int]:
    """The functions' addresses. `recipe` is whatever else their code depends on."""
    outlines = [disk.code_outline(function.__code__) for function in functions.values()]
    name = disk.entry_name("cpu", llvm.get_process_triple(), host(), target, outlines, recipe)
    with _lock:
        if name not in _loaded:
            code = disk.fetch(name, lambda: _machine().emit_object(optimise(functions, target)))
            library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
            for symbol in functions:
                library.export_symbol(symbol)
            for symbol, address in (imports or {}).items():
                library.import_symbol(symbol, address)
            _loaded[name] = immortal(library.link(_engine(), name))
        return {symbol: _loaded[name][symbol] for symbol in functions}


@cache
def kernel_address(source: Pass, target: CpuTarget) -> int:
    formula = disk.code_outline(source.formula.function.__code__)
    return load({"kernel": source.cpu}, target, formula)["kernel"]
