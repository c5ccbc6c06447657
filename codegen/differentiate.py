"""Reverse-mode differentiation of fusable graphs. Forward mode is its transpose."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from opsmith.codegen import calls, graph
from opsmith.codegen.errors import AlreadyReported
from opsmith.codegen.function import Function, Library
from opsmith.codegen.graph import INEXACT, ZERO, Level, Node
from opsmith.codegen.linearity import guard


class Seed(NamedTuple):
    node: Node
    cotangent: Node
    # Whether the cotangent stands for a value a row or a value an element, however it varies.
    level: Level


def pull(library: Library, seeds: Sequence[Seed], targets: Collection[Node]) -> dict[Node, Node]:
    """The cotangent of each target."""
    order = graph.walk((seed.node for seed in seeds), targets)
    active = set(targets)
    for node in order:
        if node.families & INEXACT and any(node.args[n] in active for n in _differentiable(node)):
            active.add(node)
    totals: dict[Node, Node] = {}

    def deposit(node: Node, cotangent: Node, level: Level) -> None:
        if node not in active or cotangent.equals(0):
            return
        if level == Level.FULL and node.level == Level.ROW:
            cotangent = library.apply("sum", cotangent, axis=graph.OWN_AXIS)
        if "complex" not in node.families:
            cotangent = library.apply("real", cotangent)
        totals[node] = (
            library.apply("add", totals[node], cotangent) if node in totals else cotangent
        )

    for seed in seeds:
        deposit(*seed)
    for node in reversed(order):
        if node in totals and node not in targets:
            for place in _differentiable(node):
                if node.args[place] in active:
                    deposit(node.args[place], *_contribution(node, place, totals[node]))
    return {target: totals.get(target, ZERO) for target in targets}


def _differentiable(node: Node) -> list[int]:
    inputs = node.function.definition.inputs if node.function else ()
    return [n for n, entry in enumerate(inputs) if entry.kind == "number" and entry.differentiable]


def _contribution(node: Node, place: int, cotangent: Node) -> tuple[Node, Level]:
    function = node.function
    assert function
    rule = gradients(function, (node.payload,))[function.parameters[place]]
    outputs = (calls.call(function, node.args, n) for n in range(len(function.outputs)))
    replacements = {
        **dict(zip(function.variables, node.args, strict=True)),
        **dict(zip(function.output_variables, outputs, strict=True)),
        function.cotangents[node.payload]: cotangent,
    }
    level = function.variables[place].level if function.has_axis else node.level
    return calls.substitute([rule], replacements)[0], level


def derive(
    library: Library, outputs: Iterable[Node], cotangents: Iterable[Node], inputs: Sequence[Node]
) -> dict[str, Node]:
    pairs = zip(outputs, cotangents, strict=True)
    seeds = [Seed(output, cotangent, cotangent.level) for output, cotangent in pairs]
    return {target.payload: total for target, total in pull(library, seeds, inputs).items()}


def differentiable_inputs(function: Function) -> list[Node]:
    pairs = zip(function.definition.inputs, function.variables, strict=False)
    return [v for entry, v in pairs if entry.differentiable and v.families & INEXACT]


@cache
def written_gradients(function: Function, live: tuple[int, ...] | None = None) -> dict[str, Node]:
    """Guarded, with only the `live` outputs' cotangents, or by default all of them."""
    library, guarded = function.library, {}
    kept = [c for n, c in enumerate(function.cotangents) if live is None or n in live]
    for name, formula in function.written.items():
        variable = function.variables[function.parameters.index(name)]
        with library.report.collecting(function.definition.gradient[name].location):
            gradient = guard(library, formula, kept, set(function.cotangents) - set(kept))
            if variable.level == Level.ROW and gradient.level == Level.FULL:
                gradient = library.apply("sum", gradient, axis=graph.OWN_AXIS)
            guarded[name] = gradient
    if len(guarded) < len(function.written):
        raise AlreadyReported
    return guarded


def derived_gradients(function: Function, live: Iterable[int] | None = None) -> dict[str, Node]:
    """What `forward` implies, whatever the definition writes."""
    inputs = differentiable_inputs(function)
    if function.primitive:
        return {variable.payload: ZERO for variable in inputs}
    live = range(len(function.outputs)) if live is None else live
    outputs, cotangents = (
        [nodes[n] for n in live] for nodes in (function.outputs, function.cotangents)
    )
    return derive(function.library, outputs, cotangents, inputs)


@cache
def gradients(function: Function, live: tuple[int, ...] | None = None) -> Mapping[str, Node]:
    """Each differentiable input's gradient, written or else derived."""
    written = written_gradients(function, live)
    names = [variable.payload for variable in differentiable_inputs(function)]
    found = written if set(names) <= set(written) else derived_gradients(function, live) | written
    return {name: found[name] for name in names}


def transpose(
    library: Library, pulled: Mapping[Node, Node], cotangents: Sequence[Node]
) -> dict[Node, Node]:
    """From each input variable's gradient, the tangent that goes with each cotangent."""
    seeds = [
        Seed(gradient, tangent_variable(variable), variable.level)
        for variable, gradient in pulled.items()
    ]
    return pull(library, seeds, cotangents)


def tangent_variable(variable: Node) -> Node:
    return graph.variable(f"{variable.payload}.dot", variable.families & INEXACT, variable.level)
