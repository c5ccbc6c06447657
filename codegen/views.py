"""An op as the templates see it: every decision made, and every expression spelt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from opsmith import scalar
from opsmith.codegen import calls, differentiate, graph, printer
from opsmith.codegen.errors import Unplaced
from opsmith.codegen.function import Function
from opsmith.codegen.fusion import Derivatives, Formulas, Fusion, formulas_of, requirements_of
from opsmith.codegen.graph import Level, Node
from opsmith.codegen.names import Namer
from opsmith.codegen.outline import Outliner, indexing_primitive, inline_composites
from opsmith.codegen.primitives import REARRANGING
from opsmith.codegen.printer import Code, Text
from opsmith.codegen.schedule import ScheduledPass, is_literal
from opsmith.program import FRAME, Write
from opsmith.signature import Signature

# What generated modules and kernels call things, which authors' names must not hide.
MODULE_NAMES = (
    *scalar.__all__,
    *("cpu", "cuda", "host", "library", "ops", "own", "inf", "nan", "range", "frame"),
    *("tile", "number", "row", "vector", "results"),
)


@dataclass(frozen=True)
class FunctionView:
    name: str
    parameters: Sequence[str]
    code: Code
    checks: Sequence[tuple[str, str]] = ()  # Each a condition and its message, as Python.
    reads: Sequence[str] = ()  # What the runtime passes for each parameter.


@dataclass(frozen=True)
class PassView:
    formula: FunctionView
    writes: Sequence[Write]
    per_row: bool
    reverse: bool | str
    when: str | None


@dataclass(frozen=True)
class ProgramView:
    name: str
    passes: Sequence[PassView]
    # What its one CUDA kernel can run: `jvp` is the forward and tangent programs.
    kernel_passes: Sequence[PassView]


@dataclass(frozen=True)
class HalvesView:
    """What differs where an output is a half. With no `programs`, only rules do."""

    programs: Mapping[str, ProgramView]
    saved: Sequence[str]
    rules: Mapping[str, FunctionView]


@dataclass(frozen=True)
class FusedView:
    name: str  # Of the instance, and a prefix that keeps one module's stretches apart.
    signature: Signature
    programs: Mapping[str, ProgramView]
    saved: Sequence[str]
    slopes: Mapping[str, Sequence[str]]
    settings: FunctionView | None
    rules: Mapping[str, FunctionView]
    predicate: bool
    halves: HalvesView | None

    @property
    def all_programs(self) -> list[ProgramView]:
        return [*self.programs.values(), *(self.halves.programs.values() if self.halves else ())]

    @property
    def functions(self) -> list[FunctionView]:
        """Those that run in Python."""
        rules = [*self.rules.values(), *(self.halves.rules.values() if self.halves else ())]
        return [*{view.name: view for view in (self.settings, *rules) if view}.values()]


@dataclass(frozen=True)
class CompositeView:
    signature: Signature
    forward: FunctionView
    rules: Mapping[str, FunctionView]
    library: bool
    widens: bool


@dataclass(frozen=True)
class OpView:
    function: Function
    fused: FusedView | None = None
    composite: CompositeView | None = None
    stretches: Sequence[FusedView] = field(default_factory=list)

    @property
    def signature(self) -> Signature:
        either = self.fused or self.composite
        assert either
        return either.signature


def view_of(function: Function) -> OpView:
    if function.runs_in_steps and not (
        function.kind in ("gather", "scatter") and not function.composite
    ):
        return _composite(function)
    indexes = function.kind in ("gather", "scatter")
    formulas = indexing_primitive(function) if indexes else formulas_of(function)
    return OpView(function, fused=_fused(formulas, ""))


def _parameters(reads: Sequence[str], namer: Namer, outputs: Sequence[str]) -> list[str]:
    """Authors' own names go first, so that they are the ones that stay as written."""
    names = {}
    for read in sorted(reads, key=lambda name: "." in name):
        base, _, suffix = read.partition(".")
        hint = f"{suffix}_{base}" if suffix == "grad" else read.strip(".").replace(".", "_")
        hint = "grad" if suffix == "grad" and [base] == list(outputs) else hint
        names[read] = "frame" if read == FRAME else namer.fresh(hint)
    return [names[read] for read in reads]


