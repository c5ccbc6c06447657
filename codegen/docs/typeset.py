"""Formulas as LaTeX. It works on their syntax, so they appear as their authors arranged them."""

import ast
import math
import re
import warnings
from collections.abc import Container

from opsmith.codegen.printer import ATOM, COMPARISON, POWER, PRODUCT, SUM, UNARY, Text

CASES, OR, AND, NOT = range(COMPARISON - 4, COMPARISON)
# A fraction is bracketed only under a power.
FRACTION = POWER
_GREEK = """alpha beta gamma delta epsilon zeta eta theta kappa mu nu xi pi rho sigma tau phi chi
psi omega"""
_NAMES = {name: f"\\{name}" for name in _GREEK.split()} | {
    "eps": r"\varepsilon",
    "inf": r"\infty",
    "nan": r"\mathrm{NaN}",
}
_INFIX: dict[type[ast.AST], tuple[str, int]] = {
    ast.Add: ("+", SUM),
    ast.Sub: ("-", SUM),
    ast.Mult: (r"\cdot", PRODUCT),
    ast.MatMult: (r"\times", PRODUCT),
    ast.Mod: (r"\bmod", PRODUCT),
    ast.And: (r"\land", AND),
    ast.Or: (r"\lor", OR),
}
_RELATIONS: dict[type[ast.AST], str] = {
    ast.Eq: "=",
    ast.NotEq: r"\ne",
    ast.Lt: "<",
    ast.LtE: r"\le",
    ast.Gt: ">",
    ast.GtE: r"\ge",
    ast.Is: "=",
    ast.IsNot: r"\ne",
}
# The primitives of one argument that have a notation of their own.
_ENCLOSED = {
    "abs": (r"\left|", r"\right|"),
    "ceil": (r"\left\lceil ", r"\right\rceil"),
    "floor": (r"\left\lfloor ", r"\right\rfloor"),
    "conj": (r"\overline{", "}"),
    "sqrt": (r"\sqrt{", "}"),
}
_SHOWN_DIGITS = 8


