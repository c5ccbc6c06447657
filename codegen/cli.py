"""The `opsmith` command. What only one subcommand needs is imported when that one runs."""

import argparse
import keyword
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from opsmith import dtypes
from opsmith.codegen import build, output, schema, typical
from opsmith.codegen.errors import DefinitionError, UsageError


def _package_name(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name) or name in ("docs", "tests", "opsmith"):
        raise argparse.ArgumentTypeError(
            f"`{name}` must be a Python identifier other than docs, tests and opsmith"
        )
    return name


def _size(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"`{text}` must be a positive integer")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="opsmith", description="Compiles op definitions.")
    parser.add_argument("--version", action="version", version=metadata.version("opsmith"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[[argparse.Namespace], int], text: str) -> Any:
        subparser = commands.add_parser(name, help=text, description=text)
        subparser.set_defaults(run=run)
        return subparser.add_argument

    definitions = {"type": Path, "metavar": "DEFS", "help": "YAML files or folders"}
    dtype = {"choices": list(dtypes.FAMILY), "metavar": "DTYPE"}

    add = command("generate", _generate, "write a package, its docs and its tests")
    add("definitions", nargs="+", **definitions)
    add("--out", required=True, type=Path, metavar="DIR")
    add("--package", required=True, type=_package_name, metavar="NAME")
    add("--check", action="store_true", help="write nothing; exit 1 if stale")

    add = command("explain", _explain, "show an op's gradients and its passes over memory")
    add("op", metavar="OP", help="a standard op, or one that DEFS define")
    add("definitions", nargs="*", default=[], **definitions)
    add("--dtype", help="of the inputs (float32)", **dtype)

    add = command("warm", _warm, "compile kernels ahead of use")
    where = "an import name, a generated package's folder, or definitions (opsmith.ops)"
    add("package", nargs="?", default="opsmith.ops", metavar="PACKAGE", help=where)
    add("--ops", nargs="+", default=[], metavar="OP", help="only these (all)")
    add("--dtypes", nargs="+", default=["float32", "float64"], help="(float32 float64)", **dtype)
    add("--size", type=_size, default=typical.DEFAULT_SIZE, help="elements an array (%(default)s)")

    add = command("site", _site, "build a searchable site of a package's docs")
    add("definitions", nargs="+", **definitions)
    add("--out", required=True, type=Path, metavar="DIR")
    add("--package", required=True, type=_package_name, metavar="NAME")
    add("--pages", nargs="+", default=[], type=Path, metavar="PATH", help="written pages to add")
    add("--title", help="(the package's name)")

    command("schema", _schema, "print a JSON Schema for files of definitions")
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


def _explain(arguments: argparse.Namespace) -> int:
    from opsmith.codegen import explain

    print(explain.explain(arguments.op, arguments.definitions, arguments.dtype), end="")
    return 0


def _warm(arguments: argparse.Namespace) -> int:
    from opsmith.codegen import warm

    package = warm.find_package(arguments.package)
    for problem in warm.warm(package, arguments.ops, arguments.dtypes, arguments.size):
        print(f"skipped: {problem}", file=sys.stderr)
    return 0


def _site(arguments: argparse.Namespace) -> int:
    try:
        from opsmith.codegen.docs import site
    except ModuleNotFoundError as error:
        raise UsageError(f"{error}: install Opsmith with its `docs` extra") from None
    out = arguments.out
    site.build_site(arguments.definitions, arguments.package, out, arguments.pages, arguments.title)
    print(f"{out}: built; to read it, run `python -m http.server --directory {out}`")
    return 0


def _schema(_: argparse.Namespace) -> int:
    print(schema.schema_text(), end="")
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
    except (OSError, UsageError) as error:
        print(f"opsmith: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status
