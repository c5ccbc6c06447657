"""The code in the README and the written pages runs, and prints what they show."""

import re
import subprocess

import pytest
from doc_blocks import ROOT, run_page
from numpy.testing import assert_allclose

import opsmith
from opsmith.codegen import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page(page, tmp_path):
    run_page(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`((?:codegen|runtime|templates|opdefs|tools)/[\w./]*)`", page.read_text())
    assert [path for path in named if "NAME" not in path and not (ROOT / path).exists()] == []


def test_the_reference_is_complete(capsys):
    def help_for(*command):
        with pytest.raises(SystemExit):
            cli.main([*command, "--help"])
        return capsys.readouterr().out

    commands = re.findall(r"^    (\w+) ", help_for(), re.MULTILINE)
    options = re.findall(r"--\w+", "".join([help_for(), *map(help_for, commands)]))
    source = "".join(path.read_text() for path in (ROOT / "runtime").rglob("*.py"))
    variables = re.findall(r'"((?:OPSMITH|NUMBA)_[A-Z_]+)"', source)
    assert commands and options and variables
    wanted = {*options, *variables} - {"--help"}
    wanted |= {f"### opsmith {name}" for name in commands}
    wanted |= {f"`opsmith.{name}(" for name in opsmith.__all__}
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert {name for name in wanted if name not in reference} == set()


def test_the_results_shown_beside_tensorflows(tmp_path):
    page = ROOT / "docs" / "tensorflow.md"
    names = run_page(page, tmp_path)
    rows = re.findall(r"^\| `(.+?)` \| (.+?) \|", page.read_text().split("## Results")[1], re.M)
    assert rows
    for call, shown in rows:
        if shown == "raises":
            with pytest.raises((ValueError, IndexError)):
                eval(call, names)
        else:
            assert_allclose(eval(call, names), eval(shown.strip("`"), names), 5e-3, err_msg=call)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```python\nprint(1)\n```\n\n```text\n2\n```", AssertionError),
        ("- item\n\n  ```python\n  1 / 0\n  ```", ZeroDivisionError),
        ("```pycon\n>>> 1 + 1\n3\n```", AssertionError),
        ("```yaml\nf: {inputs: [x], forward: y}\n```", ValueError),
        ("```sh\nopsmith explain no_such_op\n```", subprocess.CalledProcessError),
        ("```sh\npython -c 'raise SystemExit(1)'\n```", subprocess.CalledProcessError),
        ("```sh\nmake no-such-target\n```", AssertionError),
        ("```sh\n.venv/bin/python tools/no_such_tool.py\n```", AssertionError),
        ("<!-- test: fails -->\n```python\npass\n```", AssertionError),
        ("<!-- test: gpu -->\n```python\nnot python at all\n```", SyntaxError),
        ("<!-- test: skip -->\n```python\npass\n```", AssertionError),
        ("```py\npass\n```", AssertionError),
    ],
)
def test_a_wrong_page_fails(text, error, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(error):
        run_page(tmp_path / "page.md", tmp_path)