def _bind(
    roots: Sequence[Node], reads: Sequence[str], parameters: Sequence[str]
) -> dict[Node, str]:
    spelt = dict(zip(reads, parameters, strict=True))
    variables = (node for node in graph.walk(roots) if node.kind == "variable")
    return {node: spelt[node.payload] for node in variables if node.payload in spelt}


def _fused(formulas: Formulas, prefix: str) -> FusedView:
    fusion, signature = Fusion(formulas), formulas.signature

    def program(name: str, steps: Sequence[ScheduledPass], *before: PassView) -> ProgramView:
        passes = [
            _pass(step, name + (f"_{n}" if len(steps) > 1 else ""), signature)
            for n, step in enumerate(steps, 1)
        ]
        return ProgramView(name, passes, [*before, *passes])

    def derivatives(prefix: str, scheduled: Derivatives) -> dict[str, ProgramView]:
        backward = program(f"{prefix}backward", scheduled.backward)
        tangent = program(f"{prefix}tangent", scheduled.tangent, *forward.passes)
        return {k: v for k, v in {"backward": backward, "tangent": tangent}.items() if v.passes}

    def rules_of(prefix: str, gradients: Mapping[Node, Node]) -> dict[str, FunctionView]:
        return {
            v.payload: _fused_rule(fusion, f"{prefix}gradient_of_{v.payload}", gradient)
            for v, gradient in gradients.items()
        }

    forward, rules = (
        program(f"{prefix}forward", fusion.forward),
        rules_of(prefix, formulas.gradients),
    )
    recomputing = {v: g for v, g in fusion.gradients.items() if g is not formulas.gradients[v]}
    halves = None
    if (fusion.halves or recomputing) and "float" in signature.families:
        halves = HalvesView(
            derivatives(f"{prefix}half_", fusion.halves) if fusion.halves else {},
            fusion.halves.saved if fusion.halves else (),
            rules | rules_of(f"{prefix}half_", recomputing),
        )
    return FusedView(
        prefix[:-1],
        signature,
        {"forward": forward, **derivatives(prefix, fusion.derivatives)},
        fusion.derivatives.saved,
        fusion.slopes,
        _settings(fusion, f"{prefix}settings"),
        rules,
        fusion.predicate,
        halves,
    )


def _pass(step: ScheduledPass, name: str, signature: Signature) -> PassView:
    roots, namer = [node for _, node in step.writes], Namer([*MODULE_NAMES, name])
    parameters = _parameters(step.reads, namer, signature.output_names)
    names = _bind(roots, step.reads, parameters)
    code = printer.write(roots, names, namer, printer.spell_in_kernel, step.hints)
    formula = FunctionView(name, parameters, code, reads=step.reads)
    writes = [write for write, _ in step.writes]
    return PassView(formula, writes, step.per_row, step.reverse, step.when)


def _settings(fusion: Fusion, name: str) -> FunctionView | None:
    signature, requirements = fusion.formulas.signature, fusion.formulas.requirements
    if not (fusion.settings or requirements):
        return None
    reads, namer = [".length", *(attr.name for attr in signature.attrs)], Namer(MODULE_NAMES)
    parameters = _parameters(reads, namer, ())
    conditions = [condition for condition, _ in requirements]
    names = _bind([*fusion.settings, *conditions], reads, parameters)
    names[graph.OWN_AXIS] = dict(zip(reads, parameters, strict=True)).get("axis", "None")
    code = printer.write(list(fusion.settings), names, namer, printer.spell_on_host, fusion.hints)
    values = dict(zip(fusion.settings.values(), map(Text, code.results), strict=True))
    checks = _checks(signature.name, requirements, names)
    return FunctionView(name, parameters, replace(code, results=[printer.source(values)]), checks)


def _checks(
    op: str, requirements: Sequence[tuple[Node, str]], names: Mapping[Node, str]
) -> list[tuple[str, str]]:
    def inline(node: Node) -> Text:
        if node in names or node.is_constant:
            return Text(names[node]) if node in names else printer.literal(node.payload)
        text = printer.spell_on_host(node, [inline(arg) for arg in node.args])
        if len(text.source) > 4000:
            raise Unplaced("a requirement is too long; split it into simpler ones")
        return text

    return [(inline(node).source, printer.source(f"{op}: {text}")) for node, text in requirements]


