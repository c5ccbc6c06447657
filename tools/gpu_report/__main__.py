"""Checks every op on a GPU, and times some beside CuPy and PyTorch. Needs no install."""

import argparse
import os
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def link_package(folder: Path) -> None:
    """Lays the checkout out under `folder` as the wheel does. Workers find it there too."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    sources = project["tool"]["setuptools"]["package-dir"]
    package = folder / "opsmith"
    package.mkdir()
    for entry in (ROOT / sources.pop("opsmith")).iterdir():
        (package / entry.name).symlink_to(entry)
    for name, source in sources.items():
        (package / name.removeprefix("opsmith.")).symlink_to(ROOT / source)


def main() -> int:
    parser = argparse.ArgumentParser(prog="gpu_report", description=__doc__)
    parser.add_argument("ops", nargs="*", help="only these ops")
    parser.add_argument("--seconds", type=float, default=450, help="stop after this long")
    parser.add_argument("--size", type=int, default=30_000_001, help="elements in a timed array")
    options = parser.parse_args()
    # A pool's worker may not start a pool of its own.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        link_package(Path(folder))
        sys.path[:1] = folder, str(ROOT / "tools")
        from gpu_report.report import run

        return run(options.ops, options.seconds, options.size)


if __name__ == "__main__":
    sys.exit(main())
