"""Splits a composite op's graph into steps: library calls, and the fused stretches between."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from opsmith import dtypes
from opsmith.codegen import calls, differentiate, graph
from opsmith.codegen.errors import Unplaced
from opsmith.codegen.function import Function, cotangent_variable, input_variable
from opsmith.codegen.fusion import Formulas, requirements_of
from opsmith.codegen.graph import BOOL, INEXACT, INT, Level, Node, kind_of
from opsmith.codegen.names import Namer
from opsmith.codegen.schedule import is_literal
from opsmith.signature import Attr, Input, Output, Signature


class Outliner:
    """Replaces each stretch with a "stretch" node, whose payload is its place in `stretches`."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.stretches: list[Formulas] = []

    def outline(self, root: Node) -> Node:
        root = inline_composites(root)
        nodes = graph.walk([root])
        stored = {root} | {arg for node in nodes for arg in _stored_arguments(node)}
        stored |= {node for node in nodes if node.function and not _joins_stretch(node)}
        done: dict[Node, Node] = {}
        for node in nodes:
            if node.level == Level.HOST or node.kind == "variable":
                done[node] = calls.lower(_with_args(node, tuple(done[arg] for arg in node.args)))
            elif node in stored and self._needs_stretch(node, stored):
                formulas, args = Stretch(self.function, node, stored).build()
                self.stretches.append(formulas)
                number = len(self.stretches) - 1
                passed = tuple(done.get(arg, arg) for arg in args)
                done[node] = graph.intern("stretch", passed, number, node.families, node.level)
            elif node in stored:
                done[node] = _with_args(node, tuple(done[arg] for arg in node.args))
        if any(node in (graph.LENGTH, graph.POSITION) for node in graph.walk([done[root]])):
            raise Unplaced("`length()` and `position()` cannot be passed to a library call")
        return done[root]

    def _needs_stretch(self, node: Node, stored: set[Node]) -> bool:
        own_forward = node.function is self.function and node in self.function.outputs
        if kind_of(node) == "scatter" and own_forward:
            return True
        if not (node.function and (_joins_stretch(node) or _heads_stretch(node))):
            return False
        # A single call on stored values is an op that exists already, unless it would let an
        # index take part in promotion.
        pairs = zip(node.function.definition.inputs, node.args, strict=False)
        if any(
            entry.kind == "number" and arg.level and arg.families == INT for entry, arg in pairs
        ):
            return True
        return any(entry.layout != "broadcast" for entry in node.function.definition.inputs) or any(
            graph.LENGTH in graph.walk([arg])
            if arg.level == Level.HOST
            else arg is graph.POSITION or (arg.function and arg not in stored)
            for arg in node.args
        )


def inline_composites(root: Node) -> Node:
    done: dict[Node, Node] = {}

    def opens(node: Node) -> bool:
        return bool(node.body and node.function and node.function.composite)

    for node in graph.walk([root], children=lambda n: [n.body] if n.body and opens(n) else n.args):
        if node.body and opens(node):
            done[node] = done[node.body]
        else:
            args = tuple(done[arg] for arg in node.args)
            done[node] = node if args == node.args else calls.rebuild(node, args)
    return done[root]


def _with_args(node: Node, args: tuple[Node, ...]) -> Node:
    if args == node.args:
        return node
    if node.level == Level.HOST:
        return calls.rebuild(node, args)
    return graph.intern(node.kind, args, node.payload, node.families, node.level, node.function)


def _by_rows(node: Node) -> bool:
    return bool(node.function and not node.function.traits.along_axis)


def _joins_stretch(node: Node) -> bool:
    return calls.is_fusable(node) or (kind_of(node) == "gather" and _by_rows(node))


def _heads_stretch(node: Node) -> bool:
    if not node.calls("unsorted_segment_sum"):
        return False
    inside = graph.walk(node.args[:1], children=lambda n: n.args if calls.is_fusable(n) else ())
    return graph.OWN_AXIS not in inside and graph.POSITION not in inside


def _stored_arguments(node: Node) -> Sequence[Node]:
    """Those of a node's arguments that must exist as whole arrays."""
    if calls.is_fusable(node):
        return ()
    return node.args[1:] if _heads_stretch(node) else node.args