def _spell_op_call(node: Node, args: Sequence[Text]) -> Text:
    function = node.function
    assert function
    count = len(function.definition.inputs)
    attrs = [
        f"{attr.name}={text.source}"
        for attr, arg, text in zip(function.attrs, node.args[count:], args[count:], strict=True)
        if not printer.is_default(node, attr.name, arg)
    ]
    package = "own" if function.library.parent else "ops"
    return printer.called(f"{package}.{function.name}", [*args[:count], *attrs])


def _split_outputs(root: Node) -> Node:
    """Makes the outputs of one call items of a single node, so that it runs once."""
    done: dict[Node, Node] = {}
    for node in graph.walk([root]):
        args = tuple(done[arg] for arg in node.args)
        several = node.function and len(node.function.outputs) > 1
        families, payload = (graph.REAL, 0) if several else (node.families, node.payload)
        done[node] = (
            graph.intern(node.kind, args, payload, families, node.level, node.function)
            if args
            else node
        )
        if several:
            done[node] = graph.intern(
                "item", (done[node],), node.payload, node.families, node.level
            )
    return done[root]


def _open_per_row_calls(root: Node) -> Node:
    """A frame lines every array up, so calls that line some up themselves are spelt out."""
    while opened := {
        node: node.body
        for node in graph.walk([root])
        if node.body and node.function
        if any(entry.layout != "broadcast" for entry in node.function.definition.inputs)
    }:
        (root,) = calls.substitute([root], opened)
    return root


def _fused_rule(fusion: Fusion, name: str, gradient: Node) -> FunctionView:
    signature = fusion.formulas.signature
    cotangent = next(
        f"{v.payload}.grad" for v in fusion.formulas.outputs if v.families & graph.INEXACT
    )
    if gradient.equals(0):
        like = graph.variable(cotangent, graph.INEXACT, Level.FULL)
        gradient = fusion.formulas.library.apply("zeros_like", like)
    gradient = _open_per_row_calls(gradient)
    settings = {
        node: graph.variable(fusion.setting_name(node), node.families, Level.HOST)
        for node in graph.walk([gradient], children=lambda n: n.args if n.level else ())
        if node.level == Level.HOST and not is_literal(node) and node is not graph.OWN_AXIS
    }
    (root,) = graph.rewrite([gradient], settings, _rebuild_as_is)
    root = _split_outputs(root)
    nodes = graph.walk([root])
    reads = [n.payload for n in nodes if n.kind == "variable" and not n.payload.startswith(".")]
    reads += (
        [cotangent, FRAME]
        if graph.POSITION in nodes
        else [FRAME]
        if graph.OWN_AXIS in nodes
        else []
    )
    reads, namer = list(dict.fromkeys(reads)), Namer([*MODULE_NAMES, name])
    parameters = _parameters(reads, namer, signature.output_names)
    names = _bind([root], reads, parameters) | {graph.OWN_AXIS: "frame.axis"}

    def spell(node: Node, args: Sequence[Text]) -> Text:
        if node is graph.POSITION:
            return printer.called("frame.position", [parameters[reads.index(cotangent)]])
        if node.function is None:
            return printer.spell_in_kernel(node, args)
        if node.function.has_axis:
            count = len(node.function.definition.inputs)
            args = [*(printer.called("frame.full", [arg]) for arg in args[:count]), *args[count:]]
        return _spell_op_call(node, args)

    return FunctionView(
        name, parameters, printer.write([root], names, namer, spell, {}), reads=reads
    )


def _rebuild_as_is(node: Node, args: tuple[Node, ...]) -> Node:
    return graph.intern(node.kind, args, node.payload, node.families, node.level, node.function)


