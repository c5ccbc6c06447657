"""An op's value and gradients as lines that an author could have written."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from opsmith.codegen import differentiate, graph, printer
from opsmith.codegen.docs import typeset
from opsmith.codegen.function import Function
from opsmith.codegen.graph import Node
from opsmith.codegen.loader import grad_name
from opsmith.codegen.names import Namer


@dataclass(frozen=True)
class Equation:
    names: tuple[str, ...]
    formula: str
    is_gradient: bool = False  # Whether it gives the gradient of the input that it names.

    @cached_property
    def tree(self) -> ast.expr:
        return typeset.syntax_tree(self.formula)

    @cached_property
    def calls(self) -> list[str]:
        found = (node.func for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        return [node.id for node in found if isinstance(node, ast.Name)]

    @cached_property
    def words(self) -> set[str]:
        return {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}

    def __str__(self) -> str:
        left = "gradient of " * self.is_gradient + ", ".join(self.names)
        formula = self.formula
        if re.search(r"#|[(\[]\s", formula):  # It has comments, or was laid out over lines.
            formula = _tidied(formula)
        return f"{left} = {' '.join(formula.split())}"

    def latex(self, typesetter: typeset.Typesetter) -> str:
        left = ", ".join(map(typeset.name, self.names))
        left = rf"\nabla_{{{left}}}" if self.is_gradient else left
        is_comparison = isinstance(self.tree, ast.Compare)
        return f"{left} = {typesetter(self.tree, printer.SUM if is_comparison else typeset.CASES)}"


def _tidied(formula: str) -> str:
    """On one line, with no comments and no brackets to spare."""
    return ast.unparse(typeset.syntax_tree(formula))


def _with_lets(function: Function, results: Sequence[Equation]) -> list[Equation]:
    """The `let`s that the results need, then the results."""
    equations = list(results)
    for names, formula in reversed(function.definition.lets):
        if any(equation.words.intersection(names) for equation in equations):
            equations.insert(0, Equation(names, formula.text))
    return [e for e in equations if e.is_gradient or e.names != (e.formula,)]


def value(function: Function) -> list[Equation]:
    forward = function.definition.forward
    return _with_lets(function, [Equation((name,), f.text) for name, f in forward.items()])


def gradients(function: Function) -> list[Equation]:
    """Those that are written or derived, after the names that `value` does not explain."""
    written = function.definition.gradient
    results = [Equation((name,), formula.text, True) for name, formula in written.items()]
    known = value(function)
    everything = _with_lets(function, [*results, *_derived(function)])
    return [equation for equation in everything if equation not in known]


def origins(function: Function) -> dict[str, str]:
    """How each input that has a gradient gets it: "written", "derived", "chained" or "adjoint"."""
    if not any(output.families & graph.INEXACT for output in function.outputs):
        return {}
    otherwise = "chained" if function.composite else "derived"
    if function.kind in ("gather", "scatter"):
        otherwise = "adjoint"
    names = (variable.payload for variable in differentiate.differentiable_inputs(function))
    return {n: "written" if n in function.definition.gradient else otherwise for n in names}


def _derived(function: Function) -> list[Equation]:
    inputs = [name for name, origin in origins(function).items() if origin == "derived"]
    if not inputs:
        return []
    derived = differentiate.derived_gradients(function)
    roots = [derived[name] for name in inputs]
    names = _authors_names(function)
    # Intermediates are t, t_2 and so on, as in a derivation on paper.
    namer, hints = Namer([*names.values(), *function.lets]), dict.fromkeys(graph.walk(roots), "t")
    code = printer.write(roots, names, namer, printer.spell_as_formula, hints)
    return [
        *(Equation((name,), _tidied(formula)) for name, formula in code.statements),
        *(Equation((n,), _tidied(f), True) for n, f in zip(inputs, code.results, strict=True)),
    ]


def _authors_names(function: Function) -> Mapping[Node, str]:
    outputs = function.output_names
    named: Iterable[tuple[str, Node]] = (
        *zip(outputs, function.outputs, strict=True),
        *function.lets.items(),
        *zip(outputs, function.output_variables, strict=True),
        *zip(function.parameters, function.variables, strict=True),
        *zip((grad_name(name, outputs) for name in outputs), function.cotangents, strict=True),
    )
    return {node: name for name, node in named if not node.is_constant}


def callees(function: Function, equations: Iterable[Equation]) -> list[Function]:
    """The ops that the equations name, and those named by the helpers among them."""
    found: dict[Function, None] = {}
    pending = [(function.library, name) for equation in equations for name in equation.calls]
    for library, name in pending:
        owner = library if name in library.definitions else library.parent
        if owner and name in owner.definitions and (callee := owner.find(name)) not in found:
            found[callee] = None
            if callee.definition.internal:
                pending += [(owner, n) for equation in value(callee) for n in equation.calls]
    return sorted(found.keys() - {function}, key=lambda f: (f.name, bool(f.library.parent)))
