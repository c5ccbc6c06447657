"""How reductions and scans combine values. Backends decide in what order."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opsmith import dtypes
from opsmith.dtypes import FAMILY
from opsmith.scalar import emit
from opsmith.scalar.arithmetic import maximum, minimum, where
from opsmith.scalar.complex_value import Number
from opsmith.scalar.conversion import Traceable, as_dtype, map_ir, materialise
from opsmith.scalar.value import Value

# Each takes the new term first, then the total so far.
COMBINE: dict[str, Callable[[Any, Any], Any]] = {
    "sum": operator.add,
    "prod": operator.mul,
    "max": maximum,
    "min": minimum,
}


def identity(reduce: str, dtype: str) -> float:
    if reduce in ("sum", "prod"):
        return int(reduce == "prod")
    if dtype == "bool":
        return reduce == "min"
    if FAMILY[dtype] == "int":
        return np.iinfo(dtype).max if reduce == "min" else np.iinfo(dtype).min
    return np.inf if reduce == "min" else -np.inf


def total_dtype(reduce: str, term: str, computation: str) -> str:
    """The dtype of a reduction along an axis: integers widen, as in NumPy."""
    if reduce in ("max", "min"):
        return term
    if term == "bool":
        term = dtypes.real_of(computation)
    return term if dtypes.is_inexact(term) else dtypes.accumulator_of(term)


def running_dtype(reduce: str, total: str) -> str:
    """What a reduction is held in until it is complete."""
    return dtypes.in_registers(total) if reduce in ("max", "min") else dtypes.accumulator_of(total)


class Lanes:
    """What a scan runs across: here, the elements of a SIMD vector. On a GPU, threads."""

    @property
    def count(self) -> int:
        return emit.target().lanes

    def moved(self, values: Traceable, distance: int, incoming: Traceable) -> Traceable:
        """Each lane's value `distance` lanes later, and `incoming` in the first lanes."""
        lanes = self.count
        order = [lane - distance if lane >= distance else lanes + lane for lane in range(lanes)]
        return map_ir(lambda moving, filler: emit.pick(moving, order, filler), values, incoming)

    def in_turn(
        self, step: Callable[..., Traceable], terms: list[Traceable], state: Traceable
    ) -> Traceable:
        """The state after each lane's terms."""
        lanes, states = self.count, []
        with emit.with_lanes(1):
            state = _lane(state, 0)
            for lane in range(lanes):
                state = step(*(_lane(term, lane) for term in terms), state)
                states.append(state)
        return map_ir(lambda *elements: emit.from_lanes(elements), *states)


@dataclass(frozen=True)
class Carry:
    """The state of a scan before the current elements."""

    state: Traceable
    # Whether the lanes are successive elements of one row, rather than one from each of many.
    along_lanes: bool = False

    @property
    def lanes(self) -> Lanes:
        return Lanes()

    def admit(self, term: Traceable) -> Traceable:
        return as_dtype(term, self.state.dtype)


def cumsum(carry: Carry, x: Number, exclusive: bool) -> tuple[Traceable, Traceable]:
    return _accumulate("sum", carry, x, exclusive)


def cumprod(carry: Carry, x: Number, exclusive: bool) -> tuple[Traceable, Traceable]:
    return _accumulate("prod", carry, x, exclusive)


def cummax(carry: Carry, x: Number, exclusive: bool) -> tuple[Traceable, Traceable]:
    return _accumulate("max", carry, x, exclusive)


def shift(carry: Carry, x: Number) -> tuple[Traceable, Traceable]:
    """The element before each one, and 0 before the first."""
    x = materialise(x)
    state = carry.admit(x)
    return as_dtype(_before(carry, state), x.dtype), state


def linear_scan(carry: Carry, a: Number, b: Number) -> tuple[Traceable, Traceable]:
    return _recur(carry, lambda a, b, previous: a * previous + b, a, b)


def adjoint_scan(carry: Carry, a: Number, b: Number) -> tuple[Traceable, Traceable]:
    """`linear_scan` for cotangents: a state of zero stays zero, whatever `a` is."""
    return _recur(carry, lambda a, b, previous: where(previous == 0, b, a * previous + b), a, b)


def _recur(
    carry: Carry, step: Callable[..., Any], a: Number, b: Number
) -> tuple[Traceable, Traceable]:
    terms = [materialise(a), materialise(b)]
    state = _scan(carry, step, terms)
    return as_dtype(state, (terms[0] * terms[1]).dtype), state


def _accumulate(
    reduce: str, carry: Carry, x: Number, exclusive: bool
) -> tuple[Traceable, Traceable]:
    x = materialise(x)
    dtype = total_dtype(reduce, x.dtype, emit.target().computation)
    if carry.along_lanes and reduce != "prod":  # Regrouped products could overflow.
        prefixes = _prefixes(carry.lanes, reduce, carry.admit(x))
        state = COMBINE[reduce](prefixes, carry.state)
    else:
        state = _scan(carry, COMBINE[reduce], [x])
    result = as_dtype(_before(carry, state) if exclusive else state, dtype)
    return (replace(result, weak=x.weak) if isinstance(result, Value) else result), state


def _scan(carry: Carry, step: Callable[..., Traceable], terms: list[Traceable]) -> Traceable:
    terms = [*map(carry.admit, terms)]
    if not carry.along_lanes:
        return step(*terms, carry.state)
    return carry.lanes.in_turn(step, terms, carry.state)


def _prefixes(lanes: Lanes, reduce: str, terms: Traceable) -> Traceable:
    """The running totals within one vector, in log2(lanes) steps."""
    nothing = as_dtype(identity(reduce, terms.dtype), terms.dtype)
    for level in range(lanes.count.bit_length() - 1):
        terms = COMBINE[reduce](terms, lanes.moved(terms, 1 << level, nothing))
    return terms


def _before(carry: Carry, state: Traceable) -> Traceable:
    return carry.lanes.moved(state, 1, carry.state) if carry.along_lanes else carry.state


def _lane(values: Traceable, lane: int) -> Traceable:
    return map_ir(lambda vector: emit.pick(vector, [lane]), values)


def across_lanes(reduce: str, values: Traceable) -> Traceable:
    """Combines all lanes into one scalar, by halves."""
    lanes = emit.target().lanes
    if lanes == 1:
        return values
    low = map_ir(lambda vector: emit.pick(vector, range(lanes // 2)), values)
    high = map_ir(lambda vector: emit.pick(vector, range(lanes // 2, lanes)), values)
    with emit.with_lanes(lanes // 2):
        return across_lanes(reduce, COMBINE[reduce](high, low))
