"""A call of each op to put through the frameworks' own checks."""

import os
from dataclasses import dataclass

import numpy as np
import pytest

from opsmith import ops
from opsmith.codegen.testing_plan import standard_plan

EVERY_OP = os.environ.get("OPSMITH_TEST_EVERY_OP", "0") not in ("", "0")

# Each takes a route of its own through the bindings.
ONE_OF_EACH_KIND = [
    ("divide", "complex128"),  # Elementwise.
    ("rms_norm", "float64"),  # Along an axis, saving a statistic.
    ("sparse_softmax_cross_entropy", "float64"),  # With an index along the axis.
    ("cumsum", "float64"),  # A scan.
    ("unsorted_segment_sum", "float64"),  # By index.
    ("segment_mean", "float64"),  # Several steps, by the chain rule.
    ("unsorted_segment_softmax", "float64"),  # Several steps, with a rule.
    ("rfft", "float64"),  # A library call.
    ("concat", "float64"),  # A list of inputs.
]


@dataclass
class Sample:
    op: object
    arrays: list
    attrs: dict
    order: int  # Up to which float64 differences can confirm its derivatives.

    @property
    def moving(self):
        flags = self.op.signature.differentiable([array.dtype.name for array in self.arrays])
        return [place for place, flag in enumerate(flags) if flag]

    def __call__(self, *arrays):
        """From flat inputs to a tuple of outputs."""
        result = self.op(*self.op.signature.group(arrays), **self.attrs)
        return (result,) if self.op.signature.returns_one else tuple(result)

    def of_moving(self, arrays):
        """The op as a function of its differentiable inputs, and those among `arrays`."""

        def function(*changed):
            merged = dict(enumerate(arrays)) | dict(zip(self.moving, changed, strict=True))
            return self(*merged.values())

        return function, [arrays[place] for place in self.moving]


def sample(name, dtype):
    op, plan = getattr(ops, name), standard_plan(name)
    case = plan.cases[0]
    arrays, attrs = case.arrays(op.signature, dtype), dict(case.attrs)
    named = dict(zip(op.signature.input_names, arrays, strict=False))
    if "segment_ids" in named and attrs.get("num_segments") is None:  # Tracing needs it.
        attrs["num_segments"] = int(named["segment_ids"].max()) + 1
    return Sample(op, arrays, attrs, plan.order if case.precision in (None, "float64") else 0)


def _every_op():
    dtypes = {"float": "float64", "complex": "complex128"}
    for name in ops.__all__:
        families = getattr(ops, name).signature.families
        for dtype in [dtypes[family] for family in families if family in dtypes] or ["int64"]:
            yield name, dtype


_CHOSEN = list(_every_op()) if EVERY_OP else ONE_OF_EACH_KIND
each_op = pytest.mark.parametrize(("name", "dtype"), _CHOSEN)
# For checks in which the dtype plays no part.
each_op_once = pytest.mark.parametrize(("name", "dtype"), sorted(dict(_CHOSEN[::-1]).items()))


def is_inexact(array):
    return np.asarray(array).dtype.kind not in "biu"


def assert_close(actual, expected):
    """To the precision of the dtype, which must be the same."""
    for got, wanted in zip(actual, map(np.asarray, expected), strict=True):
        got = np.asarray(got)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        tolerance = 1e-11 if wanted.real.itemsize == 8 else 1e-5
        wide = np.complex128 if is_inexact(wanted) else wanted.dtype
        np.testing.assert_allclose(got.astype(wide), wanted.astype(wide), tolerance, tolerance)
