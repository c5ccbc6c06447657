"""Traced real, integer and bool values. Arithmetic on one emits an LLVM instruction.

Formulas run once, at compile time, on these. That keeps float32 times 0.5 in float32 and
int8 plus int8 in int8, which Numba's own typing would widen, and the same source yields
SIMD code for a CPU and scalar code for a GPU.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

from opsmith import dtypes
from opsmith.dtypes import FAMILY
from opsmith.scalar import emit
from opsmith.scalar.emit import builder


@dataclass(frozen=True, eq=False)
class Value:
    """A number in each lane. Halves are held as float32 and keep their dtype as a label."""

    ir: ir.Value
    dtype: str
    # Like a Python scalar, an index or attr adopts the dtype of what it meets.
    weak: bool = False

    def __add__(self, other: Real) -> Value:
        return _arithmetic("add", self, other)

    def __radd__(self, other: Real) -> Value:
        return _arithmetic("add", other, self)

    def __sub__(self, other: Real) -> Value:
        return _arithmetic("sub", self, other)

    def __rsub__(self, other: Real) -> Value:
        return _arithmetic("sub", other, self)

    def __mul__(self, other: Real) -> Value:
        return _arithmetic("mul", self, other)

    def __rmul__(self, other: Real) -> Value:
        return _arithmetic("mul", other, self)

    def __truediv__(self, other: Real) -> Value:
        return _arithmetic("div", self, other)

    def __rtruediv__(self, other: Real) -> Value:
        return _arithmetic("div", other, self)

    def __neg__(self) -> Value:
        if FAMILY[self.dtype] != "float":
            return 0 - self
        if emit.target().cuda:  # NVVM's dialect of LLVM has no fneg.
            return -0.0 - self
        return replace(self, ir=builder().fneg(self.ir))

    def __lt__(self, other: Real) -> Value:
        return _compare("<", self, other)

    def __le__(self, other: Real) -> Value:
        return _compare("<=", self, other)

    def __gt__(self, other: Real) -> Value:
        return _compare(">", self, other)

    def __ge__(self, other: Real) -> Value:
        return _compare(">=", self, other)

    def __eq__(self, other: Real) -> Value:  # type: ignore[override]
        return _compare("==", self, other)

    def __ne__(self, other: Real) -> Value:  # type: ignore[override]
        return _compare("!=", self, other)

    def __and__(self, other: Real) -> Value:
        return _bitwise("and_", self, other)

    def __or__(self, other: Real) -> Value:
        return _bitwise("or_", self, other)

    def __xor__(self, other: Real) -> Value:
        return _bitwise("xor", self, other)

    def __lshift__(self, other: Real) -> Value:
        return _bitwise("shl", self, other)

    def __rshift__(self, other: Real) -> Value:
        return _bitwise("lshr" if dtypes.is_unsigned(self.dtype) else "ashr", self, other)

    def __invert__(self) -> Value:
        return self ^ (True if self.dtype == "bool" else -1)

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth value yet: use where()")

    def view(self, dtype: str) -> Value:
        """The same bits as another dtype of the same size."""
        return Value(builder().bitcast(self.ir, llvm_type(dtype)), dtype)

    def astype(self, dtype: str) -> Value:
        """Converts as C does. A float must fit an integer `dtype`; `cast` takes any."""
        source, result = FAMILY[self.dtype], FAMILY[dtype]
        if result == "bool":
            return Value((self if source == "bool" else self != 0).ir, dtype)
        wanted = llvm_type(dtype)
        if wanted == self.ir.type:
            return Value(self.ir, dtype)
        widens = self.dtype == "bool" or dtypes.itemsize(dtype) > dtypes.itemsize(self.dtype)
        if source == "float" and result == "float":
            instruction = "fpext" if dtype == "float64" else "fptrunc"
        elif source == "float":
            instruction = "fptoui" if dtypes.is_unsigned(dtype) else "fptosi"
        elif result == "float":
            instruction = "uitofp" if dtypes.is_unsigned(self.dtype) else "sitofp"
        elif widens:
            instruction = "zext" if dtypes.is_unsigned(self.dtype) else "sext"
        else:
            instruction = "trunc"
        return Value(getattr(builder(), instruction)(self.ir, wanted), dtype)


Real: TypeAlias = Value | float


def llvm_type(dtype: str) -> ir.Type:
    return emit.across_lanes(emit.element_type(dtype))


def constant(number: float, dtype: str) -> Value:
    """`number` in every lane. An integer that does not fit wraps."""
    element = emit.element_type(dtype)
    if FAMILY[dtype] == "float":
        with np.errstate(over="ignore"):
            number = float(np.dtype(dtypes.in_registers(dtype)).type(number))
    else:
        number = int(bool(number)) if dtype == "bool" else int(number) % (1 << element.width)
    return Value(emit.splat(element(number)), dtype)


def convert(operand: Real, dtype: str) -> Value:
    return operand.astype(dtype) if isinstance(operand, Value) else constant(operand, dtype)


def default_float() -> str:
    """The dtype of a fraction that no array gave a dtype to."""
    return dtypes.promote_weak(dtypes.real_of(emit.target().computation), "float")


def is_weak(operand: Any) -> bool:
    return isinstance(operand, int | float | complex) or bool(operand.weak)


def common_dtype(*operands: Real) -> str:
    """NumPy 2's promotion, with the computation's dtype where no operand gives one."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    families = {FAMILY[value.dtype] for value in values} | {
        dtypes.family_of_number(number) for number in operands if not isinstance(number, Value)
    }
    if families == {"bool"}:
        return "bool"
    named = [value.dtype for value in values if not value.weak and value.dtype != "bool"]
    indices = [value.dtype for value in values if FAMILY[value.dtype] == "int"]
    if not named and indices and "float" not in families:
        return "int64" if len(set(indices)) > 1 else indices[0]
    dtype = reduce(dtypes.promote, named or [dtypes.real_of(emit.target().computation)])
    return reduce(dtypes.promote_weak, sorted(families), dtype)


