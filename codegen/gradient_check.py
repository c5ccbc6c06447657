"""Compares each gradient that a definition writes with the numerical derivative of its op."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opsmith.codegen import differentiate, printer, sampling
from opsmith.codegen.errors import Report, Unplaced
from opsmith.codegen.function import Function
from opsmith.codegen.interpreter import REFUSALS, Run
from opsmith.codegen.loader import grad_name
from opsmith.codegen.proposals import is_elementwise, thresholds
from opsmith.codegen.testing_plan import NO_CASES
from opsmith.testing.cases import Case, matches_example, moves
from opsmith.testing.coverage import doubles_of
from opsmith.testing.differences import Mismatch, NothingToCompare, Probe, subscript

# An elementwise op costs no more for many points, and a fault may lie in a narrow range.
_POINTS = 200
_REACH = 12
_FARTHEST_BRANCH = 1000
_SHOWN_ELEMENTS = 60


def check(function: Function, report: Report) -> None:
    moving = {variable.payload for variable in differentiate.differentiable_inputs(function)}
    for name, formula in function.definition.gradient.items():
        if name not in moving:
            continue
        with report.collecting(formula.location):
            try:
                if function.has_surrogate:
                    _check_examples(function, name, report)
                else:
                    _check_numerically(function, name, sampling.cases_for(function))
            except (*REFUSALS, AssertionError) as error:
                raise Unplaced(f"this gradient cannot be worked out: {error}") from None


def _denser(function: Function, cases: Sequence[Case]) -> Iterator[Case]:
    if not is_elementwise(function):
        # The smallest first, so that a fault is shown at a point that can be read.
        yield from sorted(cases, key=lambda case: _element_count(function, case))
        return
    for number, case in enumerate(cases):
        dense = case
        if all(hasattr(source, "draw") for source in case.inputs.values()):
            inputs = {name: replace(s, shape=(_POINTS,)) for name, s in case.inputs.items()}
            dense = replace(case, inputs=inputs)
        yield dense
        if number == 0 and (free := sampling.free_inputs(function)):
            # Wide enough to take each side of a branch such as `x if x > 20 else ...`.
            branches = {abs(n) for n in thresholds([*function.outputs, *function.written.values()])}
            far = [2 * n for n in sorted(branches) if 2 * n > _REACH and n <= _FARTHEST_BRANCH]
            for reach in (_REACH, *far):
                yield sampling.with_domains(dense, dict.fromkeys(free, (-reach, reach)))


def _element_count(function: Function, case: Case) -> int:
    return sum(array.size for array in case.arrays(function.signature, "float64"))


def _check_numerically(function: Function, name: str, cases: Sequence[Case]) -> None:
    if not cases:
        raise Unplaced(f"this gradient cannot be checked: {NO_CASES}")
    for dtype in doubles_of(function.definition.families):
        compared = [_compare(function, name, case, dtype) for case in _denser(function, cases)]
        if not any(compared):
            raise Unplaced(f"this gradient cannot be checked in {dtype}: {NothingToCompare()}")


def _compare(function: Function, name: str, case: Case, dtype: str) -> bool:
    """Whether the case had any point to compare at."""
    inputs = case.arrays(function.signature, dtype)
    run = Run(function, [array.shape for array in inputs], case.attrs)
    entries = function.signature.entries(len(inputs))
    places = [place for place, entry in enumerate(entries) if entry.name == name]

    def pullback(cotangents: Sequence[Any]) -> list[Any]:
        return [None] * places[0] + run.written_gradient(name, inputs, cotangents)

    for place in places:
        probe = Probe(run.outputs, inputs, place)
        try:
            found = probe.compare(pullback) if any(map(moves, probe.outputs)) else None
        except NothingToCompare:
            return False
        if found:
            raise Unplaced(_describe(run, name, inputs, found))
    return True


def _describe(run: Run, name: str, inputs: Sequence[Any], found: Mismatch) -> str:
    function, signature = run.function, run.signature
    output = signature.output_names[0 if signature.outputs[0].variadic else found.output]
    seed, target = grad_name(output, signature.output_names), name
    if is_elementwise(function):
        inputs = [array[found.output_index] for array in np.broadcast_arrays(*inputs)]
    else:
        seed, target = subscript(seed, found.output_index), subscript(name, found.index)
    entries = signature.entries(len(inputs))
    point = [f"{e.name} = {_shown(array)}" for e, array in zip(entries, inputs, strict=True)]
    point += [f"{attr.name} = {run.attrs[attr.name]!r}" for attr in function.definition.attrs]
    return (
        f"the gradient of `{function.name}` for `{name}` is not the derivative of its value\n"
        f"  at {', '.join(point)}, with {seed} = {found.cotangent:g}\n"
        f"  this formula gives {target} the gradient {found.claimed:.8g}, "
        f"and finite differences give {found.numerical:.8g}\n{_advice(function, name)}"
    )


def _shown(array: Any) -> str:
    text = np.array2string(
        np.asarray(array), precision=8, separator=", ", threshold=_SHOWN_ELEMENTS
    )
    return " ".join(text.split())


def _advice(function: Function, name: str) -> str:
    if function.primitive:
        return "  correct it: a primitive has no `forward` from which to derive a formula"
    otherwise = "  if it differs on purpose, say why with `surrogate`"
    if function.composite:
        return f"  remove it to get the chain rule through the steps of `forward`\n{otherwise}"
    derived = differentiate.derived_gradients(function)[name]
    code = printer.formula_text(derived, function.output_names)
    lets = "".join(f"\n    where {let} = {text}" for let, text in code.statements)
    return f"  remove it to get the derived formula: {code.results[0]}{lets}\n{otherwise}"


def _check_examples(function: Function, name: str, report: Report) -> None:
    """A gradient that is not meant to be the derivative has only its examples to answer to."""
    signature = function.signature
    for written in function.definition.examples:
        if name not in written.gradients:
            continue
        inputs = written.arrays(signature)
        run = Run(function, [array.shape for array in inputs], written.attrs)
        cotangents = written.cotangents_for(signature, run.outputs(inputs))
        gradients = run.written_gradient(name, inputs, cotangents)
        variadic = signature.inputs[signature.input_names.index(name)].variadic
        if not matches_example(gradients if variadic else gradients[0], written.gradients[name]):
            report.add(
                written.location,
                f"this example gives `{name}` the gradient {written.gradients[name]}, but the "
                f"formula in `{function.name}` gives {', '.join(map(_shown, gradients))}",
            )
