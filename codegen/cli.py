"""The `opsmith` command."""

import argparse
import keyword
import sys
from collections.abc import Sequence
from pathlib import Path

from opsmith.codegen import build, output
from opsmith.codegen.errors import DefinitionError


def _package_name(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name) or name in ("docs", "tests", "opsmith"):
        raise argparse.ArgumentTypeError(
            f"`{name}` must be a Python identifier other than docs, tests and opsmith"
        )
    return name


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="opsmith", description="Compiles op definitions.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    generate = commands.add_parser("generate", help="write a package, its docs and its tests")
    generate.add_argument(
        "definitions", nargs="+", type=Path, metavar="DEFS", help="YAML files or folders"
    )
    generate.add_argument("--out", required=True, type=Path, metavar="DIR")
    generate.add_argument("--package", required=True, type=_package_name, metavar="NAME")
    generate.add_argument("--check", action="store_true", help="write nothing; exit 1 if stale")
    generate.set_defaults(run=_generate)
    return parser


def _generate(arguments: argparse.Namespace) -> int:
    files = build.generate(arguments.definitions, arguments.package)
    changes = output.plan(files, arguments.out, arguments.package)
    if arguments.check:
        for path in (*changes.write, *changes.remove):
            print(f"stale: {path}", file=sys.stderr)
        return int(bool(changes.write or changes.remove))
    output.apply(changes)
    print(f"{arguments.out}: wrote {len(changes.write)} files and removed {len(changes.remove)}")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        status: int = arguments.run(arguments)
    except DefinitionError as error:
        count = len(error.mistakes)
        print(
            f"{error}\n\n{count} mistake{'s' * (count > 1)}; nothing was written", file=sys.stderr
        )
        return 1
    except (OSError, output.OutputError) as error:
        print(f"opsmith: {error}", file=sys.stderr)
        return 1
    return status
