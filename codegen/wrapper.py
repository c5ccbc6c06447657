"""An op's Python signature and docstring."""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

from opsmith.codegen.function import Function
from opsmith.codegen.names import Namer
from opsmith.codegen.parser import on_one_line
from opsmith.codegen.printer import source
from opsmith.signature import Attr, Input, Signature

_ANNOTATIONS = {
    "float": "float",
    "int": "int",
    "ints": "int | Sequence[int]",
    "bool": "bool",
    "dtype": "DTypeLike",
}


@dataclass(frozen=True)
class Wrapper:
    class_name: str
    names: Mapping[str, str]  # For its own variables, clear of the op's parameters.
    inputs: list[str]  # Each a parameter, with its annotation and default.
    attrs: list[str]  # With a "*" where a required one follows an optional one.
    positional: bool  # Whether there is no such "*".
    result: str
    docstring: str  # The text between the quotes.


def wrapper_for(function: Function, signature: Signature) -> Wrapper:
    # An optional input that a required one follows can be given as None, but not left out.
    required = max((n for n, e in enumerate(signature.inputs) if e.default is None), default=-1)
    inputs = [_input(entry, n > required) for n, entry in enumerate(signature.inputs)]
    attrs, optional = [], required < len(inputs) - 1
    for attr in signature.attrs:
        if attr.name not in function.defaults and optional and "*" not in attrs:
            attrs.append("*")
        optional |= attr.name in function.defaults
        default = (
            f" = {source(function.defaults[attr.name])}" if attr.name in function.defaults else ""
        )
        attrs.append(f"{attr.name}: {_annotation(attr)}{default}")
    result = f"tuple[{', '.join(['Array'] * len(signature.outputs))}]"
    if len(signature.outputs) == 1:
        result = "list[Array]" if signature.outputs[0].variadic else "Array"
    title = "".join(part[:1].upper() + part[1:] for part in function.name.split("_"))
    own_attrs = [attr.name for attr in signature.attrs]
    return Wrapper(
        class_name=f"{title if title.isidentifier() else '_' + title}Operation",
        names={
            **{name: Namer(function.parameters).fresh(name) for name in ("self", "call")},
            **{name: Namer(own_attrs).fresh(name) for name in ("primals", "tangents")},
        },
        inputs=inputs,
        attrs=attrs,
        positional="*" not in attrs,
        result=result,
        docstring=_docstring(function),
    )


def _input(entry: Input, may_omit: bool) -> str:
    annotation = "Sequence[ArrayLike]" if entry.variadic else "ArrayLike"
    if entry.default is None:
        return f"{entry.name}: {annotation}"
    return f"{entry.name}: {annotation} | None" + (
        f" = {source(entry.default)}" if may_omit else ""
    )


def _annotation(attr: Attr) -> str:
    if isinstance(attr.type, tuple):
        annotation = f"Literal{source(list(attr.type))}"
    else:
        annotation = _ANNOTATIONS[attr.type]
    return f"{annotation} | None" if attr.optional else annotation


def _docstring(function: Function) -> str:
    definition = function.definition
    named = [(", ".join(names), formula) for names, formula in definition.lets]
    formulas = "\n".join(
        f"    {name} = {on_one_line(formula.text)}"
        for name, formula in (*named, *definition.forward.items())
    )
    parts = [
        definition.doc or f"The `{definition.name}` op.",
        "" if definition.primitive else formulas,
    ]
    text = "\n\n".join(filter(None, parts)).replace("\\", "\\\\")
    # Nothing in an author's text can end the string or mean something else inside it.
    text = re.sub(r'"(?="|\Z)', r'\\"', text)
    text = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    text = "\n".join(line.rstrip() for line in text.split("\n"))
    return f"{textwrap.indent(text, '    ').lstrip()}\n    " if "\n" in text else text
