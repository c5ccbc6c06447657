"""Values, gradients and second derivatives of the elementwise ops, against PyTorch's.

Random inputs never land on the kinks and ties where the two libraries' conventions differ.
"""

import numpy as np
import pytest
from accuracy_sweep.libraries import torch_equivalent

import opsmith
from opsmith import ops

torch = pytest.importorskip("torch")

ANY, WIDE, POSITIVE, UNIT, PROBABILITY = (-3, 3), (-9, 9), (0.1, 9), (-0.95, 0.95), (0.02, 0.98)

# The ops, by the interval of each of their real inputs.
ALSO_COMPLEX = {
    (ANY,): """negative abs sign square reciprocal exp expm1 sin cos tan atan sinh cosh tanh asinh
        sigmoid conj""",
    (POSITIVE,): "sqrt rsqrt log log1p",
    (UNIT,): "asin acos atanh",
    ((1.1, 9),): "acosh",
    (ANY, ANY): "add subtract multiply divide",
    (POSITIVE, ANY): "pow",
}
ONLY_REAL = {
    (ANY,): "erf erfc erfcx ndtr exp2 sinc nan_to_num relu leaky_relu elu selu celu gelu",
    (WIDE,): """ceil floor round trunc lgamma digamma log_ndtr i0e i1e log_sigmoid softplus relu6
        silu mish softsign hardsigmoid hardswish""",
    (POSITIVE,): "log2 log10 entr",
    (UNIT,): "erfinv",
    (PROBABILITY,): "ndtri logit",
    (ANY, ANY): "maximum minimum remainder atan2 hypot copysign logaddexp huber_loss swiglu geglu",
    (ANY, POSITIVE): "xlogy xlog1py poisson_nll",
    (WIDE, PROBABILITY): "sigmoid_cross_entropy",
    (ANY, ANY, ANY): "fma lerp",
    (ANY, ANY, POSITIVE): "gaussian_nll",
}
WITH_ATTRS = [
    ("clip", (ANY,), {"min": -1.0, "max": 0.5}),
    ("leaky_relu", (ANY,), {"negative_slope": 0.3}),
    ("elu", (ANY,), {"alpha": 1.7}),
    ("celu", (ANY,), {"alpha": 0.6}),
    ("gelu", (ANY,), {"approximate": True}),
    ("huber_loss", (ANY, ANY), {"delta": 2.5}),
    *(("polygamma", (POSITIVE,), {"n": n}) for n in (0, 1, 3)),
]
# PyTorch's trigamma keeps nine digits, and these ops' derivatives pass through it.
THROUGH_TRIGAMMA = ("lgamma", "digamma", "polygamma")
# PyTorch's own gradients of these round a constant to float32, and one has no second derivative.
SPELT_OUT = {
    "hardsigmoid": lambda x: torch.nn.functional.relu6(x + 3) / 6,
    "celu": lambda x, alpha=1.0: torch.where(x > 0, x, alpha * torch.expm1(x / alpha)),
}


def listed(table):
    return [(op, intervals, {}) for intervals, names in table.items() for op in names.split()]


REAL_CASES = [*listed(ALSO_COMPLEX), *listed(ONLY_REAL), *WITH_ATTRS]
COMPLEX_CASES = [*listed(ALSO_COMPLEX), *listed({(ANY,): "real imag angle"})]


def uniform(rng, interval, is_complex):
    real = rng.uniform(*interval, 40)
    return real + 1j * rng.uniform(*ANY, 40) if is_complex else real


def derivatives_with_opsmith(function, inputs, weights, directions):
    """The gradients of a weighted sum, and the Hessian of that sum times `directions`."""
    argnums = tuple(range(len(inputs)))

    def dot(first, second):
        return ops.sum(ops.real(ops.multiply(first, second)))

    gradient = opsmith.grad(lambda *xs: dot(function(*xs), weights), argnums)
    curvature = opsmith.grad(lambda *xs: sum(map(dot, gradient(*xs), directions)), argnums)
    return gradient(*inputs), curvature(*inputs)


def derivatives_with_torch(function, inputs, weights, directions):
    tensors = [torch.tensor(x, requires_grad=True) for x in inputs]

    def gradient_of_dot(results, factors):
        total = sum((y * torch.tensor(w)).real.sum() for y, w in zip(results, factors, strict=True))
        if not total.requires_grad:
            return [torch.zeros_like(x) for x in tensors]
        return torch.autograd.grad(total, tensors, create_graph=True, materialize_grads=True)

    gradients = gradient_of_dot([function(*tensors)], [weights])
    curvatures = gradient_of_dot(gradients, directions)
    return [[y.numpy(force=True) for y in results] for results in (gradients, curvatures)]


@pytest.mark.parametrize(
    ("op", "intervals", "attrs", "is_complex"),
    [
        pytest.param(*case, is_complex, id="-".join([case[0], *map(str, case[2].values()), dtype]))
        for cases, is_complex, dtype in [
            (REAL_CASES, False, "float64"),
            (COMPLEX_CASES, True, "complex128"),
        ]
        for case in cases
    ],
)
def test_value_gradient_and_second_derivative(op, intervals, attrs, is_complex):
    def ours(*xs):
        return getattr(ops, op)(*xs, **attrs)

    def theirs(*xs):
        return (SPELT_OUT.get(op) or torch_equivalent(op))(*xs, **attrs)

    rng = np.random.default_rng(0)
    inputs = [uniform(rng, interval, is_complex) for interval in intervals]
    value = ours(*inputs)
    weights = uniform(rng, ANY, np.iscomplexobj(value))
    directions = [uniform(rng, ANY, is_complex) for _ in inputs]
    found = derivatives_with_opsmith(ours, inputs, weights, directions)
    expected = derivatives_with_torch(theirs, inputs, weights, directions)

    close = {"rtol": 1e-8 if op in THROUGH_TRIGAMMA else 1e-11, "atol": 1e-13}
    expected_value = theirs(*map(torch.tensor, inputs)).numpy(force=True)
    np.testing.assert_allclose(value, expected_value, strict=True, **close)
    np.testing.assert_allclose(found[0], expected[0], err_msg="gradients", **close)
    np.testing.assert_allclose(found[1], expected[1], err_msg="second derivatives", **close)
