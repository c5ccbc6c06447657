"""Imports run one way, counting those inside functions."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]).removesuffix(
        ".__init__"
    ): path
    for package, folder in {"opsmith": "runtime", "opsmith.codegen": "codegen"}.items()
    for path in (ROOT / folder).rglob("*.py")
}


def imported_by(node):
    """The modules that are needed to run this code. Annotations need none."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return set()
    if isinstance(node, ast.ImportFrom):
        names = (f"{node.module}.{alias.name}" for alias in node.names)
        return {name if name in MODULES else node.module for name in names} & MODULES.keys()
    return set().union(*map(imported_by, ast.iter_child_nodes(node)))


IMPORTS = {name: imported_by(ast.parse(path.read_bytes())) for name, path in MODULES.items()}


def importers(of):
    return {
        name
        for name, imported in IMPORTS.items()
        if not name.startswith(of) and any(other.startswith(of) for other in imported)
    }


def test_there_are_no_cycles():
    # Bindings are plug-ins. `torch.compile` cannot follow importlib, so one is a plain import.
    assert importers("opsmith.bindings") == {"opsmith.op"}
    graph = IMPORTS | {"opsmith.op": IMPORTS["opsmith.op"] - {"opsmith.bindings.torch.compile"}}
    TopologicalSorter(graph).prepare()


def test_only_the_command_line_imports_the_generator():
    assert importers("opsmith.codegen") == {"opsmith.__main__"}
