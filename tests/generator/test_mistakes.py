"""Each mistake is reported once, at its place, with what to do; all of them in one run."""

import pytest
from authoring import mistakes_in

from opsmith.codegen import cli

# Each is an op's lines, or a whole file, with a ‸ before each place that must be reported.
OPS = {
    "‸forwrd: x": "did you mean `forward`",
    "forward: x|‸colour: red": "use one of inputs, attrs",
    "‸atrs: {k: 1}|forward: k * x": "did you mean `attrs`",
    "attrs: {limit: 1}|forward: x / ‸limt": "did you mean `limit`",
    "forward: 1 + ‸sigmod(x)": "did you mean `sigmoid`",
    "forward: ‸clamp(x, 0, 1)": "did you mean `clip`",
    "forward: x * ‸exp": "call it",
    "forward: ‸exp(x, x)": "too many arguments for `exp(x)`",
    "forward: ‸maximum(x)": "`x2` is missing",
    "forward: ‸clip(x, mn=0)": "did you mean `min`",
    "forward: ‸clip(x, 0, min=1)": "twice",
    "forward: ‸clip(x, x)": "cannot depend on an input",
    "forward: ‸max(x, 0)": "maximum(a, b)",
    "forward: (x + 1) ‸^ 2": "write `**`",
    "forward: (x > 0) ‸& (x < 1)": "write `and`",
    "attrs: {k: 1}|forward: x + (‸k or 0.5)": "`a if c else b`",
    "attrs: {k: 1}|forward: x + ‸k[0]": "is one number",
    "attrs: {k: 1}|forward: ‸cast(x, k)": "cannot be a number",
    "attrs: {k: {type: [int8, byte4]}}|forward: ‸cast(x, k)": "not 'byte4'",
    "forward: x + ‸size(None)": "takes an array",
    "let: {a: ‸grad * 2}|forward: x": "under `gradient`",
    "forward: ‸np.tanh(x)": "`tanh(x)`",
    "forward: ‸x.T": "`matrix_transpose(x)`",
    "forward: ‸2(x + 1)": "write `*`",
    "forward: x‸) + (x": "brackets do not pair up",
    "forward: x + ‸/ 2": "not a Python expression",
    "forward: ‸__import__('os')": "unknown op",
    "forward: exp(‸[y for y in x])": "cannot use this piece of Python",
    "forward: >|  x +|  2 * ‸y": "unknown name `y`",
    "forward: 'x|  + ‸y'": "unknown name `y`",
    "let: {é: x}|forward: é + é + ‸y": "unknown name `y`",
    "forward:‸": "is missing",
    "forward: ‸x, x": "several outputs",
    "forward: ‸moments(x)": "pick one",
    "forward: ‸moments(x)[2]": "from 0 to 1",
    "forward: ‸split(x, 2)": "not a list",
    "forward: ‸x * shape(x)": "not a tuple",
    "forward: ‸concat(x)": "takes a list",
    "forward: ‸x[x > 0]": "integer index",
    "forward: ‸x[0.5:]": "must be an integer",
    "forward: x / ‸length()": "needs an `axis` attr",
    "forward: ‸f(x)": "(f -> f)",
    "dtypes: [complex]|forward: ‸floor(x)": "takes no complex",
    "dtypes: [‸float32]|forward: x": "did you mean `float`",
    "forward: x|‸forward: 2 * x": "already on line 3",
    "let: {a: ‸b, b: x}|forward: a": "reorder",
    "let: {‸x: 2}|forward: x": "already named on line 2",
    "let: {‸a-b: x}|forward: x": "not a Python identifier",
    "let:|  a, b, c: ‸moments(x)|forward: a": "2 values for 3 names",
    "attrs: {‸class: 1}|forward: x": "`class_`",
    "attrs: {‸out: 1}|forward: x * out": "reserved",
    "attrs: {k: ‸fast}|forward: x * k": "list the choices",
    "attrs: {k: {type: int, default: ‸1.5}}|forward: x": "must be an integer",
    "attrs: {k: {type: ‸integer}}|forward: x": "did you mean `int",
    "attrs: {k: {type: [aa, bb]}}|forward: x * (‸k == 'ab')": "never 'ab'",
    "attrs: ‸[k]|forward: x * k": "`name: default`",
    "require: {‸x > 0: no}|forward: x": "not on values",
    "forward: x|gradient: {‸y: grad}": "not an input",
    "forward: x|gradient: ‸grad": "`x: formula`",
    "forward: exp(x)|gradient: {x: ‸out}": "linear in `grad`",
    "forward: x|gradient: {x: ‸grad * grad}": "linear in `grad`",
    "forward: x|gradient: {x: ‸grad + 1}": "linear in `grad`",
    "forward: x|gradient: {x: ‸relu(grad)}": "linear in `grad`",
    "forward: x|gradient: {x: ‸x / grad}": "linear in `grad`",
    "forward: {a: x, b: -x}|gradient: {x: ‸grad}": "`grad_a` or `grad_b`",
    "forward: tanh(x)|gradient: {x: ‸grad * (1 - out)}": "gradient",
    "attrs: {‸grad: 1}|forward: x|gradient: {x: grad}": "cotangent",
    "forward: x|gradient: {x: ‸where(x > 0, grad, 0)}": "at its commas",
    "forward: x|examples: [{x: 1, ‸ot: 1}]": "did you mean `out`",
    "forward: x|examples: [‸{out: 1}]": "needs a value for `x`",
    "forward: x|examples: [{x: ‸[[1], [2, 3]]}]": "differ in shape",
    "forward: x|reference: ‸os.system": "numpy.exp",
    "forward: x|see_also: {‸pytorch: a}": "did you mean `torch`",
    "forward: x|doc: Note‸: a colon": "quote text",
    "forward: ‸*x": "quote text that starts with `*`",
}
FILES = {
    "‸f: {forward: x}": "has no `inputs`",
    "‸f: {inputs: [x]}": "has no `forward`",
    "‸f: {inputs: [x], primitive: true}": "no backend implements",
    "‸f: {inputs: {x: {per_row: true}}, forward: x}": "need an `axis`",
    "f: {inputs: ‸[], forward: 1}": "at least one input",
    "f: {inputs: [x, ‸x], forward: x}": "already named",
    "f: {inputs: [‸2x], forward: 1}": "not a Python identifier",
    "f: {inputs: {x: {domain: ‸[1, 0]}}, forward: x}": "low below high",
    "f: {inputs: {x: {dtype: ‸indx}}, forward: x}": "did you mean `index`",
    "f: {inputs: {i: {dtype: index}}, forward: i, gradient: {‸i: grad}}": "gets no gradient",
    "‸my-op: {inputs: [x], forward: x}": "not a Python identifier",
    "f: {inputs: [x], forward: x}\n---\n‸F: {inputs: [x], forward: x}": "ignore case",
    "f: {inputs: [x], forward: g(x)}\ng: {inputs: [x], forward: ‸f(x)}": "(f -> g -> f)",
    "exp: {inputs: [x], forward: ‸exp(x)}": "hides the standard one",
    "inputs: [x]\n‸forward: x": "indent an op's keys",
    "‸- f": "must be a mapping",
    "f:\n  inputs: ‸[x\n  forward: x": "close each bracket",
    "f:\n‸\tinputs: [x]\n\tforward: x": "a tab",
    "f:\n  inputs: [x]\n‸\tforward: x": "a tab",
}


