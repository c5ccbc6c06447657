"""Names and calls, as both fused and composite ops spell them."""

from collections.abc import Mapping, Sequence

from opsmith import scalar
from opsmith.codegen import graph, printer
from opsmith.codegen.errors import Unplaced
from opsmith.codegen.graph import Node
from opsmith.codegen.names import Namer
from opsmith.codegen.printer import Text
from opsmith.program import FRAME

# What generated modules and kernels call things, which authors' names must not hide.
MODULE_NAMES = (
    *scalar.__all__,
    *("cpu", "cuda", "host", "library", "ops", "own", "inf", "nan", "range", "frame"),
    *("tile", "number", "row", "vector", "results"),
)


def parameter_names(reads: Sequence[str], namer: Namer, outputs: Sequence[str]) -> list[str]:
    """Authors' own names go first, so that they are the ones that stay as written."""
    names = {}
    for read in sorted(reads, key=lambda name: "." in name):
        base, _, suffix = read.partition(".")
        hint = f"{suffix}_{base}" if suffix == "grad" else read.strip(".").replace(".", "_")
        hint = "grad" if suffix == "grad" and [base] == list(outputs) else hint
        names[read] = "frame" if read == FRAME else namer.fresh(hint)
    return [names[read] for read in reads]


def bind(roots: Sequence[Node], reads: Sequence[str], parameters: Sequence[str]) -> dict[Node, str]:
    spelt = dict(zip(reads, parameters, strict=True))
    variables = (node for node in graph.walk(roots) if node.kind == "variable")
    return {node: spelt[node.payload] for node in variables if node.payload in spelt}


def checks_of(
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


def spell_op_call(node: Node, args: Sequence[Text]) -> Text:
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


def split_outputs(root: Node) -> Node:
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
