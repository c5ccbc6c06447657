"""Formulas, from Python's expression syntax to the graph. Nothing is evaluated as Python."""

from __future__ import annotations

import ast
import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from opsmith import dtypes
from opsmith.codegen import calls, graph
from opsmith.codegen.errors import AlreadyReported, Location, Mistake, Unplaced, suggestion
from opsmith.codegen.graph import Level, Node
from opsmith.codegen.yaml_tree import Scalar
from opsmith.signature import Attr, Signature

if TYPE_CHECKING:
    from opsmith.codegen.function import Function, Library

MAX_CHARACTERS = 10_000
MAX_DEPTH = 200

CONSTANTS = {"pi": math.pi, "inf": math.inf, "nan": math.nan}
_WORDS = {"true": True, "false": False, "null": None, **{name: name for name in dtypes.FAMILY}}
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
    ast.Attribute: "formulas have no `.`; call ops by their bare names, as in `exp(x)`",
}

Several = tuple[Node, ...]


class Parser:
    def __init__(
        self, library: Library, names: dict[str, Node], has_axis: bool, check: Node
    ) -> None:
        self.library, self.names, self.has_axis, self.check = library, names, has_axis, check
        self.broken: set[str] = set()  # Names whose own formulas have mistakes.
        self._formula = Scalar(Location(""), "")
        self._depth = 0

    def parse(self, formula: Scalar) -> Node:
        return self.parse_several(formula, 1)[0]

    def parse_several(self, formula: Scalar, count: int) -> Several:
        self._formula, self._depth = formula, 0
        tree = self._syntax_tree()
        value = self._number(tree) if count == 1 else self._visit(tree)
        results = value if isinstance(value, tuple) else (value,)
        if len(results) != count:
            raise Mistake(formula.location, f"this gives {len(results)} values for {count} names")
        return results

    def _syntax_tree(self) -> ast.expr:
        formula = self._formula
        if len(formula.text) > MAX_CHARACTERS or not formula.text.strip():
            raise Mistake(formula.location, f"a formula must have 1 to {MAX_CHARACTERS} characters")
        try:
            with warnings.catch_warnings(action="ignore"):
                # In brackets, so that it may span lines and be indented.
                return ast.parse(f"(\n{formula.text}\n)", mode="eval").body
        except SyntaxError as error:
            location = self._locate(error.lineno or 2, (error.offset or 1) - 1, in_bytes=False)
            problem = error.msg.partition(" on line")[0]
            raise Mistake(location, f"this is not a Python expression: {problem}") from None
        except (RecursionError, MemoryError):
            raise Mistake(formula.location, f"this nests more than {MAX_DEPTH} deep") from None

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
                raise Unplaced(f"this nests more than {MAX_DEPTH} deep; name a part with `let`")
            visit = getattr(self, f"_visit_{type(tree).__name__.lower()}", None)
            if visit is None:
                raise Unplaced(_ADVICE.get(type(tree), "formulas cannot use this piece of Python"))
            result: Node | Several = visit(tree)
            return result
        except Unplaced as problem:
            raise self._mistake(tree, str(problem)) from None
        finally:
            self._depth -= 1

    def _all(self, trees: Sequence[ast.expr], visit: Any = None) -> list[Node]:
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

    def _number(self, tree: ast.expr) -> Node:
        node = self._value(tree)
        if not node.families or node.kind in ("tuple", "shape", "list"):
            raise self._mistake(tree, "a number or an array belongs here")
        return node

    def _visit_constant(self, tree: ast.Constant) -> Node:
        value = tree.value
        if isinstance(value, bytes) or value is Ellipsis:
            raise Unplaced("formulas cannot use this piece of Python")
        if isinstance(value, int) and value >= 1 << 63:
            value = float(value) if value < 1 << 1023 else math.inf
        return graph.constant(value)

    def _visit_name(self, tree: ast.Name) -> Node:
        name = tree.id
        if name in self.broken:
            raise AlreadyReported
        if name in self.names:
            return self.names[name]
        if name in CONSTANTS or name in _WORDS:
            return graph.constant((CONSTANTS | _WORDS)[name])
        hint = suggestion(
            name, [*self.names, *CONSTANTS], "; declare it in `inputs`, `attrs` or `let`"
        )
        if name in self.library.names():
            hint = f"; it is an op, so call it: `{name}(...)`"
        raise Unplaced(f"unknown name `{name}`{hint}")

    def _operator(self, operator: ast.AST, *operands: Node) -> Node:
        if type(operator) not in OPERATORS:
            raise Unplaced(_ADVICE.get(type(operator), "formulas do not have this operator"))
        on_host = all(operand.level == Level.HOST for operand in operands)
        if not on_host and not all(operand.families for operand in operands):
            raise Unplaced("this operator needs numbers or arrays")
        return self.library.apply(OPERATORS[type(operator)], *operands)

    def _visit_binop(self, tree: ast.BinOp) -> Node:
        if type(tree.op) in _ADVICE:
            line, column = tree.left.end_lineno or 2, tree.left.end_col_offset or 0
            text = self._formula.text.split("\n")[line - 2].encode()[column:]
            column += len(text) - len(text.lstrip(b") "))
            raise Mistake(self._locate(line, column), _ADVICE[type(tree.op)])
        return self._operator(tree.op, *self._all([tree.left, tree.right]))

    def _visit_unaryop(self, tree: ast.UnaryOp) -> Node:
        operand = self._number(tree.operand)
        return operand if isinstance(tree.op, ast.UAdd) else self._operator(tree.op, operand)

    def _visit_boolop(self, tree: ast.BoolOp) -> Node:
        result, *others = self._all(tree.values, self._number)
        for other in others:
            result = self._operator(tree.op, result, other)
        return result

    def _visit_compare(self, tree: ast.Compare) -> Node:
        operands = self._all([tree.left, *tree.comparators])
        result, *others = map(self._comparison, tree.ops, operands, operands[1:])
        for other in others:
            result = self.library.apply("logical_and", result, other)
        return result

    def _comparison(self, operator: ast.cmpop, left: Node, right: Node) -> Node:
        if not isinstance(operator, ast.Is | ast.IsNot):
            return self._operator(operator, left, right)
        if right is not graph.constant(None) or left.level != Level.HOST:
            raise Unplaced("`is` only tests whether an attr is None")
        is_none = calls.syntax("is_none", [left])
        return (
            is_none if isinstance(operator, ast.Is) else self.library.apply("logical_not", is_none)
        )

    def _visit_ifexp(self, tree: ast.IfExp) -> Node:
        operands = self._all([tree.test, tree.body, tree.orelse])
        if any(not operand.families for operand in operands) and any(o.level for o in operands):
            raise Unplaced("`if` needs numbers or arrays")
        return self.library.apply("where", *operands)

    def _visit_tuple(self, tree: ast.Tuple | ast.List) -> Node:
        items = self._all(tree.elts)
        return calls.syntax("list" if any(item.level for item in items) else "tuple", items)

    _visit_list = _visit_tuple

    def _visit_subscript(self, tree: ast.Subscript) -> Node:
        value = self._visit(tree.value)
        if isinstance(value, Node) and value.level != Level.HOST:
            return self._add_dimensions(value, tree.slice)
        if isinstance(tree.slice, ast.Slice) and isinstance(value, Node) and not tree.slice.step:
            ends = (tree.slice.lower, tree.slice.upper)
            bounds = [self._value(end) if end else graph.constant(None) for end in ends]
            return calls.syntax("part", [value, *bounds])
        place = self._value(tree.slice)
        if isinstance(value, Node):
            return calls.syntax("size", [value, place])
        if type(place.payload) is not int or not 0 <= place.payload < len(value):
            raise Unplaced(f"pick an output with a number from 0 to {len(value) - 1}")
        return value[place.payload]

    def _add_dimensions(self, value: Node, index: ast.expr) -> Node:
        parts = [
            ast.unparse(part) for part in (index.elts if isinstance(index, ast.Tuple) else [index])
        ]
        if not set(parts) <= {":", "None", "..."} or parts.count("...") > 1:
            raise Unplaced(
                "an index may hold only `:`, `None` and `...`; use `gather` to pick rows"
            )
        axes = [
            place - len(parts) if "..." in parts[:place] else place
            for place, part in enumerate(parts)
            if part == "None"
        ]
        return self.library.apply("expand_dims", value, axis=graph.constant(tuple(axes)))

    def _visit_call(self, tree: ast.Call) -> Node | Several:
        if not isinstance(tree.func, ast.Name):
            raise Unplaced(_ADVICE[ast.Attribute])
        name = tree.func.id
        if name in BUILTINS and name not in self.library.definitions:
            return self._builtin(name, tree)
        function = None
        with self.library.report.collecting(self._locate(tree.lineno, tree.col_offset)):
            function = self.library.find(name)
        values = self._all([*tree.args, *(keyword.value for keyword in tree.keywords)])
        if function is None:
            raise AlreadyReported
        args = self._bind(function, tree, values)
        outputs = tuple(calls.call(function, args, n) for n in range(len(function.output_names)))
        return outputs if len(outputs) > 1 else outputs[0]

    def _builtin(self, name: str, tree: ast.Call) -> Node:
        args = self._all([*tree.args, *(keyword.value for keyword in tree.keywords)])
        if name in ("length", "position"):
            if args or not self.has_axis:
                raise Unplaced(
                    f"`{name}()` takes no arguments, and needs an op with an `axis` attr"
                )
            return graph.LENGTH if name == "length" else graph.POSITION
        counts = {"size": (1, 2), "segment_count": (2,)}.get(name, (1,))
        if len(args) not in counts or any(arg.level for arg in args[1:]):
            raise Unplaced(
                "write `shape(x)`, `rank(x)`, `size(x)`, `size(x, axis)` "
                "or `segment_count(ids, num_segments)`"
            )
        if name == "segment_count":
            return calls.syntax(name, args)
        # The size of an attr that holds a shape is that of an array of the shape.
        is_shape = name in ("size", "rank") and args[0].level == Level.HOST
        shape = args[0] if is_shape else calls.syntax("shape", args[:1])
        return shape if name == "shape" else calls.syntax(name, [shape, *args[1:]])

    def _bind(self, function: Function, tree: ast.Call, values: Sequence[Node]) -> list[Node]:
        name, parameters = function.name, function.parameters
        usage = f"`{name}({', '.join(parameters)})`"
        if len(tree.args) > len(parameters):
            raise Unplaced(f"too many arguments for {usage}")
        given = dict(zip(parameters, values[: len(tree.args)], strict=False))
        for keyword, value in zip(tree.keywords, values[len(tree.args) :], strict=True):
            if keyword.arg in given or keyword.arg not in parameters:
                hint = suggestion(str(keyword.arg), set(parameters) - set(given))
                raise self._mistake(keyword, f"{usage} has no further `{keyword.arg}`{hint}")
            given[keyword.arg] = value
        if self.has_axis and function.has_axis and "axis" not in given:
            given |= {"axis": graph.OWN_AXIS, "keepdims": graph.constant(True)}
        if "check" not in given and Attr("check", "bool") in function.attrs:
            given["check"] = self.check
        inputs = function.definition.inputs
        defaults = {e.name: e.default for e in inputs if e.default is not None} | function.defaults
        given = {key: graph.constant(value) for key, value in defaults.items()} | given
        if missing := [parameter for parameter in parameters if parameter not in given]:
            raise Unplaced(f"too few arguments for {usage}: `{missing[0]}` is missing")
        for entry in inputs:
            arg = given[entry.name]
            if (
                not arg.families
                or arg.kind == "tuple"
                or (arg.kind == "list" and not entry.variadic)
            ):
                raise Unplaced(f"`{entry.name}` of `{name}` must be a number or an array")
        attrs = [self._attr(function, attr, given[attr.name]) for attr in function.attrs]
        return [*(given[entry.name] for entry in inputs), *attrs]

    def _attr(self, function: Function, attr: Attr, value: Node) -> Node:
        if value.level != Level.HOST:
            raise Unplaced(
                f"`{attr.name}` of `{function.name}` is an attr, so it cannot depend on an input"
                + (
                    "; for two arrays, use `maximum` or `minimum`"
                    if function.name in ("max", "min")
                    else ""
                )
            )
        if value.is_constant:
            try:
                (checked,) = Signature(function.name, (), (attr,)).check_attrs([value.payload])
            except (TypeError, ValueError) as error:
                raise Unplaced(str(error)) from None
            return graph.constant(checked)
        whole = attr.type in ("int", "ints") and "float" in value.families
        return calls.syntax("integer", [value]) if whole else value