def syntax_tree(formula: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(f"(\n{formula}\n)", mode="eval").body


def _word(text: str) -> str:
    return re.sub(r"[^\w .,+-]", "?", text).replace("_", r"\_")


def name(word: str) -> str:
    if word in _NAMES:
        return _NAMES[word]
    if numbered := re.fullmatch(r"([^\W_])_?([0-9]+)", word):
        return f"{numbered[1]}_{{{numbered[2]}}}"
    return word if len(word) == 1 else rf"\mathrm{{{_word(word)}}}"


def _number(value: float) -> Text:
    if math.isinf(value):
        return Text(_NAMES["inf"])
    spelt = str(value) if isinstance(value, int) else f"{value:.{_SHOWN_DIGITS}g}"
    digits, _, exponent = spelt.partition("e")
    digits += r"\ldots" * (isinstance(value, float) and float(spelt) != value)
    if not exponent:
        return Text(digits)
    power = f"10^{{{int(exponent)}}}"
    return Text(power, POWER) if digits == "1" else Text(rf"{digits} \cdot {power}", PRODUCT)


def _bracketed(source: str, opening: str = "(", closing: str = ")") -> str:
    is_tall = re.search(r"\\(frac|begin|sum|prod|sqrt)", source)
    return rf"\left{opening}{source}\right{closing}" if is_tall else opening + source + closing


class Typesetter:
    """`own` holds the names that a package has given a meaning of its own."""

    def __init__(self, own: Container[str] = ()) -> None:
        self.own = own

    def __call__(self, tree: ast.expr, precedence: int = CASES) -> str:
        text: Text = getattr(self, f"_{type(tree).__name__.lower()}")(tree)
        return text.source if text.precedence >= precedence else _bracketed(text.source)

    def _all(self, trees: list[ast.expr]) -> str:
        return ", ".join(map(self, trees))

    def _name(self, tree: ast.Name) -> Text:
        return Text(name(tree.id))

    def _constant(self, tree: ast.Constant) -> Text:
        value = tree.value
        if isinstance(value, complex):
            return Text("i") if value == 1j else Text(rf"{_number(value.imag).source}\,i", PRODUCT)
        if isinstance(value, int | float) and not isinstance(value, bool):
            return _number(value)
        word = r"\ldots" if value is Ellipsis else rf"\mathrm{{{_word(str(value))}}}"
        return Text(rf'\text{{"}}{word}\text{{"}}' if isinstance(value, str) else word)

    def _binop(self, tree: ast.BinOp) -> Text:
        if isinstance(tree.op, ast.Pow):
            return Text(f"{{{self(tree.left, ATOM)}}}^{{{self(tree.right)}}}", POWER)
        if isinstance(tree.op, ast.Div | ast.FloorDiv):
            ratio = rf"\frac{{{self(tree.left)}}}{{{self(tree.right)}}}"
            is_exact = isinstance(tree.op, ast.Div)
            return Text(ratio, FRACTION) if is_exact else Text(ratio.join(_ENCLOSED["floor"]))
        symbol, precedence = _INFIX[type(tree.op)]
        is_signed = isinstance(tree.right, ast.UnaryOp)
        right = self(tree.right, POWER if is_signed else precedence + 1)
        return Text(f"{self(tree.left, precedence)} {symbol} {right}", precedence)

    def _unaryop(self, tree: ast.UnaryOp) -> Text:
        if isinstance(tree.op, ast.Not):
            return Text(rf"\neg {self(tree.operand, ATOM)}", NOT)
        sign = "-" if isinstance(tree.op, ast.USub) else "+"
        # Grouped, or it would be spaced as a subtraction.
        return Text(f"{{{sign}{self(tree.operand, POWER)}}}", UNARY)

    def _boolop(self, tree: ast.BoolOp) -> Text:
        symbol, precedence = _INFIX[type(tree.op)]
        return Text(f" {symbol} ".join(self(value, NOT) for value in tree.values), precedence)

    def _compare(self, tree: ast.Compare) -> Text:
        rest = zip(tree.ops, tree.comparators, strict=True)
        terms = (f" {_RELATIONS[type(op)]} {self(operand, SUM)}" for op, operand in rest)
        return Text(self(tree.left, SUM) + "".join(terms), COMPARISON)

    def _ifexp(self, tree: ast.expr) -> Text:
        rows = []
        while isinstance(tree, ast.IfExp):
            rows.append(rf"{self(tree.body)} & \text{{if }} {self(tree.test)}")
            tree = tree.orelse
        rows.append(rf"{self(tree)} & \text{{otherwise}}")
        return Text(r"\begin{cases} " + r" \\ ".join(rows) + r" \end{cases}", CASES)

    def _tuple(self, tree: ast.Tuple) -> Text:
        return Text(_bracketed(self._all(tree.elts)))

    def _list(self, tree: ast.List) -> Text:
        return Text(_bracketed(self._all(tree.elts), "[", "]"))

    def _slice(self, tree: ast.Slice) -> Text:
        return Text("{:}".join(self(end) if end else "" for end in (tree.lower, tree.upper)))

    def _subscript(self, tree: ast.Subscript) -> Text:
        index = tree.slice.elts if isinstance(tree.slice, ast.Tuple) else [tree.slice]
        return Text(f"{self(tree.value, ATOM)}[{self._all(index)}]")

    def _call(self, tree: ast.Call) -> Text:
        assert isinstance(tree.func, ast.Name)
        op, args = tree.func.id, tree.args
        if op not in self.own and not tree.keywords:
            if op in _ENCLOSED:
                return Text(self(args[0]).join(_ENCLOSED[op]))
            if op in ("sum", "prod") and len(args) == 1:
                return Text(rf"\{op} {self(args[0], PRODUCT)}", SUM)
            if op == "where":
                return self._ifexp(ast.IfExp(*args))
            if op == "fma":
                product = ast.BinOp(args[0], ast.Mult(), args[1])
                return self._binop(ast.BinOp(product, ast.Add(), args[2]))
        keywords = [rf"\mathrm{{{_word(str(k.arg))}}}{{=}}{self(k.value)}" for k in tree.keywords]
        arguments = ", ".join([*map(self, args), *keywords])
        return Text(rf"\mathrm{{{_word(op)}}}{_bracketed(arguments)}")
