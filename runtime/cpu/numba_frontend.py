"""Numba's compiler, stopped before its optimiser: Python functions in, LLVM IR out."""

from collections.abc import Callable, Mapping
from typing import Any

from llvmlite import ir
from numba.core import codegen, compiler, registry, types
from numba.core.compiler_lock import global_compiler_lock

from opsmith.scalar import bridge
from opsmith.scalar.emit import I64, Target


class _Collector(codegen.CPUCodeLibrary):  # type: ignore[misc]
    """Keeps what Numba lowers. Its own library would optimise that twice and load it."""

    def add_ir_module(self, module: ir.Module) -> None:
        self.lowered = module

    def finalize(self) -> None:
        pass


def lower(functions: Mapping[str, Callable[..., Any]], target: Target) -> list[str]:
    """A module for each function, which exports it as a C function of int64s."""
    with global_compiler_lock, bridge.compiling_for(target):
        return [_lower(symbol, function) for symbol, function in functions.items()]


def _lower(symbol: str, function: Callable[..., Any]) -> str:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    flags.error_model = "numpy"
    context = registry.cpu_target.target_context
    library = _Collector(context.codegen(), symbol)
    arguments = (types.int64,) * function.__code__.co_argcount
    result = compiler.compile_extra(
        registry.cpu_target.typing_context, context, function, arguments, None, flags, {}, library
    )
    inner = library.lowered.get_global(result.fndesc.llvm_func_name)
    inner.linkage = "internal"
    inner.attributes.add("alwaysinline")
    outer = library.lowered.globals.get(symbol) or ir.Function(
        library.lowered, ir.FunctionType(I64, [I64] * len(arguments)), symbol
    )
    builder, returns = ir.IRBuilder(outer.append_basic_block()), result.signature.return_type
    _, value = context.call_conv.call_function(builder, inner, returns, arguments, outer.args)
    builder.ret(value if value.type == I64 else I64(0))
    return str(library.lowered)
