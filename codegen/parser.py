"""Formulas, from Python's expression syntax to the graph. Nothing is evaluated as Python."""

from __future__ import annotations

import ast
import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from opsmith.codegen import binding, calls, graph, subscripts
from opsmith.codegen.errors import AlreadyReported, Location, Mistake, Unplaced, suggestion
from opsmith.codegen.graph import Level, Node
from opsmith.codegen.loader import SEVERAL_OUTPUTS
from opsmith.codegen.scope import CONSTANTS, Scope
from opsmith.codegen.yaml_tree import Scalar

if TYPE_CHECKING:
    from opsmith.codegen.function import Library

MAX_CHARACTERS = 10_000
MAX_DEPTH = 200
MAX_TUPLE = 64
MAX_OPERATIONS = 3000

BUILTINS = ("length", "position", "size", "shape", "rank", "segment_count")
OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "pow",
    ast.Mod: "remainder",
    ast.FloorDiv: "floor_divide",
    ast.MatMult: "matmul",
    ast.USub: "negative",
    ast.Not: "logical_not",
    ast.And: "logical_and",
    ast.Or: "logical_or",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_ADVICE: dict[type[ast.AST], str] = {
    ast.BitXor: "`^` is not a power; write `**`",
    ast.BitAnd: "write `and` in place of `&`",
    ast.BitOr: "write `or` in place of `|`",
    ast.Invert: "write `not` in place of `~`",
    ast.LShift: "write `* 2 ** n` in place of `<< n`",
    ast.RShift: "write `// 2 ** n` in place of `>> n`",
    ast.NamedExpr: "name a part of a formula under `let`",
    ast.Lambda: "formulas cannot define functions; make this an op of its own",
}
_NOT_A_FORMULA = "formulas cannot use this piece of Python; write arithmetic and calls of ops"
_IN_PLACE_OF_ATTRIBUTE = {"T": "matrix_transpose", "mT": "matrix_transpose", "ndim": "rank"}

_TOO_DEEP = f"this nests more than {MAX_DEPTH} deep; name a part with `let`"

Several = tuple[Node, ...]


def _read(text: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):
        # In brackets, so that it may span lines and be indented. A second kind of bracket
        # catches one that the formula closes without opening, as in `a) + (b`.
        ast.parse(f"[\n{text}\n]", mode="eval")
        return ast.parse(f"(\n{text}\n)", mode="eval").body


def on_one_line(formula: str) -> str:
    """Without its comments, which would swallow the lines after them."""
    return ast.unparse(_read(formula)) if "#" in formula else " ".join(formula.split())


