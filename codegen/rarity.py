"""Finds the reductions that only a rare branch needs."""

from collections.abc import Container, Sequence

from opsmith.codegen import graph
from opsmith.codegen.graph import Level, Node, kind_of


def rare_reductions(roots: Sequence[Node], given: Container[Node]) -> dict[Node, Node]:
    """Each with the `rarely(...)` of a row, without which nothing uses its result.

    Where such branches nest, that is the outermost one's condition.
    """
    nodes = graph.walk(roots, given)
    scans = {node for node in nodes if kind_of(node) == "scan" and node not in given}
    after_scans = graph.dependents(roots, scans)  # Their passes cannot be split in two.
    conditions: dict[Node, Node | None] = dict.fromkeys(roots)
    for node in reversed(nodes):
        for place, arg in enumerate(() if node in given else node.args):
            condition = conditions[node] or (_rare_condition(node) if place == 1 else None)
            agrees = conditions.get(arg, condition) is condition
            conditions[arg] = condition if agrees else None
    return {
        node: condition
        for node in nodes
        if (condition := conditions[node]) and kind_of(node) == "reduce" and node not in given
        if node not in after_scans and condition not in after_scans
    }


def _rare_condition(node: Node) -> Node | None:
    is_marked = node.calls("where") and node.args[0].calls("rarely")
    return node.args[0] if is_marked and node.args[0].level == Level.ROW else None
