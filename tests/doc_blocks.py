"""Runs the code in a Markdown page. docs/architecture.md gives the rules for a page's author."""

import contextlib
import doctest
import importlib
import importlib.util
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from opsmith.codegen import build, cli

ROOT = Path(__file__).parents[1]
HAS_GPU = bool(shutil.which("nvidia-smi") and importlib.util.find_spec("cupy"))

_BLOCK = re.compile(
    r"(?:^ *<!-- test: (?P<mark>[^\n]*?) -->\s*?)?"
    r"^ *(?P<fence>```+)(?P<language>\w*)[^\n]*\n(?P<code>.*?)^ *(?P=fence)$"
    r"(?:\s*^ *```text\n(?P<output>.*?)^ *```$)?",
    re.MULTILINE | re.DOTALL,
)
_FILE_NAME = re.compile(r"# ((?:[\w-]+/)*[\w-]+\.\w+)\n")
_MARK = re.compile(r"gpu|fails|skip, .+")
_ONLY_SHOWN = ("text", "math", "toml", "json")
_RUN = ("opsmith", "python", "pytest", "mypy")
_LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    code: str
    output: str | None
    mark: str | None

    @property
    def file(self):
        """The name under which it is saved, if its first line gives one."""
        named = _FILE_NAME.match(self.code)
        return named and Path(named[1])


def blocks_of(text):
    for found in _BLOCK.finditer(text):
        line, code = text.count("\n", 0, found.start("code")), textwrap.dedent(found["code"])
        yield Block(line, found["language"], code, found["output"], found["mark"])


def run_page(page, folder):
    """Returns the names that the page's Python has defined."""
    namespace = {"__name__": "__main__"}
    with working_in(folder):
        for block in blocks_of(page.read_text(encoding="utf-8")):
            try:
                _check(block, page, namespace)
            except Exception as error:
                error.add_note(f"in the block at {page}:{block.line}")
                raise
    return namespace


@contextlib.contextmanager
def working_in(folder):
    """As a script in this folder would, leaving none of the folder's modules imported."""
    before = sys.path.copy()
    sys.path.insert(0, str(folder))
    try:
        with contextlib.chdir(folder):
            yield
    finally:
        sys.path[:] = before
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(folder)):
                del sys.modules[name]


def assert_shows(expected, printed):
    matches = doctest.OutputChecker().check_output(expected.strip(), printed.strip(), _LOOSELY)
    assert matches, f"the page shows\n{expected}\nbut the code gives\n{printed}"


def _check(block, page, namespace):
    assert not block.mark or _MARK.fullmatch(block.mark), f"unknown mark `{block.mark}`"
    if block.mark and block.mark != "fails" and not (block.mark == "gpu" and HAS_GPU):
        if block.language == "python":
            _compiled(block, page)
        return
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed):
        try:
            _run(block, page, namespace)
        except Exception as error:
            if block.mark != "fails":
                error.add_note(printed.getvalue())
                raise
            if not isinstance(error, subprocess.CalledProcessError):
                print(f"{type(error).__name__}: " * (block.language == "python") + str(error))
        else:
            assert block.mark != "fails", "it is marked as failing, and did not fail"
    if block.output is not None and block.language not in _ONLY_SHOWN:
        assert_shows(block.output, printed.getvalue())


def _compiled(block, page):
    return compile("\n" * block.line + block.code, page, "exec")


def _run(block, page, namespace):
    importlib.invalidate_caches()
    if block.file:
        block.file.parent.mkdir(parents=True, exist_ok=True)
        block.file.write_text(block.code, encoding="utf-8")
        if block.language == "yaml" and block.output is not None:
            build.compile_ops([block.file])
    elif block.language == "yaml":
        Path("ops.yaml").write_text(block.code, encoding="utf-8")
        build.compile_ops([Path("ops.yaml")])
    elif block.language == "python":
        exec(_compiled(block, page), namespace)
    elif block.language == "pycon":
        test = doctest.DocTestParser().get_doctest(block.code, {}, page.name, page, block.line)
        test.globs = namespace
        results = doctest.DocTestRunner(optionflags=_LOOSELY).run(test, clear_globs=False)
        assert results.attempted and not results.failed
    elif block.language == "sh":
        for line in block.code.replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                _command(words)
    else:
        assert block.language in _ONLY_SHOWN, f"no rule for a block of `{block.language}`"


def _command(words):
    program = words[0].removeprefix(".venv/bin/")
    in_checkout = [word for word in words if re.match(r"(tools|tests|examples)/", word)]
    if program == "make":
        targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
        assert {word for word in words[1:] if "=" not in word} <= {*targets}, "no such make target"
    elif in_checkout:
        assert all((ROOT / path).exists() for path in in_checkout), "no such file"
    elif program == "opsmith":
        with contextlib.redirect_stderr(sys.stdout):
            status = cli.main(words[1:])
        if status:
            raise subprocess.CalledProcessError(status, words)
    elif program in _RUN and "pip" not in words:
        command = [sys.executable, *["-m", program] * (program != "python"), *words[1:]]
        environment = {key: value for key, value in os.environ.items() if "PYTEST" not in key}
        done = subprocess.run(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        print(done.stdout, end="")
        done.check_returncode()
