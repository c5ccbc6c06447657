"""Promotion, integers, halves and casts."""

import itertools
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from opsmith import dtypes, ops

NUMPY_DTYPES = [name for name in dtypes.FAMILY if name != "bfloat16"]
INTEGERS = ["int8", "uint16", "int32", "int64", "uint64"]


def edge_values(dtype):
    limits = np.iinfo(dtype)
    edges = [limits.min, limits.min + 1, -7, -1, 0, 1, 2, 7, limits.max - 1, limits.max]
    return np.array([value for value in edges if value >= limits.min], dtype)


def result_dtype(op, *given):
    return op.site([()] * len(given), given, (), "float64").output_specs[0].dtype


def test_promotion_is_numpys():
    for first, second in itertools.product(
        NUMPY_DTYPES, [*NUMPY_DTYPES, bool, int, float, complex]
    ):
        operand = np.ones((), second) if isinstance(second, str) else second(1)
        assert result_dtype(ops.add, first, second) == (np.ones(1, first) + operand).dtype


def test_integers_given_to_a_float_op_become_float64():
    assert ops.sqrt(np.array([4], "int8")).dtype == np.float64
    assert ops.divide(np.array([1], "int8"), 1000)[0] == 0.001
    assert ops.where(np.array([1], "int64"), np.float32(1), 0.5).dtype == np.float32


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("name", ["subtract", "multiply", "floor_divide", "remainder", "maximum"])
def test_integer_arithmetic_is_exact_and_wraps(name, dtype):
    values = edge_values(dtype)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(values[:, None], values)
    np.testing.assert_array_equal(
        getattr(ops, name)(values[:, None], values), expected, strict=True
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_remainder_is_exact_over_the_whole_range(dtype):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    exponents = random.uniform(limits.minexp - 20, limits.maxexp - 1, 300)
    values = np.r_[
        random.choice([-1, 1], 300) * 2**exponents, 0, -0.0, np.inf, -np.inf, np.nan, 3, -6
    ]
    values = values.astype(dtype)
    with np.errstate(all="ignore"):
        rest = np.remainder(values[:, None], values)
    found = ops.remainder(values[:, None], values)
    np.testing.assert_array_equal(found, rest)
    np.testing.assert_array_equal(np.signbit(found[rest == 0]), np.signbit(rest[rest == 0]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floor_divide_is_exact_where_the_quotient_rounds_up_to_a_whole_number(dtype):
    random, digits = np.random.default_rng(0), np.finfo(dtype).nmant + 1
    bottom = (random.choice([-1, 1], 2000) * 2 ** random.uniform(-60, 60, 2000)).astype(dtype)
    whole = random.choice([-1, 1], 2000) * np.rint(2 ** random.uniform(0, digits, 2000))
    top = (bottom * whole).astype(dtype)
    exact = [Fraction(a) // Fraction(b) for a, b in zip(top.tolist(), bottom.tolist(), strict=True)]
    assert ops.floor_divide(top, bottom).tolist() == exact


@pytest.mark.parametrize("dtype", INTEGERS)
def test_clip_keeps_integers_exact(dtype):
    values = edge_values(dtype)
    np.testing.assert_array_equal(ops.clip(values), values, strict=True)
    bound = int(values[-2])
    np.testing.assert_array_equal(
        ops.clip(values, 1, bound), np.clip(values, 1, bound), strict=True
    )
    assert ops.clip(values, 0.5, 1.5)[-1] == 1.5


def test_integers_compare_exactly_with_python_integers_and_each_other():
    small = np.array([-128, 127], "int8")
    np.testing.assert_array_equal(ops.less(small, 1000), [True, True])
    np.testing.assert_array_equal(ops.greater(small.view("uint8"), -1), [True, True])
    assert ops.less(np.array([2**62], "int64"), np.array([2**62 + 1], "uint64"))[0]
    with pytest.raises(ValueError, match="1000 does not fit"):
        ops.add(small, 1000)


@pytest.mark.parametrize("source", ["float32", "float64"])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_casts_to_integers_saturate(source, dtype):
    limits = np.iinfo(dtype)
    values = np.array([np.nan, -np.inf, np.inf, -1e30, 1e30, limits.max + 1.0, 2.9, -0.9], source)
    expected = [0, limits.min, limits.max, limits.min, limits.max, limits.max, 2, 0]
    np.testing.assert_array_equal(ops.cast(values, dtype), np.array(expected, dtype), strict=True)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_halves_are_computed_in_float32_and_rounded_once(dtype):
    every = np.arange(1 << 16, dtype="uint16").view(dtype)
    with np.errstate(all="ignore"):
        wide = every.astype("float32")
        expected = ops.swiglu(wide, wide[::-1]).astype(dtype)
    found = ops.swiglu(every, every[::-1])
    assert found.dtype == dtype
    np.testing.assert_array_equal(found.astype("float32"), expected.astype("float32"))


@pytest.mark.parametrize(("dtype", "step"), [("float16", 2**-10), ("bfloat16", 2**-7)])
def test_float64_is_rounded_to_a_half_once(dtype, step):
    just_above_a_tie = 1 + step / 2 + 2**-40
    assert ops.cast(np.array([just_above_a_tie]), dtype)[0] == 1 + step


def test_each_gradient_has_its_inputs_dtype():
    real, whole = np.array([2], "float32"), np.array([3])
    _, pullback = ops.multiply.vjp(real, np.array([1 + 2j]))
    first, second = pullback(np.array([1j]))
    np.testing.assert_array_equal(first, np.array([2], "float32"), strict=True)
    np.testing.assert_array_equal(second, np.array([2j]), strict=True)
    assert ops.multiply.vjp(real, whole)[1](np.ones(1))[1] is None
    assert ops.less.vjp(real, real)[1](np.ones(1)) == (None, None)
