"""Writes graphs as Python, naming what is used twice or would make a line too long."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from opsmith.codegen import graph
from opsmith.codegen.graph import Level, Node
from opsmith.codegen.loader import grad_name
from opsmith.codegen.names import Namer

INLINE_LENGTH = 44
COMPARISON, SUM, PRODUCT, UNARY, POWER, ATOM = range(6)
_PRECEDENCE = {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "**": POWER}
_NOUNS = {
    "add": "total",
    "subtract": "difference",
    "multiply": "product",
    "divide": "ratio",
    "negative": "negated",
    "where": "chosen",
    "times_slope": "term",
    "over_slope": "term",
    "abs": "magnitude",
    "sqrt": "root",
}


class Text(NamedTuple):
    source: str
    precedence: int = ATOM


@dataclass(frozen=True)
class Code:
    """A function's body."""

    statements: Sequence[tuple[str, str]]  # Each a name and its value.
    results: Sequence[str]


Spell = Callable[[Node, Sequence[Text]], Text]


def source(value: Any) -> str:
    """A value as Python, leaving out the fields of a dataclass that have their defaults."""
    if isinstance(value, Text):
        return value.source
    if isinstance(value, str):
        spelt = ascii(value)
        return spelt if '"' in spelt else f'"{spelt[1:-1]}"'
    if isinstance(value, complex):
        finite = math.isfinite(abs(value))
        return repr(value) if finite else f"complex({source(value.real)}, {source(value.imag)})"
    if isinstance(value, list | tuple):
        items = ", ".join(map(source, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{source(k)}: {source(v)}" for k, v in value.items()) + "}"
    if dataclasses.is_dataclass(value):
        arguments = [
            source(item) if field.default is dataclasses.MISSING else f"{field.name}={source(item)}"
            for field in dataclasses.fields(value)
            if (item := getattr(value, field.name)) != field.default
        ]
        return f"{type(value).__name__}({', '.join(arguments)})"
    return repr(value)  # Which spells `inf` and `nan` as generated modules import them.


def literal(value: Any) -> Text:
    spelt = source(value)
    return Text(spelt, UNARY if spelt.startswith("-") else ATOM)


def called(name: str, args: Sequence[Text | str]) -> Text:
    return Text(f"{name}({', '.join(a if isinstance(a, str) else a.source for a in args)})")


def _within(text: Text, precedence: int) -> str:
    return text.source if text.precedence >= precedence else f"({text.source})"


def operation(symbol: str, args: Sequence[Text]) -> Text:
    if len(args) == 1:
        return Text(f"{symbol}{_within(args[0], POWER)}", UNARY)
    precedence = _PRECEDENCE.get(symbol, COMPARISON)
    left = precedence + (precedence in (COMPARISON, POWER))
    return Text(f"{_within(args[0], left)} {symbol} {_within(args[1], precedence + 1)}", precedence)


def write(
    roots: Sequence[Node],
    names: Mapping[Node, str],
    namer: Namer,
    spell: Spell,
    hints: Mapping[Node, str],
    always_named: Callable[[Node], bool] = lambda _: False,
) -> Code:
    """`names` holds the nodes that are parameters."""
    nodes = graph.walk(roots, names)
    uses = Counter([*roots, *(arg for node in nodes if node not in names for arg in node.args)])
    texts, statements = {node: Text(name) for node, name in names.items()}, []
    for node in nodes:
        if node in names:
            continue
        if node.is_constant:
            texts[node] = literal(node.payload)
            continue
        text = spell(node, [texts[arg] for arg in node.args])
        is_long = len(text.source) > INLINE_LENGTH and (node not in roots or len(roots) > 1)
        if node.args and (uses[node] > 1 or is_long or always_named(node)) and node.kind != "item":
            name = namer.fresh(hints.get(node) or _noun(node))
            statements.append((name, text.source))
            text = Text(name)
        texts[node] = text
    return Code(statements, [texts[root].source for root in roots])


def _noun(node: Node) -> str:
    name = (
        node.function.name
        if node.function
        else str(node.payload if node.kind == "apply" else node.kind)
    )
    if node.families == graph.BOOL:
        return "condition"
    return _NOUNS.get(name, f"{name}_value")


def spell_in_kernel(node: Node, args: Sequence[Text]) -> Text:
    if node.kind == "item":
        return Text(f"{args[0].source}[{node.payload}]")
    if node.function is None:
        return called(node.payload, args)
    symbol = node.function.traits.symbol
    return operation(symbol, args) if symbol else called(node.function.name, args)


def spell_on_host(node: Node, args: Sequence[Text]) -> Text:
    assert node.level == Level.HOST
    return called(f"host.{node.function.name if node.function else node.kind}", args)


def spell_as_formula(node: Node, args: Sequence[Text]) -> Text:
    """As an author would write it, for docs and messages."""
    function = node.function
    if function is None:
        if node.kind == "variable":
            return Text(f"{node.payload[1:]}()" if node is not graph.OWN_AXIS else "axis")
        brackets = {"list": "[]", "tuple": "()"}.get(node.kind)
        items = ", ".join(arg.source for arg in args)
        return Text(f"{brackets[0]}{items}{brackets[1]}") if brackets else called(node.kind, args)
    if node.calls("add") and args[1].source.startswith("-") and args[1].precedence >= PRODUCT:
        return operation("-", [args[0], Text(args[1].source[1:], args[1].precedence)])
    symbol = {"times_slope": "*", "over_slope": "/", "pow": "**"}.get(str(node.primitive))
    if symbol := symbol or function.traits.symbol:
        return operation(symbol, args[: len(function.definition.inputs)])
    count, implied = len(function.definition.inputs), graph.OWN_AXIS in node.args
    given = zip(function.attrs, node.args[count:], args[count:], strict=True)
    attrs = [
        f"{attr.name}={text.source}"
        for attr, arg, text in given
        if not is_default(node, attr.name, arg)
        and attr.name != "check"
        and not (implied and attr.name in ("axis", "keepdims"))
    ]
    return pick_output(node, called(function.name, [*args[:count], *attrs]))


def is_default(node: Node, attr: str, arg: Node) -> bool:
    assert node.function
    defaults = node.function.defaults
    return attr in defaults and arg is graph.constant(defaults[attr])


def pick_output(node: Node, call: Text) -> Text:
    assert node.function
    return call if len(node.function.outputs) == 1 else Text(f"{call.source}[{node.payload}]")


def formula_text(root: Node, outputs: Sequence[str]) -> Code:
    names = {}
    for node in graph.walk([root]):
        if node.kind == "variable" and not node.payload.startswith("."):
            base, dot, _ = node.payload.partition(".")
            names[node] = grad_name(base, tuple(outputs)) if dot else base
    return write([root], names, Namer(names.values()), spell_as_formula, {})
