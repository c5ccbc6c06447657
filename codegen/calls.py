"""Builds calls: types them, inlines them one level, and applies exact simplifications."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING

from opsmith import dtypes, host
from opsmith.codegen import graph
from opsmith.codegen.errors import Unplaced
from opsmith.codegen.graph import BOOL, COMPLEX, FLOAT, INEXACT, INT, REAL, Families, Level, Node

if TYPE_CHECKING:
    from opsmith.codegen.function import Function

_RANKED = list(dtypes.FAMILIES)


def call(function: Function, args: Sequence[Node], output: int = 0) -> Node:
    """`args` are the inputs and then the attrs, all of them."""
    args = _admit(function, args)
    if simpler := _simplify(function, args):
        return simpler
    if function.primitive:
        families, level = _families(function, args, output), _level(function, args)
        return graph.intern("call", args, output, families, level, function)
    if known := function.calls.get((args, output)):
        return known
    (body,) = substitute(
        [function.outputs[output]], dict(zip(function.variables, args, strict=True))
    )
    inlined = _can_inline(function, args)
    if inlined and all(arg.is_constant for arg in args) and body.is_constant:
        return body
    level = body.level if _runs_along_own_axis(function, args) else Level.FULL
    if inlined and not function.has_axis:  # Its result has its inputs' shape, used or not.
        level = max(body.level, *(arg.level for arg in args))
    node = graph.intern(
        "call", args, output, body.families, level, function, body if inlined else None
    )
    function.calls[args, output] = node
    return node


def syntax(kind: str, args: Sequence[Node], payload: object = None) -> Node:
    """A node that is not a call: a list of arrays, or something worked out on the host."""
    args = tuple(args)
    if kind == "list":
        return graph.intern(kind, args, None, _promoted(args), Level.FULL)
    if kind != "shape" and all(arg.is_constant for arg in args):
        return _folded(kind, args, payload)
    return graph.intern(kind, args, payload, BOOL if kind == "is_none" else INT, Level.HOST)


def whole(node: Node) -> Node:
    """For a size or an axis: an attr whose default is written as 2 is a float."""
    return syntax("integer", [node]) if "float" in node.families else node


def _folded(name: str, args: Sequence[Node], payload: object = None) -> Node:
    extra = () if payload is None else (payload,)
    try:
        value = getattr(host, name)(*(arg.payload for arg in args), *extra)
    except (TypeError, ValueError, IndexError, OverflowError):
        shown = ", ".join(repr(arg.payload) for arg in args)
        raise Unplaced(f"`{name}` cannot be applied to {shown}") from None
    return graph.constant(value.item() if hasattr(value, "item") else value)


def rebuild(node: Node, args: tuple[Node, ...]) -> Node:
    if node.function:
        return call(node.function, args, node.payload)
    return syntax(node.kind, args, node.payload)


def substitute(roots: Iterable[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    return graph.rewrite(roots, replacements, rebuild)


def lower(root: Node) -> Node:
    """With every call inlined that can be. An array that is only measured stays as it is."""

    def inside(node: Node) -> Sequence[Node]:
        measures = not (node.level or node.function) and any(arg.level for arg in node.args)
        return [node.body] if node.body else () if measures else node.args

    for node in graph.walk([root], _Lowered(), inside):
        if "lowered" not in vars(node):
            if node.body:
                result = lowered(node.body)
            elif not inside(node):
                result = node
            else:
                args = tuple(map(lowered, node.args))
                result = node if args == node.args else rebuild(node, args)
            vars(node)["lowered"] = result
    return lowered(root)


def lowered(node: Node) -> Node:
    result: Node = vars(node)["lowered"]
    return result


class _Lowered:
    def __contains__(self, node: object) -> bool:
        return "lowered" in vars(node)


def is_fusable(node: Node) -> bool:
    """Whether a call can run inside its caller's own passes."""
    function = node.function
    if function is None:
        return False
    if function.has_axis and not _runs_along_own_axis(function, node.args):
        return False
    return not function.composite and function.kind in ("elementwise", "reduce", "scan")


def _runs_along_own_axis(function: Function, args: Sequence[Node]) -> bool:
    return function.has_axis and args[function.parameters.index("axis")] is graph.OWN_AXIS


def _can_inline(function: Function, args: Sequence[Node]) -> bool:
    if function.composite:
        return not (function.has_axis or function.definition.gradient or function.checks_shapes)
    return not function.has_axis or _runs_along_own_axis(function, args)


