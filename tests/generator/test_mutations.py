"""Damaged definitions give located messages or a sound package, and never anything else."""

import os
import random
import re

import numpy as np
import pytest
from authoring import mistakes_in

import opsmith
from opsmith.codegen import build, sampling
from opsmith.codegen.errors import DefinitionError
from opsmith.codegen.interpreter import Run
from opsmith.testing.coverage import doubles_of

COUNT = int(os.environ.get("OPSMITH_TEST_MUTATIONS", "200"))
BATCH = 100
SEEDS = [
    """\
squash:
  doc: Squashes x.
  inputs:
    x: {domain: [-5, 5]}
  attrs: {limit: 1.0, mode: {type: [soft, hard], default: soft}}
  require:
    limit > 0: limit must be positive
  let:
    u: x / limit
  forward: limit * tanh(u) if mode == "soft" else clip(x, -limit, limit)
  gradient:
    x: grad / cosh(u) ** 2 if mode == "soft" else grad * (abs(u) <= 1)
  examples:
    - {x: [0, 100], limit: 2, out: [0, 2], gradient: {x: [1, 0]}}
  see_also: {torch: torch.tanh}
""",
    """\
half: &half
  inputs: [x, y]
  dtypes: [float, complex]
  forward: x * y / 2
scaled:
  inputs:
    x: {}
    weight: {along_axis: true, default: 1}
    label: {dtype: index, per_row: true}
  attrs: {axis: -1, eps: 1e-6}
  let:
    centre, spread: moments(x)
  forward:
    a: half(x - centre, weight) * rsqrt(spread + eps)
    b: take_along_axis(cumsum(x), label) / length()
""",
    """\
pool:
  inputs:
    table: {shape: [N, D]}
    weight: {shape: [E], differentiable: false}
    ids: {dtype: index, shape: [E]}
  attrs:
    count: {type: int, default: null}
  forward: >
    unsorted_segment_sum(gather(table, ids) * weight[:, None],
    ids, N if count is None else count)
""",
    """\
turn:
  inputs: [x, w]
  surrogate: Straight through.
  let:
    a, b: split(x, 2, axis=-1)
  forward: concat([b, -a], axis=-1) * w + size(x[..., 1:], -1)
  gradient: {w: grad}
  examples: [{x: [1, 2], w: 1, out: [3, 0]}]
""",
]
WORDS = """
    x w u out grad axis keepdims check None true null inf nan 0 1 -1 2.5 1e999 1j
    99999999999999999999
    'soft' () [] {} ... : , ( ) [ ] { } " ' # * ** / // % @ ^ < == = - ? | > &a *half << !!str
    not and if else is lambda sum max where gather reshape cast shape size rank length position
    moments split concat fft eigh argmax cumsum softmax floor real stop_gradient polygamma
    inputs attrs let forward gradient primitive variadic per_row along_axis shape default dtype
    type int ints bool index complex float32 é \\
"""
FORMULAS = """
    sum(_) sum(_,axis=0) cumsum(_) _[0] _[1:] _[:,None] [_,_] (_,) shape(_) size(_) (_>0) -_ _@_
    moments(_)[1] cast(_,int32) real(fft(_)) gather(_,argmax(_)) reshape(_,-1) position()*_
"""


SCAFFOLD = """\
f:
  inputs: {x: {OPTIONS}, y: {}, i: {dtype: index}, m: {dtype: bool}}
  attrs: {k: 2, n: {type: int, default: null}, s: [1, 2], t: {type: [a, b], default: a}, AXIS}
  dtypes: DTYPES
  let:
    u: >
      HOLE
  forward: >
    HOLE
"""
LEAVES = "x x x x y y i m k n s t 'a' 0 1 -1 0.5 1j inf None True float32 () length() position()"
FORMS = """
    _+_ _-_ _*_ _*_ _/_ _**_ _%_ _//_ _<_ _==_ _@_ (_)and(_) not(_) (_)if(_)else(_) (_)is(None)
    exp(_) abs(_) max(_) mean(_) softmax(_) cumprod(_,reverse=_) var(_,_) clip(_,_) argmax(_)
    cast(_,_) reshape(_,_) concat([_,_]) split(_,_)[0] _[_] _[_:_] size(_,_) rank(_) eigh(_)[1]
    unsorted_segment_sum(_,i,_) segment_max(_,i) take_along_axis(_,_) zeros_like(_) complex(_,_)
    layer_norm(_,_) stop_gradient(_) linear_scan(_,_) segment_count(_,_) polygamma(_,_) irfft(_,_)
"""


