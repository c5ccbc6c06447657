"""YAML as people save it, text that stays text, and the limits on a definition's size."""

import ast

import pytest
from authoring import files_of, mistakes_in, package_of

PLAIN = """\
f:
  doc: Größe, 大きさ.
  inputs: [y, on]
  attrs: {no: 1e-6, top: inf}
  forward: minimum(y * on + no, top)
"""
SAME = {
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + PLAIN,
    "document markers": f"%YAML 1.2\n---\n{PLAIN}...\n---\n",
    "no final newline": PLAIN.rstrip(),
    "comments": "# é\n" + PLAIN.replace("\n", "  # note \t\n\n"),
    "odd spacing": PLAIN.replace("  ", "     ").replace(": ", " :   ").replace("[", "[ "),
    "tabs between words": PLAIN.replace(": ", ":\t"),
    "block list": PLAIN.replace(" [y, on]", "\n  - y\n  - 'on'"),
    "YAML's numbers": PLAIN.replace("inf", ".Inf").replace("1e-6", "0.000_001"),
    "folded formula": PLAIN.replace("minimum(y", ">\n    minimum(y").replace(" +", "\n     +"),
    "quoted formula": PLAIN.replace("minimum", '"minimum').replace("top)", 'top)"'),
    "anchors": PLAIN.replace("inputs: [y, on]", "<<: {inputs: [&a y, on]}").replace(
        "attrs:", "attrs: &b"
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_other_ways_to_save_a_file_build_the_same_bytes(form):
    assert files_of(SAME[form].encode()) == files_of(PLAIN)


def test_words_are_names_and_numbers_are_numbers():
    assert "no: float = 1e-06" in files_of(PLAIN)["mine/_op_f.py"]
    assert package_of(PLAIN).f(y=2.0, on=3.0) == 6.000001


def test_aliases_share_a_definition():
    files = files_of("f: &f {inputs: [x], forward: 2}\ng: *f\nh: {<<: *f, forward: 3}")
    assert "out = 2" in files["mine/_op_g.py"]
    assert "out = 3" in files["mine/_op_h.py"]


@pytest.mark.parametrize("text", ["", "\n", "# Nothing yet.\n", "---\n", "{}"])
def test_an_empty_file_defines_nothing(text):
    assert package_of(text).__all__ == []


@pytest.mark.parametrize(
    ("contents", "place", "cause"),
    [
        *((PLAIN.encode(name), (1, 1), "UTF-16") for name in ("utf-16", "utf-16-le", "utf-32-be")),
        (PLAIN.encode("cp1252", "replace"), (2, 10), "byte 0xF6 is not UTF-8"),
        (PLAIN.replace("  ", "\t").encode(), (2, 1), "a tab"),
        (PLAIN.replace("  ", "\xa0 ").encode(), (2, 1), "U+00A0"),
        (PLAIN.replace("forward: ", "forward:\xa0").encode(), (5, 11), "U+00A0"),
        (f"```yaml\n{PLAIN}```".encode(), (1, 1), "code fence"),
        (PLAIN.replace("G", "\x1b[2J").encode(), (2, 8), "U+001B"),
        (PLAIN.replace("+", "\u2212").encode(), (5, 27), "U+2212"),
    ],
)
def test_a_message_names_the_cause(contents, place, cause):
    assert any(found[:2] == place and cause in found[2] for found in mistakes_in(contents))


@pytest.mark.parametrize(
    "text",
    [
        '"""\nraise SystemExit\n"""',
        '"starts and ends with a quote"',
        "'''; C:\\new\\Users \\N{x} \\",
        '\\"""',
        "{{ 7 * 7 }} {% raw %} {# x #} {0} %s",
        "<script>alert(1)</script> --> <!--",
        "a\x00b\rc\u2028d\x0c\U0001f600",
    ],
)
def test_text_stays_text(text):
    quoted = '"' + "".join(f"\\U{ord(character):08x}" for character in text) + '"'
    definition = f"""
    f:
      doc: {quoted}
      inputs: [x]
      attrs: {{k: 1, mode: {{type: [{quoted}], default: {quoted}}}}}
      require: {{k > 0: {quoted}}}
      surrogate: {quoted}
      see_also: {{torch: {quoted}}}
      forward: x
      examples: [{{x: 1, mode: {quoted}, gradient: {{x: 1}}}}]
    """
    op = package_of(definition).f
    assert op.__doc__.replace("\n    ", "\n").startswith(text)
    with pytest.raises(ValueError) as raised:
        op(1.0, k=0, mode=text)
    assert str(raised.value) == f"f: {text}"
    for name, contents in files_of(definition).items():
        if name.endswith(".py"):
            assert not any(isinstance(node, ast.Raise) for node in ast.walk(ast.parse(contents)))
        else:
            assert "49" not in contents
            assert "<script" not in "".join(contents.split("```")[::2])


def op(formula, name="f"):
    return f"{name}:\n  inputs: [x]\n  forward: {formula}\n"


def nested(levels, formula, order=1):
    names = [f"f{n:03}" for n in range(levels)][::order]
    formulas = ["sin(x)", *(formula.replace("f", name) for name in names)]
    return "".join(map(op, formulas, names))


LIMITS = {
    "over 2097152 bytes": lambda: "#" * (3 << 20),
    "more than 40 levels": lambda: "f: " + "{a: " * 100_000,
    "aliases expanded": lambda: (
        "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))
    ),
    "over 10000 characters": lambda: op("x + " * 5000 + "x"),
    "nests more than 200": lambda: op("(" * 3000 + "x" + ")" * 3000),
    "more than 200 deep": lambda: op("-" * 9000 + "x"),
    "at most 64 items": lambda: op("reshape(x, (1,) * 10 ** 9)"),
    "too many digits": lambda: op("x * " + "9" * 5000),
    "over 100 bytes": lambda: op("x", "f" * 101),
    "at most 100 inputs": lambda: f"f: {{forward: x0, inputs: {[f'x{n}' for n in range(101)]}}}",
    "at most 1000 `let`s": lambda: op("x") + f"  let: { {f'a{n}': 1 for n in range(1001)} }",
    "passes 3000 operations": lambda: nested(60, "f(f(x))"),
    "nest more than 100": lambda: nested(120, "f(x)"),
    "more than 100 ops deep": lambda: nested(400, "f(x)", order=-1),
    "after 500 mistakes": lambda: "".join(f"f{n}: 1\n" for n in range(2000)),
}


@pytest.mark.parametrize("message", LIMITS)
def test_a_definition_past_a_limit_is_refused(message):
    assert any(message in found[2] for found in mistakes_in(LIMITS[message]()))


def test_nested_calls_grow_in_step_with_their_depth():
    files = files_of(nested(25, "f(x) * f(x) + f(x)"))
    assert len(files["mine/_op_f024.py"]) < 2 * len(files["mine/_op_f012.py"])