def stays_weak(*operands: Real) -> bool:
    """Whether a result made only of indices, attrs and literals still adapts."""
    values = [item for item in operands if isinstance(item, Value) and item.dtype != "bool"]
    return bool(values) and all(value.weak for value in values)


def unify(*operands: Real) -> list[Value]:
    """The operands in their common dtype. A weak integer that does not fit saturates."""
    dtype, weak = common_dtype(*operands), stays_weak(*operands)
    if FAMILY[dtype] == "int":
        operands = tuple(_saturate(item, dtype) if is_weak(item) else item for item in operands)
    return [replace(convert(operand, dtype), weak=weak) for operand in operands]


def select(condition: Value, chosen: Real, otherwise: Real) -> Value:
    first, second = unify(chosen, otherwise)
    return replace(first, ir=builder().select(condition.ir, first.ir, second.ir))


def _saturate(operand: Real, dtype: str) -> Real:
    limits = np.iinfo(dtype)
    if not isinstance(operand, Value):
        return min(max(operand, limits.min), limits.max)
    if operand.dtype in (dtype, "bool"):
        return operand
    own, value = np.iinfo(operand.dtype), Value(operand.ir, operand.dtype)
    if own.min < limits.min:
        value = select(value < limits.min, limits.min, value)
    return select(value > limits.max, limits.max, value) if own.max > limits.max else value


def _arithmetic(name: str, left: Real, right: Real) -> Value:
    if not (isinstance(left, Value | int | float) and isinstance(right, Value | int | float)):
        return NotImplemented
    dtype = common_dtype(left, right)
    if dtype == "bool":  # Comparisons count as 0 and 1, unless the op is computing on bools.
        dtype = dtypes.real_of(emit.target().computation)
    if name == "div" and FAMILY[dtype] != "float":
        dtype = default_float()
    if FAMILY[dtype] == "float":
        name = f"f{name}"
    elif dtype == "bool":
        name = {"add": "or_", "sub": "xor", "mul": "and_"}[name]
    result = getattr(builder(), name)(convert(left, dtype).ir, convert(right, dtype).ir)
    return Value(result, dtype, stays_weak(left, right))


def _bitwise(name: str, left: Value, right: Real) -> Value:
    return replace(left, ir=getattr(builder(), name)(left.ir, convert(right, left.dtype).ir))


def _compare(symbol: str, left: Value, right: Real) -> Value:
    if not isinstance(right, Value | int | float):
        return NotImplemented
    if FAMILY[left.dtype] != "float" and _is_integer(right):
        return Value(_compare_integers(symbol, left, right), "bool")
    first, second = unify(left, right)
    compare = builder().fcmp_unordered if symbol == "!=" else builder().fcmp_ordered
    return Value(compare(symbol, first.ir, second.ir), "bool")


def _is_integer(operand: Real) -> bool:
    if isinstance(operand, Value):
        return FAMILY[operand.dtype] != "float"
    return isinstance(operand, int)


def _compare_integers(symbol: str, left: Value, right: Real) -> ir.Value:
    """Compares in a type that holds both exactly, as uint64 against int64 needs."""
    if isinstance(right, Value):
        ranges = [_integer_range(left.dtype), _integer_range(right.dtype)]
    else:
        ranges = [_integer_range(left.dtype), (int(right), int(right))]
    low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
    needed = max(high, -low - 1).bit_length() + (low < 0)
    element = ir.IntType(max(8, 1 << math.ceil(math.log2(max(needed, 1)))))

    def widen(operand: Real) -> ir.Value:
        if not isinstance(operand, Value):
            return emit.splat(element(int(operand)))
        extend = builder().zext if dtypes.is_unsigned(operand.dtype) else builder().sext
        wanted = emit.across_lanes(element)
        return operand.ir if operand.ir.type == wanted else extend(operand.ir, wanted)

    compare = builder().icmp_signed if low < 0 else builder().icmp_unsigned
    return compare(symbol, widen(left), widen(right))


def _integer_range(dtype: str) -> tuple[int, int]:
    return (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
