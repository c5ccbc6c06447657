"""A user's package, outside the checkout: its tests pass, and fail where a fault is planted."""

import importlib
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from xml.etree import ElementTree

import numpy as np
import pytest

import opsmith
from opsmith.codegen import build, cli
from opsmith.codegen.function import standard_library
from opsmith.codegen.testing_plan import plan_for, standard_plan

DEFINITIONS = """\
bent:
  inputs: [x]
  forward: x * x + x

twice_bent:
  inputs: [x]
  forward: 2 * bent(x)

my_tanh:
  inputs: [x]
  dtypes: [float, complex]
  forward: tanh(x)
  gradient:
    x: grad * conj(1 - out * out)
  reference: numpy.tanh

quantise:
  inputs: [x]
  attrs: {step: 0.5}
  forward: step * round(x / step)
  gradient:
    x: grad
  surrogate: The gradient passes straight through the rounding.
  examples:
    - {x: [0.3, -1.1], out: [0.5, -1], gradient: {x: [1, 1]}}

nowhere:
  inputs: [x]
  forward: log(-1 - x * x)
"""
# The op, a function in its module, a pattern there, and what replaces that.
FAULTS = {
    "value": ("my_tanh", "forward", r"tanh\(x\)", "tanh(1.001 * x)"),
    "gradient": ("my_tanh", "backward", r"out \* out", "out"),
    "conjugate": ("my_tanh", "backward", r"conj\(", "("),
    "tangent": ("my_tanh", "tangent", r"out \* out", "out"),
    "rule": ("my_tanh", "gradient_of_x", r"ops.multiply\(out, out\)", "out"),
    "surrogate": ("quantise", "backward", "return .*", "return 2 * grad"),
}


def generate(folder):
    arguments = [folder / "ops.yaml", "--out", folder / "out", "--package", "mine"]
    assert cli.main(["generate", *map(str, arguments)]) == 0


def plant(folder, op, function, pattern, replacement):
    path = folder / "mine" / f"_op_{op}.py"
    before, after = path.read_text().split(f"def {function}(", 1)
    body, rest = after.split("\n\n\n", 1)
    body, count = re.subn(pattern, replacement, body, count=1)
    assert count
    path.write_text(f"{before}def {function}({body}\n\n\n{rest}")
    return folder / "tests" / f"test_{op}.py"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    (folder / "ops.yaml").write_text(DEFINITIONS)
    generate(folder)
    return folder


