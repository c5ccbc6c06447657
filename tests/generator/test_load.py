"""`opsmith.load`: fresh after an edit, safe to race, and its ops travel."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import opsmith

X = np.array([1.0, 2.0])


def write(folder, factor):
    path = folder / "mine.yaml"
    path.write_text(
        f"inner: {{inputs: [x], forward: {factor} * x}}\n"
        "outer:\n  inputs: [x]\n  forward: sum(inner(x), axis=0)\n"
    )
    return path


def python(code, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def test_an_edit_gives_new_ops_and_leaves_the_old_ones(tmp_path):
    old = opsmith.load(write(tmp_path, 2))
    assert opsmith.load(str(tmp_path)) is old
    new = opsmith.load(write(tmp_path, 3))
    assert (old.outer(X), new.outer(X)) == (6, 9)
    assert pickle.loads(pickle.dumps(old.outer)) is old.outer


def test_the_cache_gets_a_copy_whose_damage_is_harmless(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("OPSMITH_CACHE_DIR", str(tmp_path / "cache"))
        package = opsmith.load(write(tmp_path, 5))
        folder = Path(package.__file__).parent
        assert folder.is_relative_to(tmp_path / "cache")
        assert (folder.parent / "docs" / "inner.md").is_file()
        (folder / "_op_inner.py").write_text("raise SystemExit")
        assert opsmith.load(tmp_path / "mine.yaml") is package
    assert package.inner(X).tolist() == [5, 10]


@pytest.mark.parametrize(
    ("text", "message"), [("f: {inputs: [x], forward: y}", "bad.yaml:1:27"), (None, "bad.yaml")]
)
def test_mistakes_raise_with_their_place(tmp_path, text, message):
    if text:
        (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(ValueError, match=message):
        opsmith.load(tmp_path / "bad.yaml")


def test_processes_load_at_once_with_or_without_a_cache(tmp_path):
    path = write(tmp_path, 7)
    code = "import opsmith, sys; print(opsmith.load(sys.argv[1]).inner.__doc__.split()[-3])"
    # No folder can be made under a file, even by root.
    caches = [tmp_path / "cache", tmp_path / "cache", path / "cache"]
    children = [python(code, path, OPSMITH_CACHE_DIR=str(cache)) for cache in caches]
    assert [child.communicate()[0] for child in children] == ["7\n"] * 3
    assert len(list(tmp_path.glob("cache/packages/*/loaded/_op_inner.py"))) == 1


def test_ops_and_packages_unpickle_where_the_definitions_are_not(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("OPSMITH_CACHE_DIR", str(tmp_path / "elsewhere"))
        package = opsmith.load(write(tmp_path, 11))
    (tmp_path / "mine.yaml").unlink()
    (tmp_path / "elsewhere").rename(tmp_path / "gone")
    (tmp_path / "sent").write_bytes(pickle.dumps((package.outer.vjp, package)))
    code = """if True:
        import pickle, sys
        vjp, package = pickle.loads(open(sys.argv[1], "rb").read())
        value, pullback = vjp([1.0, 2.0])
        print(value, *pullback(1.0), package.inner(2.0), "opsmith.codegen" in sys.modules)
    """
    assert python(code, tmp_path / "sent").communicate()[0] == "33.0 [11. 11.] 22.0 False\n"
