"""The whole pipeline: definitions in, the text of every generated file out."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from opsmith.codegen import gradient_check, loader, render
from opsmith.codegen.docs import pages
from opsmith.codegen.errors import Report
from opsmith.codegen.function import Library, standard_library
from opsmith.codegen.views import OpView, view_of

# Parsing recurses through a formula and into the ops that it calls; both have stated limits.
_RECURSION_LIMIT = 50_000


@contextmanager
def room_to_recurse() -> Iterator[None]:
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)


def compile_ops(paths: Sequence[Path]) -> list[OpView]:
    """Raises a DefinitionError that lists every mistake."""
    report = Report()
    definitions = loader.load(paths, report)
    # The standard library is whichever one defines the primitives.
    is_standard = "add" in definitions and bool(definitions["add"] and definitions["add"].primitive)
    library = Library(definitions, None if is_standard else standard_library(), report)
    views = []
    with room_to_recurse():
        for function in library.functions():
            with report.collecting(function.definition.location):
                views.append(view_of(function))
                gradient_check.check(function, report)
    report.raise_if_any()
    return views


def generate(paths: Sequence[Path], package: str) -> dict[str, str]:
    """Each file's text, by its path under the output folder."""
    views = compile_ops(paths)
    with room_to_recurse():
        return render.package_files(views, package) | pages.package_files(views, package)
