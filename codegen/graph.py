"""The one expression type. Equal expressions are the same object, so they are shared."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from opsmith import dtypes

if TYPE_CHECKING:
    from opsmith.codegen.function import Function

Families = frozenset[str]
BOOL, INT, FLOAT, COMPLEX = (frozenset([family]) for family in dtypes.FAMILIES)
REAL = BOOL | INT | FLOAT
INEXACT = FLOAT | COMPLEX


class Level(IntEnum):
    """What a value varies with."""

    HOST = 0  # Attrs and shapes: worked out once a call, in Python.
    UNIFORM = 1  # Nothing, though it has a dtype and so belongs in a kernel.
    ROW = 2  # Everything but the axis.
    FULL = 3


@dataclass(frozen=True, eq=False)
class Node:
    """`kind` is "constant", "variable", "call", or a piece of syntax such as "tuple"."""

    kind: str
    args: tuple[Node, ...]
    payload: Any  # A constant's value, a variable's name, or which output of a call.
    function: Function | None
    families: Families  # Those that its dtype may belong to.
    level: Level
    body: Node | None = field(repr=False)  # A call that can be inlined, inlined one level.

    def calls(self, primitive: str) -> bool:
        return self.primitive == primitive

    @property
    def primitive(self) -> str | None:
        return self.function.name if self.function and self.function.primitive else None

    @property
    def is_constant(self) -> bool:
        return self.kind == "constant"

    def equals(self, number: float) -> bool:
        return self.is_constant and type(self.payload) in (int, float) and self.payload == number

    def argument(self, name: str) -> Node:
        assert self.function
        return self.args[self.function.parameters.index(name)]


_interned: WeakValueDictionary[Any, Node] = WeakValueDictionary()


def intern(
    kind: str,
    args: tuple[Node, ...],
    payload: Any,
    families: Families,
    level: Level,
    function: Function | None = None,
    body: Node | None = None,
) -> Node:
    key = (kind, args, repr(payload), function, families, level)
    node = _interned.get(key)
    if node is None:
        node = _interned[key] = Node(kind, args, payload, function, families, level, body)
    return node


def constant(value: Any) -> Node:
    is_number = isinstance(value, int | float | complex)
    families = frozenset([dtypes.family_of_number(value)] if is_number else [])
    return intern("constant", (), value, families, Level.HOST)


def variable(name: str, families: Families, level: Level) -> Node:
    return intern("variable", (), name, families, level)


ZERO = constant(0)
# The axis of the op being defined, as the `axis` of a call that names none of its own.
OWN_AXIS = variable(".axis", frozenset(), Level.HOST)
LENGTH = variable(".length", INT, Level.HOST)
POSITION = variable(".position", INT, Level.FULL)


def kind_of(node: Node) -> str:
    """A call's kind of primitive, such as "reduce", or else the node's own kind."""
    return node.function.kind if node.function else node.kind


def walk(
    roots: Iterable[Node],
    stop: Container[Node] | None = None,
    children: Callable[[Node], Iterable[Node]] = lambda node: node.args,
) -> list[Node]:
    """Each node once, after its arguments. Nodes in `stop` are listed but not entered."""
    order: dict[Node, None] = {}
    entered: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, finished = stack.pop()
        if finished or (stop is not None and node in stop):
            order[node] = None
        elif node not in entered:
            entered.add(node)
            stack.append((node, True))
            stack += [(child, False) for child in reversed(list(children(node)))]
    return list(order)


def dependents(roots: Iterable[Node], sources: Container[Node]) -> set[Node]:
    """The nodes under `roots` that depend on any of `sources`."""
    found: set[Node] = set()
    for node in walk(roots):
        if node in sources or not found.isdisjoint(node.args):
            found.add(node)
    return found


def rewrite(
    roots: Iterable[Node],
    replacements: Mapping[Node, Node],
    rebuild: Callable[[Node, tuple[Node, ...]], Node],
) -> list[Node]:
    roots, done = list(roots), dict(replacements)
    for node in walk(roots, replacements):
        if node not in done:
            args = tuple(done[arg] for arg in node.args)
            done[node] = node if args == node.args else rebuild(node, args)
    return [done[root] for root in roots]
