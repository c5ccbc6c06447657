"""What a wheel would hold, and what a type checker sees. `make test-install` builds real ones."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

from opsmith.codegen import cli

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def source_files():
    """Each file, with the package that its folder would be."""
    for package, folder in SETTINGS["package-dir"].items():
        for path in (ROOT / folder).rglob("*"):
            inside = path.relative_to(ROOT / folder).parts
            if path.is_file() and not any(p.startswith((".", "__pycache__")) for p in inside):
                yield path, ".".join([package, *inside[:-1]])


def test_every_package_is_listed():
    found = {package for path, package in source_files() if path.suffix == ".py"}
    assert set(SETTINGS["packages"]) == found


def test_every_data_file_is_listed():
    listed = {
        path
        for package, patterns in SETTINGS["package-data"].items()
        for pattern in patterns
        for path in (ROOT / SETTINGS["package-dir"][package]).glob(pattern)
    }
    # Setuptools adds `py.typed` unasked.
    data = {path for path, _ in source_files() if path.suffix not in (".py", ".typed")}
    assert data <= listed


def test_mypy_sees_a_users_ops(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "halves:\n"
        "  inputs: [x]\n"
        "  attrs: {k: 1.0, mode: {type: [fast, exact], default: fast}}\n"
        "  forward: {low: x * k, high: x}\n"
    )
    cli.main(["generate", str(tmp_path / "mine.yaml"), "--out", str(tmp_path), "--package", "mine"])
    (tmp_path / "use.py").write_text(
        "from mine import halves\n"
        "low, high = halves([1.0], k=2, mode='exact')\n"
        "halves('text'.encode)  # arg-type\n"
        "halves(1.0, k='two')  # arg-type\n"
        "halves(1.0, mode='slow')  # arg-type\n"
        "halves.vjp(1.0, kk=2)  # call-arg\n"
        "a, b, c = halves(1.0)  # misc\n"
        "from mine import thirds  # attr-defined\n"
    )
    # Reading the whole runtime, and the frameworks that it binds, would take a minute.
    (tmp_path / "opsmith").symlink_to(ROOT / "runtime")
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nfollow_imports = skip\nfollow_imports_for_stubs = true\nno_site_packages = true\n"
        "[mypy-mine.*,opsmith.annotations,opsmith]\nfollow_imports = silent\n"
    )
    command = [sys.executable, "-m", "mypy", "use.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    lines = enumerate((tmp_path / "use.py").read_text().splitlines(), 1)
    expected = [(str(number), line.split("# ")[1]) for number, line in lines if "#" in line]
    assert re.findall(r"^use.py:(\d+): error: .*\[([\w-]+)\]$", report, re.M) == expected, report
