"""Whether an op's gradients are meant to be derivatives, so that finite differences can judge them.

A surrogate's are not, and nor is one that stops short at an input marked `differentiable: false`.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import cache

from opsmith.codegen import differentiate, graph
from opsmith.codegen.function import Function
from opsmith.codegen.graph import INEXACT, Level, Node


@cache
def first_order(function: Function) -> bool:
    derived = _derived_inputs(function)
    return not function.has_surrogate and _follows(function, function.outputs, derived)


@cache
def second_order(function: Function) -> bool:
    sources = (*function.variables, *function.output_variables, *function.cotangents)
    steps = _calls(function, function.outputs, _derived_inputs(function))
    return (
        first_order(function)
        and _follows(function, function.written.values(), sources)
        and all(second_order(callee) for callee, _ in steps)
    )


def _derived_inputs(function: Function) -> list[Node]:
    inputs = differentiate.differentiable_inputs(function)
    return [variable for variable in inputs if variable.payload not in function.definition.gradient]


def _follows(function: Function, roots: Iterable[Node], sources: Collection[Node]) -> bool:
    """Whether the chain rule follows every way in which `roots` move with `sources`."""
    return all(
        callee.definition.inputs[place].differentiable and first_order(callee)
        for callee, place in _calls(function, roots, sources)
    )


def _calls(
    function: Function, roots: Iterable[Node], sources: Collection[Node]
) -> Iterator[tuple[Function, int]]:
    """Each other op, with the place of its input, through which `roots` move with `sources`."""
    moving = _moving(roots, sources)
    for node in moving:
        if node.function and node.function is not function:
            yield from ((node.function, n) for n in _passed_on(node) if node.args[n] in moving)


def _moving(roots: Iterable[Node], sources: Collection[Node]) -> set[Node]:
    moving: set[Node] = set()
    for node in graph.walk(roots, children=lambda node: [node.args[n] for n in _passed_on(node)]):
        if node in sources or any(node.args[n] in moving for n in _passed_on(node)):
            moving.add(node)
    return moving


def _passed_on(node: Node) -> Iterable[int]:
    """The arguments that a node moves with. Shapes, integers and comparisons move with none."""
    if node.level == Level.HOST or not node.families & INEXACT:
        return ()
    return _felt(node.function, node.payload) if node.function else range(len(node.args))


@cache
def _felt(function: Function, output: int) -> list[int]:
    inputs = list(enumerate(function.variables[: len(function.definition.inputs)]))
    if function.primitive:
        return [place for place, _ in inputs]
    moving = _moving([function.outputs[output]], function.variables)
    return [place for place, variable in inputs if variable in moving]
