"""A Markdown page for each exported op, and a package's two tables of them.

Pages hold nothing that was computed in floating point, so they are the same on every machine.
"""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from opsmith import dtypes
from opsmith.codegen import render
from opsmith.codegen.docs import accuracy, equations, markup, typeset
from opsmith.codegen.docs.equations import Equation
from opsmith.codegen.function import Function
from opsmith.codegen.loader import grad_name
from opsmith.codegen.model import LIBRARIES, Example
from opsmith.codegen.printer import source
from opsmith.codegen.views import OpView
from opsmith.codegen.wrapper import wrapper_for
from opsmith.signature import Attr, Input, Output

_LIBRARY_TITLES = dict(
    zip(LIBRARIES, ("TensorFlow", "TensorFlow.js", "PyTorch", "JAX", "NumPy, SciPy"), strict=True)
)
_ATTR_TYPES = {"ints": "int, or a tuple of them", "dtype": "a dtype"}
_ATTR_NOTES = {
    "keepdims": "Keeps the reduced axes, with size 1.",
    "check": "`False` skips checking the indices, and drops those out of range.",
}
_LAYOUT_NOTES = {
    "per_row": "One value a row: given without the axis.",
    "along_axis": "If 1-d, it lies along the axis.",
}


@dataclass(frozen=True)
class Row:
    """An argument. Its type and notes are Markdown."""

    name: str
    type: str
    notes: str


@dataclass(frozen=True)
class Formulas:
    latex: Sequence[str]
    source: Sequence[str]


@dataclass(frozen=True)
class Helper:
    call: str
    doc: str
    formulas: Sequence[str]


def index_name(package: str) -> str:
    """No op's name holds a hyphen, and no other package's index has this name."""
    return f"{package}-index.md"


def see_also_name(package: str) -> str:
    return f"{package}-see-also.md"


def exported(views: Sequence[OpView]) -> list[OpView]:
    return [view for view in views if not view.function.definition.internal]


def families(views: Sequence[OpView]) -> dict[str, list[Function]]:
    """The exported ops, by the file that defines them."""
    grouped: dict[str, list[Function]] = {}
    for view in exported(views):
        stem = PurePath(view.function.definition.location.path).stem
        grouped.setdefault(stem.replace("_", " ").capitalize(), []).append(view.function)
    return dict(sorted(grouped.items()))


def package_files(
    views: Sequence[OpView], package: str, figures: Mapping[str, Any] | None = None
) -> dict[str, str]:
    """`figures` holds, by op, what the site has computed for its page."""
    files = {
        f"docs/{view.function.name}.md": _op_page(view, package, figures or {})
        for view in exported(views)
    }
    files[f"docs/{index_name(package)}"] = index_page(views, package)
    if _libraries(views):
        files[f"docs/{see_also_name(package)}"] = _table("see_also", views, package)
    return files


def index_page(views: Sequence[OpView], package: str, folder: str = "") -> str:
    """`folder` leads from this page to the ops' own."""
    return _table("index", views, package, folder=folder, summary=_summary)


def _table(template: str, views: Sequence[OpView], package: str, **context: Any) -> str:
    return render.render(
        f"docs/{template}.md.j2",
        markup=markup,
        package=package,
        standard=any(not view.function.library.parent for view in views),
        families=families(views),
        libraries=_libraries(views),
        see_also=see_also_name(package),
        **context,
    )


def _libraries(views: Sequence[OpView]) -> dict[str, str]:
    named = {key for view in exported(views) for key in view.function.definition.see_also}
    return {key: title for key, title in _LIBRARY_TITLES.items() if key in named}


def _summary(function: Function) -> str:
    definition = function.definition
    if definition.doc or not definition.forward:
        return markup.inline(markup.first_sentence(definition.doc))
    return ", ".join(markup.code(formula.text) for formula in definition.forward.values())


