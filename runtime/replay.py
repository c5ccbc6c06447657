"""Runs a function made of ops again, on arrays laid out as before, without its checks.

A library call's gradient rule spends most of a small call working out shapes, which come out the
same every time. The function must not look at its arrays' values.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith import arrays, dtypes
from opsmith.arrays import Call
from opsmith.composite import CompositeOp
from opsmith.cpu.backend import CPU
from opsmith.fused import FusedOp
from opsmith.op import Op, Values
from opsmith.tape import innermost
from opsmith.tracer import Tracer


class _Script:
    """A tape that notes calls in place of derivatives. Each array has a slot in one list."""

    def __init__(self) -> None:
        self._start: list[Any] = []  # The constants, and None in every other slot.
        self._steps: list[tuple[Call, Sequence[int], slice]] = []
        self._results: list[int] = []

    def record(self, function: Call, operands: Values) -> list[Any]:
        results = function(*map(self._track, operands))
        self._results = list(map(self._slot, results))
        return list(map(innermost, results))

    def replay(self, operands: Values) -> list[Any]:
        values = self._start.copy()
        values[: len(operands)], at = operands, values.__getitem__
        for run, reads, writes in self._steps:
            values[writes] = run(*map(at, reads))
        return list(map(at, self._results))

    def apply(self, op: Op, inputs: Values, attrs: Values) -> tuple[Any, ...]:
        given = list(map(innermost, inputs))
        made = op.evaluate(given, attrs)
        if len(given) == len(made) == 1 and _is_same_view(given[0], made[0]):
            return tuple(inputs)
        outputs = tuple(map(self._track, made))
        reads, writes = list(map(self._slot, inputs)), slice(outputs[0].slot, outputs[-1].slot + 1)
        self._steps.append((_as_view(given, made) or _unchecked(op, given, attrs), reads, writes))
        return outputs

    def _track(self, value: Any) -> Tracer:
        self._start.append(None)
        return Tracer(value, self, len(self._start) - 1)

    def _slot(self, value: Any) -> int:
        if type(value) is Tracer:
            return value.slot
        self._start.append(value)
        return len(self._start) - 1


def _is_same_view(first: Any, second: Any) -> bool:
    return type(first) is type(second) is np.ndarray and CPU.same_elements(first, second)


def _as_view(inputs: Values, outputs: Values) -> Call | None:
    """What makes the same view again, if the call only made a view of gapless memory."""
    array, view = inputs[0], outputs[0]
    if not (len(inputs) == len(outputs) == 1 and type(array) is type(view) is np.ndarray):
        return None
    if not (array.flags.forc and array.dtype.isbuiltin == 1 and CPU.may_overlap(array, view)):
        return None
    shape, dtype, strides = view.shape, view.dtype, view.strides
    offset = view.ctypes.data - array.ctypes.data
    return lambda memory: (np.ndarray(shape, dtype, memory, offset, strides),)


def _unchecked(op: Op, inputs: Values, attrs: Values) -> Call:
    """The op's outputs, for inputs like these, which it has already accepted."""
    signature = op.signature
    if isinstance(op, FusedOp) and signature.returns_one:
        return lambda *values: (op.quick(*values, None, *attrs),)
    if isinstance(op, CompositeOp) and op.steps.library and _need_no_conversion(op, inputs):
        forward = op.steps.forward
        if signature.is_variadic:
            return lambda *values: (CPU.deliver(forward(*signature.group(values), *attrs)),)
        if signature.returns_one:
            return lambda *values: (CPU.deliver(forward(*values, *attrs)),)
    return lambda *values: op.evaluate(values, attrs)


def _need_no_conversion(op: Op, inputs: Values) -> bool:
    types = arrays.promotion_types(inputs)
    dtype = op.signature.computation_dtype(types)
    are_arrays = all(type(value) is np.ndarray for value in inputs)
    return are_arrays and set(types) == {dtype} and dtype not in dtypes.HALVES


def replaying(function: Call) -> Call:
    """`function`, which returns several arrays or Nones, recorded on its first call and replayed on later ones."""
    scripts: list[_Script] = []

    def run(*operands: Any) -> list[Any]:
        if scripts:
            return scripts[0].replay(operands)
        script = _Script()
        results = script.record(function, operands)
        scripts.append(script)
        return results

    return run
