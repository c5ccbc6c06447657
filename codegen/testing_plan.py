"""What an op's generated tests check, and on which calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from opsmith.codegen import differentiate, exactness, graph, sampling
from opsmith.codegen.function import Function, standard_library
from opsmith.testing.cases import Case
from opsmith.testing.coverage import doubles_of

NO_CASES = (
    "no sampled call is valid and finite; "
    "give the op one of `examples`, or its inputs a `shape` or a `domain`"
)


@dataclass(frozen=True)
class Plan:
    function: Function
    cases: Sequence[Case]  # The most telling one first.

    def calls(self, dtype: str = "float64") -> list[tuple[tuple[Any, ...], dict[str, Any]]]:
        """Each case as NumPy inputs and attrs, for `op(*inputs, **attrs)`."""
        signature = self.function.signature
        return [
            (signature.group(case.arrays(signature, dtype)), dict(case.attrs))
            for case in self.cases
        ]

    @property
    def has_gradient(self) -> bool:
        moves = any(output.families & graph.INEXACT for output in self.function.outputs)
        return moves and bool(differentiate.differentiable_inputs(self.function))

    @property
    def order(self) -> int:
        """How many orders of derivative, up to 2, finite differences can judge."""
        if not self.has_gradient:
            return 0
        return exactness.first_order(self.function) + exactness.second_order(self.function)

    @property
    def doubles(self) -> list[str]:
        return doubles_of(self.function.definition.families)


def plan_for(function: Function) -> Plan:
    return Plan(function, sampling.cases_for(function))


@cache
def standard_plan(name: str) -> Plan:
    """For a standard op, so that other tests can try it on the calls that its own tests use."""
    return plan_for(standard_library().find(name))
