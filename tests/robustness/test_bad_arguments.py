"""Whatever is wrong with an argument, the error is a usual one and names the op."""

import numpy as np
import pytest

from opsmith import ops

MATRIX, IDS = np.eye(2), np.array([0, 1])
# One op of each kind, with arguments that it accepts.
CALLS = {
    "add": ([MATRIX, MATRIX], {}),
    "cast": ([MATRIX], {"dtype": "float32"}),
    "moments": ([MATRIX], {"axis": 0}),
    "layer_norm": ([MATRIX, MATRIX[0], MATRIX[0]], {"axis": 0, "eps": 0.1}),
    "gather": ([MATRIX, IDS], {"fill": 0.0}),
    "unsorted_segment_mean": ([MATRIX, IDS], {"num_segments": 2}),
    "rfft": ([MATRIX], {"n": 2, "axis": 0}),
    "reshape": ([MATRIX], {"shape": (4,)}),
}
NOT_NUMBERS = [
    *("text", {1: 2}, [[1], [1, 2]], iter([1]), np.array([None, 1]), np.ma.ones((2, 2))),
    *(np.zeros(2, "datetime64[s]"), np.zeros(2, "f4,f4"), np.ones(2, np.longdouble)),
]
NOT_ATTRS = ["te,xt", b"text", {1: 2}, [[1]], np.ones(2), 1j, 10**400]


def refused(name):
    return pytest.raises((TypeError, ValueError, IndexError), match=f"^{name}")


@pytest.mark.parametrize("name", CALLS)
def test_inputs_that_are_not_numbers(name):
    op, (inputs, attrs) = getattr(ops, name), CALLS[name]
    for bad in NOT_NUMBERS:
        for place in range(len(inputs)):
            given = [*inputs[:place], bad, *inputs[place + 1 :]]
            with refused(name):
                op(*given, **attrs)
            with refused(name):
                op.vjp(*given, **attrs)
            with refused(name):
                op.jvp(given, inputs, **attrs)


@pytest.mark.parametrize("name", CALLS)
def test_attrs_of_the_wrong_type(name):
    op, (inputs, attrs) = getattr(ops, name), CALLS[name]
    for attr in attrs:
        for bad in NOT_ATTRS:
            with refused(f"{name}: {attr}"):
                op(*inputs, **attrs | {attr: bad})


@pytest.mark.parametrize("bad", [*NOT_NUMBERS, np.ones(3)], ids=lambda bad: type(bad).__name__)
def test_unfit_outs_tangents_and_cotangents(bad):
    with refused("negative"):
        ops.negative(MATRIX, out=bad)
    with refused("negative"):
        ops.negative.jvp((MATRIX,), (bad,))
    with refused("negative"):
        ops.negative.vjp(MATRIX)[1](bad)


@pytest.mark.parametrize("wrt", [0, (0,), "y", np.ones(2), [np.ones(2)]])
def test_wrt_must_name_inputs(wrt):
    with refused("negative: wrt"):
        ops.negative.vjp(MATRIX, wrt=wrt)


def test_a_python_integer_too_large_for_any_float():
    with refused("add"):
        ops.add(MATRIX, 10**400)
