"""The names that a formula can use, and what is known of their values beyond their dtypes."""

import math
from dataclasses import dataclass, field

from opsmith import dtypes
from opsmith.codegen import graph
from opsmith.codegen.errors import AlreadyReported, Unplaced, suggestion
from opsmith.codegen.graph import Node

CONSTANTS = {"pi": math.pi, "inf": math.inf, "nan": math.nan}
_WORDS = {"true": True, "false": False, "null": None, **{name: name for name in dtypes.FAMILY}}


@dataclass
class Scope:
    names: dict[str, Node]
    has_axis: bool
    check: Node  # What a call passes as `check`, unless it says.
    lists: set[Node]  # The variables that are lists of arrays.
    choices: dict[Node, tuple[str, ...]]  # Of the attrs that are text.
    later: set[str]  # Names that other formulas of the op will get.
    broken: set[str]  # Names whose own definitions have mistakes.
    declares_more: bool  # Whether a mistake may be hiding further names.
    _is_tuple: dict[Node, bool] = field(default_factory=dict)

    def look_up(self, name: str) -> Node | None:
        if name in self.broken:
            raise AlreadyReported
        if name in self.names:
            return self.names[name]
        if name in CONSTANTS or name in _WORDS:
            return graph.constant((CONSTANTS | _WORDS)[name])
        if self.declares_more:
            raise AlreadyReported
        return None

    def advice_on(self, name: str, is_op: bool) -> str:
        if name in self.later:
            return "; a formula sees only the `let`s and outputs above it, so reorder them"
        if any(name in choices for choices in self.choices.values()):
            return f"; text goes in quotes: `'{name}'`"
        if is_op:
            return f"; it is an op, so call it: `{name}(...)`"
        if name == "grad" and (others := [n for n in self.names if n.startswith("grad_")]):
            return f"; use {' or '.join(f'`{other}`' for other in others)}"
        if name == "grad":
            return "; only formulas under `gradient` can use it"
        otherwise = "; declare it in `inputs`, `attrs` or `let`"
        return suggestion(name, [*self.names, *CONSTANTS], otherwise)

    def is_list(self, node: Node) -> bool:
        returns_list = node.function and node.function.traits.variadic
        return bool(node.kind == "list" or node in self.lists or returns_list)

    def is_tuple(self, node: Node) -> bool:
        if node not in self._is_tuple:
            joins = not node.level and node.primitive in ("add", "multiply", "where")
            self._is_tuple[node] = (
                node.kind in ("tuple", "shape", "part")
                or isinstance(node.payload, tuple)
                or (joins and any(map(self.is_tuple, node.args)))
            )
        return self._is_tuple[node]

    def is_number(self, node: Node) -> bool:
        """Whether it is a number or an array."""
        return bool(node.families) and not (self.is_list(node) or self.is_tuple(node))

    def require_number(self, node: Node, what: str) -> Node:
        if self.is_list(node):
            raise Unplaced(
                f"{what} must be a number or an array, not a list of arrays; "
                "pass the list to `concat` or `add_n`, or pick one part of a `split`"
            )
        if not self.is_number(node):
            kind = "a tuple" if self.is_tuple(node) else "text or None"
            raise Unplaced(f"{what} must be a number or an array, not {kind}")
        return node
