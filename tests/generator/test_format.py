"""Each key of a definition and each piece of the formula language, in a user's own package."""

import inspect

import numpy as np
import pytest
from authoring import assert_gradients, assert_values, files_of, package_of

RANDOM = np.random.default_rng(2)
X, Y = RANDOM.uniform(0.5, 3, (2, 3, 4))

# Python reads each of these as a formula does, so it supplies the expected value.
ARITHMETIC = [
    "x + y * 2 - x / y",
    "-x ** 2 + 2 ** -y + +x",
    "x - (y - x) - x / (y / x)",
    "x % y + (-x) // y",
    "1e-6 * x + 1_000 + 0x10 + .5 * pi",
    "(x + 1e17) - 1e17",
    "1 if 1 < x <= y else 2 if x != y and not y >= 2 or x == 7 else 3",
    "(x > y) + (x > 1) * 2",
    "x if x < inf else nan",
    "7",
]


def test_operators_mean_what_they_do_in_python():
    outputs = "".join(f"\n    r{n}: {formula}" for n, formula in enumerate(ARITHMETIC))
    results = package_of(f"f:\n  inputs: [x, y]\n  forward:{outputs}").f(X, Y)
    constants = {"pi": np.pi, "inf": np.inf, "nan": np.nan}
    for formula, result in zip(ARITHMETIC, results, strict=True):
        pairs = zip(X.ravel().tolist(), Y.ravel().tolist(), strict=True)
        expected = [eval(formula, {"x": x, "y": y, **constants}) for x, y in pairs]
        np.testing.assert_allclose(result.ravel(), expected, rtol=1e-14, err_msg=formula)


SUBSCRIPTS = [
    *(
        ":, None",
        "None, ..., None",
        "...",
        "1",
        "-1, 2",
        "..., 0, :",
        "0, ..., -1",
        "1:",
        ":-1, 1:3",
    ),
    *(
        "..., ::2",
        "::-1",
        "..., 3:0:-2",
        "5:",
        "-9:9",
        "0, None, 1:, None",
        "None, 1, ..., None, 2",
    ),
]


def test_subscripts_mean_what_they_do_in_numpy():
    outputs = "".join(f"\n    r{n}: x[{index}]" for n, index in enumerate(SUBSCRIPTS))
    op = package_of(f"f:\n  inputs: [x]\n  forward:{outputs}").f

    def expected(x):
        return tuple(eval(f"x[{index}]", {"x": x}) for index in SUBSCRIPTS)

    assert_gradients(op, expected, np.stack([X, Y]))
    with pytest.raises(ValueError, match="out of range"):
        op(X[None])


@pytest.fixture(scope="module")
def ops():
    return package_of("""
    calls_ahead:
      inputs: [x]
      forward: affine(x, offset=1) + affine(x, 2, None) + parts(x)[1]

    affine:
      doc: Scales, then shifts.
      inputs:
        x: {domain: [-1, 1]}
        scale: {default: 3, differentiable: false}
        offset: {default: 0.5}
      forward: x * scale + offset

    parts:
      internal: true
      inputs: [x]
      let:
        whole: floor(x)
      forward: {whole: whole, rest: x - whole}

    settings:
      inputs: [x]
      attrs:
        n: {type: int}
        min: 2
        flip: false
        cap: {type: float, default: null}
        mode: {type: [on, no, None], default: no}
      require:
        n > 0: n must be positive
      let:
        tiny: (1 + 1e-12 * min) - 1
        y: maximum(-x if flip else x, -min) * n + tiny * 1e12 + (10 if mode == "on" else 0)
      forward: y if cap is None else minimum(y, cap)

    uses_settings:
      inputs: [x]
      attrs: {n: 1}
      forward: settings(x, n - 1)

    converted:
      inputs: [x]
      attrs: {dtype: {type: dtype, default: float32}, shape: [2, -1]}
      forward: reshape(cast(x, dtype), shape)

    counted:
      inputs: [x, y]
      dtypes: [int, float]
      forward: x * y + 1

    modulus_squared:
      inputs: [z]
      dtypes: [float, complex]
      forward: real(z * conj(z))
      gradient:
        z: 2 * grad * z

    polar:
      inputs: [r, t]
      let:
        c: cos(t)
      forward: {a: r * c, b: r * sin(t)}
      gradient:
        t: grad_b * r * c - grad_a * b

    quantise:
      inputs: [x]
      surrogate: Rounding has no slope, so the gradient passes straight through.
      forward: round(x)
      gradient: {x: grad}
      examples: [{x: [0.4], out: [0], gradient: {x: [1]}}]

    uses_quantise:
      inputs: [x]
      forward: 3 * quantise(x) + (sqrt(x) if x > 1 else 0)
      examples: [{x: [0], out: [0], gradient: {x: [3]}}]

    ramp_mean:
      inputs:
        x: {}
        weight: {along_axis: true}
        start: {per_row: true}
      attrs: {axis: -1}
      forward:
        total: start + sum(x * weight * position()) / length()
        centred: x - max(x)

    own_axis:
      inputs: [x]
      forward: x / sum(x, axis=0) + size(x) + rank(x) * shape(x)[-1]

    joined:
      inputs:
        arrays: {variadic: true}
        matrix: {shape: [K, 3]}
      let:
        whole: concat(arrays, axis=-1)
        first, _, last: split(whole @ matrix, [1, 2], axis=1)
      forward: first * last + K
    """)


