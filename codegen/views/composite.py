"""The view of an op that runs in steps."""

from collections.abc import Sequence

from opsmith.codegen import calls, differentiate, graph, printer
from opsmith.codegen.errors import Unplaced
from opsmith.codegen.function import Function
from opsmith.codegen.fusion import requirements_of
from opsmith.codegen.graph import Level, Node
from opsmith.codegen.names import Namer
from opsmith.codegen.outline import Outliner, inline_composites
from opsmith.codegen.primitives import REARRANGING
from opsmith.codegen.printer import Code, Text
from opsmith.codegen.views.fused import fused_view
from opsmith.codegen.views.model import (
    CompositeView,
    FunctionView,
    OpView,
)
from opsmith.codegen.views.spelling import (
    MODULE_NAMES,
    bind,
    checks_of,
    parameter_names,
    spell_op_call,
    split_outputs,
)


def composite_view(function: Function) -> OpView:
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
        parameters = parameter_names(reads, Namer(MODULE_NAMES), ())
        names = bind([condition for condition, _ in requirements], reads, parameters)
        code = Code((), [printer.called(f"library.{function.name}", parameters).source])
        forward = FunctionView(
            "forward", parameters, code, checks_of(function.name, requirements, names)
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
    stretches = [fused_view(f, f"stretch_{n}_") for n, f in enumerate(outliner.stretches, 1)]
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
    roots, namer = [split_outputs(root) for root in roots], Namer([*MODULE_NAMES, *stretches])
    parameters = parameter_names(reads, namer, function.output_names)
    names = bind([*roots, *(condition for condition, _ in requirements)], reads, parameters)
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
            Text(printer.source(list(args))) if node.kind == "list" else spell_op_call(node, args)
        )

    code = printer.write(roots, names, namer, spell, {})
    return FunctionView(
        name, parameters, code, checks_of(function.name, requirements, names), reads
    )
