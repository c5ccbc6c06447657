"""A seeded sample of the accuracy sweep, and proof that its measures notice errors."""

from dataclasses import replace

import accuracy
import fit_coefficients
import mpmath as mp
import numpy as np
import pytest
from accuracy_cases import all_cases

CASES = all_cases()


def case_of(op):
    return next(case for case in CASES if case.op == op)


@pytest.mark.parametrize(
    ("case", "dtype"),
    [pytest.param(case, dtype, id=f"{case.op}-{dtype}") for case in CASES for dtype in case.dtypes],
)
def test_values_and_gradients_are_within_their_limits(case, dtype):
    value, gradient = accuracy.measure(case, dtype, 60 if dtype.startswith("complex") else 400)
    assert value.passes, value
    assert gradient.passes, gradient


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_the_sweep_notices_a_small_error(dtype):
    def slightly_off(x):
        return mp.exp(x) * (1 + 12 * mp.mpf(float(np.finfo(dtype).eps)))

    wrong = replace(case_of("exp"), value=slightly_off, slopes=[slightly_off])
    value, gradient = accuracy.measure(wrong, dtype, 50)
    assert 10 < value.error < 26
    assert 10 < gradient.error < 26


def test_ulp_errors_at_special_results():
    found = np.float32([1 + 2**-22, np.inf, np.nan, 0, np.nan, np.inf, 1, 1])
    exact = np.array([1, 1e60, np.nan, 1e-42, 1, 1, np.inf, np.nan])
    assert accuracy.ulp_errors(found, exact, 0.0).tolist() == [2, 0, 0, 0, *[np.inf] * 4]


def test_the_coefficients_are_what_their_script_fits():
    assert fit_coefficients.DESTINATION.read_text() == fit_coefficients.source()
