"""A definition with its formulas parsed, and the library in which its calls are looked up."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from opsmith import opdefs
from opsmith.codegen import calls, graph, loader
from opsmith.codegen.errors import AlreadyReported, Report, Unplaced, suggestion
from opsmith.codegen.graph import BOOL, COMPLEX, FLOAT, INT, REAL, Level, Node
from opsmith.codegen.loader import Flawed, grad_name
from opsmith.codegen.model import Definition
from opsmith.codegen.parser import Parser
from opsmith.codegen.primitives import PRIMITIVES, Primitive
from opsmith.codegen.scope import Scope
from opsmith.signature import Attr, Input, Output, Signature

MAX_CALL_DEPTH = 100
_TOO_DEEP = f"calls nest more than {MAX_CALL_DEPTH} ops deep; merge some of these ops"
OWN_CHECK = graph.variable("check", BOOL, Level.HOST)
_ATTR_FAMILIES = {"float": FLOAT, "int": INT, "ints": INT, "bool": BOOL, "dtype": REAL | COMPLEX}


class Library:
    """A package's ops. Its own names hide those of the standard library, its `parent`."""

    def __init__(
        self, definitions: Mapping[str, Definition | None], parent: Library | None, report: Report
    ) -> None:
        self.definitions, self.parent, self.report = definitions, parent, report
        self._functions: dict[str, Function | None] = {}
        self._parsing: list[str] = []
        self.abandoned: list[Function] = []  # Those whose `forward` has a mistake.

    @property
    def standard(self) -> Library:
        return self.parent or self

    @cached_property
    def public(self) -> dict[str, Definition | None]:
        """What an author is offered: the standard library's helpers are left out."""
        exported = {n: d for n, d in self.standard.definitions.items() if not (d and d.internal)}
        return exported | dict(self.definitions) if self.parent else exported

    def names(self) -> set[str]:
        return set(self.public)

    def knows(self, name: str) -> bool:
        return name in self.public

    def find(self, name: str) -> Function:
        if name not in self.definitions:
            if self.parent and name in self.parent.definitions:
                return self.parent.find(name)
            raise Unplaced(f"unknown op `{name}`{self._advice_on(name)}")
        if name in self._parsing:
            cycle = " -> ".join([*self._parsing[self._parsing.index(name) :], name])
            hides = self.parent and self.parent.knows(name)
            advice = f"your `{name}` hides the standard one, so rename it" if hides else "break it"
            raise Unplaced(f"ops cannot call themselves, and this is a cycle ({cycle}); {advice}")
        if name not in self._functions:
            if len(self._parsing) > MAX_CALL_DEPTH:
                raise Unplaced(_TOO_DEEP)
            self._functions[name] = None
            if definition := self.definitions[name]:
                self._parsing.append(name)
                with self.report.collecting(definition.location):
                    self._functions[name] = Function(definition, self)
                self._parsing.pop()
        if function := self._functions[name]:
            return function
        raise AlreadyReported

    def _advice_on(self, name: str) -> str:
        for known, definition in self.public.items():
            elsewhere = definition.see_also.values() if definition else ()
            if any(other.endswith(f".{name}") for other in elsewhere):
                return f"; did you mean `{known}`?"
        return suggestion(name, self.public, "; define it, or see the list of standard ops")

    def functions(self) -> list[Function]:
        """Those of its own ops that have no mistake."""
        functions = []
        for name in sorted(self.definitions):
            with suppress(AlreadyReported):
                functions.append(self.find(name))
        # Last, since a gradient may call the very ops that were being parsed.
        for function in self.abandoned:
            with self.report.collecting(function.definition.location):
                function.check_gradient_names()
        return functions

    def apply(self, name: str, *inputs: Node, **attrs: Node) -> Node:
        """A call of a standard op, whatever this package calls by that name."""
        if self.parent:
            return self.parent.apply(name, *inputs, **attrs)
        function = self.find(name)
        if "keepdims" in function.parameters and attrs.get("axis") is graph.OWN_AXIS:
            attrs["keepdims"] = graph.constant(True)
        rest = [
            attrs.get(a.name) or graph.constant(function.defaults[a.name]) for a in function.attrs
        ]
        return calls.call(function, [*inputs, *rest])


def standard_folder() -> Path:
    return Path(opdefs.__file__).parent


@cache
def standard_library() -> Library:
    report = Report()
    definitions = loader.load([standard_folder()], report)
    report.raise_if_any()
    return Library(definitions, None, report)