def unmarked(text):
    """The text without its marks, and the line and column of each."""
    places = [
        (number, len("".join(line.split("‸")[:mark])) + 1)
        for number, line in enumerate(text.split("\n"), 1)
        for mark in range(1, line.count("‸") + 1)
    ]
    return text.replace("‸", ""), places


@pytest.mark.parametrize("case", [*OPS, *FILES])
def test_a_mistake_is_reported_once_at_its_place(case):
    whole = case if case in FILES else f"f:|inputs: [x]|{case}".replace("|", "\n  ")
    text, places = unmarked(whole)
    found = mistakes_in(text)
    assert [mistake[:2] for mistake in found] == places, found
    assert (OPS | FILES)[case] in found[0][2]


def test_no_mistake_hides_another():
    text, places = unmarked("""\
first:
  inputs: {x: {}, w: {domain: ‸[1]}}
  attrs: {k: ‸[0.5]}
  let:
    a: ‸expp(‸y) ‸^ 2
    b: a * k * w + ‸z
  forward: b + ‸sin(x, x)
  gradient:
    x: grad * ‸slope
    ‸v: grad
  ‸docs: Hello.
broken_yaml:
  inputs: ‸[x
  forward: x
caller:
  inputs: [x]
  forward: first(x) + broken_yaml(x) + cut(x) + ‸missing(x)
cut: {inputs: [x], forward: ‸clip(x, 0, 1)}
nonlinear:
  inputs: [a, b]
  forward: a * b
  gradient: {a: ‸b, b: ‸grad ** 2}
wrong:
  inputs: [x]
  forward: x * x
  gradient: {x: ‸grad * x}
  see_also: ‸torch
""")
    assert [mistake[:2] for mistake in mistakes_in(text)] == places


def test_the_command_shows_each_line_and_writes_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.yaml").write_text("f:\n  inputs: [x]\n  forward: x ^ 2\n")
    (tmp_path / "b.yml").write_text("f: {inputs: [x], forward: x}\n")
    (tmp_path / "empty").mkdir()
    arguments = ["a.yaml", "b.yml", "c.yaml", "empty", "--out", "out", "--package", "mine"]
    assert cli.main(["generate", *arguments]) == 1
    assert capsys.readouterr().err.splitlines() == [
        "a.yaml:3:14: `^` is not a power; write `**`",
        "      forward: x ^ 2",
        "                 ^",
        "",
        "b.yml:1:1: duplicate op: `f` is already defined at a.yaml:1:1; rename one",
        "    f: {inputs: [x], forward: x}",
        "    ^",
        "",
        "c.yaml:1:1: cannot read the file: No such file or directory",
        "",
        "empty:1:1: this folder has no .yaml or .yml file; name another",
        "",
        "4 mistakes; nothing was written",
    ]
    assert not (tmp_path / "out").exists()
