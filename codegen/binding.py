"""Matches the arguments of a call in a formula with the op's parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from opsmith.codegen import calls, graph
from opsmith.codegen.arguments import checked_attr
from opsmith.codegen.errors import Unplaced, suggestion
from opsmith.codegen.graph import INT, Level, Node
from opsmith.codegen.scope import Scope
from opsmith.signature import Attr

if TYPE_CHECKING:
    from opsmith.codegen.function import Function

_OF_TWO = {"max": "maximum", "min": "minimum"}


def bind(
    function: Function, positional: Sequence[Node], named: Mapping[str, Node], scope: Scope
) -> list[Node]:
    """The inputs and then the attrs, all of them."""
    name, parameters = function.name, function.parameters
    usage = f"`{name}({', '.join(parameters)})`"
    if len(positional) > len(parameters):
        raise Unplaced(f"too many arguments for {usage}; it takes {len(parameters)} at most")
    _refuse_two_operands(function, positional, scope)
    given = dict(zip(parameters, positional, strict=False))
    for key in named:
        if key in given:
            raise Unplaced(f"{usage} is given `{key}` twice; remove one")
        if key not in parameters:
            hint = suggestion(key, parameters, "; use one of those")
            raise Unplaced(f"{usage} has no argument `{key}`{hint}")
    given |= named
    if scope.has_axis and function.has_axis and "axis" not in given:
        given["axis"] = graph.OWN_AXIS
        if Attr("keepdims", "bool") in function.attrs:
            given["keepdims"] = graph.constant(True)
    if "check" not in given and function.checks_indices:
        given["check"] = scope.check
    inputs = function.definition.inputs
    defaults = {e.name: e.default for e in inputs if e.default is not None}
    given = {k: v for k, v in given.items() if k not in defaults or v is not graph.constant(None)}
    given = {key: graph.constant(v) for key, v in (defaults | function.defaults).items()} | given
    if missing := [parameter for parameter in parameters if parameter not in given]:
        raise Unplaced(f"too few arguments for {usage}: `{missing[0]}` is missing; pass it")
    for entry in inputs:
        if not entry.variadic:
            scope.require_number(given[entry.name], f"`{entry.name}` of `{name}`")
        elif not scope.is_list(given[entry.name]):
            raise Unplaced(f"`{name}` takes a list of arrays; write `{name}([a, b])`")
    attrs = [_attr(name, attr, given[attr.name], scope) for attr in function.attrs]
    return [*(given[entry.name] for entry in inputs), *attrs]


def _refuse_two_operands(function: Function, positional: Sequence[Node], scope: Scope) -> None:
    """Python's `max(x, 0)` would otherwise pass for NumPy's, whose 0 is an axis."""
    if function.name in _OF_TWO and not function.library.parent and len(positional) > 1:
        second = positional[1]
        is_axis = second.families == INT and second.level == Level.HOST and not second.is_constant
        if scope.is_number(second) and not is_axis:
            raise Unplaced(
                f"`{function.name}` reduces along an axis; write `{_OF_TWO[function.name]}(a, b)` "
                f"to compare two values, or name the axis: `{function.name}(x, axis=0)`"
            )


def _attr(op: str, attr: Attr, value: Node, scope: Scope) -> Node:
    if value.level != Level.HOST:
        raise Unplaced(
            f"`{attr.name}` of `{op}` is an attr, so it cannot depend on an input; "
            "pass a number or an attr"
        )
    if value.is_constant:
        return graph.constant(checked_attr(op, attr, value.payload))
    for choice in scope.choices.get(value, ()):
        checked_attr(op, attr, choice)
    is_text = attr.type == "dtype" or isinstance(attr.type, tuple)
    if is_text and value.kind == "variable" and len(value.families) == 1:
        raise Unplaced(f"`{attr.name}` of `{op}` cannot be a number; pass an attr of its own type")
    if attr.type in ("float", "int", "bool") and value is not graph.OWN_AXIS:
        scope.require_number(value, f"`{attr.name}` of `{op}`")
    return calls.whole(value) if attr.type in ("int", "ints") else value