def _composite(function: Function) -> OpView:
    signature, outliner = function.signature, Outliner(function)
    if any(entry.layout != "broadcast" for entry in signature.inputs):
        raise Unplaced(
            "`per_row` and `along_axis` need an op that is one fused kernel, with no declared "
            "`shape`, index or library call; put that part in an op of its own, and call it"
        )
    reads = list(function.parameters)
    requirements = requirements_of(map(inline_composites, function.outputs), function)
    requirements += requirements_of(function.outputs) if not function.primitive else []
    requirements = [
        (c, m) for c, m in dict(requirements).items() if graph.LENGTH not in graph.walk([c])
    ]
    if function.kind == "library":
        parameters = _parameters(reads, Namer(MODULE_NAMES), ())
        names = _bind([condition for condition, _ in requirements], reads, parameters)
        code = Code((), [printer.called(f"library.{function.name}", parameters).source])
        forward = FunctionView(
            "forward", parameters, code, _checks(function.name, requirements, names)
        )
        widens = function.traits.widens
    else:
        roots = [outliner.outline(output) for output in function.outputs]
        widens = sum(map(_rounds, graph.walk(roots))) > 1 and not _uses_limits(function)
        forward = _steps(function, "forward", roots, reads, requirements)
    rules = {}
    for name, gradient in differentiate.written_gradients(function).items():
        like = function.cotangents[0]
        gradient = function.library.apply("zeros_like", like) if gradient.equals(0) else gradient
        root = outliner.outline(_shapes_from_specs(gradient))
        leaves = [n.payload for n in graph.walk([root]) if n.kind == "variable"]
        own_reads = list(dict.fromkeys("axis" if leaf == ".axis" else leaf for leaf in leaves))
        rules[name] = _steps(function, f"gradient_of_{name}", [root], own_reads, ())
    stretches = [_fused(f, f"stretch_{n}_") for n, f in enumerate(outliner.stretches, 1)]
    view = CompositeView(signature, forward, rules, function.kind == "library", widens)
    return OpView(function, composite=view, stretches=stretches)


def _rounds(step: Node) -> bool:
    """Whether a step may round its result, unlike one that only moves elements or makes indices."""
    moves = step.primitive in REARRANGING or step.kind in ("list", "item")
    return bool(step.level and step.args and step.families & graph.INEXACT and not moves)


def _uses_limits(function: Function) -> bool:
    """Those of float32 would round to infinity in a half dtype."""
    nodes = graph.walk([calls.lower(inline_composites(output)) for output in function.outputs])
    return any(node.primitive in ("lowest_finite", "highest_finite") for node in nodes)


def _shapes_from_specs(root: Node) -> Node:
    """So that a pullback need not keep an array for the sake of its shape."""
    specs = {
        node: calls.syntax(
            "shape", [graph.variable(f"{array.payload}.spec", array.families, array.level)]
        )
        for node in graph.walk([root])
        if node.kind == "shape" and (array := node.args[0]).kind == "variable"
        if not array.payload.endswith(".grad")
    }
    return calls.substitute([root], specs)[0]


def _steps(
    function: Function,
    name: str,
    roots: Sequence[Node],
    reads: Sequence[str],
    requirements: Sequence[tuple[Node, str]],
) -> FunctionView:
    stretches = (f"stretch_{n.payload + 1}" for n in graph.walk(roots) if n.kind == "stretch")
    roots, namer = [_split_outputs(root) for root in roots], Namer([*MODULE_NAMES, *stretches])
    parameters = _parameters(reads, namer, function.output_names)
    names = _bind([*roots, *(condition for condition, _ in requirements)], reads, parameters)
    if "axis" in reads:
        names[graph.OWN_AXIS] = parameters[reads.index("axis")]
    arrays = [n for c, _ in requirements for n in graph.walk([c]) if n.level and n not in names]
    if arrays:
        raise Unplaced("a requirement can use the shapes of inputs, but not of other values")

    def spell(node: Node, args: Sequence[Text]) -> Text:
        if node.kind == "item":
            return printer.spell_in_kernel(node, args)
        if node.level == Level.HOST:
            return printer.spell_on_host(node, args)
        if node.kind == "stretch":
            return printer.called(f"stretch_{node.payload + 1}", args)
        return (
            Text(printer.source(list(args))) if node.kind == "list" else _spell_op_call(node, args)
        )

    code = printer.write(roots, names, namer, spell, {})
    return FunctionView(name, parameters, code, _checks(function.name, requirements, names), reads)