@pytest.fixture(scope="module")
def outcomes(folder):
    """By folder and op, each CPU test's failure message or None. One process compiles them all."""
    paths = [folder / "out" / "tests"]
    for name, fault in FAULTS.items():
        paths.append(plant(shutil.copytree(folder / "out", folder / name), *fault))
    options = ["--import-mode=importlib", "--junitxml=report.xml", "--tb=no", "-k", "not cuda"]
    environment = {"OPSMITH_TEST_ALL_DTYPES": "0", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", *options, *paths]
    subprocess.run(command, cwd=folder, env=os.environ | environment, check=False)
    found = defaultdict(dict)
    for test in ElementTree.parse(folder / "report.xml").iter("testcase"):
        place, _, module = test.get("classname").split(".")
        name = test.get("name").removeprefix("test_").replace("cpu-", "")
        found[place, module.removeprefix("test_")][name] = (
            test[0].get("message") if len(test) else None
        )
    return found


def failed(results):
    return {name for name, message in results.items() if message}


def test_a_three_line_op_is_tested_and_documented(folder, outcomes):
    checks = ["pullback[0-float64]", "forward_mode[0-float64]", "second_order[0-float64]"]
    for op in ("bent", "twice_bent"):
        assert outcomes["out", op] == dict.fromkeys([*checks, "dtype[0-float32]"])
    assert "x * x + x" in (folder / "out" / "docs" / "bent.md").read_text()


def test_an_edit_to_an_op_or_to_one_that_it_calls_changes_the_next_result(tmp_path, monkeypatch):
    def result(text):
        (tmp_path / "ops.yaml").write_text(text)
        generate(tmp_path)
        monkeypatch.syspath_prepend(tmp_path / "out")
        value, pullback = importlib.import_module("mine").twice_bent.vjp(np.full(2, 3.0))
        (gradient,) = pullback(np.ones(2))
        for name in [name for name in sys.modules if name.partition(".")[0] == "mine"]:
            del sys.modules[name]
        return value[0], gradient[0]

    text = DEFINITIONS[: DEFINITIONS.index("my_tanh")]
    assert result(text) == (24, 14)
    assert result(text.replace("2 * bent", "3 * bent")) == (36, 21)
    assert result(text.replace("+ x", "- x")) == (12, 10)


def test_sound_kernels_pass(outcomes):
    assert len(outcomes["out", "my_tanh"]) == 10
    assert not failed(outcomes["out", "my_tanh"])


@pytest.mark.parametrize(
    ("fault", "tests"),
    [
        ("value", {"reference[float64]", "reference[complex128]"}),
        ("gradient", {"pullback[0-float64]", "pullback[0-complex128]"}),
        ("conjugate", {"pullback[0-complex128]"}),
        ("tangent", {"forward_mode[0-float64]", "forward_mode[0-complex128]"}),
        ("rule", {"second_order[0-float64]", "second_order[0-complex128]"}),
        ("surrogate", {"example[example0]", "transpose[0-float64]"}),
    ],
)
def test_a_planted_fault_fails(outcomes, fault, tests):
    results = outcomes[fault, FAULTS[fault][0]]
    assert tests <= failed(results)
    assert all(results[name].startswith("AssertionError") for name in tests)


def test_a_failure_gives_the_point_and_both_values(outcomes):
    message = outcomes["gradient", "my_tanh"]["pullback[0-float64]"]
    x, claimed, numerical = map(float, re.findall(r"-?\d+\.\d\d+(?:e-\d+)?", message))
    assert (claimed, numerical) == pytest.approx((1 - np.tanh(x), np.cosh(x) ** -2))


def test_a_straight_through_quantiser(folder, outcomes):
    results = outcomes["out", "quantise"]
    assert {name.partition("[")[0] for name in results} == {"example", "transpose", "dtype"}
    assert not failed(results)
    quantise = opsmith.load(folder / "ops.yaml").quantise
    values, pullback = quantise.vjp(np.array([0.3, -1.1]))
    assert (values.tolist(), pullback(np.array([2.0, 3.0]))[0].tolist()) == ([0.5, -1], [2, 3])


def test_an_op_that_cannot_be_sampled_does_not_pass_untested(outcomes):
    assert "`domain`" in outcomes["out", "nowhere"]["can_be_sampled"]


def test_every_standard_op_is_sampled_and_checked_to_second_order():
    for function in standard_library().functions():
        plan = standard_plan(function.name)
        assert plan.cases, function
        assert plan.order == 2 * (plan.has_gradient and not function.has_surrogate), function


@pytest.mark.parametrize(
    ("forward", "gradient", "order"),
    [
        ("x * held(x)", "", 0),
        ("x if held(x) > 0 else -x", "", 2),
        ("x * size(held(x), 0)", "", 2),
        ("x * held(x)", "2 * x * grad", 2),
        ("x * x", "2 * held(x) * grad", 1),
    ],
)
def test_differences_judge_only_what_is_a_derivative(tmp_path, forward, gradient, order):
    (tmp_path / "ops.yaml").write_text(
        "held: {inputs: {x: {differentiable: false}}, forward: x}\n"
        f"f:\n  inputs: [x]\n  forward: {forward}\n"
        + f"  gradient:\n    x: {gradient}\n"
        * bool(gradient)
    )
    view, _ = build.compile_ops([tmp_path])
    assert plan_for(view.function).order == order


def test_sampled_ids_are_sorted_or_negative_only_where_the_op_allows():
    def ids(op, place=1):
        return [inputs[place].ravel().tolist() for inputs, _ in standard_plan(op).calls()]

    assert all(each == sorted(each) and each[0] >= 0 for each in ids("segment_sum"))
    assert any(each != sorted(each) for each in ids("sparse_segment_sum"))
    assert any(min(each) < 0 for each in ids("unsorted_segment_prod"))


def test_generated_tests_hold_no_computed_digits(tmp_path):
    """Those could differ from one machine to the next."""
    (tmp_path / "ops.yaml").write_text(
        "f: {inputs: [x], attrs: {k: 0.1}, forward: k * sqrt(1 - (x - 50000.1) ** 2 / 1e5),\n"
        "    examples: [{x: 50000.1, out: 0.1}]}"
    )
    text = build.generate([tmp_path], "mine")["tests/test_f.py"]
    assert "Uniform((5, 11), 49500.1, 50500.1)" in text
    assert not re.search(r"\d{7}", text)
