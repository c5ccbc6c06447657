"""The tape of one call of `opsmith.grad`: pulled back once, with user code between its ops."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from opsmith import sharing, shortcuts, tape
from opsmith.arrays import Call
from opsmith.op import Linear, Op, Values
from opsmith.standard import ops
from opsmith.tape import Derive, Slots
from opsmith.tracer import Tracer


class GradientTape(tape.Recorder):
    def __init__(self) -> None:
        super().__init__()
        # Each has its pullback, what that takes before the cotangents, and its slots.
        self._steps: list[tuple[Call, Values, Slots, Slots]] = []

    def apply(self, op: Op, inputs: Values, attrs: Values) -> tuple[Any, ...]:
        slots: list[int | None] = []
        values, wanted = [], 0
        for value in inputs:
            if type(value) is Tracer and value.tape is self:
                values.append(value.value)
                slots.append(value.slot)
                wanted = 2 * wanted + 1
            else:
                values.append(value)
                slots.append(None)
                wanted = 2 * wanted
        made = shortcuts.MEMOS[op](*values, *attrs, wanted) if self.open else None
        if made is None:
            return super().apply(op, inputs, attrs)
        output, pull, saved = made
        if pull is None:
            return (output,)
        slot = next(self._slots)
        self._steps.append((pull, saved, slots, (slot,)))
        return (Tracer(output, self, slot),)

    def record(self, inputs: Values, derive: Derive) -> tuple[Any, ...]:
        tape.refuse_foreign([value for value in inputs if type(value) is not Tracer])
        return super().record(inputs, derive)

    def keep(self, linear: Linear, inputs: Values, outputs: Values) -> None:
        # The function can change its constants later, and the integer and bool outputs too.
        sharing.copy_shared(linear, (*inputs, *outputs))
        step = (lambda *given: linear.pull(given)), (), self.slots(inputs), self.slots(outputs)
        self._steps.append(step)

    def gradients(self, loss: Any, inputs: Sequence[Tracer]) -> list[Any]:
        """Lets go of each step's arrays once it has passed them."""
        totals: dict[int | None, Any] = {}
        if type(loss) is Tracer and loss.tape is self:
            value = tape.innermost(loss)
            on_host = isinstance(value, np.generic)
            totals[loss.slot] = np.array(1, value.dtype) if on_host else ops.ones_like(value)
        while self._steps:
            pull, saved, reads, writes = self._steps.pop()
            if totals.keys().isdisjoint(writes):
                continue
            gradients = pull(*saved, *map(totals.pop, writes, repeat(None)))
            for slot, gradient in zip(reads, gradients, strict=True):
                if slot is not None and gradient is not None:
                    totals[slot] = ops.add(totals[slot], gradient) if slot in totals else gradient
        return [
            totals[given.slot] if given.slot in totals else ops.zeros_like(tape.innermost(given))
            for given in inputs
        ]
