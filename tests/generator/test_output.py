"""What `opsmith generate` does to its output folder."""

import importlib
import inspect
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from robustness.processes import start

from opsmith.codegen import cli, output

INNER = "inner:\n  doc: Größe.\n  inputs: [x, y]\n  forward: {} * x * y\n"
OUTER = """
outer:
  inputs: [x]
  attrs: {axis: -1, k: 2}
  dtypes: [complex, float]
  forward: {a: 'x / sum(x)', b: 'mean(x ** k)'}
fused: {inputs: [x], forward: 'inner(x, x) + 1', examples: [{x: 0, out: 1}]}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "defs" / "more").mkdir(parents=True)
    (tmp_path / "defs" / "inner.yaml").write_text(INNER.format(2), "utf-8")
    (tmp_path / "defs" / "more" / "outer.YML").write_text(OUTER)
    (tmp_path / "defs" / "notes.txt").write_text("not: [yaml")
    (tmp_path / "defs" / ".#inner.yaml").write_text("an editor's: [lock")
    return tmp_path


def generate(*flags, out="out"):
    return cli.main(["generate", "defs", "--out", out, "--package", "mine", *flags])


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def edit(folder, factor):
    (folder / "defs" / "inner.yaml").write_text(INNER.format(factor), "utf-8")


def test_the_same_definitions_give_the_same_bytes(folder):
    generate()
    settings = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "TZ": "Asia/Tokyo"}
    for seed in ("1", "2"):
        arguments = ["outer.YML", folder / "defs" / "inner.yaml", "..", "--out", folder / seed]
        subprocess.run(
            [sys.executable, "-m", "opsmith", "generate", *arguments, "--package", "mine"],
            cwd=folder / "defs" / "more",
            env=os.environ | settings | {"PYTHONHASHSEED": seed},
            check=True,
        )
        assert contents(folder / seed) == contents(folder / "out")


def test_check_writes_nothing_and_finds_what_is_stale(folder, capsys):
    assert generate("--check") == 1
    assert not (folder / "out").exists()
    assert (generate(), generate("--check")) == (0, 0)
    page = folder / "out" / "docs" / "fused.md"
    for spoil in (page.unlink, lambda: edit(folder, 3), (folder / "defs/more/outer.YML").unlink):
        spoil()
        before = contents(folder / "out")
        assert generate("--check") == 1
        assert "fused" in capsys.readouterr().err
        assert contents(folder / "out") == before
        generate()


def test_only_changed_files_are_written(folder):
    generate()
    before = contents(folder / "out")
    for name in before:
        os.utime(folder / "out" / name, (0, 0))
    edit(folder, 3)
    generate()
    after = contents(folder / "out")
    touched = {name for name in after if (folder / "out" / name).stat().st_mtime}
    assert touched == {name for name in after if after[name] != before[name]}
    assert "mine/_op_fused.py" in touched
    assert "mine/_op_outer.py" not in touched


def test_a_removed_ops_files_go_and_the_users_stay(folder):
    generate()
    out = folder / "out"
    own = {
        "mine/extra.py": b"x = 1",
        "tests/conftest.py": b"",
        "docs/deep/outer.md": b"\xff",
        "docs/my_copy.md": (out / "docs" / "outer.md").read_bytes(),
        "docs/fused.md": b"Rewritten, without the first line.",
    }
    (out / "docs" / "deep").mkdir()
    for name, data in own.items():
        (out / name).write_bytes(data)
    (folder / "defs" / "more" / "outer.YML").write_text("")
    assert (generate(), generate(out="fresh"), generate("--check")) == (0, 0, 0)
    assert contents(out) == contents(folder / "fresh") | own


@pytest.mark.parametrize("name", ["mine/__init__.py", "docs/inner.md", "docs", "docs/inner.md/a"])
def test_a_users_file_in_the_way_stops_the_build(folder, capsys, name):
    path = folder / "out" / name
    path.parent.mkdir(parents=True)
    path.write_text("Mine.")
    assert generate() == 1
    assert name.removesuffix("/a") in capsys.readouterr().err
    assert contents(folder / "out") == {name: b"Mine."}


def test_a_link_in_the_way_is_not_written_through(folder):
    (folder / "out" / "docs").mkdir(parents=True)
    (folder / "out" / "docs" / "inner.md").symlink_to(folder / "elsewhere.md")
    assert generate() == 1
    assert not (folder / "elsewhere.md").exists()


def test_a_mistake_leaves_the_last_package(folder):
    generate()
    before = contents(folder / "out")
    edit(folder, "oops")
    assert generate() == 1
    assert contents(folder / "out") == before


def factors_in_use():
    """Of the ops that import, the factor that each was built with."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "mine"]:
        del sys.modules[name]
    importlib.invalidate_caches()
    found = []
    for name in ("inner", "fused"):
        try:
            op = getattr(importlib.import_module("mine"), name)
        except ImportError as error:
            assert "opsmith generate" in str(error)
        else:
            found.append(3 if b"3 * x" in Path(inspect.getfile(type(op))).read_bytes() else 2)
    return found


@pytest.mark.parametrize("has_old_package", [True, False])
def test_a_build_cut_off_at_any_file_never_leaves_a_mix(folder, monkeypatch, has_old_package):
    monkeypatch.syspath_prepend(folder / "out")
    generate(out="old")
    edit(folder, 3)
    write, status, allowed = output.write_atomically, 1, 0
    while status:
        allowed += 1
        shutil.rmtree(folder / "out", ignore_errors=True)
        if has_old_package:
            shutil.copytree(folder / "old", folder / "out")
        turns = iter(range(allowed))

        def cut_off(path, data, turns=turns):
            if next(turns, None) is None:
                raise OSError("No space left on device")
            write(path, data)

        with monkeypatch.context() as patch:
            patch.setattr(output, "write_atomically", cut_off)
            status = generate()
        assert len(set(factors_in_use())) <= 1
    assert allowed > 3
    assert factors_in_use() == [3, 3]


@pytest.mark.parametrize("files_written", [0, 2])
def test_a_killed_build_leaves_no_mix_and_the_next_clears_up(folder, monkeypatch, files_written):
    monkeypatch.syspath_prepend(folder / "out")
    generate()
    edit(folder, 3)
    code = f"""
    turns = iter(range({files_written}))
    def kill(event, arguments):
        if event == "os.rename" and "draft" in str(arguments[0]) and next(turns, None) is None:
            os.kill(os.getpid(), 9)
    sys.addaudithook(kill)
    from opsmith.codegen import cli
    cli.main("generate defs --out out --package mine".split())
    """
    with start(code) as process:
        assert process.wait() == -signal.SIGKILL
    assert len(set(factors_in_use())) <= 1
    (draft,) = (folder / "out").rglob(".opsmith-*")
    os.utime(draft, (0, 0))
    assert (generate(), generate(out="fresh")) == (0, 0)
    assert contents(folder / "out") == contents(folder / "fresh")
    assert not draft.exists()


def test_an_edit_within_the_second_is_not_hidden_by_bytecode(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder / "out")
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    for factor in (2, 3):
        edit(folder, factor)
        generate()
        for path in (folder / "out" / "mine").glob("*.py"):
            os.utime(path, (0, 0))
        assert factors_in_use() == [factor, factor]
        assert f"{factor} * x" in sys.modules["mine"].inner.__doc__
