"""The generated docs pages: what they say, and that an author's text stays text."""

import json
from html.parser import HTMLParser
from pathlib import Path

import markdown
import pytest

from opsmith.codegen import build, cli
from opsmith.codegen.docs import typeset

SMOOTH_CLIP = """
squash:
  doc: The hyperbolic tangent, under another name.
  internal: true
  inputs: [x]
  forward: tanh(x)
doubled:
  internal: true
  inputs: [x]
  forward: 2 * x
smooth_clip:
  doc: Squashes x into (-limit, limit). It is odd.
  inputs: [x, gain]
  attrs: {limit: 1.5}
  require:
    limit > 0: limit must be positive
  let:
    u: x / limit
  forward: limit * squash(u) + doubled(gain)
  gradient:
    x: grad / cosh(u) ** 2
  examples:
    - {x: [0, 100], gain: 0, limit: 2, out: [0, 2], gradient: {x: [1, 0]}}
  see_also: {tensorflow: tf.smoothly}
"""


def pages_of(folder, text):
    (folder / "ops.yaml").write_text(text)
    files = build.generate([folder / "ops.yaml"], "mine")
    return {name[5:]: page for name, page in files.items() if name.startswith("docs/")}


class Rendered(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(markdown.markdown(page, extensions=["extra", "admonition", "toc"]))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_a_page_holds_the_whole_definition(tmp_path):
    pages = pages_of(tmp_path, SMOOTH_CLIP)
    assert set(pages) == {"smooth_clip.md", "mine-index.md", "mine-see-also.md"}
    for expected in [
        "mine.smooth_clip(x, gain, limit=1.5, *, out=None)",
        r"u = \frac{x}{\mathrm{limit}}",
        r"\nabla_{x} = \frac{\mathrm{grad}}{{\mathrm{cosh}(u)}^{2}}",
        "gradient of gain = grad * 2",
        "For `gain`, the gradient is derived",
        "`squash(x)`: The hyperbolic tangent, under another name.",
        "`doubled(x)`: `out = 2 * x`",
        "float16, bfloat16, float32, float64.",
        "| `limit > 0` | limit must be positive |",
        "mine.smooth_clip(x=[0, 100], gain=0, limit=2.0)\n# out: [0, 2]\n# gradient of x: [1, 0]",
        "TensorFlow: `tf.smoothly`",
    ]:
        assert expected in pages["smooth_clip.md"]
    assert "(smooth_clip.md) | Squashes x into (-limit, limit). |" in pages["mine-index.md"]
    assert "(smooth_clip.md) | `tf.smoothly` |" in pages["mine-see-also.md"]


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <img src=x onerror=alert(1)> <!-- &lt;",
        "[a](javascript:alert(1)) ![b](c.png) [d][e] <https://example.com> https://example.com",
        "[e]: javascript:alert(1)",
        "{{ 7 * 7 }} {% raw %} {: onclick=alert(1) }",
        "# *a* **b** _c_ __d__ a_b | \\ $x$ ~~~",
        "```",
        "---",
        "1. one",
        "- item",
        "!!! note",
        "[TOC]",
    ],
)
def test_an_authors_text_stays_text(tmp_path, text):
    def pages_with(words):
        definition = {
            "doc": words,
            "inputs": ["x"],
            "attrs": {"k": 1.0},
            "require": {"k > 0": words},
            "forward": "round(x)",
            "surrogate": words,
            "gradient": {"x": "grad"},
            "examples": [{"x": 1, "out": 1, "gradient": {"x": 1}}],
            "see_also": {"torch": words},
        }
        return pages_of(tmp_path, json.dumps({"op": definition}))

    plain, pages = pages_with("words"), pages_with(text)
    for name, page in pages.items():
        shown, usual = Rendered(page), Rendered(plain[name])
        assert (shown.tags, shown.links) == (usual.tags, usual.links)
        assert "{{" not in page and "{%" not in page
    assert Rendered(pages["op.md"]).text == Rendered(plain["op.md"]).text.replace("words", text)


@pytest.mark.parametrize("span", ["a * b < c", "<b>x</b>", "a | b", "{{ x }}", "&amp; \\*"])
def test_code_spans_show_as_code(tmp_path, span):
    definition = {"doc": f"See `{span}` here.", "inputs": ["x"], "forward": "x"}
    for page in pages_of(tmp_path, json.dumps({"op": definition})).values():
        shown = Rendered(page)
        assert f"See {span} here." in shown.text and "b" not in shown.tags


def test_an_op_named_index_and_two_packages_share_a_folder(tmp_path):
    for package, op in (("first", "index"), ("second", "other")):
        path = tmp_path / f"{package}.yaml"
        path.write_text(f"{op}: {{inputs: [x], forward: x * x}}")
        assert cli.main(["generate", str(path), "--out", str(tmp_path), "--package", package]) == 0
    docs = tmp_path / "docs"
    assert "# index\n" in (docs / "index.md").read_text()
    assert Rendered((docs / "first-index.md").read_text()).links == ["index.md"]
    assert Rendered((docs / "second-index.md").read_text()).links == ["other.md"]


@pytest.mark.parametrize(
    ("formula", "latex"),
    [
        ("a - (b - c)", "a - (b - c)"),
        ("(a + b) * -c", r"(a + b) \cdot ({-c})"),
        ("-a ** 2", "{-{a}^{2}}"),
        ("(-a) ** 2", "{({-a})}^{2}"),
        ("(a / b) ** 2", r"{\left(\frac{a}{b}\right)}^{2}"),
        ("(a ** b) ** c", "{({a}^{b})}^{c}"),
        ("2 * fma(a, b + c, d)", r"2 \cdot (a \cdot (b + c) + d)"),
        ("sum(a) * b", r"\left(\sum a\right) \cdot b"),
        ("sum(a + b)", r"\sum (a + b)"),
        ("(a or b) and not c", r"(a \lor b) \land \neg c"),
        ("abs(x1) // 1e-30", r"\left\lfloor \frac{\left|x_{1}\right|}{10^{-30}}\right\rfloor"),
        (
            "f(a, how='} \\\\href{')",
            r'\mathrm{f}(a, \mathrm{how}{=}\text{"}\mathrm{? ?href?}\text{"})',
        ),
    ],
)
def test_typesetting_keeps_the_meaning(formula, latex):
    assert typeset.Typesetter()(typeset.syntax_tree(formula)) == latex


def test_only_standard_ops_show_the_measured_errors(tmp_path):
    root = Path(__file__).parents[2]
    measured = json.loads((root / "opdefs" / "accuracy.json").read_text())
    value, slope = measured["tanh"][0]["errors"]["float32"]
    row = f"| float32 | {value} ULP | {slope} ULP |"
    assert row in (root / "generated" / "docs" / "tanh.md").read_text()
    assert "ULP" not in pages_of(tmp_path, "tanh: {inputs: [x], forward: x}")["tanh.md"]


def test_a_packages_own_op_does_not_borrow_a_standard_notation():
    assert typeset.Typesetter({"abs"})(typeset.syntax_tree("abs(x)")) == r"\mathrm{abs}(x)"
