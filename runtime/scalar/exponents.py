"""`pow` for numbers of any dtype, with shortcuts for the exponents that are commonest."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from opsmith.dtypes import FAMILY
from opsmith.scalar import complex_math, machine, power
from opsmith.scalar.complex_value import Complex, Number, to_complex
from opsmith.scalar.control import patch_all, repeat_while, shared
from opsmith.scalar.conversion import join_parts, parts_of
from opsmith.scalar.float_format import bits_of, format_of
from opsmith.scalar.promotion import Primitive, inexact_primitive
from opsmith.scalar.value import Value, common_dtype, constant, select, unify

Base = TypeVar("Base", Value, Complex)

# Literal exponents for which products and square roots are as accurate as `pow` must be.
_SIMPLE_EXPONENTS = (-2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4)
# Those that, besides 2, are worth looking for at run time.
_COMMON_EXPONENTS = (-1, -0.5, 0.5, 1, 3)


def pow(x1: Number, x2: Number) -> Any:
    real = not isinstance(x1, Complex | complex) and not isinstance(x2, Complex | complex)
    if real and FAMILY[common_dtype(x1, x2)] != "float":  # type: ignore[arg-type]
        return _integer_power(x1, x2)
    if _is_simple(x2):
        return _with_literal(_simple_power, x1, x2)
    return inexact_primitive(_real_power, _complex_power)(x1, x2)


def pow_slope(x1: Number, x2: Number) -> Any:
    """The derivative of `pow` with respect to its base."""
    if _is_simple(x2):
        return _with_literal(_simple_slope, x1, x2)
    return inexact_primitive(_real_slope, _complex_slope)(x1, x2)


def _is_simple(exponent: Number) -> bool:
    return isinstance(exponent, int | float) and exponent in _SIMPLE_EXPONENTS


def _with_literal(function: Primitive, base: Number, exponent: Number) -> Any:
    def of_base(x: Any) -> Any:
        return function(x, exponent)

    return inexact_primitive(of_base, of_base)(base)


@shared
def _real_power(x: Value, y: Value) -> Any:
    return _with_shortcuts(_simple_power, lambda: power.pow(x, y), x, y)


def _real_slope(x: Value, y: Value) -> Any:
    whole = _real_power(x, y)
    return _with_shortcuts(_simple_slope, lambda: power.pow_slope(x, y, whole), x, y)


def _complex_power(z: Complex, w: Complex) -> Any:
    return _with_shortcuts(_simple_power, lambda: complex_math.pow(z, w), z, w)


def _complex_slope(z: Complex, w: Complex) -> Any:
    return _with_shortcuts(_simple_slope, lambda: complex_math.pow_slope(z, w), z, w)


def _with_shortcuts(simple: Primitive, general: Callable[[], Base], x: Base, y: Base) -> Any:
    """`simple` in the lanes that have a common exponent, and `general` in any others."""
    undone = [*parts_of(x), constant(False, "bool")]

    def shortcut(exponent: float) -> list[Value]:
        return [*parts_of(simple(x, exponent)), constant(True, "bool")]

    def unless_a_square() -> Sequence[Value]:
        found: Sequence[Value] = undone
        for exponent in (3,) if isinstance(x, Complex) else _COMMON_EXPONENTS:
            found = patch_all(y == exponent, partial(shortcut, exponent), found)
        return found

    # One comparison rules out most exponents: a common one has at most two significant bits.
    real = parts_of(y)[0]
    is_round = (bits_of(real) & ((1 << (format_of(real).fraction_bits - 1)) - 1)) == 0
    *parts, done = patch_all(
        is_round, lambda: patch_all(y != 2, unless_a_square, shortcut(2)), undone
    )
    return join_parts(patch_all(~done, lambda: parts_of(general()), parts, likely=True))


def _simple_slope(x: Base, exponent: float) -> Base:
    if exponent == -0.5:  # Halved first, as the whole power may overflow. Adding 0 clears -0.
        return _simple_power(x, exponent) * exponent / (x + 0.0)
    return _filled(0, x) if exponent == 0 else _simple_power(x, exponent - 1) * exponent


def _simple_power(x: Base, exponent: float) -> Base:
    """For a small integer, 1.5, 0.5 or -0.5."""
    if exponent == int(exponent):
        return _repeated_product(1 / x if exponent < 0 else x, int(math.fabs(exponent)))
    if isinstance(x, Complex):
        root = complex_math.sqrt(x)
    else:  # Unlike sqrt, pow is positive at -0 and at -inf.
        root = select(x == -math.inf, math.inf, machine.sqrt(x + 0.0))
        x = machine.fabs(x)
    if exponent == 1.5:
        return x * root
    return root if exponent == 0.5 else 1 / root


def _repeated_product(x: Base, count: int) -> Base:
    if count < 2:
        return x if count else _filled(1, x)
    half = _repeated_product(x, count // 2)
    return half * half * x if count % 2 else half * half


def _filled(number: int, like: Base) -> Base:
    if isinstance(like, Complex):
        return to_complex(number, like.dtype)
    return replace(constant(number, like.dtype), weak=like.weak)


def _integer_power(x1: Any, x2: Any) -> Value:
    """Wraps on overflow. A negative exponent gives the truncated fraction, or 0 for a base of 0."""
    base, exponent = unify(x1, x2)
    if base.dtype == "bool":
        base, exponent = base.astype("int8"), exponent.astype("int8")
    if isinstance(x2, int) and x2 >= 0:
        return _repeated_product(base, x2)

    def times_if_odd(product: Value, factor: Value, count: Value) -> Value:
        return select((count & 1) != 0, product * factor, product)

    product, _, _ = repeat_while(
        lambda product, factor, count: count > 0,
        lambda product, factor, count: (
            times_if_odd(product, factor, count),
            factor * factor,
            count >> 1,
        ),
        [_filled(1, base), base, exponent],
    )
    fraction = select((base == 1) | (base == -1), times_if_odd(product, base, exponent), 0)
    return select(exponent < 0, fraction, product)
