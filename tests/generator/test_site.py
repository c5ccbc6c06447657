"""`opsmith site`, on a user's package."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from opsmith.codegen import cli
from opsmith.codegen.docs import figures

NESTED = "exp(1 / " * 12 + "x" + ")" * 12
DEFINITIONS = f"""
inverse:
  doc: One over a <b>frobnicated</b> number.
  inputs: [x]
  forward: 1 / x
nested:
  inputs: [x, y]
  forward: y * conj({NESTED})
"""


def build(folder, *pages):
    (folder / "mine.yaml").write_text(DEFINITIONS)
    command = ["site", folder / "mine.yaml", "--out", folder / "site", "--package", "mine"]
    return cli.main([str(word) for word in (*command, *["--pages", *pages] * bool(pages))])


def test_a_users_site_has_formulas_plots_listings_and_search(tmp_path):
    (tmp_path / "guide").mkdir()
    (tmp_path / "guide" / "use.md").write_text("# Use\n\nRun [this](run.py).")
    (tmp_path / "guide" / "run.py").write_text('"""\n```\n<b>shown</b>\n"""\n')
    assert build(tmp_path, tmp_path / "guide") == 0

    site = tmp_path / "site"
    page = (site / "generated/docs/inverse.html").read_text()
    assert "<mfrac>" in page and "<b>" not in page
    assert re.search(r"<code>-0</code>.*<code>-inf</code>", page, re.DOTALL)
    ElementTree.parse(site / "generated/docs" / re.search(r'<img [^>]*src="(.*?)"', page)[1])
    assert (site / "generated/docs/nested.html").read_text().count("<mfrac>") >= 12

    assert 'href="run.py.html"' in (site / "guide/use.html").read_text()
    assert "&lt;b&gt;shown" in (site / "guide/run.py.html").read_text()
    index = json.loads((site / "search/search_index.json").read_text())
    found = {entry["location"] for entry in index["docs"] if "frobnicated" in entry["text"]}
    assert "generated/docs/inverse.html" in found

    font = re.search(r'url\("(.*)"\)', (site / "assets/opsmith.css").read_text())[1]
    assert (site / "assets" / font).is_file()
    assert not re.search(r'<(script|link)[^>]*(src|href)="(https?:)?//', page)


def test_a_broken_link_stops_the_build(tmp_path, capsys):
    (tmp_path / "README.md").write_text("See [this](missing.md).")
    assert build(tmp_path, tmp_path / "README.md") == 1
    assert "'missing.md'" in capsys.readouterr().err


def test_a_folder_of_other_files_is_not_emptied(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "notes.txt").write_text("mine")
    assert build(tmp_path) == 1
    assert (tmp_path / "site" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("curve", "breaks", "is_cropped"),
    [(np.sign, 1, False), (np.reciprocal, 1, True), (lambda x: np.exp(-9 * x * x), 0, False)],
)
def test_plots_break_at_jumps_and_crop_only_poles(curve, breaks, is_cropped):
    y = curve(np.linspace(-4, 4, figures._POINTS))
    low, high = figures._limits(y)
    assert (high < y.max()) == is_cropped
    gaps = np.isnan(figures._broken_at_jumps(y, high - low))
    assert np.count_nonzero(gaps[1:] > gaps[:-1]) == breaks
