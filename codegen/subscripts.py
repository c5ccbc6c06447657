"""Subscripts of arrays, and of what `split` returns, as calls of the standard ops."""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType
from typing import TYPE_CHECKING

from opsmith.codegen import binding, calls, graph
from opsmith.codegen.errors import Unplaced
from opsmith.codegen.graph import Node
from opsmith.codegen.scope import Scope

if TYPE_CHECKING:
    from opsmith.codegen.function import Library

# A `None` in a subscript is the constant; a slice's missing parts are Python's own None.
Part = Node | slice | EllipsisType


def _call(library: Library, name: str, scope: Scope, *inputs: Node, **attrs: Node) -> Node:
    function = library.standard.find(name)
    return calls.call(function, binding.bind(function, inputs, attrs, scope))


def of_array(library: Library, array: Node, parts: Sequence[Part], scope: Scope) -> Node:
    """As NumPy's basic indexing. An array of integers, on its own, picks rows."""
    if parts.count(...) > 1:
        raise Unplaced("an index can have only one `...`; write `:` for the other dimensions")
    if any(isinstance(part, Node) and part.level for part in parts):
        if len(parts) > 1 or not isinstance(parts[0], Node):
            raise Unplaced("an array as an index must stand alone; or use `take_along_axis`")
        return _call(library, "gather", scope, array, parts[0])
    none = graph.constant(None)
    old = [part for part in parts if part is not none]
    # From the middle outwards, so that an axis that goes does not renumber those still to come.
    for axis, part in sorted(_with_axes(old), key=lambda pair: -abs(pair[0])):
        along = graph.constant(axis)
        if isinstance(part, Node):
            array = _call(library, "index_axis", scope, array, index=part, axis=along)
        elif isinstance(part, slice) and part != slice(None):
            given = {k: v for k in ("start", "stop", "step") if (v := getattr(part, k))}
            array = _call(library, "slice_axis", scope, array, axis=along, **given)
    new = [part for part in parts if part is none or not isinstance(part, Node)]
    added = tuple(axis for axis, part in _with_axes(new) if part is none)
    return library.apply("expand_dims", array, axis=graph.constant(added)) if added else array


def _with_axes(parts: Sequence[Part]) -> list[tuple[int, Part]]:
    """Parts after a `...` count from the end."""
    return [(n - len(parts) if ... in parts[:n] else n, part) for n, part in enumerate(parts)]


def part_count(split: Node) -> int | None:
    """How many arrays a call of `split` returns, if the formula says."""
    sections = split.args[1]
    if cuts := _cuts(sections):
        return len(cuts) - 1
    return int(sections.payload) if sections.is_constant else None


def _cuts(sections: Node) -> list[Node] | None:
    none = graph.constant(None)
    if isinstance(sections.payload, tuple):
        return [none, *map(graph.constant, sections.payload), none]
    return [none, *sections.args, none] if sections.kind == "tuple" else None


def of_list(library: Library, arrays: Node, place: Part, scope: Scope) -> Node:
    if not (arrays.kind == "list" or arrays.calls("split")):
        raise Unplaced("this list has no fixed length; pass it whole, as to `concat` or `add_n`")
    count = len(arrays.args) if arrays.kind == "list" else part_count(arrays)
    number = place.payload if isinstance(place, Node) else None
    if type(number) is not int or (count is not None and not -count <= number < count):
        raise Unplaced("pick one of these arrays with a number in range, as in `[0]`")
    if arrays.kind == "list":
        return arrays.args[number]
    array, sections, axis = arrays.args
    if cuts := _cuts(sections):
        start, stop = cuts[:-1][number], cuts[1:][number]
        return _call(library, "slice_axis", scope, array, start=start, stop=stop, axis=axis)
    index = graph.constant(number)
    return _call(library, "section_of", scope, array, count=sections, index=index, axis=axis)
