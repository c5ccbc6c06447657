"""Differentiates an op on NumPy arrays, deciding once for each layout all that can be decided.

A memo takes the inputs, the attrs, and a bit for each input that is being differentiated, the
first input's being the highest. It returns None where the general way must be taken. Otherwise it
returns the output, the pullback if there is one, and what that takes before the cotangent.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opsmith import arrays, dtypes
from opsmith.arrays import Call
from opsmith.cpu.backend import CPU
from opsmith.cpu.memo import memoised
from opsmith.derivative import PlannedDerivative, SavedLinear
from opsmith.op import Values
from opsmith.planned import PlannedOp, is_native


class _Memos(dict[Any, Call]):
    def __missing__(self, op: PlannedOp) -> Call:
        memo = memoised(partial(_prepare, op), len(op.signature.inputs), _no_shortcut)
        self[op] = _no_shortcut if op.signature.is_variadic else memo
        return self[op]


MEMOS = _Memos()


def _no_shortcut(*_: Any) -> None:
    return None


def _prepare(op: PlannedOp, *arguments: Any) -> Call:
    count = len(op.signature.inputs)
    inputs, attrs, bits = arguments[:count], arguments[count:-1], arguments[-1]
    if not (op.signature.returns_one and op.is_plain(inputs)):
        return _no_shortcut
    tracked = [bool(bits >> place & 1) for place in reversed(range(count))]
    allowed = op.signature.differentiable(arrays.promotion_types(inputs))
    wanted = tuple(all(both) for both in zip(tracked, allowed, strict=True))
    if not any(wanted):
        return _no_shortcut
    linearize = op.prepare_linearize(CPU, *inputs, *attrs, wanted, False)
    latest: tuple[Any, Call | None, Sequence[int]] = None, None, ()

    def shortcut(*operands: Any) -> tuple[Any, Call | None, Values]:
        nonlocal latest
        derivative, output, *saved = linearize(*operands)
        known, pull, exposed = latest
        if derivative is not known:
            constants = [v for v, own in zip(operands, tracked, strict=False) if not own]
            pull, exposed = _pullback(derivative), _overlapping(saved, constants)
            latest = derivative, pull, exposed
        for place in exposed:
            saved[place] = saved[place].copy("K")
        return output, pull, saved

    return shortcut


def _pullback(derivative: PlannedDerivative) -> Call | None:
    def prepare(*operands: Any) -> Call:
        if is_native(operands[-1]) or type(operands[-1]) in (np.float32, np.float64):
            return derivative.prepare_pull(*operands)
        return lambda *given: SavedLinear(derivative, given[:-1]).pull(given[-1:])

    moves = dtypes.is_inexact(derivative.output_specs[0].dtype)
    return memoised(prepare, len(derivative.saved) + 1) if moves else None


def _overlapping(saved: Values, constants: Values) -> list[int]:
    """The places of the saved arrays that the function could still change."""
    return [
        place
        for place, array in enumerate(saved)
        if is_native(array) and any(is_native(c) and CPU.may_overlap(array, c) for c in constants)
    ]
