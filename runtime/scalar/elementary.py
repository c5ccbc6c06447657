"""The elementary primitives that generated formulas call, on numbers of any dtype."""

from typing import Any

from opsmith import dtypes
from opsmith.dtypes import FAMILY
from opsmith.scalar import (
    complex_math,
    complex_trigonometric,
    exponential,
    hyperbolic,
    machine,
    power,
    trigonometric,
)
from opsmith.scalar.complex_value import Complex, Number
from opsmith.scalar.conversion import materialise
from opsmith.scalar.promotion import inexact_primitive
from opsmith.scalar.value import select

exp = inexact_primitive(exponential.exp, complex_math.exp)
expm1 = inexact_primitive(exponential.expm1, complex_math.expm1)
exp2 = inexact_primitive(exponential.exp2)
log = inexact_primitive(exponential.log, complex_math.log)
log1p = inexact_primitive(exponential.log1p, complex_math.log1p)
log1p_of_fraction = inexact_primitive(exponential.log1p_of_fraction)
log2 = inexact_primitive(exponential.log2)
log10 = inexact_primitive(exponential.log10)

sin = inexact_primitive(trigonometric.sin, complex_trigonometric.sin)
cos = inexact_primitive(trigonometric.cos, complex_trigonometric.cos)
tan = inexact_primitive(trigonometric.tan, complex_trigonometric.tan)
sinpi = inexact_primitive(trigonometric.sinpi)
cospi = inexact_primitive(trigonometric.cospi)
asin = inexact_primitive(trigonometric.asin, complex_trigonometric.asin)
acos = inexact_primitive(trigonometric.acos, complex_trigonometric.acos)
atan = inexact_primitive(trigonometric.atan, complex_trigonometric.atan)
atan2 = inexact_primitive(trigonometric.atan2)

sinh = inexact_primitive(hyperbolic.sinh, complex_trigonometric.sinh)
cosh = inexact_primitive(hyperbolic.cosh, complex_trigonometric.cosh)
tanh = inexact_primitive(hyperbolic.tanh, complex_trigonometric.tanh)
asinh = inexact_primitive(hyperbolic.asinh, complex_trigonometric.asinh)
acosh = inexact_primitive(hyperbolic.acosh, complex_trigonometric.acosh)
atanh = inexact_primitive(hyperbolic.atanh, complex_trigonometric.atanh)

sqrt = inexact_primitive(machine.sqrt, complex_math.sqrt)
cbrt = inexact_primitive(power.cbrt)
hypot = inexact_primitive(power.hypot)

_inexact_abs = inexact_primitive(machine.fabs, complex_math.abs)
_inexact_sign = inexact_primitive(
    lambda x: select(machine.fabs(x) > 0, machine.copysign(1.0, x), x + 0.0), complex_math.sign
)


def abs(x: Number) -> Any:
    x = materialise(x)
    if isinstance(x, Complex) or FAMILY[x.dtype] == "float":
        return _inexact_abs(x)
    return x if dtypes.is_unsigned(x.dtype) else select(x < 0, -x, x)


def sign(x: Number) -> Any:
    x = materialise(x)
    if isinstance(x, Complex) or FAMILY[x.dtype] == "float":
        return _inexact_sign(x)
    return x if x.dtype == "bool" else select(x > 0, 1, select(x < 0, -1, x))