def _admit(function: Function, args: Sequence[Node]) -> tuple[Node, ...]:
    """Converts arguments as a call from Python would."""
    admitted, library = list(args), function.library
    for place, entry in enumerate(function.definition.inputs):
        arg, allowed = args[place], entry.families or function.definition.families
        if entry.kind == "index" and INT.isdisjoint(arg.families):
            raise Unplaced(f"`{entry.name}` of `{function.name}` must be an integer index")
        if entry.kind == "number" and "complex" in arg.families and "complex" not in allowed:
            raise Unplaced(
                f"`{function.name}` takes no complex numbers; "
                "pass it `real(...)` or `abs(...)`, or drop `complex` from `dtypes`"
            )
        if function.primitive:
            continue
        if entry.kind == "bool" and arg.families != BOOL:
            admitted[place] = library.apply("not_equal", arg, graph.ZERO)
        elif entry.kind == "number" and "int" not in allowed and not entry.variadic:
            admitted[place] = library.apply("inexact", arg)
    return tuple(admitted)


def _simplify(function: Function, args: tuple[Node, ...]) -> Node | None:
    if not function.primitive:
        return None
    name, first, apply = function.name, args[0], function.library.apply
    if (
        function.kind == "elementwise"
        and function.traits.result != "cast"
        and all(a.is_constant for a in args)
    ):
        return _folded(name, args)
    if name == "where" and first.is_constant:
        return args[1] if first.payload else args[2]
    if name in ("conj", "real") and "complex" not in first.families:
        return first
    if name in ("conj", "negative") and first.calls(name):
        return first.args[0]
    if name in ("logical_and", "logical_or") and first.families == BOOL:
        return first if args[1] is graph.constant(name == "logical_and") else None
    if name == "inexact" and first.families <= INEXACT:
        return first
    if name == "is_complex" and (first.families <= REAL or first.families == COMPLEX):
        return graph.constant(first.families == COMPLEX)
    if name == "is_inexact" and (first.families <= INEXACT or first.families == INT):
        return graph.constant(first.families <= INEXACT)
    if name == "multiply":
        for factor, other in (args, args[::-1]):
            if factor.equals(1) and other.families <= INEXACT:
                return other
    if name in ("times_slope", "over_slope") and _is_finite_and_not_zero(args[1]):
        return apply("multiply" if name == "times_slope" else "divide", first, args[1])
    if name == "take_along_axis" and args[2] is graph.OWN_AXIS and args[1].level < Level.FULL:
        return apply("pick", first, args[1], axis=args[2], check=args[3])
    return None


def _is_finite_and_not_zero(node: Node) -> bool:
    is_real = node.is_constant and isinstance(node.payload, int | float)
    return is_real and math.isfinite(node.payload) and 1e-37 < abs(node.payload) < 1e38


def _level(function: Function, args: tuple[Node, ...]) -> Level:
    if function.kind == "elementwise":
        floor = Level.UNIFORM if function.traits.result == "cast" else Level.HOST
        return max(floor, *(arg.level for arg in args))
    reduces = function.kind == "reduce" and _runs_along_own_axis(function, args)
    return Level.ROW if reduces else Level.FULL


def _promoted(args: Sequence[Node]) -> Families:
    def both(first: Families, second: Families) -> Families:
        return frozenset(max(a, b, key=_RANKED.index) for a in first for b in second)

    # A float attr with a whole value leaves integers as they are.
    options = [
        arg.families | INT if arg.level == Level.HOST and arg.families == FLOAT else arg.families
        for arg in args
    ]
    return reduce(both, [families for families in options if families] or [FLOAT])


def _families(function: Function, args: tuple[Node, ...], output: int) -> Families:
    traits = function.traits
    inputs = zip(function.definition.inputs, args, strict=False)
    numbers = [arg for entry, arg in inputs if entry.kind == "number"]
    promoted, result = _promoted(numbers), (traits.result, *traits.results)[output]
    if result == "cast":
        dtype = args[function.parameters.index("dtype")]
        if not dtype.is_constant:
            return REAL | COMPLEX
        return frozenset([dtypes.FAMILY[dtype.payload]]) if dtype.payload else promoted | FLOAT
    if function.name == "where" and args[0].calls("is_inexact"):  # Settled before any promotion.
        return args[1].families | args[2].families
    if result == "same":
        counts = traits.symbol or traits.reduce in ("sum", "prod")
        literal = all(
            arg.level == Level.HOST or (counts and arg.families == BOOL) for arg in numbers
        )
        # Literals and comparisons have no dtype of their own, so they take the computation's.
        takes_dtype = (
            literal and (counts or promoted != BOOL) and _level(function, args) > Level.HOST
        )
        return promoted | INT | FLOAT if takes_dtype else promoted
    if result == "inexact":
        return frozenset("complex" if family == "complex" else "float" for family in promoted)
    if result == "real":
        return frozenset("float" if family == "complex" else family for family in promoted)
    return frozenset([result])