class Parser:
    def __init__(self, library: Library, scope: Scope) -> None:
        self.library, self.scope = library, scope
        self._formula = Scalar(Location(""), "")
        self._depth = 0
        self._inlined: set[Node] = set()  # Of all its formulas so far.

    def parse(self, formula: Scalar, what: str, may_be_list: bool = False) -> Node:
        """A number or an array."""
        tree = self._syntax_tree(formula)
        if isinstance(tree, ast.Tuple) and what == "an output":
            raise Mistake(formula.location, f"this formula is a tuple; {SEVERAL_OUTPUTS}")
        node = self._value(tree)
        try:
            is_list = may_be_list and self.scope.is_list(node)
            return node if is_list else self.scope.require_number(node, what)
        except Unplaced as problem:
            raise Mistake(formula.location, str(problem)) from None

    def parse_let(self, formula: Scalar, count: int) -> Several:
        tree = self._syntax_tree(formula)
        if count == 1:
            return (self._value(tree),)
        value = tuple(self._all(tree.elts)) if isinstance(tree, ast.Tuple) else self._visit(tree)
        found = len(value) if isinstance(value, tuple) else 1
        if isinstance(value, Node) and value.calls("split"):
            found = subscripts.part_count(value) or 0
        if found != count:
            given = {0: "a number of values that varies", 1: "1 value"}.get(
                found, f"{found} values"
            )
            raise Mistake(formula.location, f"this gives {given} for {count} names; match them up")
        if isinstance(value, tuple):
            return value
        places = map(graph.constant, range(count))
        return tuple(subscripts.of_list(self.library, value, n, self.scope) for n in places)

    def _syntax_tree(self, formula: Scalar) -> ast.expr:
        self._formula, self._depth = formula, 0
        if not formula.text.strip():
            raise Mistake(formula.location, "this formula is empty; write one")
        if len(formula.text) > MAX_CHARACTERS:
            raise Mistake(
                formula.location,
                f"this formula is over {MAX_CHARACTERS} characters; name its parts with `let`",
            )
        try:
            return _read(formula.text)
        except SyntaxError as error:
            location = self._locate(error.lineno or 2, (error.offset or 1) - 1, in_bytes=False)
            problem = error.msg.partition(" on line")[0]
            if "parenthesis" in problem or "never closed" in problem or "unmatched" in problem:
                problem = "its brackets do not pair up; open and close each one"
            elif "character" in problem:
                problem += "; retype it as plain ASCII"
            elif "Exceeds the limit" in problem:
                problem = "a number has too many digits; write it as in `1e300`"
            elif "'=='" in problem:
                problem = "write `==` to compare, and name a part of a formula under `let`"
            message = _TOO_DEEP if "too many nested" in error.msg else None
            raise Mistake(
                location, message or f"this is not a Python expression: {problem}"
            ) from None
        except ValueError:  # How early releases of Python 3.11 refuse a NUL.
            raise Mistake(formula.location, "this formula holds a NUL; remove it") from None
        except (RecursionError, MemoryError):
            raise Mistake(formula.location, _TOO_DEEP) from None

    def _locate(self, line: int, column: int, in_bytes: bool = True) -> Location:
        lines = self._formula.text.split("\n")
        number = min(max(line - 2, 0), len(lines) - 1)
        if in_bytes:
            column = len(lines[number].encode()[:column].decode(errors="ignore"))
        return self._formula.locate(sum(len(text) + 1 for text in lines[:number]) + column)

    def _mistake(self, tree: Any, message: str) -> Mistake:
        return Mistake(self._locate(tree.lineno, tree.col_offset), message)

    def _visit(self, tree: ast.expr) -> Node | Several:
        self._depth += 1
        try:
            if self._depth > MAX_DEPTH:
                raise Unplaced(_TOO_DEEP)
            visit = getattr(self, f"_visit_{type(tree).__name__.lower()}", None)
            if visit is None:
                raise Unplaced(_ADVICE.get(type(tree), _NOT_A_FORMULA))
            result: Node | Several = visit(tree)
            self._count_operations(result if isinstance(result, tuple) else (result,), tree)
            return result
        except Unplaced as problem:
            raise self._mistake(tree, str(problem)) from None
        finally:
            self._depth -= 1

    def _count_operations(self, results: Several, tree: ast.expr) -> None:
        self._inlined.update(graph.walk(map(calls.lower, results), self._inlined))
        if len(self._inlined) > MAX_OPERATIONS:
            self.library.report.stop(
                self._locate(tree.lineno, tree.col_offset),
                f"with its calls inlined, this op passes {MAX_OPERATIONS} operations; "
                "make it several ops, and call them in turn from Python",
            )

    def _all(
        self, trees: Sequence[ast.expr], visit: Callable[[ast.expr], Node] | None = None
    ) -> list[Node]:
        """Carries on past a mistake in one, to report those in the others too."""
        nodes = []
        for tree in trees:
            with self.library.report.collecting():
                nodes.append((visit or self._value)(tree))
        if len(nodes) < len(trees):
            raise AlreadyReported
        return nodes

    def _value(self, tree: ast.expr) -> Node:
        value = self._visit(tree)
        if isinstance(value, tuple):
            raise self._mistake(tree, f"this gives {len(value)} outputs; pick one, as in `[0]`")
        return value

    def _visit_constant(self, tree: ast.Constant) -> Node:
        value = tree.value
        if isinstance(value, bytes) or value is Ellipsis:
            raise Unplaced(_NOT_A_FORMULA)
        if isinstance(value, int) and value >= 1 << 63:
            value = float(value) if value < 1 << 1023 else math.inf
        return graph.constant(value)

    def _visit_name(self, tree: ast.Name) -> Node:
        if node := self.scope.look_up(tree.id):
            return node
        advice = self.scope.advice_on(tree.id, self.library.knows(tree.id))
        raise Unplaced(f"unknown name `{tree.id}`{advice}")

    def _visit_attribute(self, tree: ast.Attribute) -> Node:
        op = _IN_PLACE_OF_ATTRIBUTE.get(tree.attr, tree.attr)
        known = op if self.library.knows(op) or op in BUILTINS else "exp"
        form = op if op in CONSTANTS else f"{known}(x)"
        raise Unplaced(f"formulas have no `.`; write bare names, as in `{form}`")

    def _operator(self, operator: ast.AST, *operands: Node) -> Node:
        if type(operator) not in OPERATORS:
            raise Unplaced(_ADVICE[type(operator)])
        if not self._is_on_tuples_or_text(operator, operands):
            for operand in operands:
                self.scope.require_number(operand, "an operand")
        return self.library.apply(OPERATORS[type(operator)], *operands)

    def _is_on_tuples_or_text(self, operator: ast.AST, operands: Sequence[Node]) -> bool:
        if any(operand.level for operand in operands):
            return False
        if isinstance(operator, ast.Eq | ast.NotEq):
            for attr, value in (operands, operands[::-1]):
                self._check_choice(attr, value)
            return True
        if not isinstance(operator, ast.Add | ast.Mult):
            return False
        sizes = [
            len(node.payload) if isinstance(node.payload, tuple) else node.payload
            for node in operands
            if node.is_constant and isinstance(node.payload, tuple | int)
        ]
        on_tuples = any(map(self.scope.is_tuple, operands))
        if on_tuples and (sum if isinstance(operator, ast.Add) else math.prod)(sizes) > MAX_TUPLE:
            raise Unplaced(f"a tuple is a shape or axes, so it has at most {MAX_TUPLE} items")
        return on_tuples

    def _check_choice(self, attr: Node, value: Node) -> None:
        choices = self.scope.choices.get(attr)
        if choices and value.is_constant and value.payload not in (*choices, None):
            hint = suggestion(str(value.payload), choices, f"; its choices are {choices}")
            raise Unplaced(f"`{attr.payload}` is never {value.payload!r}{hint}")

    def _visit_binop(self, tree: ast.BinOp) -> Node:
        if type(tree.op) in _ADVICE:
            line, column = tree.left.end_lineno or 2, tree.left.end_col_offset or 0
            text = self._formula.text.split("\n")[line - 2].encode()[column:]
            column += len(text) - len(text.lstrip(b") "))
            self.library.report.add(self._locate(line, column), _ADVICE[type(tree.op)])
        operands = self._all([tree.left, tree.right])
        if type(tree.op) in _ADVICE:
            raise AlreadyReported
        return self._operator(tree.op, *operands)

    def _visit_unaryop(self, tree: ast.UnaryOp) -> Node:
        operand = self._value(tree.operand)
        if isinstance(tree.op, ast.UAdd):
            return self.scope.require_number(operand, "an operand")
        return self._operator(tree.op, operand)

    def _visit_boolop(self, tree: ast.BoolOp) -> Node:
        operands = self._all(tree.values)
        if any(node.is_constant and node.families - graph.BOOL for node in operands):
            raise Unplaced(
                "here `and` and `or` give true or false; to choose a value, write `a if c else b`"
            )
        return reduce(partial(self._operator, tree.op), operands)

    def _visit_compare(self, tree: ast.Compare) -> Node:
        operands = self._all([tree.left, *tree.comparators])
        results = map(self._comparison, tree.ops, operands, operands[1:])
        return reduce(partial(self.library.apply, "logical_and"), results)

    def _comparison(self, operator: ast.cmpop, left: Node, right: Node) -> Node:
        if isinstance(operator, ast.In | ast.NotIn):
            raise Unplaced("formulas have no `in`; write `a == b or a == c`")
        if not isinstance(operator, ast.Is | ast.IsNot):
            return self._operator(operator, left, right)
        if right is not graph.constant(None) or left.level != Level.HOST:
            raise Unplaced(
                "`is` only tests whether an attr is None; "
                "write `==`, or give an optional input a `default`"
            )
        is_none = calls.syntax("is_none", [left])
        return (
            is_none if isinstance(operator, ast.Is) else self.library.apply("logical_not", is_none)
        )

    def _visit_ifexp(self, tree: ast.IfExp) -> Node:
        test, *branches = self._all([tree.test, tree.body, tree.orelse])
        self.scope.require_number(test, "a condition")
        if any(node.level for node in (test, *branches)):
            for branch in branches:
                self.scope.require_number(branch, "each side of this `if`")
        return self.library.apply("where", test, *branches)

    def _visit_tuple(self, tree: ast.Tuple | ast.List) -> Node:
        items = self._all(tree.elts)
        if any(item.level for item in items):
            items = [self.scope.require_number(item, "an item of a list") for item in items]
            return calls.syntax("list", items)
        return calls.syntax("tuple", list(map(calls.whole, items)))

    _visit_list = _visit_tuple

    def _visit_subscript(self, tree: ast.Subscript) -> Node:
        value, index = self._visit(tree.value), tree.slice
        parts = [
            self._part(part) for part in (index.elts if isinstance(index, ast.Tuple) else [index])
        ]
        if isinstance(value, Node) and value.level and not self.scope.is_list(value):
            return subscripts.of_array(self.library, value, parts, self.scope)
        part = parts[0] if len(parts) == 1 else ...
        if isinstance(value, tuple):
            number = part.payload if isinstance(part, Node) else None
            if type(number) is not int or not -len(value) <= number < len(value):
                raise Unplaced(f"pick an output with a number from 0 to {len(value) - 1}")
            return value[number]
        if value.level:
            return subscripts.of_list(self.library, value, part, self.scope)
        if value.kind == "variable" and "float" in value.families:
            raise Unplaced(
                f"`{value.payload}` is one number; for several, declare `{{type: ints}}`"
            )
        if isinstance(part, slice) and not part.step:
            ends = [end or graph.constant(None) for end in (part.start, part.stop)]
            if not any(end.level for end in ends):
                return calls.syntax("part", [value, *map(calls.whole, ends)])
        elif isinstance(part, Node) and not part.level and self.scope.is_number(part):
            return calls.syntax("size", [value, calls.whole(part)])
        raise Unplaced("a shape or an attr takes one index or slice, as in `[0]` or `[1:]`")

    def _part(self, tree: ast.expr) -> subscripts.Part:
        if isinstance(tree, ast.Slice):
            return slice(*(end and self._value(end) for end in (tree.lower, tree.upper, tree.step)))
        return ... if isinstance(tree, ast.Constant) and tree.value is ... else self._value(tree)

    def _visit_call(self, tree: ast.Call) -> Node | Several:
        if not isinstance(tree.func, ast.Name):
            self._visit(tree.func)
            raise Unplaced("only an op can be called; to multiply, write `*`")
        name, keys = tree.func.id, [str(keyword.arg) for keyword in tree.keywords if keyword.arg]
        if len(set(keys)) < len(tree.keywords):
            raise Unplaced("name each argument once, without `**`")
        if name in BUILTINS and name not in self.library.definitions:
            return self._builtin(name, tree)
        function = None
        with self.library.report.collecting():
            try:
                function = self.library.find(name)
            except Unplaced as problem:
                raise self._mistake(tree, str(problem)) from None
        values = self._all([*tree.args, *(keyword.value for keyword in tree.keywords)])
        if function is None:
            raise AlreadyReported
        named = dict(zip(keys, values[len(tree.args) :], strict=True))
        args = binding.bind(function, values[: len(tree.args)], named, self.scope)
        outputs = tuple(calls.call(function, args, n) for n in range(len(function.output_names)))
        return outputs if len(outputs) > 1 else outputs[0]

    def _builtin(self, name: str, tree: ast.Call) -> Node:
        args = self._all([*tree.args, *(keyword.value for keyword in tree.keywords)])
        if name in ("length", "position"):
            if args or not self.scope.has_axis:
                raise Unplaced(
                    f"`{name}()` takes no arguments, and needs an `axis` attr, such as `axis: -1`"
                )
            return graph.LENGTH if name == "length" else graph.POSITION
        counts = {"size": (1, 2), "segment_count": (2,)}.get(name, (1,))
        known = all(keyword.arg in ("axis", "num_segments") for keyword in tree.keywords)
        if (
            len(args) not in counts
            or any(arg.level for arg in args[1:])
            or not (known and tree.args)
        ):
            raise Unplaced(
                "write `shape(x)`, `rank(x)`, `size(x)`, `size(x, axis)` "
                "or `segment_count(ids, num_segments)`"
            )
        if not (args[0].families or self.scope.is_tuple(args[0])):
            raise Unplaced(f"`{name}` takes an array, not text or None")
        if name == "segment_count":
            return calls.syntax(name, args)
        # The size of an attr that holds a shape is that of an array of the shape.
        is_shape = name in ("size", "rank") and args[0].level == Level.HOST
        shape = args[0] if is_shape else calls.syntax("shape", args[:1])
        return (
            shape if name == "shape" else calls.syntax(name, [shape, *map(calls.whole, args[1:])])
        )
