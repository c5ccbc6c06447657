"""A seeded sample of the accuracy sweep, and proof that its measures notice errors."""

import json
from dataclasses import replace

import fit_coefficients
import mpmath as mp
import numpy as np
import pytest
from accuracy_sweep import elementary, others, report
from accuracy_sweep.errors import Words, complex_errors, ulp_errors
from accuracy_sweep.trial import Trial

CASES = [*elementary.CASES, *others.CASES]


@pytest.mark.parametrize(
    ("case", "dtype"),
    [pytest.param(case, d, id=f"{case.label}-{d}") for case in CASES for d in case.dtypes],
)
def test_values_and_gradients_are_within_their_limits(case, dtype):
    count = 60 if dtype.startswith("complex") else 400 if case in elementary.CASES else 150
    value, gradient = Trial(case, dtype, count).worst()
    assert value.passes, value
    assert gradient.passes, gradient


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_the_sweep_notices_a_small_error(dtype):
    def slightly_off(x):
        return mp.exp(x) * (1 + 12 * mp.mpf(float(np.finfo(dtype).eps)))

    exp = next(case for case in CASES if case.op == "exp")
    value, gradient = Trial(
        replace(exp, value=slightly_off, slopes=[slightly_off]), dtype, 50
    ).worst()
    assert 10 < value.error < 26
    assert 10 < gradient.error < 26


def test_ulp_errors_at_special_results():
    found = np.float32([1 + 2**-22, np.inf, np.nan, 0, np.nan, np.inf, 1, 1])
    exact = np.array([1, 1e60, np.nan, 1e-42, 1, 1, np.inf, np.nan])
    assert ulp_errors(found, Words(exact)).tolist() == [2, 0, 0, 0, *[np.inf] * 4]


def test_complex_errors_count_a_tiny_part_only_when_asked():
    found, exact = (
        np.complex64([1 + 0j, np.nan, np.inf]),
        Words(np.array([1 + 2**-46 * 1j, 1, 1e60])),
    )
    assert complex_errors(found, exact).tolist() == [2**-23, np.inf, 0]
    assert complex_errors(found, exact, np.zeros(3)).tolist() == [2**23, np.inf, 0]


def test_the_docs_have_figures_for_every_case():
    figures, page = json.loads(report.FIGURES.read_text()), report.PAGE.read_text()
    for case in CASES:
        assert f"| `{case.label}` |" in page
        (entry,) = (entry for entry in figures[case.op] if entry["attrs"] == case.attrs)
        assert list(entry["errors"]) == list(case.dtypes)


def test_the_elementary_coefficients_are_what_their_script_fits():
    module = "coefficients.py"
    assert (fit_coefficients.FOLDER / module).read_text() == fit_coefficients.source(module)
