"""NaN, infinities, signed zeros, subnormals and branch cuts, by the array API standard."""

import cmath
import itertools

import numpy as np
import pytest
from accuracy_sweep.samples import joined, pairs, special_reals
from scipy import special

from opsmith import ops

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

REALS = ["float32", "float64"]
COMPLEXES = ["complex64", "complex128"]


def from_numpy(names):
    return {name: getattr(np, name) for name in names.split()}


# NumPy's real functions follow C99, as the array API standard does.
UNARY = from_numpy("""
    negative abs sign square reciprocal sqrt cbrt exp expm1 exp2 log log1p log2 log10
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    ceil floor round trunc isnan isinf isfinite
""") | {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: np.exp(special.log_expit(x)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "log_sigmoid": lambda x: -np.logaddexp(-x, 0),
    "erf": special.erf,
}
BINARY = from_numpy("""
    add subtract multiply divide pow remainder floor_divide maximum minimum atan2 hypot copysign
    logaddexp equal not_equal less less_equal greater greater_equal
""") | {"xlogy": special.xlogy, "xlog1py": special.xlog1py}
ZERO_OF_EITHER_SIGN = {"maximum", "minimum"}

# The standard's cases, as "input -> result" for the upper half-plane. `x` is any finite number
# above zero, `cis` the signs of the cosine and sine of the imaginary part, and ± either sign.
COMPLEX_CASES = {
    "sqrt": """0 0 -> 0 0; -0 0 -> 0 0; x inf -> inf inf; -inf inf -> inf inf; nan inf -> inf inf;
        -inf x -> 0 inf; inf x -> inf 0; -inf nan -> nan ±inf; inf nan -> inf nan;
        x nan -> nan nan; nan x -> nan nan""",
    "exp": """0 0 -> 1 0; -0 0 -> 1 0; x inf -> nan nan; x nan -> nan nan; inf 0 -> inf 0;
        -inf x -> 0cis 0cis; inf x -> infcis infcis; -inf inf -> ±0 ±0; inf inf -> ±inf nan;
        -inf nan -> ±0 ±0; inf nan -> ±inf nan; nan 0 -> nan 0; nan x -> nan nan""",
    "expm1": """0 0 -> 0 0; -0 0 -> 0 0; x inf -> nan nan; x nan -> nan nan; inf 0 -> inf 0;
        -inf x -> -1 0cis; inf x -> infcis infcis; -inf inf -> -1 ±0; inf inf -> ±inf nan;
        -inf nan -> -1 ±0; inf nan -> ±inf nan; nan 0 -> nan 0; nan x -> nan nan""",
    "log": """-0 0 -> -inf pi; 0 0 -> -inf 0; x inf -> inf pi/2; x nan -> nan nan;
        -inf x -> inf pi; inf x -> inf 0; -inf inf -> inf 3pi/4; inf inf -> inf pi/4;
        inf nan -> inf nan; -inf nan -> inf nan; nan x -> nan nan; nan inf -> inf nan""",
    "log1p": """-1 0 -> -inf 0; x inf -> inf pi/2; x nan -> nan nan; -inf x -> inf pi;
        inf x -> inf 0; -inf inf -> inf 3pi/4; inf inf -> inf pi/4; inf nan -> inf nan;
        nan x -> nan nan; nan inf -> inf nan""",
    "sinh": """0 0 -> 0 0; 0 inf -> ±0 nan; 0 nan -> ±0 nan; x inf -> nan nan; x nan -> nan nan;
        inf 0 -> inf 0; inf x -> infcis infcis; inf inf -> ±inf nan; inf nan -> ±inf nan;
        nan 0 -> nan ±0; nan x -> nan nan""",
    "cosh": """0 0 -> 1 0; 0 inf -> nan ±0; 0 nan -> nan ±0; x inf -> nan nan; x nan -> nan nan;
        inf 0 -> inf 0; inf x -> infcis infcis; inf inf -> ±inf nan; inf nan -> inf nan;
        nan 0 -> nan ±0; nan x -> nan nan""",
    "tanh": """0 0 -> 0 0; x inf -> nan nan; 0 inf -> 0 nan; x nan -> nan nan; 0 nan -> 0 nan;
        inf x -> 1 ±0; inf inf -> 1 ±0; inf nan -> 1 ±0; nan 0 -> nan 0; nan x -> nan nan""",
    "acos": """0 0 -> pi/2 -0; -0 0 -> pi/2 -0; 0 nan -> pi/2 nan; x inf -> pi/2 -inf;
        x nan -> nan nan; -inf x -> pi -inf; inf x -> 0 -inf; -inf inf -> 3pi/4 -inf;
        inf inf -> pi/4 -inf; inf nan -> nan ±inf; nan x -> nan nan; nan inf -> nan -inf""",
    "acosh": """0 0 -> 0 pi/2; -0 0 -> 0 pi/2; x inf -> inf pi/2; x nan -> nan nan;
        0 nan -> nan ±pi/2; -inf x -> inf pi; inf x -> inf 0; -inf inf -> inf 3pi/4;
        inf inf -> inf pi/4; inf nan -> inf nan; nan x -> nan nan; nan inf -> inf nan""",
    "asinh": """0 0 -> 0 0; x inf -> inf pi/2; x nan -> nan nan; inf x -> inf 0;
        inf inf -> inf pi/4; inf nan -> inf nan; nan 0 -> nan 0; nan x -> nan nan;
        nan inf -> ±inf nan""",
    "atanh": """0 0 -> 0 0; 0 nan -> 0 nan; 1 0 -> inf 0; x inf -> 0 pi/2; x nan -> nan nan;
        inf x -> 0 pi/2; inf inf -> 0 pi/2; inf nan -> 0 nan; nan x -> nan nan;
        nan inf -> ±0 pi/2""",
    "sign": "0 0 -> ±0 ±0; nan x -> nan nan; x nan -> nan nan; inf nan -> nan nan",
}
PARITY = {"sinh": -1, "cosh": 1, "tanh": -1, "asinh": -1, "atanh": -1}
# The standard defines these by f(z) = -i g(iz), or cos(z) = cosh(iz).
TWINS = {"sin": "sinh", "cos": "cosh", "tan": "tanh", "asin": "asinh", "atan": "atanh"}
WITH_CUTS = ["sqrt", "log", "asin", "acos", "atan", "asinh", "acosh", "atanh"]
ANGLES = {"pi": np.pi, "pi/2": np.pi / 2, "pi/4": np.pi / 4, "3pi/4": 3 * np.pi / 4}


def assert_matches(found, expected, inputs, signed=True, epsilons=4):
    if found.dtype.kind == "c":
        assert_matches(found.real, expected.real, inputs, signed, epsilons)
        assert_matches(found.imag, expected.imag, inputs, signed, epsilons)
        return
    expected = np.asarray(expected).astype(found.dtype)
    right = found == expected
    if found.dtype.kind == "f":
        limits = np.finfo(found.dtype)
        slack = epsilons * limits.eps * np.abs(expected) + limits.smallest_subnormal
        right |= (np.abs(found - expected) <= slack) & np.isfinite(expected) & (expected != 0)
        right &= (np.signbit(found) == np.signbit(expected)) | (not signed)
        right |= np.isnan(found) & np.isnan(expected)
    wrong = [([x[i] for x in inputs], found[i], expected[i]) for i in np.flatnonzero(~right)]
    assert not wrong, wrong[:5]


def real_inputs(name, dtype):
    values = special_reals(dtype)
    return pairs(values) if name in BINARY else (values,)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_real_special_values(name, dtype):
    inputs = real_inputs(name, dtype)
    expected = (UNARY | BINARY)[name](*(x.astype(np.float64) for x in inputs))
    assert_matches(getattr(ops, name)(*inputs), expected, inputs, name not in ZERO_OF_EITHER_SIGN)


def complex_cases(name):
    """Each input with its result's parts, and whether each part's sign is free."""
    for line, x in itertools.product(COMPLEX_CASES[name].split(";"), [0.5, 2.0, 4.0, 2.0**70]):
        first, second, _, *result = line.split()
        z = complex(*(x if word == "x" else float(word) for word in (first, second)))
        words = [word.strip("±").removesuffix("cis") for word in result]
        parts = [ANGLES.get(word) or float(word) for word in words]
        for i, direction in enumerate((np.cos, np.sin)):
            if result[i].endswith("cis"):
                parts[i] = np.copysign(parts[i], direction(z.imag))
        value, free = complex(*parts), [word.startswith("±") for word in result]
        yield z, value, free
        yield z.conjugate(), value.conjugate(), free
        if name in PARITY:
            yield -z, -value if PARITY[name] < 0 else value, free


@pytest.mark.parametrize("dtype", COMPLEXES)
@pytest.mark.parametrize("name", [*COMPLEX_CASES, *TWINS])
def test_complex_special_values(name, dtype):
    z, expected, free = map(np.array, zip(*complex_cases(TWINS.get(name, name)), strict=True))
    z = z.astype(dtype)
    if name in TWINS:
        found = getattr(ops, name)(joined(z.imag, -z.real, dtype))
        found = found if name == "cos" else joined(-found.imag, found.real, dtype)
    else:
        found = getattr(ops, name)(z)
    for part, is_free in zip((np.real, np.imag), free.T, strict=True):
        wanted = np.where(is_free, np.copysign(part(expected), part(found)), part(expected))
        assert_matches(part(found), wanted, [z])


@pytest.mark.parametrize("dtype", COMPLEXES)
@pytest.mark.parametrize("name", [*WITH_CUTS, "exp", "sin", "cos", "tan", "sinh", "cosh", "tanh"])
def test_signed_zeros_choose_the_side_of_an_axis(name, dtype):
    along, across = np.repeat([0.5, -0.5, 2, -2, 30, -30], 2), np.tile([0.0, -0.0], 6)
    z = np.concatenate([joined(along, across, dtype), joined(across, along, dtype)])
    expected = np.array([getattr(cmath, name)(point) for point in z.tolist()])
    assert_matches(getattr(ops, name)(z), expected, [z], epsilons=8)


@pytest.mark.parametrize("dtype", COMPLEXES)
@pytest.mark.parametrize("name", WITH_CUTS)
def test_a_gradient_on_a_branch_cut_is_that_of_the_side_its_zero_names(name, dtype):
    def gradient(distance):
        along, across = np.repeat([0.5, -0.5, 2, -2], 2), np.tile([distance, -distance], 4)
        z = np.concatenate([joined(along, across, dtype), joined(across, along, dtype)])
        return getattr(ops, name).vjp(z)[1](np.ones_like(z))[0]

    np.testing.assert_allclose(gradient(0.0), gradient(1e-20), rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_complex_division_at_zeros_infinities_and_the_ends_of_the_range(dtype):
    limits = np.finfo(dtype)
    sizes = np.array([limits.smallest_subnormal, limits.tiny, 1, 2.0 ** (limits.maxexp - 3)])
    z = ((3 - 4j) * sizes).astype(dtype)
    infinite, zero = joined([np.inf, 1, -np.inf, np.inf], [1, np.inf, np.inf, np.nan], dtype), 0 * z
    assert (ops.divide(z, z) == 1).all()
    assert (ops.divide(z, 1j * z) == -1j).all()
    assert (ops.divide(zero, z) == 0).all()
    assert (ops.divide(z, infinite) == 0).all()
    assert np.isinf(ops.divide(z, zero)).all()
    assert np.isinf(ops.divide(infinite, z)).all()
    for undefined in (ops.divide(zero, zero), ops.divide(infinite, infinite)):
        assert np.isnan(undefined.real).all() and np.isnan(undefined.imag).all()


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_complex_modulus_and_powers_at_special_values(dtype):
    z = joined(*pairs(special_reals(dtype)), dtype)
    assert_matches(ops.abs(z), np.hypot(z.real, z.imag, dtype=np.float64), [z])
    assert (ops.pow(z, np.zeros_like(z)) == 1).all()
    assert (ops.pow(np.ones_like(z), z) == 1).all()
    assert (ops.pow(np.zeros(3, dtype), np.array([2, 0.5, 1 + 3j], dtype)) == 0).all()
    assert np.isinf(ops.pow(np.zeros(2, dtype), np.array([-2, -0.5], dtype))).all()
