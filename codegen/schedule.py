"""Orders a fused graph into the fewest passes over a row.

Full passes visit every element. What a reduction gathers in one is ready for the next. Between
them, row passes work out what is constant along the axis, once a row. A reduction that only
`... if rarely(condition) else ...` needs has a full pass of its own, which backends may skip.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

from opsmith.codegen import graph
from opsmith.codegen.graph import Level, Node, kind_of
from opsmith.codegen.names import Namer
from opsmith.codegen.rarity import rare_reductions
from opsmith.program import Reduce, Write, owner


@dataclass(frozen=True)
class Target:
    """Something that a program must write."""

    name: str
    node: Node
    per_row: bool
    reduce: Reduce | None = None
    saved: bool = False  # For the backward pass, unrounded, so later passes can read it too.
    optional: bool = False


@dataclass(frozen=True)
class ScheduledPass:
    """Its graphs are over variables, each named after the buffer or setting that it reads."""

    per_row: bool
    reads: tuple[str, ...]
    writes: tuple[tuple[Write, Node], ...]
    reverse: bool | str
    hints: Mapping[Node, str]
    when: str | None


class Turn(NamedTuple):
    """Where a pass comes. Each full pass follows a row pass, which for a rare one is its test."""

    usual: int  # How many of the usual full passes are before it.
    rare: float = math.inf  # For a rare pass, how many others are between those and it.
    full: bool = False

    @property
    def is_rare(self) -> bool:
        return self.rare < math.inf


def is_costly(node: Node) -> bool:
    return bool(node.level and node.function and node.function.traits.costly)


def is_literal(node: Node) -> bool:
    return node.is_constant and not isinstance(node.payload, complex)


class Scheduler:
    def __init__(
        self,
        given: Mapping[Node, str],
        namer: Namer,
        setting_name: Callable[[Node], str],
        indices: Mapping[str, str],
        hints: Mapping[Node, str],
        kept: Mapping[Node, str],
    ) -> None:
        """`given` names values that are in memory, and `kept` those that may be.

        `indices` names the arrays that are read by index.
        """
        self.given, self.namer, self.setting_name = given, namer, setting_name
        self.indices, self.hints = indices, hints
        # How many usual full passes, and then rare ones, must come before each value.
        self.ready: dict[Node, tuple[int, int]] = {}
        self.conditions: dict[Node, Node] = {}  # Of the rare reductions.
        self.directions: dict[int, Node] = {}
        self.drafts: defaultdict[Turn, dict[str, tuple[Write, Node]]] = defaultdict(dict)
        self.tests: dict[Turn, str] = {}
        self.stored: dict[Node, str] = {}
        self.kept = dict(kept)
        self.saved: dict[Node, str] = {}

    def schedule(self, targets: Sequence[Target]) -> list[ScheduledPass]:
        self.saved = {target.node: target.name for target in targets if target.saved}
        roots = [target.node for target in targets]
        self.conditions = rare_reductions(roots, self.given)
        for node in graph.walk(roots, self.given):
            self.ready[node] = self._earliest(node)
        for target in targets:
            turn = Turn(self.ready[target.node][0], full=not target.per_row)
            write = Write(target.name, target.reduce, optional=target.optional)
            self.drafts[turn][target.name] = write, target.node
        self._add_tests()
        # From the last pass back, since each asks earlier ones to leave it what it reads.
        for turn in sorted(
            {*self.drafts, *filter(None, map(self._home, self.ready))}, reverse=True
        ):
            for node in self._cone(turn):
                if self._is_left_by_earlier_pass(node, turn):
                    self._store(node)
        self._keep_costly_values()
        return [self._finish(turn) for turn in sorted(self.drafts) if self.drafts[turn]]

    def _earliest(self, node: Node) -> tuple[int, int]:
        if node in self.given:
            return 0, 0
        usual, rare = max((self.ready[arg] for arg in node.args), default=(0, 0))
        if condition := self.conditions.get(node):
            usual, rare = max((usual, rare), self.ready[condition])
            return usual, rare + 1
        if kind_of(node) == "scan":
            direction = node.argument("reverse")
            while self.directions.setdefault(usual, direction) is not direction:
                usual += 1
        return (usual + 1, 0) if kind_of(node) == "reduce" else (usual, rare)

    def _add_tests(self) -> None:
        """Each rare pass runs if any of its reductions is needed. The next may share its test."""
        conditions: defaultdict[Turn, dict[Node, None]] = defaultdict(dict)
        for node, condition in self.conditions.items():
            usual, rare = self.ready[node]
            conditions[Turn(usual, rare - 1, full=True)][condition] = None
        names: dict[Node, str] = {}
        for turn in sorted(conditions):
            test = reduce(_either, conditions[turn])
            if test not in names:
                name = names[test] = self.namer.fresh(self.hints.get(test, "is_needed"))
                self.drafts[turn._replace(full=False)][name] = Write(name), test
                for node in graph.walk([test], self.ready):
                    self.ready.setdefault(node, (turn.usual, int(turn.rare)))
            self.tests[turn] = names[test]

    def _home(self, node: Node) -> Turn | None:
        """The one pass that computes a node, or None if each pass that needs it does."""
        if node in self.given or not node.function:
            return None
        usual, rare = self.ready[node]
        if kind_of(node) == "reduce":
            return Turn(usual, rare - 1, full=True) if rare else Turn(usual - 1, full=True)
        if kind_of(node) == "scan":
            return Turn(usual, full=True)
        return Turn(usual) if node.level == Level.ROW else None

    def _is_left_by_earlier_pass(self, node: Node, turn: Turn) -> bool:
        home = self._home(node)
        return home is not None and home < turn

    def _is_read(self, node: Node, turn: Turn) -> bool:
        outside = node in self.given or node.level == Level.HOST or node.kind == "variable"
        return outside or self._is_left_by_earlier_pass(node, turn)

    def _cone(
        self, turn: Turn, roots: Sequence[Node] | None = None, stop: Container[Node] = ()
    ) -> list[Node]:
        """What a pass computes and reads."""
        roots = [node for _, node in self.drafts[turn].values()] if roots is None else roots
        return graph.walk(roots, stop, lambda n: () if self._is_read(n, turn) else n.args)

    def _store(self, node: Node) -> None:
        if node in self.stored:
            return
        home = self._home(node)
        assert node.function and home
        writes = self.drafts[home]
        if kind_of(node) == "reduce":
            name = self.namer.fresh(self.hints.get(node) or _TOTALS[node.function.name])
            writes[name] = Write(name, node.function.traits.reduce), node.args[0]
        else:
            name = self.saved.get(node) or self.namer.fresh(self.hints.get(node, "row_value"))
            writes[name] = Write(name), node
        self.stored[node] = name

    def _keep_costly_values(self) -> None:
        """Lets a pass leave a later one a costly value, where that saves computing it again."""
        computed: dict[Node, Turn] = {}
        for turn in sorted(n for n in self.drafts if n.full and not n.is_rare):
            frontier = self._cone(turn, stop=computed)
            for node in frontier:
                if node in computed and node not in self.kept and self._is_costly(node, turn):
                    name = self.kept[node] = self.namer.fresh(
                        f"kept_{self.hints.get(node, 'value')}"
                    )
                    self.drafts[computed[node]][name] = Write(name, optional=True), node
            for node in frontier:
                if not self._is_read(node, turn):
                    computed.setdefault(node, turn)

    def _is_costly(self, node: Node, turn: Turn) -> bool:
        inside = [n for n in self._cone(turn, [node]) if not self._is_read(n, turn)]
        return not self._is_read(node, turn) and any(map(is_costly, inside))

    def _finish(self, turn: Turn) -> ScheduledPass:
        draft, done, carries = self.drafts[turn], dict[Node, Node](), []
        for node in self._cone(turn):
            if is_literal(node) or node is graph.OWN_AXIS:
                done[node] = node
            elif self._is_read(node, turn):
                done[node] = _like(node, self._buffer_name(node))
            elif kind_of(node) == "scan":
                done[node], carry = self._scan(node, [done[arg] for arg in node.args])
                carries.append(carry)
            else:
                args = tuple(done[arg] for arg in node.args)
                done[node] = graph.intern("call", args, 0, node.families, node.level, node.function)
            if (
                node in self.kept
                and self.kept[node] not in draft
                and not turn.is_rare
                and not self._is_read(node, turn)
            ):
                done[node] = _apply("recall", _like(node, self.kept[node]), done[node])
        writes = [(write, done[node]) for write, node in draft.values()] + carries
        needs = [self._needs(write, node) for write, node in writes]
        reads = tuple(dict.fromkeys(name for names in needs for name in names))
        direction = self.directions[turn.usual] if carries else graph.constant(False)
        return ScheduledPass(
            per_row=not turn.full,
            reads=reads,
            writes=tuple(
                (write if len(names) == len(reads) else replace(write, needs=names), node)
                for (write, node), names in zip(writes, needs, strict=True)
            ),
            reverse=bool(direction.payload)
            if direction.is_constant
            else self.setting_name(direction),
            hints={done[node]: hint for node, hint in self.hints.items() if node in done},
            when=self.tests.get(turn),
        )

    def _buffer_name(self, node: Node) -> str:
        if node in self.given:
            return self.given[node]
        if node.level == Level.HOST:
            return self.setting_name(node)
        return self.stored[node] if node.function else str(node.payload)

    def _scan(self, node: Node, args: list[Node]) -> tuple[Node, tuple[Write, Node]]:
        function = node.function
        assert function
        name = self.namer.fresh("carry")
        passed = [
            a
            for p, a in zip(function.parameters, args, strict=True)
            if p not in ("axis", "reverse")
        ]
        pair = _apply(function.name, _like(node, name), *passed)
        value, state = (graph.intern("item", (pair,), n, node.families, node.level) for n in (0, 1))
        return value, (Write(name, function.traits.reduce, carry=True), state)

    def _needs(self, write: Write, node: Node) -> tuple[str, ...]:
        names = [str(leaf.payload) for leaf in graph.walk([node]) if leaf.kind == "variable"]
        indices = [self.indices.get(owner(name)) for name in (*names, write.name)]
        return tuple(dict.fromkeys([*names, *filter(None, indices)]))


_TOTALS = {
    "sum": "total",
    "reduce_prod": "product",
    "reduce_max": "highest",
    "reduce_min": "lowest",
}


def _either(first: Node, second: Node) -> Node:
    assert second.function
    return second.function.library.apply("logical_or", first, second)


def _like(node: Node, name: str) -> Node:
    return graph.variable(name, node.families, node.level)


def _apply(name: str, *args: Node) -> Node:
    """A call of a function in `opsmith.scalar` that is not an op."""
    return graph.intern("apply", args, name, args[-1].families, Level.FULL)
