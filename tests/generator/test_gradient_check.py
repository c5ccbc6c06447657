"""The build's comparison of written gradients with finite differences."""

import contextlib
import math
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from opsmith.codegen import build, cli, gradient_check, loader
from opsmith.codegen.errors import DefinitionError, Report
from opsmith.codegen.function import Library, standard_folder, standard_library
from opsmith.codegen.interpreter import Run
from opsmith.testing.cases import matches_example

WRONG_TANH = """\
my_tanh:
  inputs: [x]
  forward: tanh(x)
  gradient:
    x: grad * (1 - out)
"""
NUMBER = r"(-?[\d.]+(?:e-?\d+)?)"


def mistakes(folder, text):
    (folder / "ops.yaml").write_text(text)
    try:
        build.compile_ops([folder / "ops.yaml"])
    except DefinitionError as error:
        return [str(mistake) for mistake in error.mistakes]
    return []


def define(inputs, forward, name, gradient, more=""):
    return (
        f"f:\n  inputs: {inputs}\n  forward: {forward}\n"
        f"  gradient:\n    {name}: {gradient}\n  {more}\n"
    )


def assert_shows_wrong_tanh(message):
    x, claimed, numerical = (
        float(re.search(f"{before} {NUMBER}", message)[1])
        for before in ("at x =", "the gradient", "finite differences give")
    )
    assert claimed == pytest.approx(1 - math.tanh(x), rel=1e-6)
    assert numerical == pytest.approx(1 / math.cosh(x) ** 2, rel=1e-6)


def test_a_wrong_tanh_stops_the_build_and_says_why(tmp_path, capsys):
    path, out = tmp_path / "ops.yaml", tmp_path / "out"
    path.write_text(WRONG_TANH)
    assert cli.main(["generate", str(path), "--out", str(out), "--package", "mine"]) == 1
    message = capsys.readouterr().err
    assert message.startswith(f"{path}:5:8: the gradient of `my_tanh` for `x` is not")
    assert "x: grad * (1 - out)" in message
    assert_shows_wrong_tanh(message)
    assert not out.exists()
    derived = re.search("the derived formula: (.*)", message)[1]
    assert mistakes(tmp_path, WRONG_TANH.replace("grad * (1 - out)", derived)) == []


def test_the_standard_tanh_is_checked_too(tmp_path):
    shutil.copytree(standard_folder(), tmp_path / "opdefs")
    formula = standard_library().definitions["tanh"].gradient["x"]
    path = tmp_path / "opdefs" / "hyperbolic.yaml"
    lines = path.read_text().splitlines()
    lines[formula.location.line - 1] = "    x: grad * conj(1 - out)"
    path.write_text("\n".join(lines))
    report = Report()
    library = Library(loader.load([path.parent], report), None, report)
    gradient_check.check(library.find("tanh"), report)
    (message,) = map(str, report.mistakes)
    assert message.startswith(f"{path}:{formula.location.line}:8: the gradient of `tanh` for `x`")
    assert_shows_wrong_tanh(message)


NEIGHBOURS = (
    "{table: {shape: [N, D]}, w: {shape: [E]}, "
    "source: {dtype: index, shape: [E]}, target: {dtype: index, shape: [E]}}"
)
RIGHT = {
    "tiny": ("[x]", "1e-20 * x * x", "x", "2e-20 * x * grad"),
    "huge": ("[x]", "exp(exp(x))", "x", "grad * out * exp(x)"),
    "offset": ("[x]", "1e6 + x * x", "x", "2 * x * grad"),
    "fast": ("[x]", "sin(100 * x)", "x", "100 * cos(100 * x) * grad"),
    "saturating": ("[x]", "log(1 + exp(20 * x))", "x", "20 * sigmoid(20 * x) * grad"),
    "cancelling": ("[x]", "tanh(5 * x)", "x", "5 * (1 - out * out) * grad"),
    "jumps": ("[x]", "remainder(50 * x, 1)", "x", "50 * grad"),
    "kinks": ("[a, b]", "maximum(a, b) * a", "a", "grad * (2 * a if a > b else b)"),
    "poles": ("[x]", "lgamma(x)", "x", "grad * digamma(x)"),
    "far from 0": ("[x]", "sqrt(-x - 20)", "x", "-grad / (2 * out)"),
    "two ranges": ("[x, y]", "log(x) + sqrt(1 - y * y)", "y", "-grad * y / sqrt(1 - y * y)"),
    "narrow domain": ("{x: {domain: [1e-9, 1e-6]}}", "log(x)", "x", "grad / x"),
    "open domain": ("{x: {domain: [0, inf]}}", "sqrt(x)", "x", "grad / (2 * out)"),
    "cast": ("[x]", "cast(x, float32) ** 2", "x", "2 * x * grad"),
    "flags": ("{c: {dtype: bool}, x: {}}", "x * x if c else x", "x", "grad * (2 * x if c else 1)"),
    "complex": ("[z]", "real(z * conj(z))", "z", "2 * grad * z", "dtypes: [complex]"),
    "required attr": (
        *("[x]", "x * bits", "x", "grad * bits"),
        "attrs: {bits: {type: int}}\n  require: {bits >= 8: too few}",
    ),
    "axis": ("[x]", "exp(mean(log(x)))", "x", "grad * out / x / length()", "attrs: {axis: -1}"),
    "scan": ("[x]", "cumsum(x * x)", "x", "2 * x * cumsum(grad, reverse=true)", "attrs: {axis: 0}"),
    "matrices": ("[x, w]", "tanh(x @ w)", "x", "(grad * (1 - out * out)) @ matrix_transpose(w)"),
    "segments": (
        *(NEIGHBOURS, "unsorted_segment_sum(gather(table, source) * w[:, None], target, n)"),
        *("w", "sum(gather(table, source) * gather(grad, target), axis=1)"),
        "attrs: {n: {type: int}}",
    ),
}