def test_inputs_have_defaults_and_may_get_no_gradient(ops):
    assert_values(ops.affine, lambda x: 3 * x + 0.5, X)
    assert_values(ops.affine, lambda x, scale, offset: 3 * x + offset, X, None, 2.0)
    dx, dscale, doffset = ops.affine.vjp(X, Y, Y[0])[1](np.ones((3, 4)))
    assert (dx.tolist(), dscale, doffset.tolist()) == (Y.tolist(), None, [3] * 4)


def test_ops_call_each_other_in_any_order(ops):
    assert_values(ops.calls_ahead, lambda x: 5 * x + 1.5 + x % 1, X)
    assert "parts" not in ops.__all__


def test_attrs_follow_the_inputs_with_their_defaults(ops):
    parameters = inspect.signature(ops.settings).parameters.values()
    assert [(p.name, p.default) for p in parameters][2:] == [
        *(("min", 2), ("flip", False), ("cap", None), ("mode", "no"), ("out", None))
    ]
    x = np.float32([1, 5])
    # In float32, `tiny` would be 0.
    np.testing.assert_allclose(ops.settings(x, 2), [4, 12], rtol=1e-4)
    result = ops.settings(x, 2, min=2.5, flip=True, cap=9, mode="on")
    np.testing.assert_allclose(result, [9, 7.5], rtol=1e-4)
    assert result.dtype == np.float32
    with pytest.raises(ValueError, match="mode must be one of"):
        ops.settings(x, 2, mode="off")
    with pytest.raises(TypeError, match="n must be an integer"):
        ops.settings(x, 2.5)


def test_requirements_hold_through_calls(ops):
    for call in (lambda: ops.settings(X, 0), lambda: ops.uses_settings(X, 1)):
        with pytest.raises(ValueError, match="n must be positive"):
            call()


def test_attrs_can_be_dtypes_and_shapes(ops):
    np.testing.assert_array_equal(ops.converted(X), np.float32(X).reshape(2, 6), strict=True)


def test_dtypes_say_what_is_computed_in(ops):
    large = np.array([2**31 + 1])
    assert ops.counted(large, large).tolist() == [(2**31 + 1) ** 2 + 1]
    value, pullback = ops.modulus_squared.vjp(np.array([3 + 4j]))
    assert (value.tolist(), pullback(np.ones(1))[0].tolist()) == ([25], [6 + 8j])
    with pytest.raises(TypeError, match="complex128"):
        ops.affine(X * 1j)


def test_written_and_derived_gradients_mix(ops):
    assert_gradients(ops.polar, lambda r, t: (r * np.cos(t), r * np.sin(t)), X, Y[0])


def test_a_call_brings_its_gradient_and_a_branch_not_taken_brings_none(ops):
    value, pullback = ops.uses_quantise.vjp(np.array([-1.2, 0, 4]))
    assert (value.tolist(), pullback(np.ones(3))[0].tolist()) == ([-3, 0, 14], [3, 3, 3.25])


def test_formulas_run_along_the_axis(ops):
    def expected(x, weight, start, axis):
        return start + (weight * np.arange(3)) @ x / 3, x - x.max(0)

    assert_values(ops.ramp_mean, expected, X, Y[:, 0].copy(), Y[0], axis=0)
    assert ops.ramp_mean(X, Y[:, 0].copy(), Y[0], axis=0, keepdims=True)[0].shape == (1, 4)


def test_a_call_with_its_own_axis_has_numpys_shapes(ops):
    assert_values(ops.own_axis, lambda x: x / x.sum(0) + 12 + 2 * 4, X)


def test_variadic_inputs_and_declared_shapes(ops):
    matrix = np.vstack([X.T, Y.T])
    product = np.hstack([X, Y]) @ matrix
    np.testing.assert_allclose(ops.joined([X, Y], matrix), product[:, :1] * product[:, 2:] + 8)
    with pytest.raises(ValueError, match=r"matrix has shape \(3, 4\), but must be \[K, 3\]"):
        ops.joined([X, Y], X)


def test_a_packages_op_hides_a_standard_one_only_by_name():
    ops = package_of("""
    add: {inputs: [a, b], forward: a - b}
    exp: {inputs: [x], forward: 2 * x}
    size: {inputs: [x], forward: x + 1}
    f: {inputs: [x], forward: 'add(exp(x), 1) + softplus(x) + size(x)'}
    """)
    assert_gradients(ops.f, lambda x: 3 * x + np.logaddexp(0, x), X)


def test_docs_keys_reach_the_page_and_internal_ops_get_none():
    files = files_of("""
    helper: {internal: true, inputs: [x], forward: exp(x)}
    grow:
      doc: Grows quickly.
      inputs: [x]
      forward: helper(x)
      examples: [{x: [0], grad: [2], out: [1], gradient: {x: [2]}}]
      see_also: {torch: torch.exp}
      reference: numpy.exp
    """)
    assert "docs/helper.md" not in files
    for text in ("Grows quickly.", "mine.grow(x=[0])", "with grad: [2]", "torch.exp"):
        assert text in files["docs/grow.md"]