def any_formula(chance, depth):
    """Sound as Python, with no regard for types."""
    if chance.random() > depth / 2:
        return chance.choice(LEAVES.split())
    form = chance.choice((FORMS + FORMULAS).split())
    return re.sub(r"\b_\b", lambda _: f"({any_formula(chance, depth - 1)})", form)


def with_any_formulas(chance):
    parts = {
        "OPTIONS": ["", "", "", "shape: [N, ...]", "per_row: true", "along_axis: true"],
        "AXIS": ["", "axis: -1", "axis: null"],
        "DTYPES": ["float", "float", "int", "[bool, int, float, complex]"],
    }
    text = re.sub("|".join(parts), lambda found: chance.choice(parts[found[0]]), SCAFFOLD)
    text = text.replace("HOLE", chance.choice(["x", any_formula(chance, 1)]), 1)
    text += chance.choice(["", "", "  gradient:\n    x: >\n      grad * (HOLE)\n"])
    text = re.sub("HOLE", lambda _: any_formula(chance, chance.choice([1, 2, 2, 3])), text)
    return text.replace("(y)", "(u)", 1)


def mutated(seed):
    chance = random.Random(seed)
    if seed % 2:
        return with_any_formulas(chance)
    text = chance.choice(SEEDS)
    for _ in range(chance.choice([1, 1, 1, 2, 3])):
        kind = chance.choice(["line", "token", "word", "word", "formula", "formula"])
        pieces = text.splitlines(True) if kind == "line" else re.findall(r"\w+|\W", text)
        patterns = {"word": r"\w+", "formula": r"[xuwaby]|grad|limit|weight|table|ids|eps|N"}
        places = [
            n for n, piece in enumerate(pieces) if re.fullmatch(patterns.get(kind, "(?s).*"), piece)
        ]
        place = chance.choice(places)
        old, other, word = pieces[place], chance.choice(pieces), chance.choice(WORDS.split())
        options = {
            "line": ["", old + other, " " + old, old[1:], "\t" + old],
            "token": ["", other, word, old + word],
            "word": [word, pieces[chance.choice(places)]],
            "formula": [chance.choice(FORMULAS.split()).replace("_", old)],
        }
        pieces[place] = chance.choice(options[kind])
        text = "".join(pieces)
    return text


def is_accepted(path):
    try:
        files = build.generate([path], "mine")
    except DefinitionError as error:
        lines = [*path.read_text("utf-8").split("\n"), ""]
        for mistake in error.mistakes:
            place = mistake.location
            assert place.text == lines[place.line - 1] and place.column <= len(place.text) + 1
        return False
    for name, contents in files.items():
        if name.endswith(".py"):
            compile(contents, name, "exec")
    return True


def assert_kernels_match_the_interpreter(path):
    package = opsmith.load(path)
    for view in build.compile_ops([path]):
        for case in sampling.cases_for(view.function)[:1]:
            dtype = next(iter(doubles_of(view.signature.families)), "int64")
            arrays = case.arrays(view.signature, dtype)
            expected = Run(view.function, [a.shape for a in arrays], case.attrs).outputs(arrays)
            op = getattr(package, view.function.name)
            found = op(*view.signature.group(arrays), **case.attrs)
            results = found if isinstance(found, tuple) else (found,)
            for result, wanted in zip(results, expected, strict=True):
                np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("text", SEEDS, ids=range(len(SEEDS)))
def test_the_seeds_are_sound(text):
    assert mistakes_in(text) == []


@pytest.mark.parametrize("first", range(0, COUNT, BATCH))
def test_mutated_definitions(first, tmp_path):
    path, compiled = tmp_path / "ops.yaml", False
    for seed in range(first, first + BATCH):
        path.write_text(mutated(seed), "utf-8")
        try:
            # Compiling takes as long as the rest of the batch, and odd seeds are seldom callable.
            if is_accepted(path) and not compiled and seed % 2 == 0:
                assert_kernels_match_the_interpreter(path)
                compiled = True
        except Exception as error:
            error.add_note(f"Seed {seed}:\n{mutated(seed)}")
            raise
