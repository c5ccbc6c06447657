"""The view of a fused op, or of a stretch: its passes, settings and rules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from opsmith.codegen import calls, graph, printer
from opsmith.codegen.fusion import Derivatives, Formulas, Fusion
from opsmith.codegen.graph import Level, Node
from opsmith.codegen.names import Namer
from opsmith.codegen.printer import Text
from opsmith.codegen.schedule import ScheduledPass, is_literal
from opsmith.codegen.views.model import (
    FunctionView,
    FusedView,
    HalvesView,
    PassView,
    ProgramView,
)
from opsmith.codegen.views.spelling import (
    MODULE_NAMES,
    bind,
    checks_of,
    parameter_names,
    spell_op_call,
    split_outputs,
)
from opsmith.program import FRAME
from opsmith.signature import Signature


def fused_view(formulas: Formulas, prefix: str) -> FusedView:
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
    parameters = parameter_names(step.reads, namer, signature.output_names)
    names = bind(roots, step.reads, parameters)
    code = printer.write(roots, names, namer, printer.spell_in_kernel, step.hints)
    formula = FunctionView(name, parameters, code, reads=step.reads)
    writes = [write for write, _ in step.writes]
    return PassView(formula, writes, step.per_row, step.reverse, step.when)


def _settings(fusion: Fusion, name: str) -> FunctionView | None:
    signature, requirements = fusion.formulas.signature, fusion.formulas.requirements
    if not (fusion.settings or requirements):
        return None
    reads, namer = [".length", *(attr.name for attr in signature.attrs)], Namer(MODULE_NAMES)
    parameters = parameter_names(reads, namer, ())
    conditions = [condition for condition, _ in requirements]
    names = bind([*fusion.settings, *conditions], reads, parameters)
    names[graph.OWN_AXIS] = dict(zip(reads, parameters, strict=True)).get("axis", "None")
    code = printer.write(list(fusion.settings), names, namer, printer.spell_on_host, fusion.hints)
    values = dict(zip(fusion.settings.values(), map(Text, code.results), strict=True))
    checks = checks_of(signature.name, requirements, names)
    return FunctionView(name, parameters, replace(code, results=[printer.source(values)]), checks)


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
    root = split_outputs(root)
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
    parameters = parameter_names(reads, namer, signature.output_names)
    names = bind([root], reads, parameters) | {graph.OWN_AXIS: "frame.axis"}

    def spell(node: Node, args: Sequence[Text]) -> Text:
        if node is graph.POSITION:
            return printer.called("frame.position", [parameters[reads.index(cotangent)]])
        if node.function is None:
            return printer.spell_in_kernel(node, args)
        if node.function.has_axis:
            count = len(node.function.definition.inputs)
            args = [*(printer.called("frame.full", [arg]) for arg in args[:count]), *args[count:]]
        return spell_op_call(node, args)

    return FunctionView(
        name, parameters, printer.write([root], names, namer, spell, {}), reads=reads
    )


def _rebuild_as_is(node: Node, args: tuple[Node, ...]) -> Node:
    return graph.intern(node.kind, args, node.payload, node.families, node.level, node.function)
