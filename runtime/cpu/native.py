"""Intrinsics for the driver, whose every value is an int64 or a pointer to one."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from opsmith.cpu.memory import pointer
from opsmith.scalar import emit
from opsmith.scalar.emit import I64, builder
from opsmith.scalar.marker import Traced, traced

FUNCTIONS: dict[str, Callable[..., Any]] = {}
IMPORTS: list[str] = []


def _symbol(name: str) -> Traced:
    def call(*arguments: ir.Value) -> ir.Value:
        return emit.call(name, I64, *arguments)

    return traced(call)


def native(function: Callable[..., Any]) -> Traced:
    """Has Numba compile `function` into the driver, where its fellows can call it."""
    FUNCTIONS[f"opsmith_{function.__name__}"] = function
    return _symbol(f"opsmith_{function.__name__}")


def python_api(name: str) -> Traced:
    """A function of CPython's C API whose arguments and result are pointers or sizes."""
    IMPORTS.append(name)
    return _symbol(name)


def python_api_float(name: str) -> Traced:
    """One that takes an object and returns a double, whose bits this gives."""
    IMPORTS.append(name)
    return traced(lambda value: builder().bitcast(emit.call(name, ir.DoubleType(), value), I64))


def stack_words(count: int) -> Traced:
    return traced(lambda: emit.stack_slot(I64, count))


@traced
def words(address: ir.Value) -> ir.Value:
    return pointer(address, I64)


@traced
def address_of(start: ir.Value, place: ir.Value) -> ir.Value:
    return builder().ptrtoint(builder().gep(start, [place]), I64)


@traced
def call_address(address: ir.Value, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(I64, [I64] * len(arguments))
    return builder().call(pointer(address, signature), arguments)


@traced
def atomic_load(start: ir.Value, place: ir.Value) -> ir.Value:
    return builder().load_atomic(builder().gep(start, [place]), "seq_cst", 8)


@traced
def atomic_swap(start: ir.Value, place: ir.Value, value: ir.Value) -> ir.Value:
    return builder().atomic_rmw("xchg", builder().gep(start, [place]), value, "seq_cst")


@traced
def atomic_add(start: ir.Value, place: ir.Value, value: ir.Value) -> ir.Value:
    return builder().atomic_rmw("add", builder().gep(start, [place]), value, "seq_cst")


@traced
def smaller(first: ir.Value, second: ir.Value) -> ir.Value:
    """Numba's own `min` is a function that would have to be compiled and linked."""
    return emit.intrinsic("smin", first, second)
