"""An author's names never collide with Python's, the standard ops' or the generator's own."""

import numpy as np
import pytest
from authoring import assert_gradients, files_of, mistakes_in, package_of

WORDS = """
    self cls op ops own np cpu cuda host library range float complex tuple sum exp times_slope
    Any inf pi grad gradient frame tile row vector number words forward backward_1 settings
    stretch_1 length position total total_2 term carry setting values indices fill _private
    call _call ndarray _ndarray _self primals tangents rarely Halves half_backward is_needed
"""
NAMES = WORDS.split()
X = np.random.default_rng(3).uniform(0.5, 1.5, (3, 4))
IDS = np.array([1, 0, 1])
# Each kind of op: further inputs and attrs, its formula around a value `{}`, and that in NumPy.
KINDS = {
    "axis": (
        "",
        "axis: -1,",
        "exp({0}) / sum({0}) * length()",
        lambda v: np.exp(v) / v.mean(-1)[:, None],
    ),
    "segment": (
        "ids: {dtype: index},",
        "",
        "unsorted_segment_sum(exp({0}) * gather(x, ids), ids, 2)",
        lambda v, x: np.eye(2)[IDS].T @ (np.exp(v) * x[IDS]),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("turn", range(3))
def test_inputs_attrs_and_lets_can_have_any_name(kind, turn):
    """Each name takes each of the three roles in turn, with a weight that tells it apart."""
    inputs, attrs, lets = (NAMES[(turn + role) % 3 :: 3] for role in range(3))
    weights = {name: (place + 1) / 1000 for place, name in enumerate(NAMES)}
    more_inputs, more_attrs, formula, in_numpy = KINDS[kind]
    op = package_of(f"""
    f:
      inputs: {{x: {{}}, {more_inputs} {", ".join(f"{name}: {{}}" for name in inputs)}}}
      attrs: {{{more_attrs} {", ".join(f"{name}: 7" for name in attrs)}}}
      let: {{{", ".join(f"{name}: x + {weights[name]}" for name in lets)}}}
      forward: {formula.format("(" + " + ".join(f"{w} * {n}" for n, w in weights.items()) + ")")}
    """).f
    extra = [IDS] * (kind == "segment")

    def expected(x, *arrays, **settings):
        named = dict(zip(inputs, arrays[len(extra) :], strict=True)) | settings
        value = sum(w * named.get(name, x + w) for name, w in weights.items())
        return in_numpy(value, *[x] * len(extra))

    settings = dict.fromkeys(attrs, 2.0)
    result, pullback = op.vjp(X, *extra, **dict.fromkeys(inputs, X), **settings)
    np.testing.assert_allclose(result, expected(X, *extra, *[X] * len(inputs), **settings))
    gradients = pullback(X[: len(result)])[1 + len(extra) :]
    for name, gradient in zip(inputs, gradients, strict=True):
        np.testing.assert_allclose(gradient / weights[name], gradients[0] / weights[inputs[0]])


def test_outputs_can_have_any_name():
    outputs = ", ".join(f"{name}: {place + 1} * x" for place, name in enumerate(["out", *NAMES]))
    op = package_of(f"f: {{inputs: [x], forward: {{{outputs}}}}}").f
    assert_gradients(op, lambda x: tuple((n + 1) * x for n in range(len(NAMES) + 1)), X)


def test_ops_can_have_any_name():
    names = [*NAMES, "out", "signature", "index", "fused", "composite", "_1", "größe", "test"]
    calls = " + ".join(f"{name}(x)" for name in names)
    ops = package_of(
        "".join(f"{name}: {{inputs: [x], forward: 2 * x}}\n" for name in names)
        + f"together: {{inputs: [x], forward: {calls}}}"
    )
    assert [getattr(ops, name).__name__ for name in names] == names
    np.testing.assert_allclose(ops.together(X), 2 * len(names) * X)


def test_inputs_can_be_named_like_the_attrs_that_mean_something():
    ops = package_of("""
    rotate:
      inputs: [axis, keepdims, check, primals]
      let: {out: axis * keepdims, wrt: check - primals}
      forward: out * wrt
    between_calls:
      inputs: [axis, keepdims, check]
      attrs: {dtype: 2}
      forward: exp(axis * keepdims + check * dtype) @ matrix_transpose(axis)
    """)
    assert_gradients(ops.rotate, lambda a, k, c, p: a * k * (c - p), X, X + 1, X * 3, X / 2)
    np.testing.assert_allclose(ops.between_calls(X, X, X), np.exp(X * X + 2 * X) @ X.T)


def test_attrs_can_be_named_like_the_arguments_of_jvp():
    op = package_of("f: {inputs: [x], attrs: {primals: 2, tangents: 3}, forward: x * tangents}").f
    np.testing.assert_array_equal(op.jvp((X,), (X + 1,), tangents=4), [4 * X, 4 * (X + 1)])


def test_names_are_read_as_python_reads_them():
    micro, mu = "\u00b5", "\u03bc"
    definition = "f: {inputs: [N], forward: N * N, gradient: {N: 2 * N * grad}, examples: {N: 1}}"
    assert f"{mu}: ArrayLike" in files_of(definition.replace("N", micro))["mine/_op_f.py"]


@pytest.mark.parametrize("name", ["out", "wrt", "borrow", "lambda", "None", "__x"])
def test_a_name_that_no_signature_could_have_is_refused(name):
    assert mistakes_in(f"f: {{inputs: [x, {name}], forward: x}}")[0][:2] == (1, 17)