@pytest.mark.parametrize("kind", RIGHT)
def test_a_right_gradient_passes_and_one_a_thousandth_off_does_not(tmp_path, kind):
    inputs, forward, name, gradient, *more = RIGHT[kind]
    assert mistakes(tmp_path, define(*RIGHT[kind])) == []
    (message,) = mistakes(tmp_path, define(inputs, forward, name, f"1.001 * ({gradient})", *more))
    assert f"the gradient of `f` for `{name}` is not the derivative" in message


# Each is right on the first call that one would try.
HIDDEN = {
    "for negative x": ("[x]", "abs(x)", "x", "grad"),
    "in the tail": ("[x]", "minimum(x, 6)", "x", "grad"),
    "on a far branch": ("[x]", "x * x if x > 20 else x", "x", "grad * (x if x > 20 else 1)"),
    "not finite": ("[x]", "x * x", "x", "2 * grad * sqrt(x) ** 2"),
    "without conj": ("[z]", "z * z", "z", "2 * z * grad", "dtypes: [float, complex]"),
    "without an attr": ("[x]", "k * x", "x", "grad", "attrs: {k: 1.0}"),
    "without a flag": ("[x]", "-x if flip else x", "x", "grad", "attrs: {flip: false}"),
    "in one mode": (
        *("[x]", "x if mode == 'a' else -x", "x", "grad"),
        "attrs: {mode: {type: [a, b], default: a}}",
    ),
    "without the sum": ("[x]", "softmax(x)", "x", "grad * out * (1 - out)", "attrs: {axis: -1}"),
    "for the second output": ("[x]", "{a: x, b: 2 * x}", "x", "grad_a + grad_b"),
}


@pytest.mark.parametrize("kind", HIDDEN)
def test_a_gradient_that_is_only_sometimes_wrong_is_found(tmp_path, kind):
    (message,) = mistakes(tmp_path, define(*HIDDEN[kind]))
    assert "is not the derivative" in message


def test_every_wrong_gradient_is_reported_in_one_run(tmp_path):
    both = define("[a, b]", "a * b", "a", "grad * a\n    b: grad * b")
    found = mistakes(tmp_path, WRONG_TANH + both)
    assert [re.search("of `(.*)` for `(.)`", message).groups() for message in found] == [
        ("my_tanh", "x"),
        ("f", "a"),
        ("f", "b"),
    ]


@pytest.mark.parametrize(
    ("inputs", "forward"), [("[x]", "log(-1 - x * x)"), ("[x]", "remainder(1e13 * x, 1)")]
)
def test_a_gradient_with_no_point_to_check_at_is_refused(tmp_path, inputs, forward):
    (message,) = mistakes(tmp_path, define(inputs, forward, "x", "grad"))
    assert "cannot be checked" in message and "`domain`" in message


def test_a_surrogate_and_its_callers_answer_to_their_examples(tmp_path):
    straight = define("[x]", "round(x)", "x", "grad")
    assert "say why with `surrogate`" in mistakes(tmp_path, straight)[0]
    text = straight + (
        "  surrogate: Straight through.\n  examples: [{x: 0.3, gradient: {x: 1}}]\n"
        "g: {inputs: [x], forward: 2 * f(x), gradient: {x: 2 * grad},\n"
        "    examples: [{x: 0.3, gradient: {x: 2}}]}\n"
    )
    assert mistakes(tmp_path, text) == []
    (message,) = mistakes(tmp_path, text.replace("2 * grad", "3 * grad"))
    assert "ops.yaml:10:" in message and "the gradient 2, but the formula in `g` gives 3" in message


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        "f: {inputs: {x: {shape: [N]}}, attrs: {n: {type: int, default: null}}, forward: n}",
        define("[z]", "z if z else 0", "z", "grad", "dtypes: [complex]"),
        define("[x]", "sum(x, axis=0)", "x", "grad / (x - x)", "dtypes: [int]"),
    ],
)
def test_odd_ops_bring_no_traceback_or_warning_from_numpy(tmp_path, text):
    (tmp_path / "ops.yaml").write_text(text)
    with contextlib.suppress(DefinitionError):
        build.generate([tmp_path], "mine")


def test_a_build_compiles_nothing_and_checks_only_its_own_ops(tmp_path):
    (tmp_path / "ops.yaml").write_text(
        define(
            *("{x: {}, ids: {dtype: index}}", "segment_sum(erf(x), ids)"),
            *("x", "gather(grad, ids) * 2 / sqrt(pi) * exp(-x * x)"),
        )
    )
    code = """if True:
        import pathlib, sys
        from opsmith.codegen import build, sampling
        build.generate([pathlib.Path(sys.argv[1])], "mine")
        print(sampling.cases_for.cache_info().misses, {"numba", "opsmith.ops"} & set(sys.modules))
    """
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert printed == "1 set()\n"


def test_the_interpreter_gives_the_values_of_the_standard_examples():
    wrong = []
    for function in standard_library().functions():
        signature = function.signature
        for example in function.definition.examples:
            inputs = example.arrays(signature)
            run = Run(function, [array.shape for array in inputs], example.attrs)
            outputs = run.outputs(inputs)
            grouped = [outputs] if signature.outputs[0].variadic else outputs
            named = dict(zip(signature.output_names, grouped, strict=True))
            # Its casts keep every digit, and it leaves poles and infinities to the kernels.
            if run.casts or not all(np.isfinite(output).all() for output in outputs):
                continue
            if not all(matches_example(named[k], value) for k, value in example.outputs.items()):
                wrong.append(f"{example.location} {named}")
    assert not wrong, "\n".join(wrong)