def _op_page(view: OpView, package: str, figures: Mapping[str, Any]) -> str:
    function, signature = view.function, view.signature
    definition, standard = function.definition, not function.library.parent
    value, gradients = equations.value(function), equations.gradients(function)
    callees = equations.callees(function, [*value, *gradients])
    origins = equations.origins(function)
    return render.render(
        "docs/op.md.j2",
        markup=markup,
        definition=definition,
        standard=standard,
        usage=f"{package}.{usage(view)}",
        imported=f"from opsmith import {package}" if standard else f"import {package}",
        arguments=[
            *(_input_row(entry, origins) for entry in signature.inputs),
            *(_attr_row(attr, function) for attr in signature.attrs),
        ],
        results=list(map(_result, signature.outputs)),
        has_axis=function.has_axis and not function.composite and bool(value or gradients),
        value=_formulas(function, value),
        gradients=_formulas(function, gradients),
        origins={
            origin: [name for name in origins if origins[name] == origin]
            for origin in origins.values()
        },
        cotangents=[grad_name(name, function.output_names) for name in function.output_names],
        helpers=[_helper(callee) for callee in callees if callee.definition.internal],
        related=[
            callee.name
            for callee in callees
            if callee.library is function.library and not callee.definition.internal
        ],
        dtypes=[name for family in signature.families for name in dtypes.FAMILIES[family]],
        families=signature.families if any(e.kind == "number" for e in signature.inputs) else (),
        examples=[_example(example, function, package) for example in definition.examples],
        see_also={_LIBRARY_TITLES[key]: name for key, name in definition.see_also.items()},
        accuracy=accuracy.rows_for(function),
        figure=figures.get(function.name),
        index=index_name(package),
    )


def usage(view: OpView) -> str:
    """The op's signature, without annotations."""
    wrapper = wrapper_for(view.function, view.signature)
    parameters = [*wrapper.inputs, *wrapper.attrs, *["*"] * wrapper.positional, "out=None"]
    (declared,) = ast.parse(f"def op({', '.join(parameters)}): ...").body
    assert isinstance(declared, ast.FunctionDef)
    for parameter in (*declared.args.args, *declared.args.kwonlyargs):
        parameter.annotation = None
    return f"{view.function.name}({ast.unparse(declared.args)})"


def _input_row(entry: Input, origins: Mapping[str, str]) -> Row:
    kinds = {"bool": "bool array", "index": "integer array"}
    kind = kinds.get(entry.kind, f"{' or '.join(entry.families or ())} array".strip())
    notes = [
        _LAYOUT_NOTES.get(entry.layout),
        entry.shape is not None and f"Of shape `[{', '.join(map(str, entry.shape))}]`.",
        entry.picks and "An index off the axis raises `IndexError`.",
        entry.default is not None and f"`None` stands for {source(entry.default)}.",
        bool(origins) and entry.name not in origins and "Gets no gradient.",
    ]
    return Row(
        entry.name,
        f"list of {kind}s" if entry.variadic else kind,
        " ".join(note for note in notes if note),
    )


def _attr_row(attr: Attr, function: Function) -> Row:
    if isinstance(attr.type, tuple):
        kind = " or ".join(markup.code(source(choice)) for choice in attr.type)
    else:
        kind = _ATTR_TYPES.get(attr.type, attr.type)
    is_own = any(attr.name == own.name for own in function.definition.attrs)
    notes = "" if is_own else _ATTR_NOTES.get(attr.name, "")
    return Row(attr.name, kind + ", or `None`" * attr.optional, notes)


def _result(output: Output) -> str:
    kind = "a list of arrays" if output.variadic else "an array"
    return f"`{output.name}`, {kind}" + " without the axis" * output.per_row


def _formulas(function: Function, lines: Sequence[Equation]) -> Formulas:
    library = function.library
    typesetter = typeset.Typesetter(library.definitions if library.parent else ())
    return Formulas([line.latex(typesetter) for line in lines], list(map(str, lines)))


def _helper(function: Function) -> Helper:
    definition = function.definition
    parameters = ", ".join(
        [*(e.name for e in definition.inputs), *(a.name for a in definition.attrs)]
    )
    formulas = [] if definition.doc else list(map(str, equations.value(function)))
    return Helper(f"{function.name}({parameters})", definition.doc, formulas)


def _example(example: Example, function: Function, package: str) -> list[str]:
    arguments = (f"{name}={source(v)}" for name, v in {**example.inputs, **example.attrs}.items())
    outputs = function.output_names
    facts = {
        **example.outputs,
        **{f"with {grad_name(name, outputs)}": v for name, v in example.cotangents.items()},
        **{f"gradient of {name}": value for name, value in example.gradients.items()},
    }
    return [
        f"{package}.{function.name}({', '.join(arguments)})",
        *(f"# {label}: {source(value)}" for label, value in facts.items()),
    ]
