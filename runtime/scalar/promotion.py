"""Turns a function of float32 or float64 values into a primitive that takes any number."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

from opsmith import dtypes
from opsmith.scalar.complex_value import Complex, Number, real_part, to_complex
from opsmith.scalar.value import Value, common_dtype, convert, stays_weak

Primitive = Callable[..., Any]


def inexact_primitive(
    on_reals: Callable[..., Value], on_complex: Callable[..., Value | Complex] | None = None
) -> Primitive:
    """The two implementations see arguments of one dtype, never a half or an integer."""

    @wraps(on_reals)
    def primitive(*operands: Number) -> Value | Complex:
        parts = [real_part(operand) for operand in operands]
        dtype = common_dtype(*parts, 0.0)
        if any(isinstance(operand, Complex | complex) for operand in operands):
            if on_complex is None:
                raise TypeError(f"{on_reals.__name__} takes no complex numbers")
            return on_complex(*(to_complex(item, dtypes.complex_of(dtype)) for item in operands))
        result = on_reals(*(convert(part, dtypes.in_registers(dtype)) for part in parts))
        return replace(result, dtype=dtype, weak=stays_weak(*parts))

    return primitive
