"""Lays views out through the templates."""

import dataclasses
import hashlib
import symtable
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from opsmith import package as package_runtime
from opsmith import scalar, templates
from opsmith.codegen import printer
from opsmith.codegen.testing_plan import NO_CASES, plan_for
from opsmith.codegen.views import OpView
from opsmith.codegen.wrapper import wrapper_for
from opsmith.testing import Case, Example

# What a generated op module may import, by the name that it would use.
_IMPORTS: Mapping[str, Sequence[str]] = {
    "collections.abc": ["Sequence"],
    "importlib": ["import_module"],
    "math": ["inf", "nan"],
    "typing": ["Any", "Literal"],
    " ": [],
    "opsmith": ["cpu", "cuda", "host", "library"],
    "opsmith.annotations": ["Array", "ArrayLike", "DTypeLike", "Pullback"],
    "opsmith.composite": ["CompositeOp", "Steps"],
    "opsmith.fused": ["FusedOp", "Stretch"],
    "opsmith.program": ["Halves", "Kernels", "Pass", "Rule", "Write"],
    "opsmith.scalar": scalar.__all__,
    "opsmith.signature": ["Attr", "Input", "Output", "Signature"],
    "opsmith.standard": ["ops"],
}
_TEST_IMPORTS: Mapping[str, Sequence[str]] = {
    "math": ["inf", "nan"],
    " ": [],
    "pytest": ["fail", "fixture", "mark"],
    "  ": [],
    "opsmith": ["testing"],
    "opsmith.testing": ["Case", "Example", "Flags", "Indices", "Uniform"],
}
LINE_LENGTH = 100


@cache
def _environment() -> jinja2.Environment:
    folder = Path(templates.__file__).parent
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "annotated": "{}: Any".format,
        "as_tuple": tuple,
        "laid_out": _laid_out,
        "quoted": "`{}`".format,
        "source": printer.source,
        "wrapped": _wrapped,
    }
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(**context)


def _wrapped(items: Sequence[str], opening: str, closing: str, indent: int = 0) -> str:
    """A bracketed list on one line if it fits, else an item a line."""
    line = f"{opening}{', '.join(items)}{closing}"
    if indent + len(line) <= LINE_LENGTH:
        return line
    margin, closing = "\n" + " " * indent, closing.removeprefix(",")
    return opening + "".join(f"{margin}    {item}," for item in items) + margin + closing


def _laid_out(value: Any, indent: int, label: str = "") -> str:
    """A case or an example as Python, broken over lines where one would be too long."""
    if isinstance(value, Case | Example):
        # Not `location`, which only the generator's own examples have.
        first, *rest = (field.name for field in dataclasses.fields(value) if not field.kw_only)
        parts = {f"{name}=": getattr(value, name) for name in rest if getattr(value, name)}
        parts, opening, closing = (
            {"": getattr(value, first), **parts},
            f"{type(value).__name__}(",
            ")",
        )
    elif isinstance(value, Mapping):
        parts, opening, closing = {f"{printer.source(k)}: ": v for k, v in value.items()}, "{", "}"
    else:
        return label + printer.source(value)
    items = [_laid_out(part, indent + 4, name) for name, part in parts.items()]
    return _wrapped(items, label + opening, closing, indent)


def module_name(op: str) -> str:
    return f"_op_{op}"


def op_module(view: OpView) -> tuple[str, str]:
    """The module's source, and the digest that ties it to its package's `__init__`."""
    body = render(
        "wrappers/op.py.j2", view=view, wrapper=wrapper_for(view.function, view.signature)
    )
    digest = hashlib.sha256(body.encode()).hexdigest()[:16]
    used = _global_names(body)
    header = render(
        "wrappers/header.py.j2",
        name=view.function.name,
        imports=imports_for(used, _IMPORTS),
        calls_own_ops="own" in used,
        digest=digest,
    )
    return header + body, digest


def test_module(view: OpView, package: str) -> str:
    body = render(
        "tests/body.py.j2", package=package, plan=plan_for(view.function), advice=NO_CASES
    )
    imports = imports_for(_global_names(body), _TEST_IMPORTS)
    return render("tests/header.py.j2", name=view.function.name, imports=imports) + body


def _global_names(body: str) -> set[str]:
    """The names that a module uses and does not itself bind."""
    tables, names = [symtable.symtable(body, "<generated>", "exec")], set()
    while tables:
        table = tables.pop()
        tables += table.get_children()
        names |= {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    return names


def imports_for(used: set[str], available: Mapping[str, Sequence[str]]) -> str:
    """Import lines for the names in use. A module named by spaces starts a new group."""
    used = used | ({"import_module"} if "own" in used else set())
    lines = []
    for module, names in available.items():
        wanted = [name for name in names if name in used]
        if wanted:
            line = f"from {module} import {', '.join(wanted)}"
            fits = len(line) <= LINE_LENGTH
            lines.append(line if fits else _wrapped(wanted, f"from {module} import (", ")"))
        elif module.isspace() and lines and lines[-1]:
            lines.append("")
    return "\n".join(lines)


def package_files(views: Sequence[OpView], package: str) -> dict[str, str]:
    files, digests = {f"{package}/py.typed": ""}, {}
    for view in views:
        name = view.function.name
        files[f"{package}/{module_name(name)}.py"], digests[name] = op_module(view)
        files[f"tests/test_{name}.py"] = test_module(view, package)
    files[f"{package}/__init__.py"] = render(
        "wrappers/init.py.j2",
        exported=[view.function.name for view in views if not view.function.definition.internal],
        digests=digests,
        interface=package_runtime.INTERFACE,
    )
    return files
