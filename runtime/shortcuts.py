"""Differentiates an op on NumPy arrays, deciding once for each layout all that can be decided.

A memo takes the inputs, the attrs, and a bit for each input that wants a gradient, the first
input's being the highest. It returns None where the general way must be taken. Otherwise it returns
the output, the pullback, and what the pullback takes before the cotangent.
"""

import copy
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opsmith import arrays, dtypes, replay
from opsmith.arrays import Call
from opsmith.composite import CompositeOp
from opsmith.cpu.backend import CPU
from opsmith.cpu.memo import memoised
from opsmith.derivative import Derivative, SavedLinear
from opsmith.fused import FusedOp
from opsmith.op import Linear, Op, Values


class _Memos(dict[tuple[Op, int], Call]):
    """By op and number of inputs."""

    def __missing__(self, key: tuple[Op, int]) -> Call:
        self[key] = memoised(partial(_prepare, *key), key[1], _no_shortcut)
        return self[key]


MEMOS = _Memos()


def _no_shortcut(*_: Any) -> None:
    return None


def _is_plain(value: Any) -> bool:
    if type(value) is np.ndarray:
        return value.dtype.isnative
    return type(value) in (np.float32, np.float64)


def _prepare(op: Op, count: int, *arguments: Any) -> Call:
    inputs, attrs, bits = arguments[:count], arguments[count:-1], arguments[-1]
    if not op.signature.returns_one:
        return _no_shortcut
    tracked = [bool(bits >> place & 1) for place in reversed(range(count))]
    if isinstance(op, FusedOp) and op._is_plain(inputs):
        prepare: Call = _prepare_fused
    elif isinstance(op, CompositeOp) and op.steps.library and all(map(_is_plain, inputs)):
        prepare = _prepare_library
    else:
        return _no_shortcut
    allowed = op.signature.differentiable(arrays.promotion_types(inputs))
    wanted = tuple(both == (True, True) for both in zip(tracked, allowed, strict=True))
    # The function can change these later, where nothing can change a tracer's value.
    shared = [type(v) is np.ndarray and not own for v, own in zip(inputs, tracked, strict=True)]
    return prepare(op, inputs, attrs, wanted, shared)  # type: ignore[no-any-return]


def _prepare_fused(
    op: FusedOp, inputs: Values, attrs: Values, wanted: tuple[bool, ...], shared: Sequence[bool]
) -> Call:
    shapes = [arrays.shape_of(value) for value in inputs]
    site = op.site(shapes, arrays.promotion_types(inputs), attrs, CPU.default_float)
    if not (any(wanted) and dtypes.is_inexact(site.output_specs[0].dtype)):
        return lambda *given: (op.quick(*given[: len(shapes)], None, *attrs), None, ())
    # Scalars become arrays here, once, so that both directions run as native code alone.
    scalars = [
        (place, dtypes.to_numpy(spec.dtype))
        for place, (value, spec) in enumerate(zip(inputs, site.input_specs, strict=True))
        if type(value) is not np.ndarray
    ]
    if scalars:
        inputs = _with_arrays(inputs, scalars)
    linearize = op._prepare_linearize(CPU, *inputs, *attrs, wanted, False)
    derivative = Derivative(CPU, site, wanted)
    names = {name for name, copied in zip(op.signature.input_names, shared, strict=True) if copied}
    copied = [place for place, name in enumerate(derivative.saved) if name in names]

    def prepare_pull(*operands: Any) -> Call:
        if _is_plain(operands[-1]):
            return derivative.prepare_pull(*operands)
        return lambda *given: SavedLinear(derivative, given[:-1]).pull(given[-1:])

    pull = memoised(prepare_pull, len(derivative.saved) + 1)

    def shortcut(*operands: Any) -> tuple[Any, Call, Values]:
        (output,), _, saved = linearize(*_with_arrays(operands, scalars) if scalars else operands)
        return output, pull, _with_copies(saved, copied) if copied else saved

    return shortcut


def _prepare_library(
    op: CompositeOp, inputs: Values, attrs: Values, wanted: tuple[bool, ...], shared: Sequence[bool]
) -> Call:
    count, entries = len(inputs), op.signature.entries(len(inputs))
    ruled = all(e.name in op.steps.rules for e, want in zip(entries, wanted, strict=True) if want)
    if not (any(wanted) and ruled):
        return _no_shortcut
    forward = replay.replaying(lambda *values: op.apply(values, attrs))
    known: list[Any] = []

    def shortcut(*operands: Any) -> tuple[Any, Call, Values]:
        values = [*operands[:count], *forward(*operands[:count])]
        if not known:
            known[:] = _library_pullback(op, values, attrs, wanted, shared)
        pull, kept, copied = known
        return values[-1], pull, _with_copies(map(values.__getitem__, kept), copied)

    return shortcut


def _library_pullback(
    op: CompositeOp, values: Values, attrs: Values, wanted: tuple[bool, ...], shared: Sequence[bool]
) -> tuple[Call, list[int], list[int]]:
    """With it, which of the inputs and the output it takes, and which of those need copying."""
    specs = [arrays.spec_of(value) for value in values]
    places, kept = {id(spec): place for place, spec in enumerate(specs)}, []
    blank = op.rule_linear(specs[:-1], attrs, specs[-1:], wanted)
    copy.copy(blank).replace_saved(lambda spec: kept.append(places[id(spec)]))

    def by_rules(*operands: Any) -> tuple[Any, ...]:
        linear: Linear = copy.copy(blank)
        saved = iter(operands)
        linear.replace_saved(lambda _: next(saved))
        return linear.pull(operands[-1:])

    def prepare_pull(*operands: Any) -> Call:
        return replay.replaying(by_rules) if _is_plain(operands[-1]) else by_rules

    copied = [n for n, place in enumerate(kept) if place < len(shared) and shared[place]]
    return memoised(prepare_pull, len(kept) + 1), kept, copied


@np.errstate(all="ignore")
def _with_arrays(operands: Values, scalars: Sequence[tuple[int, Any]]) -> list[Any]:
    converted = list(operands)
    for place, dtype in scalars:
        converted[place] = np.array(converted[place], dtype)
    return converted


def _with_copies(saved: Iterable[Any], places: Sequence[int]) -> list[Any]:
    own = list(saved)
    for place in places:
        own[place] = own[place].copy("K")
    return own
