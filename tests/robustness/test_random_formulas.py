"""Random definitions, compiled, against PyTorch in float64.

OPSMITH_TEST_FORMULAS says how many. A failure's seed is in the test's name.
"""

import os

import numpy as np
import pytest
import torch
import yaml
from robustness.formula_oracle import Oracle
from robustness.formulas import KINDS, random_arguments, random_case, random_values
from strategies import any_layout

import opsmith
from opsmith import ops

COUNT = int(os.environ.get("OPSMITH_TEST_FORMULAS", len(KINDS)))


def to_torch(array, real):
    kinds = {"f": real, "c": real.to_complex(), "i": torch.int64, "b": torch.bool}
    native = np.array(array, array.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(native).to(kinds[array.dtype.kind])


def paired(values, weights):
    """Their real inner product, which is zero where a weight is None."""
    terms = [
        (v * w.conj()).real.sum() for v, w in zip(values, weights, strict=True) if w is not None
    ]
    return sum(terms, torch.zeros((), requires_grad=True))


def slopes(total, arrays):
    return torch.autograd.grad(total, arrays, create_graph=True, materialize_grads=True)


def reference(case, inputs, attrs, cotangents, tangents, real):
    """Each kind of result, as a list of arrays. Inputs without gradients are left out."""
    inputs = {name: to_torch(array, real) for name, array in inputs.items()}
    variables = [inputs[name].requires_grad_() for name in tangents]
    outputs = list(Oracle(case, inputs, attrs, real).outputs())
    cotangents = [None if c is None else to_torch(c, real) for c in cotangents]
    tangents = [None if t is None else to_torch(t, real) for t in tangents.values()]
    gradients = slopes(paired(outputs, cotangents), variables)
    # The pullback is linear, so the derivative of it is its transpose.
    probes = [torch.ones_like(output, requires_grad=True) for output in outputs]
    results = {
        "value": outputs,
        "vjp": gradients,
        "jvp": slopes(paired(slopes(paired(outputs, probes), variables), tangents), probes),
        "hessian": slopes(paired(gradients, tangents), variables),
    }
    return {key: [t.numpy(force=True) for t in found] for key, found in results.items()}


def hessian_products(op, inputs, attrs, cotangents, tangents):
    def total(values, weights):
        pairs = zip(values, weights, strict=True)
        return sum(ops.sum(ops.real(v * np.conj(w))) for v, w in pairs if w is not None)

    def loss(variables):
        return total(as_tuple(op(**inputs | variables, **attrs)), cotangents)

    def slope(variables):
        gradients = opsmith.grad(loss)(variables)
        return total([gradients[name] for name in tangents], tangents.values())

    found = opsmith.grad(slope)({name: inputs[name] for name in tangents})
    return [found[name] for name in tangents]


def as_tuple(outputs):
    return outputs if isinstance(outputs, tuple) else (outputs,)


def directions(arrays, random):
    """Random tangents or cotangents. Some after the first are None."""
    drawn = [random_values(a.shape, a.dtype.newbyteorder("="), random) for a in arrays]
    drawn = [any_layout(values, random) if random.random() < 0.2 else values for values in drawn]
    return [None if n and random.random() < 0.15 else values for n, values in enumerate(drawn)]


def check(case, folder, random):
    (folder / "formula.yaml").write_text(text := yaml.safe_dump(case.definition(), sort_keys=False))
    inputs, attrs = random_arguments(case, random)
    print(text, attrs, {name: (str(a.dtype), a.shape, a.strides) for name, a in inputs.items()})
    op = opsmith.load(folder / "formula.yaml").formula
    variables = {name: array for name, array in inputs.items() if array.dtype.kind in "fc"}
    tangents = dict(zip(variables, directions(variables.values(), random), strict=True))

    outputs, pullback = op.vjp(**inputs, **attrs, borrow=bool(random.random() < 0.75))
    cotangents = directions(as_tuple(outputs), random)
    pulled = pullback(tuple(cotangents) if len(cotangents) > 1 else cotangents[0])
    gradients = [g for name, g in zip(inputs, pulled, strict=True) if name in variables]
    assert [g.dtype.name for g in gradients] == [a.dtype.name for a in variables.values()]
    again, pushed = op.jvp(tuple(inputs.values()), tuple(map(tangents.get, inputs)), **attrs)
    found = [("value", outputs), ("vjp", tuple(gradients)), ("value", again), ("jvp", pushed)]
    if random.random() < 0.25:
        found.append(("value", op(**inputs, **attrs)))
    if random.random() < 0.25:
        found.append(("hessian", tuple(hessian_products(op, inputs, attrs, cotangents, tangents))))

    arguments = case, inputs, attrs, cotangents, tangents
    exact, rounded = reference(*arguments, torch.float64), reference(*arguments, torch.float32)
    epsilon = np.finfo(next(iter(variables.values())).dtype).eps
    assert {np.finfo(output.dtype).eps for output in as_tuple(outputs)} == {epsilon}
    most = max(array.size for array in [*inputs.values(), *exact["value"]])
    # A scan rounds its float64 state at every step, where the oracle doubles its way there.
    drift = np.finfo(np.float64).eps * np.sqrt(most) * (case.kind == "scan")
    for what, results in found:
        for got, want, rough in zip(as_tuple(results), exact[what], rounded[what], strict=True):
            assert got.shape == want.shape, what
            assert np.isfinite(want).all(), what
            # PyTorch's own error in float32 measures how much this formula magnifies rounding.
            magnified = np.abs(rough - want).max(initial=0) / np.finfo(np.float32).eps
            scale = magnified + np.abs(want).max(initial=0) + np.sqrt(most / max(want.size, 1))
            assert np.isfinite(scale), what
            limit = 64 * (epsilon + drift) * scale
            np.testing.assert_allclose(got, want, rtol=0, atol=limit, err_msg=what)


@pytest.mark.parametrize("seed", range(COUNT))
def test_values_and_derivatives_match_pytorch(seed, tmp_path):
    case = random_case(KINDS[seed % len(KINDS)], np.random.default_rng([seed, 0]))
    check(case, tmp_path, np.random.default_rng([seed, 1]))