class Stretch:
    """Makes a fused op of `root` and all that can be fused into it."""

    def __init__(self, function: Function, root: Node, stored: set[Node]) -> None:
        self.function, self.root, self.stored = function, root, stored
        self.namer = Namer(["out"])
        self.inputs: list[tuple[Input, Node]] = []
        self.attrs: dict[str, Node] = {}
        self.checks: list[Node] = []

    def build(self) -> tuple[Formulas, list[Node]]:
        """The op, and the arguments to call it with."""
        root, library = self.root, self.function.library
        scatters = kind_of(root) == "scatter"
        top = root.args[0] if scatters else root
        leaves = graph.walk([top], children=lambda n: () if self._is_leaf(n) else n.args)
        replacements = {node: self._variable_for(node) for node in leaves if self._is_leaf(node)}
        (body,) = calls.substitute([top], replacements)
        output, reduce = Output(per_row=body.level == Level.ROW), None
        along = root.function is not None and root.function.traits.along_axis
        if scatters and root.function:
            count = self._attr(root.args[2], root.function.parameters[2])
            output, reduce = (
                Output(index=self._index(root), count=count),
                root.function.traits.reduce,
            )
        reduces = any(
            n in (graph.OWN_AXIS, graph.LENGTH, graph.POSITION) for n in graph.walk([body])
        )
        if reduces or along:
            self.attrs["axis"] = root.argument("axis") if along else graph.OWN_AXIS
        if output.per_row:
            self.attrs["keepdims"] = graph.constant(True)
        if self.checks:
            unsure = [check for check in self.checks if check is not graph.constant(False)]
            self.attrs["check"] = next(iter(unsure), graph.constant(False))
        if not self.inputs:
            raise Unplaced("between its library calls, a part of this formula reads no array")
        numbers = [arg.families for entry, arg in self.inputs if entry.kind == "number"]
        allowed = frozenset(self.function.definition.families).union(*numbers)
        families = tuple(family for family in dtypes.FAMILIES if family in allowed)
        mixes = len(numbers) > 1 and any("complex" in given for given in numbers)
        entries = [replace(e, stays_real=mixes and e.kind == "number") for e, _ in self.inputs]
        # A count by segment is a float, but has no backward pass to fill in gradients.
        counts = scatters and not body.families & INEXACT
        signature = Signature(
            self.function.name,
            tuple(replace(e, differentiable=not counts) for e in entries),
            tuple(Attr(name, "any") for name in self.attrs),
            (output,),
            families,
            "index" if along else "reduce" if reduces else None,
        )
        result = graph.variable("out", body.families, Level.ROW if output.per_row else Level.FULL)
        moving = [
            v for v in replacements.values() if v.level == Level.FULL and v.families & INEXACT
        ]
        moving = moving if reduce in (None, "sum") and body.families & INEXACT else []
        gradients = differentiate.derive(library, [body], [cotangent_variable(result)], moving)
        formulas = Formulas(
            library,
            signature,
            {result: body},
            {variable: gradients[variable.payload] for variable in moving},
            requirements_of([body]),
            _lets_within(self.function.lets, leaves, replacements),
            reduce,
        )
        return formulas, [*(arg for _, arg in self.inputs), *self.attrs.values()]

    def _is_leaf(self, node: Node) -> bool:
        if node.level == Level.HOST:
            own = {graph.OWN_AXIS, graph.LENGTH}
            return not is_literal(node) and own.isdisjoint(graph.walk([node]))
        if node is graph.POSITION:
            return False
        outside = node is not self.root and node in self.stored
        return outside or not calls.is_fusable(node)

    def _hint(self, node: Node, otherwise: str) -> str:
        if node.kind == "variable":
            return str(node.payload).replace("out.grad", "cotangent").replace(".", "_")
        names = [name for name, value in self.function.lets.items() if value is node]
        return next(iter(names), otherwise)

    def _attr(self, node: Node, otherwise: str) -> str:
        name = self.namer.fresh(self._hint(node, otherwise))
        self.attrs[name] = node
        return name

    def _index(self, call: Node) -> str:
        """An index gets an input for each use, since each lines it up differently."""
        name = self._hint(call.args[1], "indices")
        while name in self.namer.taken:  # Messages leave these underscores out.
            name += "_"
        self.namer.taken.add(name)
        self.inputs.append((Input(name, "index"), call.args[1]))
        self.checks.append(call.argument("check"))
        return name

    def _variable_for(self, node: Node) -> Node:
        if node.level == Level.HOST:
            self.namer.taken.update(("axis", "keepdims", "check"))
            return graph.variable(self._attr(node, "setting"), node.families, Level.HOST)
        gathers = kind_of(node) == "gather" and (node is self.root or node not in self.stored)
        array = node.args[0] if gathers else node
        entry = Input(self.namer.fresh(self._hint(array, "values")))
        if array.families == BOOL:
            entry = replace(entry, kind="bool")
        elif array.families == INT and (
            array.function or "int" not in self.function.definition.families
        ):
            entry = replace(entry, kind="index")
        place = len(self.inputs)
        self.inputs.append((entry, array))
        if gathers:
            fill = node.argument("fill") if _by_rows(node) else graph.constant(None)
            name = None if fill is graph.constant(None) else self._attr(fill, "fill")
            self.inputs[place] = replace(entry, index=self._index(node), fill=name), array
        return input_variable(entry, tuple(array.families))


def _lets_within(
    lets: Mapping[str, Node], nodes: Sequence[Node], replacements: Mapping[Node, Node]
) -> dict[str, Node]:
    inside = {name: node for name, node in lets.items() if node in nodes}
    return dict(zip(inside, calls.substitute(inside.values(), replacements), strict=True))


def indexing_primitive(function: Function) -> Formulas:
    """`gather` and its kin are each a single stretch, so they run as fused ops."""
    (root,) = function.outputs
    formulas, _ = Stretch(function, root, {root}).build()
    return replace(formulas, signature=replace(formulas.signature, attrs=function.attrs))
