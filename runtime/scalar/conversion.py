"""Casts between dtypes, and between values and the bits that arrays hold."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from llvmlite import ir

from opsmith import dtypes
from opsmith.dtypes import FAMILY, HALVES
from opsmith.scalar import emit
from opsmith.scalar.complex_value import Complex, Number, imag_part, real_part
from opsmith.scalar.emit import builder
from opsmith.scalar.machine import fabs
from opsmith.scalar.value import Value, constant, convert, llvm_type, select

Traceable: TypeAlias = Value | Complex


def parts_of(number: Traceable) -> list[Value]:
    return [number.real, number.imag] if isinstance(number, Complex) else [number]


def join_parts(parts: Sequence[Value]) -> Traceable:
    return Complex(*parts) if len(parts) == 2 else parts[0]


def map_ir(function: Callable[..., ir.Value], *numbers: Traceable) -> Traceable:
    """Applies an LLVM-level rearrangement to the real and imaginary parts alike."""
    groups = zip(*map(parts_of, numbers), strict=True)
    return join_parts([replace(group[0], ir=function(*(v.ir for v in group))) for group in groups])


def materialise(number: Number) -> Traceable:
    """A formula's result as a traced value: a bare literal takes the computation's dtype."""
    if isinstance(number, Value | Complex):
        return number
    family = dtypes.family_of_number(number)
    wanted = "bool" if family == "bool" else dtypes.promote_weak(emit.target().computation, family)
    return as_dtype(number, wanted)


def as_dtype(number: Number, dtype: str) -> Traceable:
    """Converts without rounding halves. A real dtype drops the imaginary part."""
    if FAMILY[dtype] == "complex":
        part = dtypes.real_of(dtype)
        return Complex(convert(real_part(number), part), convert(imag_part(number), part))
    if dtype == "bool" and isinstance(number, Complex):
        return number != 0
    return convert(real_part(number), dtype)


def cast(number: Number, dtype: str | None) -> Traceable:
    """The `cast` op. Without a dtype it gives the computation's."""
    dtype = dtype or emit.target().computation
    number = materialise(number)
    real = parts_of(number)[0]
    if FAMILY[dtype] == "int" and FAMILY[real.dtype] == "float":
        return _saturate(real, dtype)
    if dtype in HALVES:
        return decode(encode(real, dtype), dtype)
    return as_dtype(number, dtype)


def _saturate(x: Value, dtype: str) -> Value:
    limits = np.iinfo(dtype)
    too_large = x >= float(limits.max + 1)
    safe = select(too_large | (x != x), 0, select(x < float(limits.min), float(limits.min), x))
    return select(too_large, limits.max, safe.astype(dtype))


def storage_type(dtype: str) -> ir.Type:
    """The LLVM type of one part (real or imaginary) of an array element."""
    if dtype in HALVES:
        return emit.I16
    return emit.I8 if dtype == "bool" else emit.element_type(dtypes.real_of(dtype))


def decode(bits: Sequence[ir.Value], dtype: str) -> Traceable:
    if dtype == "bool":
        return Value(bits[0], "uint8") != 0
    if dtype == "bfloat16":
        return (Value(bits[0], "uint16").astype("uint32") << 16).view(dtype)
    if dtype == "float16":
        half = builder().bitcast(bits[0], emit.across_lanes(ir.HalfType()))
        return Value(builder().fpext(half, llvm_type(dtype)), dtype)
    return join_parts([Value(part, dtypes.real_of(dtype)) for part in bits])


def encode(number: Number, dtype: str) -> list[ir.Value]:
    if dtype not in HALVES:
        parts = parts_of(as_dtype(number, dtype))
        return [(part.astype("uint8") if dtype == "bool" else part).ir for part in parts]
    single = _round_to_odd(parts_of(materialise(number))[0])
    if dtype == "float16":
        half = builder().fptrunc(single.ir, emit.across_lanes(ir.HalfType()))
        return [builder().bitcast(half, emit.across_lanes(emit.I16))]
    bits = single.view("uint32")
    nearest_even = bits + 0x7FFF + ((bits >> 16) & 1)
    return [(select(single != single, bits | 0x400000, nearest_even) >> 16).astype("uint16").ir]


def _round_to_odd(x: Value) -> Value:
    """To float32, in such a way that rounding on to a half is one rounding in effect."""
    if dtypes.itemsize(x.dtype) < 4 or x.dtype == "float32":
        return x.astype("float32")
    exact = x.astype("float64")
    single = exact.astype("float32")
    back = single.astype("float64")
    toward_zero = single.view("uint32") - (fabs(back) > fabs(exact)).astype("uint32")
    return select(back == exact, single, (toward_zero | constant(1, "uint32")).view("float32"))
