"""The code in the README and the written pages runs, and prints what they show."""

import subprocess

import pytest
from doc_blocks import ROOT, run_page

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page(page, tmp_path):
    run_page(page, tmp_path)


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
