"""The kernel cache is never stale, never in the way, and never grows without limit."""

import ast
import os
import shutil
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from robustness.processes import finish, run, start

import opsmith
from opsmith import cache, ops

RUNTIME = Path(opsmith.__file__).parent
CALL = """
assert ops.negative(np.arange(3.0)).tolist() == [0, -1, -2]
print("compiled" if "numba" in sys.modules else "cached")
"""


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    for process in [start(CALL, OPSMITH_CACHE_DIR=folder) for _ in range(2)]:
        finish(process)
    return folder


@pytest.fixture
def copy(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "cache")


@pytest.fixture
def empty(tmp_path, monkeypatch):
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path))
    return tmp_path


def test_processes_that_fill_it_at_once_leave_a_whole_cache(filled):
    assert not list(filled.rglob(".opsmith-*"))
    assert run(CALL, OPSMITH_CACHE_DIR=filled) == "cached"


def test_a_cut_off_kernel_is_compiled_again(copy):
    kernel = min((copy / "kernels").iterdir(), key=lambda path: path.stat().st_size)
    kernel.write_bytes(kernel.read_bytes()[:-40])
    assert [run(CALL, OPSMITH_CACHE_DIR=copy) for _ in range(2)] == ["compiled", "cached"]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:9], lambda b: b[:-1] + b"?"])
def test_a_damaged_entry_is_never_returned(empty, damage):
    name = cache.entry_name("entry")
    cache.fetch(name, lambda: b"first")
    path = empty / "kernels" / name
    path.write_bytes(damage(path.read_bytes()))
    assert cache.fetch(name, lambda: b"second") == cache.fetch(name, lambda: b"third") == b"second"


def test_another_cpu_gets_its_own_kernels(copy):
    assert run(CALL, OPSMITH_CACHE_DIR=copy, NUMBA_CPU_NAME="generic") == "compiled"
    assert run(CALL, OPSMITH_CACHE_DIR=copy) == "cached"


def test_a_folder_that_cannot_be_written_is_done_without(empty):
    (empty / "kernels").write_text("in the way")
    assert cache.fetch(cache.entry_name(), lambda: b"code") == b"code"


def test_with_no_home_nothing_is_written(tmp_path, monkeypatch):
    for name in ("OPSMITH_CACHE_DIR", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    monkeypatch.chdir(tmp_path)
    assert cache.fetch(cache.entry_name(), lambda: b"code") == b"code"
    assert not list(tmp_path.iterdir())


def test_entries_used_longest_ago_go_and_other_files_stay(empty, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 10_000)
    monkeypatch.setattr(cache, "_room", 0)
    others = [empty / "kernels/python3/kernel.json", empty / "packages/notes.txt"]
    old_package = empty / "packages" / ("0" * 16) / "loaded.py"
    for path in (*others, old_package):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(5000))
        os.utime(path.parent, (0, 0))
    favourite = cache.entry_name("favourite")
    cache.fetch(favourite, lambda: b"kept")
    for number in range(40):
        cache.fetch(name := cache.entry_name(number), lambda: bytes(900))
        os.utime(empty / "kernels" / name, (number, number))
        os.utime(empty / "kernels" / favourite, (0, 0))
        assert cache.fetch(favourite, lambda: b"compiled again") == b"kept"
    kernels = [path for path in (empty / "kernels").iterdir() if path.is_file()]
    assert 5000 < sum(path.stat().st_size for path in kernels) <= cache.MAX_BYTES
    assert all(path.exists() for path in others)
    assert not old_package.parent.exists()


def test_an_edited_definition_is_never_stale(tmp_path):
    path = tmp_path / "op.yaml"
    for formula, expected in {"x * 2": 6, "x * 4": 12, "x + 4": 7, "x * -0.0": -0.0}.items():
        path.write_text(f"scale: {{inputs: [x], forward: {formula}}}")
        np.testing.assert_equal(opsmith.load(path).scale(np.array([3.0]))[0], expected)


@pytest.mark.parametrize("package", ["numba", "llvmlite"])
def test_another_compiler_gets_its_own_kernels(package, monkeypatch):
    before, version = cache.entry_name(), metadata.version
    monkeypatch.setattr(cache, "_toolchain", cache._toolchain.__wrapped__)
    monkeypatch.setattr(metadata, "version", lambda name: version(name) + ".1" * (name == package))
    assert cache.entry_name() != before


def test_an_edited_runtime_gets_its_own_kernels(tmp_path):
    copied = shutil.copytree(RUNTIME, tmp_path / "opsmith", ignore=lambda *_: ["__pycache__"])
    code = "from opsmith import cache; print(cache.entry_name())"
    assert run(code, cwd=tmp_path) == cache.entry_name()
    with (copied / "scalar/exponential.py").open("a") as file:
        file.write("\n")
    assert run(code, cwd=tmp_path) != cache.entry_name()


def test_the_digest_covers_all_code_that_runs_while_kernels_compile(empty):
    code = """
    from opsmith.cpu import jit
    seen, optimise = set(), jit.optimise
    def watched(*arguments):
        sys.setprofile(lambda frame, *_: seen.add(frame.f_code.co_filename))
        try:
            return optimise(*arguments)
        finally:
            sys.setprofile(None)
    ops.negative(np.ones(1))
    jit.optimise = watched
    os.environ["OPSMITH_CACHE_DIR"] = sys.argv[1]
    ops.unsorted_segment_sum(ops.exp(np.ones(2, np.float16)), [0, 0], 1)
    print(list(seen))
    """
    paths = map(Path, ast.literal_eval(run(code, empty, OPSMITH_CACHE_DIR=None)))
    ran = {path for path in paths if RUNTIME in path.parents and path.name != "undisturbed.py"}
    covered = {path for pattern in cache.KERNEL_SOURCES for path in RUNTIME.glob(pattern)}
    assert RUNTIME / "scalar/exponential.py" in ran
    assert ran <= covered


def test_a_name_in_a_formula_means_one_thing_in_every_op():
    """Kernels are known by the names that they use, not by what those names are bound to."""
    meanings = {}
    for name in ops.__all__:
        kernels = getattr(getattr(ops, name), "kernels", None)
        for source in (*kernels.forward, *kernels.backward, *kernels.tangent) if kernels else ():
            function = source.formula.function
            for used in function.__globals__.keys() & function.__code__.co_names:
                value = function.__globals__[used]
                assert meanings.setdefault(used, value) is value, (name, used)
    assert "exp" in meanings
