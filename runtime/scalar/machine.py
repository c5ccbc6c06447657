"""Single instructions on real floats: what the math functions are built from."""

from dataclasses import replace

from opsmith.scalar import emit
from opsmith.scalar.value import Real, Value, unify


def _instruction(name: str, *operands: Real) -> Value:
    values = unify(*operands)
    return replace(values[0], ir=emit.intrinsic(name, *(value.ir for value in values)))


def fma(a: Real, b: Real, c: Real) -> Value:
    return _instruction("fma", a, b, c)


def sqrt(x: Value) -> Value:
    return _instruction("sqrt", x)


def fabs(x: Value) -> Value:
    return _instruction("fabs", x)


def copysign(magnitude: Real, sign: Real) -> Value:
    return _instruction("copysign", magnitude, sign)


def floor(x: Value) -> Value:
    return _instruction("floor", x)


def ceil(x: Value) -> Value:
    return _instruction("ceil", x)


def trunc(x: Value) -> Value:
    return _instruction("trunc", x)


def rint(x: Value) -> Value:
    """The nearest integer, halves to even."""
    return _instruction("rint", x)
