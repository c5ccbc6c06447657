"""Checks that a gradient is linear in its cotangents, and makes a zero one contribute zero."""

from collections.abc import Collection, Sequence

from opsmith.codegen import calls, graph
from opsmith.codegen.errors import Unplaced
from opsmith.codegen.function import Library
from opsmith.codegen.graph import ZERO, Node

_GUARDED = {"multiply": "times_slope", "divide": "over_slope"}


def guard(
    library: Library, formula: Node, live: Collection[Node], zero: Collection[Node] = ()
) -> Node:
    """`formula` without the cotangents in `zero`, and with products of `live` ones guarded."""
    if formula.equals(0):
        return ZERO
    formula = _without_fallbacks(formula, _dependents(formula, {*live, *zero}))
    linear = _dependents(formula, {*live, *zero})
    if formula not in linear:
        raise _not_linear("this has no `grad`")
    done: dict[Node, Node] = {**{node: node for node in live}, **dict.fromkeys(zero, ZERO)}
    for node in graph.walk([formula], done):
        if node in linear and node not in done:
            places = [place for place, arg in enumerate(node.args) if arg in linear]
            done[node] = _guard_call(library, node, [done.get(a, a) for a in node.args], places)
    return done[formula]


def _without_fallbacks(formula: Node, linear: Collection[Node]) -> Node:
    """A rare branch, as in `mean`, only gives the same value in a way that is not linear."""
    while chosen := {
        node: node.args[2]
        for node in graph.walk([formula])
        if node.calls("where") and node.args[0].calls("rarely") and node.args[0] in linear
    }:
        (formula,) = calls.substitute([formula], chosen)
    return formula


def _not_linear(why: str) -> Unplaced:
    return Unplaced(
        f"a gradient must be linear in `grad`, and {why}; write it as `grad` times the slope"
    )


def _dependents(root: Node, sources: Collection[Node]) -> set[Node]:
    """The nodes that depend on the values of `sources`, and not just on their shape or device."""
    found: set[Node] = set()
    for node in graph.walk([root], children=lambda n: (*n.args, *_read_by(n))):
        if node in sources or not found.isdisjoint(_read_by(node)):
            found.add(node)
    return found


def _read_by(node: Node) -> Sequence[Node]:
    if node.kind == "shape" or node.calls("arange_beside"):
        return ()
    return [node.body] if node.body and node.function and node.function.composite else node.args


def _is_zero(node: Node) -> bool:
    return node.equals(0) or node is graph.constant(False)


def _guard_call(library: Library, node: Node, args: Sequence[Node], places: Sequence[int]) -> Node:
    function = node.function
    if function is None:
        if node.kind not in ("list", "item"):
            raise _not_linear("a count of segments is not")
        return calls.rebuild(node, tuple(args))
    if not function.primitive:
        return _guard_body(library, node, args, places)
    if function.name == "fma":
        product = library.apply("multiply", *node.args[:2])
        return _through(library, library.apply("add", product, node.args[2]), node, args, places)
    group = next((group for group in function.traits.linear if set(places) <= set(group)), None)
    if group is None or not all(place in places or _is_zero(args[place]) for place in group):
        raise _not_linear(f"this use of `{function.name}` is not")
    if all(args[place].equals(0) for place in group):
        return ZERO
    if function.name in ("add", "subtract") and ZERO in args:
        kept = args[0] if args[1] is ZERO else args[1]
        return (
            library.apply("negative", kept)
            if function.name == "subtract" and args[0] is ZERO
            else kept
        )
    if function.name in _GUARDED:
        return library.apply(_GUARDED[function.name], args[places[0]], args[1 - places[0]])
    return calls.call(function, args, node.payload)


def _through(
    library: Library, body: Node, node: Node, args: Sequence[Node], places: Sequence[int]
) -> Node:
    """Guards `body`, which is `node` spelt out, treating the linear arguments as cotangents."""
    originals = {node.args[place]: args[place] for place in places}
    if body not in _dependents(body, originals):
        return guard(library, body, ())
    zero = [original for original, guarded in originals.items() if guarded is ZERO]
    guarded = guard(
        library, body, [original for original in originals if original not in zero], zero
    )
    return calls.substitute([guarded], originals)[0]


def _guard_body(library: Library, node: Node, args: Sequence[Node], places: Sequence[int]) -> Node:
    function = node.function
    assert function
    try:
        if node.body:
            return _through(library, node.body, node, args, places)
        variables = [function.variables[place] for place in places]
        guard(library, function.outputs[node.payload], variables)
    except Unplaced:
        raise _not_linear(f"this use of `{function.name}` is not") from None
    return (
        ZERO if all(args[place] is ZERO for place in places) else calls.rebuild(node, tuple(args))
    )
