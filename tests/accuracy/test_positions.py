"""At special values, no result or gradient depends on the element's place in a vector."""

import numpy as np
import pytest
from accuracy_sweep import elementary, others
from accuracy_sweep.samples import joined, pairs, special_reals

from opsmith import ops

EXACT = {
    1: "negative sign ceil floor round trunc isnan isinf isfinite",
    2: """add subtract multiply remainder floor_divide maximum minimum copysign
        equal not_equal less less_equal greater greater_equal""",
}
every_measured_case = pytest.mark.parametrize(
    ("case", "dtype"),
    [
        pytest.param(case, dtype, id=f"{case.label}-{dtype}")
        for case in (*elementary.CASES, *others.CASES)
        for dtype in case.dtypes
    ],
)


def special_inputs(count, dtype):
    values, shuffled = special_reals(dtype), np.random.default_rng(0).permutation
    if np.dtype(dtype).kind == "c":
        z = joined(*pairs(values), dtype)
        return [z, shuffled(z)][:count]
    first, second = pairs(values)
    return [values] if count == 1 else [first, second, shuffled(first)][:count]


def assert_position_is_irrelevant(op, inputs):
    """Each argument gives the same bits alone among ordinary ones, in any lane, and in a tail."""

    def assert_same(found, expected):
        parts = [a.ravel().view(a.real.dtype) for a in (found, expected)]
        found, expected = (np.where(a != a, np.nan, a) for a in parts)
        assert found.tobytes() == expected.tobytes()

    together = op(*inputs)
    # A stride that is prime, and longer than any vector, visits every lane.
    stride, rounds = 37, 16
    spread = [np.full((rounds * len(x) + rounds, stride), 0.75, x.dtype) for x in inputs]
    rows = np.arange(len(spread[0])) % (len(together) + 1 - len(together) % 2) % len(together)
    for array, x in zip(spread, inputs, strict=True):
        array[:, 0] = x[rows]
    expected = np.full((*spread[0].shape, *together.shape[1:]), op(*(x[0, 1:] for x in spread))[0])
    expected[:, 0] = together[rows]
    assert_same(op(*(x.ravel() for x in spread)), expected)
    # One short of a whole number of vectors, of any width, fills every place in a tail.
    for length in (1, 6, 31):
        for start in range(0, len(together), max(length, len(together) // 8)):
            piece = slice(start, start + length)
            assert_same(op(*(x[piece] for x in inputs)), together[piece])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "count"), [(name, count) for count, names in EXACT.items() for name in names.split()]
)
def test_an_exact_result_does_not_depend_on_its_position(name, count, dtype):
    assert_position_is_irrelevant(getattr(ops, name), special_inputs(count, dtype))


@every_measured_case
def test_a_value_or_gradient_does_not_depend_on_its_position(case, dtype):
    def value_and_gradients(*inputs):
        value, pullback = getattr(ops, case.op).vjp(*inputs, **case.attrs)
        return np.stack([value, *pullback(np.ones_like(value))], axis=-1)

    assert_position_is_irrelevant(value_and_gradients, special_inputs(len(case.slopes), dtype))


@every_measured_case
def test_a_zero_cotangent_gives_zero_at_every_special_value(case, dtype):
    inputs = special_inputs(len(case.slopes), dtype)
    value, pullback = getattr(ops, case.op).vjp(*inputs, **case.attrs)
    assert not np.any(pullback(np.zeros_like(value)))
