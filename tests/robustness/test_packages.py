"""A generated package that does not suit this Opsmith says what to do."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest

from opsmith import ops, package

ADVICE = "run `opsmith generate`"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "older_ops").mkdir()
    for name in ("__init__.py", "_op_exp.py"):
        shutil.copy(Path(ops.__file__).with_name(name), tmp_path / "older_ops")
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "older_ops"
    for name in ("older_ops", "older_ops._op_exp"):
        sys.modules.pop(name, None)


def test_another_interface_is_refused_on_import(folder, monkeypatch):
    monkeypatch.setattr(package, "INTERFACE", package.INTERFACE + 1)
    with pytest.raises(ImportError, match=ADVICE):
        importlib.import_module("older_ops")


@pytest.mark.parametrize("line", ["DIGEST = 'another'", "from opsmith.scalar import withdrawn"])
def test_a_module_from_another_build_is_refused(folder, line):
    with (folder / "_op_exp.py").open("a") as file:
        file.write(line)
    with pytest.raises(ImportError, match=ADVICE):
        _ = importlib.import_module("older_ops").exp


def test_a_missing_module_is_refused(folder):
    with pytest.raises(ImportError, match=ADVICE):
        _ = importlib.import_module("older_ops").log