class Function:
    """An op that can be called in a formula. Its graphs are over its own `variables`."""

    def __init__(self, definition: Definition, library: Library) -> None:
        self.definition, self.library, self.name = definition, library, definition.name
        self.primitive = definition.primitive
        if self.primitive and (library.parent or self.name not in PRIMITIVES):
            raise Unplaced(f"no backend implements `{self.name}`; give it a `forward` formula")
        self.traits = PRIMITIVES[self.name] if self.primitive else Primitive()
        self.kind = self.traits.kind
        self.has_axis = any(attr.name == "axis" for attr in definition.attrs)
        self.checks_shapes = any(e.shape is not None or e.variadic for e in definition.inputs)
        self.attrs, self.defaults = definition.attrs, dict(definition.defaults)
        self.calls: dict[Any, Node] = {}
        self.lets: dict[str, Node] = {}
        self.requirements: list[tuple[Node, str]] = []
        self.checks_indices, self.depth = False, 0
        self._flawed = definition if isinstance(definition, Flawed) else None
        self._broken = set(self._flawed.unread if self._flawed else ())
        lined_up = any(entry.layout != "broadcast" for entry in definition.inputs)
        if lined_up and not (self.has_axis or self._flawed):
            raise Unplaced(
                "`per_row` and `along_axis` need an `axis` attr; add `attrs: {axis: -1}`"
            )
        if self.primitive and self._flawed:
            raise AlreadyReported
        if self.primitive:
            self._define_primitive()
        else:
            self._parse_forward()

    def __repr__(self) -> str:
        return f"<{self.name}>"

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple([e.name for e in self.definition.inputs] + [attr.name for attr in self.attrs])

    @property
    def variables(self) -> tuple[Node, ...]:
        inputs = (
            input_variable(entry, self.definition.families) for entry in self.definition.inputs
        )
        attrs = (
            graph.variable(a.name, _ATTR_FAMILIES.get(str(a.type), frozenset()), Level.HOST)
            for a in self.attrs
        )
        return (*inputs, *attrs)

    def _add_flag(self, name: str, default: bool) -> None:
        self.checks_indices |= name == "check"
        if name not in self.parameters:
            self.attrs += (Attr(name, "bool"),)
            self.defaults[name] = default
        elif Attr(name, "bool") not in self.attrs:
            raise Unplaced(f"this op gets a bool `{name}` argument; rename its own `{name}`")

    def _define_primitive(self) -> None:
        self.output_names = self.traits.outputs
        self.composite = self.kind == "library" or (
            self.kind == "scatter" and self.traits.reduce != "sum"
        )
        if self.kind == "reduce":
            self._add_flag("keepdims", False)
        if self.kind in ("gather", "scatter"):
            self._add_flag("check", True)
        along = self.kind in ("reduce", "scan")
        args = [graph.OWN_AXIS if along and v.payload == "axis" else v for v in self.variables]
        self.outputs = tuple(calls.call(self, args, n) for n in range(len(self.output_names)))
        self._parse_requirements(self._parser())

    def _parser(self, in_gradient: bool = False) -> Parser:
        names = dict(zip(self.parameters, self.variables, strict=True))
        for entry in self.definition.inputs:
            pattern = entry.shape or ()
            for place, size in enumerate(pattern):
                if isinstance(size, str) and size != "...":
                    dim = place - len(pattern) if "..." in pattern[:place] else place
                    shape = calls.syntax("shape", [names[entry.name]])
                    names.setdefault(size, calls.syntax("size", [shape, graph.constant(dim)]))
        definition = self.definition
        scope = Scope(
            names | self.lets,
            self.has_axis or "axis" in self._broken,
            # A gradient's indices have been through the forward pass's checks.
            check=graph.constant(False) if in_gradient else OWN_CHECK,
            lists={names[entry.name] for entry in definition.inputs if entry.variadic},
            choices={names[a.name]: a.type for a in self.attrs if isinstance(a.type, tuple)},
            later={*definition.forward, *(name for names, _ in definition.lets for name in names)},
            broken=self._broken,
            declares_more=bool(self._flawed and self._flawed.declares_more),
        )
        return Parser(self.library, scope)

    def _parse_lets(self) -> Parser:
        parser = self._parser(in_gradient=self.primitive)
        for names, formula in self.definition.lets:
            found: dict[str, Node] = {}
            with self.library.report.collecting(formula.location):
                found = dict(zip(names, parser.parse_let(formula, len(names)), strict=True))
            self._broken.update(set(names) - set(found))
            self.lets |= found
            parser.scope.names |= found
        return parser

    def _parse_forward(self) -> None:
        report, parser = self.library.report, self._parse_lets()
        outputs: dict[str, Node] = {}
        for name, formula in self.definition.forward.items():
            with report.collecting():
                parser.scope.names[name] = outputs[name] = parser.parse(formula, "an output")
            self._broken.update({name} - set(outputs))
        self._parse_requirements(parser)
        if self._broken or self._flawed:
            self.library.abandoned.append(self)
            raise AlreadyReported
        self.output_names, self.outputs = tuple(outputs), tuple(outputs.values())
        nodes = graph.walk(self.outputs)
        callees = {node.function for node in nodes if node.function}
        self.depth = 1 + max((f.depth for f in callees if f.library is self.library), default=0)
        if self.depth > MAX_CALL_DEPTH:
            raise Unplaced(_TOO_DEEP)
        self.composite = self.checks_shapes or not all(map(_fits_one_kernel, nodes))
        if any(map(self.is_per_row, self.outputs)):
            self._add_flag("keepdims", False)
        if OWN_CHECK in nodes or any(node.calls("on_axis") for node in nodes):
            self._add_flag("check", True)

    def _parse_requirements(self, parser: Parser) -> None:
        for formula, message in self.definition.require:
            with self.library.report.collecting(formula.location):
                condition = parser.parse(formula, "a requirement")
                if condition.level != Level.HOST:
                    raise Unplaced(
                        "a requirement may depend on attrs and shapes, not on values; "
                        "use `where` to mask values, or `domain` to say where tests sample"
                    )
                self.requirements.append((condition, message))

    def check_gradient_names(self) -> None:
        """Finds what mistakes it can in the gradients of an op whose outputs are unknown."""
        parser, outputs = self._parser(in_gradient=True), tuple(self.definition.forward) or ("out",)
        self._broken.update(outputs, (grad_name(name, outputs) for name in outputs))
        for formula in self.definition.gradient.values():
            with self.library.report.collecting():
                parser.parse(formula, "a gradient", may_be_list=True)

    def is_per_row(self, output: Node) -> bool:
        return self.has_axis and output.level < Level.FULL

    def _level_of(self, output: Node) -> Level:
        return Level.ROW if self.is_per_row(output) else Level.FULL

    @cached_property
    def output_variables(self) -> tuple[Node, ...]:
        pairs = zip(self.output_names, self.outputs, strict=True)
        return tuple(
            graph.variable(name, node.families, self._level_of(node)) for name, node in pairs
        )

    @cached_property
    def cotangents(self) -> tuple[Node, ...]:
        return tuple(map(cotangent_variable, self.output_variables))

    @cached_property
    def written(self) -> dict[str, Node]:
        """The gradients that the definition gives, as it gives them."""
        if not self.definition.gradient:
            return {}
        if self.primitive:  # Its `let`s serve the gradient alone, and may call the op itself.
            self._parse_lets()
        parser = self._parser(in_gradient=True)
        scope = parser.scope
        scope.names |= dict(zip(self.output_names, self.output_variables, strict=True))
        for name, cotangent in zip(self.output_names, self.cotangents, strict=True):
            scope.names[grad_name(name, self.output_names)] = cotangent
        if self.traits.variadic:
            scope.lists.update(self.output_variables, self.cotangents)
        lists = {entry.name for entry in self.definition.inputs if entry.variadic}
        written = {}
        for name, formula in self.definition.gradient.items():
            with self.library.report.collecting():
                written[name] = parser.parse(formula, "a gradient", may_be_list=name in lists)
        if len(written) < len(self.definition.gradient):
            raise AlreadyReported
        if "check" in self.parameters:
            return written
        # A `let` that `forward` does not use may pick rows, though the op has no `check`.
        unchecked = calls.substitute(written.values(), {OWN_CHECK: graph.constant(False)})
        return dict(zip(written, unchecked, strict=True))

    @cached_property
    def runs_in_steps(self) -> bool:
        """Whether the op, gradients included, is more than one set of fused passes."""
        nodes = graph.walk(self.written.values())
        return self.composite or not all(map(_fits_one_kernel, nodes))

    @cached_property
    def has_surrogate(self) -> bool:
        callees = {node.function for node in graph.walk(self.outputs)} - {self}
        return bool(self.definition.surrogate) or any(f and f.has_surrogate for f in callees)

    @cached_property
    def signature(self) -> Signature:
        nodes = graph.walk(map(calls.lower, self.outputs))
        picked = {node.args[0].payload for node in nodes if node.calls("on_axis") and self.has_axis}
        scans = any(calls.is_fusable(n) and n.function and n.function.kind == "scan" for n in nodes)
        return Signature(
            self.name,
            tuple(replace(entry, picks=entry.name in picked) for entry in self.definition.inputs),
            tuple(Attr("axis", "int") if scans and a.name == "axis" else a for a in self.attrs),
            tuple(
                Output(name, self.is_per_row(node), variadic=self.traits.variadic)
                for name, node in zip(self.output_names, self.outputs, strict=True)
            ),
            self.definition.families,
            "reduce" if self.has_axis else None,
        )


def input_variable(entry: Input, families: tuple[str, ...]) -> Node:
    allowed = {"bool": BOOL, "index": INT, "number": frozenset(entry.families or families)}
    level = Level.ROW if entry.layout == "per_row" else Level.FULL
    return graph.variable(entry.name, allowed[entry.kind], level)


def cotangent_variable(output: Node) -> Node:
    return graph.variable(f"{output.payload}.grad", output.families & graph.INEXACT, output.level)


def _fits_one_kernel(node: Node) -> bool:
    return (
        calls.is_fusable(node)
        if node.function
        else node.kind not in ("shape", "list", "segment_count")
    )
