"""Chooses the calls that an op is checked on: proposes many, and keeps those that it accepts."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from opsmith import dtypes
from opsmith.codegen.function import Function
from opsmith.codegen.interpreter import REFUSALS, Run
from opsmith.codegen.proposals import Proposer, Range, is_elementwise
from opsmith.testing.cases import Case, Uniform, epsilon
from opsmith.testing.coverage import doubles_of

MAX_CASES = 16
# Tried in turn where an input has no `domain` and the op's values are not finite.
_OTHER_DOMAINS = (
    *((0.1, 3), (0.1, 0.9), (1.1, 4), (10, 100), (100, 10_000)),
    *((-3, -0.1), (-100, -10), (-10_000, -100)),
)


@cache
def cases_for(function: Function) -> list[Case]:
    """The most telling one first. Each has a value in double precision that is finite."""
    definition = function.definition
    # An author who declares no shapes may have written `x @ w` with only matrices in mind.
    if definition.gradient and not (function.primitive or function.checks_shapes):
        return _accepted(function, function.runs_in_steps) or _accepted(function, False)
    return _accepted(function, False)


def _accepted(function: Function, by_gradients_too: bool) -> list[Case]:
    fitter = _Fitter(function, by_gradients_too)
    found: dict[str, Case] = {}
    for alternatives in Proposer(function).proposals():
        case = next(filter(None, map(fitter.fitted, alternatives)), None)
        if case:
            found.setdefault(repr((case.inputs, sorted(case.attrs.items()))), case)
        if len(found) == MAX_CASES:
            break
    return list(found.values())


class _Fitter:
    def __init__(self, function: Function, by_gradients_too: bool) -> None:
        self.function, self.definition = function, function.definition
        self.gradients = list(function.definition.gradient) if by_gradients_too else []
        self.dtype = next(iter(doubles_of(function.definition.families)), "int64")

    def fitted(self, case: Case) -> Case | None:
        """With domains on which its values are finite, or None if the op refuses it."""
        # An elementwise op's other points are simply skipped. Elsewhere, one may spoil them all.
        enough = 0.3 if is_elementwise(self.function) else 1.0
        best, best_share = None, 0.0
        for domains in self._domains():
            candidate = with_domains(case, domains)
            try:
                share, precision = self._finite_share(candidate)
            except REFUSALS:
                break
            if share > best_share:
                best, best_share = replace(candidate, precision=precision), share
            if share >= enough:
                break
        return best

    def _domains(self) -> Iterator[Mapping[str, Range]]:
        yield {}
        free = free_inputs(self.function)
        for domain in _OTHER_DOMAINS if free else ():
            yield dict.fromkeys(free, domain)
        if len(free) > 1:
            for name, domain in itertools.product(free[:4], _OTHER_DOMAINS):
                yield dict.fromkeys(free, _OTHER_DOMAINS[1]) | {name: domain}
        for example in self.definition.examples:
            spans = {name: _span(example.inputs.get(name, 0)) for name in free}
            yield {name: span for name, span in spans.items() if span}

    def _finite_share(self, case: Case) -> tuple[float, str | None]:
        inputs = case.arrays(self.function.signature, self.dtype)
        run = Run(self.function, [array.shape for array in inputs], case.attrs)
        outputs = run.outputs(inputs)
        for name in self.gradients:
            run.written_gradient(name, inputs, outputs)
        outputs = [output for output in outputs if output.size]
        if not all(array.size for array in inputs):
            return 0.0, None
        share = min((float(np.isfinite(output).mean()) for output in outputs), default=0.0)
        floats = [dtypes.real_of(name) for name in sorted(run.casts) if dtypes.is_inexact(name)]
        return share, max(floats, key=epsilon, default=None)


def free_inputs(function: Function) -> list[str]:
    """The numbers for which the definition gives no `domain`."""
    definition = function.definition
    numbers = (entry.name for entry in definition.inputs if entry.kind == "number")
    return [name for name in numbers if name not in definition.domains]


def with_domains(case: Case, domains: Mapping[str, Range]) -> Case:
    def moved(source: Any, domain: Range) -> Any:
        if isinstance(source, list):
            return [moved(item, domain) for item in source]
        return Uniform(source.shape, *domain)

    changed = {name: moved(case.inputs[name], domain) for name, domain in domains.items()}
    return replace(case, inputs={**case.inputs, **changed})


def _span(values: Any) -> Range | None:
    def leaves(value: Any) -> list[float]:
        return [n for v in value for n in leaves(v)] if isinstance(value, list) else [value.real]

    finite = [number for number in leaves(values) if abs(number) < 1e300]
    if not finite:
        return None
    low, high = min(finite), max(finite)
    if low < high:
        return low, high
    margin = 0.01 * abs(low) or 1e-9
    return float(f"{low - margin:g}"), float(f"{low + margin:g}")
