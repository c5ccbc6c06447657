"""Powers that must be exact, and the shortcuts that common exponents take."""

import importlib
import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
from accuracy_sweep.errors import Words, ulp_errors
from accuracy_sweep.samples import sample

from opsmith import ops

EXPONENTS = [-2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 5]


@pytest.fixture(scope="module")
def literal_powers(tmp_path_factory):
    path = tmp_path_factory.mktemp("powers") / "literal_powers.yaml"
    path.write_text(
        "".join(
            f"power_{i}:\n  inputs: [x]\n  dtypes: [float, complex]\n  forward: x ** {exponent}\n"
            for i, exponent in enumerate(EXPONENTS)
        )
    )
    command = ["generate", path, "--out", path.parent / "out", "--package", path.stem]
    subprocess.run([sys.executable, "-m", "opsmith", *command], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(path.parent / "out")
        package = importlib.import_module(path.stem)
    return {exponent: getattr(package, f"power_{i}") for i, exponent in enumerate(EXPONENTS)}


@pytest.fixture(params=["literal", "scalar"])
def vjp_of_power(request, literal_powers):
    """With the exponent written in a formula, or passed as a Python number."""
    if request.param == "literal":
        return lambda x, exponent: literal_powers[exponent].vjp(x)
    return lambda x, exponent: ops.pow.vjp(x, float(exponent), wrt=["x1"])


@pytest.mark.parametrize("exponent", EXPONENTS)
def test_a_shortcut_is_as_accurate_as_pow(vjp_of_power, exponent):
    x = sample(np.random.default_rng(0), "float32", 20_000)
    x = np.concatenate([x, np.float32([0, -0.0, np.inf, -np.inf, np.nan])])
    y, pullback = vjp_of_power(x, exponent)
    with np.errstate(all="ignore"):
        # An array of exponents keeps NumPy from taking shortcuts of its own.
        exponents = np.full(x.shape, float(exponent))
        value = np.pow(x, exponents)
        slope = np.where(exponents == 0, 0, exponents * np.pow(x, exponents - 1))
    assert ulp_errors(y, Words(value)).max() <= 3
    assert (np.signbit(y) == np.signbit(value))[value == 0].all()
    assert ulp_errors(pullback(np.ones_like(y))[0], Words(slope)).max() <= 8


@pytest.mark.parametrize("exponent", [-2, -0.5, 0, 1.5, 2, 3])
def test_a_shortcut_on_a_complex_base(vjp_of_power, exponent):
    z = np.array([3 + 4j, -2 + 1e-9j, -2 - 1e-9j, -1e-30j])
    y, pullback = vjp_of_power(z, exponent)
    with mp.workprec(100):
        value = np.array([complex(mp.mpc(point) ** exponent) for point in z])
    tolerance = 8 * np.finfo(float).eps
    np.testing.assert_allclose(y, value, rtol=tolerance)
    slope = np.conj(exponent * value / z)
    np.testing.assert_allclose(pullback(np.ones_like(y))[0], slope, rtol=tolerance)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64"])
def test_integer_powers_wrap(dtype):
    limits = np.iinfo(dtype)
    numbers = [n for n in (-128, -3, -2, -1, 0, 1, 2, 3, 7, 64, limits.max) if n >= limits.min]

    def exact(base, exponent):
        if exponent < 0:
            return base ** (exponent % 2) if abs(base) == 1 else 0
        return (pow(base, exponent, 2**limits.bits) - limits.min) % 2**limits.bits + limits.min

    found = ops.pow(np.array(numbers, dtype)[:, None], np.array(numbers, dtype))
    assert found.dtype == dtype
    assert found.tolist() == [[exact(base, exponent) for exponent in numbers] for base in numbers]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whole_numbers_that_fit_come_out_exact(dtype):
    largest = 2 ** (np.finfo(dtype).nmant + 1)
    triples = [(b, e, b**e) for b in range(2, 300) for e in range(54) if b**e < largest]
    base, exponent, result = np.array(triples, dtype).T
    assert (ops.pow(base, exponent) == result).all()
    assert (ops.cbrt(-result[exponent == 3]) == -base[exponent == 3]).all()
    for inverse, of in ((ops.log2, 2), (ops.log10, 10)):
        assert (inverse(result[base == of]) == exponent[base == of]).all()
    assert (ops.exp2(exponent) == np.ldexp(1.0, exponent.astype(int))).all()
