"""Records the ops applied to values that are being differentiated.

Tapes nest. The newest one among an op's inputs records it, and what it runs on the values
inside is recorded in turn by older ones: that is all that higher orders need.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from opsmith import arrays, dtypes
from opsmith.arrays import Call
from opsmith.op import Linear, Op, Values
from opsmith.standard import ops
from opsmith.tracer import Tracer

Slots = Sequence[int | None]
Derive = Callable[[Values, tuple[bool, ...]], tuple[Values, Linear]]
_ages = itertools.count()


class Recorder(ABC):
    """Hands out tracers, and is told of each op that is applied to them."""

    def __init__(self) -> None:
        self.age, self.open = next(_ages), True
        self._slots = itertools.count()

    def track(self, value: Any) -> Any:
        if value is None or not dtypes.is_inexact(arrays.dtype_of(value)):
            return value
        return Tracer(value, self, next(self._slots))

    def check_open(self) -> None:
        if not self.open:
            raise TypeError("this value was being differentiated by a call that has now returned")

    def slots(self, values: Values) -> Slots:
        return [v.slot if type(v) is Tracer and v.tape is self else None for v in values]

    def unwrap(self, values: Values) -> tuple[Any, ...]:
        return tuple(v.value if type(v) is Tracer and v.tape is self else v for v in values)

    def apply(self, op: Op, inputs: Values, attrs: Values) -> tuple[Any, ...]:
        """Any recorder among the inputs' may be asked. The newest keeps the record."""
        entries = op.signature.entries(len(inputs))
        allowed = [entry.differentiable and entry.kind == "number" for entry in entries]
        inputs = [v if allow else innermost(v) for v, allow in zip(inputs, allowed, strict=True)]
        if not is_traced(inputs):
            return op.apply(inputs, attrs)
        # Under an older tape, a composite op's steps and rules would meet these as they are.
        inputs = [_as_array(op, v) if isinstance(v, list | tuple) else v for v in inputs]
        return _newest(inputs).record(
            inputs, lambda values, wanted: op.linearize(values, attrs, wanted)
        )

    def record(self, inputs: Values, derive: Derive) -> tuple[Any, ...]:
        self.check_open()
        wanted = tuple(slot is not None for slot in self.slots(inputs))
        outputs, linear = derive(self.unwrap(inputs), wanted)
        tracked = tuple(map(self.track, outputs))
        if is_traced(tracked):
            self.keep(linear, inputs, tracked)
        return tracked

    def apply_linear(self, linear: Linear, values: Values) -> tuple[Any, ...]:
        """`linear.push`, recorded: a linear map is its own derivative."""
        return self.record(values, lambda inner, _: (linear.push(inner), linear))

    @abstractmethod
    def keep(self, linear: Linear, inputs: Values, outputs: Values) -> None: ...


class Tape(Recorder):
    """See `opsmith.op.Linear`: once closed, it is the derivative of what it recorded."""

    def __init__(self) -> None:
        super().__init__()
        self.records: list[tuple[Linear, Slots, Slots]] = []
        self.inputs: Slots = ()
        self.outputs: Slots = ()

    def keep(self, linear: Linear, inputs: Values, outputs: Values) -> None:
        self.records.append((linear, self.slots(inputs), self.slots(outputs)))

    def pull(self, cotangents: Values) -> tuple[Any, ...]:
        steps = [(linear.pull, outputs, inputs) for linear, inputs, outputs in self.records[::-1]]
        return _sweep(steps, self.outputs, cotangents, self.inputs, consume=True)

    def push(self, tangents: Values) -> tuple[Any, ...]:
        steps = [(linear.push, inputs, outputs) for linear, inputs, outputs in self.records]
        return _sweep(steps, self.inputs, tangents, self.outputs, consume=False)

    def replace_saved(self, replace: Call) -> None:
        for linear, _, _ in self.records:
            linear.replace_saved(replace)


def _sweep(
    steps: Sequence[tuple[Call, Slots, Slots]],
    sources: Slots,
    seeds: Values,
    sinks: Slots,
    consume: bool,
) -> tuple[Any, ...]:
    totals: dict[int | None, Any] = {}

    def deposit(slots: Slots, values: Values) -> None:
        for slot, value in zip(slots, values, strict=True):
            if slot is not None:
                totals[slot] = add(totals.get(slot), value)

    deposit(sources, seeds)
    for step, reads, writes in steps:
        values = [totals.pop(slot, None) if consume else totals.get(slot) for slot in reads]
        if any(value is not None for value in values):
            deposit(writes, step(values))
    return tuple(map(totals.get, sinks))


def add(first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else ops.add(first, second)


def linearize(
    function: Callable[[Values], Values], inputs: Values, wanted: Sequence[bool]
) -> tuple[tuple[Any, ...], Tape]:
    tape = Tape()
    tracked = [tape.track(v) if want else v for v, want in zip(inputs, wanted, strict=True)]
    try:
        outputs = function(tracked)
    finally:
        tape.open = False
    tape.inputs, tape.outputs = tape.slots(tracked), tape.slots(outputs)
    return tape.unwrap(outputs), tape


def is_traced(values: Values) -> bool:
    return Tracer in map(type, values)


def innermost(value: Any) -> Any:
    while type(value) is Tracer:
        value = value.value
    return value


def _as_array(op: Op, items: Any) -> Any:
    return arrays.adopt_all(op.__name__, arrays.CPU, [items])[0]


def _newest(values: Values) -> Recorder:
    newest: Recorder = max((v.tape for v in values if type(v) is Tracer), key=attrgetter("age"))
    return newest


def refuse_foreign(values: Values) -> None:
    """Their own gradients would be lost, and aligning their labels would move elements unseen."""
    for value in values:
        if arrays.package_of(value):
            raise TypeError(
                f"grad works on NumPy and CUDA arrays, not on a {type(value).__name__}: "
                "convert it, or use its own framework's gradients"
            )


def apply(op: Op, inputs: Values, attrs: Values) -> tuple[Any, ...]:
    """See `opsmith.arrays.Binding`."""
    for value in inputs:
        if type(value) is Tracer:
            return value.tape.apply(op, inputs, attrs)  # type: ignore[no-any-return]
    raise TypeError(f"{op.__name__}: an input is one of Opsmith's own objects, not an array")


def apply_linear(linear: Linear, values: Values) -> tuple[Any, ...]:
    return _newest(values).apply_linear(linear, values)
