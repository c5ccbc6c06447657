"""What autograd keeps of a call besides its tensors, and which of those it must keep.

A call's values are its inputs, its outputs and its statistics, in that order.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch

from opsmith import arrays
from opsmith.bindings.torch.defaults import InPrecision, within
from opsmith.bindings.torch.kernels import MAX_LAYOUTS, Use, outline, statistics_among
from opsmith.composite import CompositeOp
from opsmith.derivative import Derivative
from opsmith.op import Linear, Op, Values
from opsmith.program import owner
from opsmith.signature import ArraySpec


class Record:
    def __init__(
        self,
        use: Use,
        inputs: Values,
        outputs: Sequence[ArraySpec],
        saved: Sequence[str] = (),
        derivative: Derivative | None = None,
    ) -> None:
        """Each of `inputs` is a spec or a scalar. `saved` names what the kernels read."""
        self.use, self.inputs, self.outputs, self.derivative = use, inputs, outputs, derivative
        signature = use.op.signature
        names = [
            *(entry.name for entry in signature.entries(len(inputs))),
            *signature.output_names * (len(outputs) if signature.outputs[0].variadic else 1),
            *statistics_among(use.op, saved),
        ]
        read = _read_by_rules(use.op, use.wanted).union(saved)
        self.scalars = [n for n, value in enumerate(inputs) if not isinstance(value, ArraySpec)]
        self.kept = [n for n, name in enumerate(names) if name in read and n not in self.scalars]
        self.read_by_kernels = [names.index(name) for name in saved]

    def only_wanted(self, tangents: Values) -> list[Any]:
        return [t if want else None for t, want in zip(tangents, self.use.wanted, strict=True)]

    def rules(self, known: Mapping[int, Any], asked: Sequence[bool]) -> Linear:
        """The derivative through ops. A spec stands in for each tensor that it does not read."""
        op: Any = self.use.op
        wanted = tuple(map(bool, self.only_wanted(asked)))
        values = [known.get(n, spec) for n, spec in enumerate((*self.inputs, *self.outputs))]
        values = [int(value) if isinstance(value, torch.SymInt) else value for value in values]
        inputs, outputs = values[: len(wanted)], values[len(wanted) :]
        types = arrays.promotion_types(inputs)
        computation = op.signature.computation_dtype(types, self.use.default_float)
        if not _runs_steps_again(op, wanted):
            return InPrecision(op.rule_linear(inputs, self.use.attrs, outputs, wanted), computation)
        with within(computation):
            return InPrecision(op.linearize(inputs, self.use.attrs, wanted)[1], computation)


_RECORDS: dict[Derivative, Record] = {}


def record_of(use: Use, derivative: Derivative, inputs: Values) -> Record:
    """Made once for all the calls that share `derivative`, so its scalars may be another's."""
    record = _RECORDS.get(derivative)
    if record is None:
        if len(_RECORDS) >= MAX_LAYOUTS:
            _RECORDS.clear()
        outputs = derivative.site.output_specs
        record = Record(use, outline(inputs), outputs, derivative.saved, derivative)
        _RECORDS[derivative] = record
    return record


def _wanted_names(op: Op, wanted: tuple[bool, ...]) -> set[str]:
    entries = op.signature.entries(len(wanted))
    return {entry.name for entry, want in zip(entries, wanted, strict=True) if want}


def _runs_steps_again(op: Op, wanted: tuple[bool, ...]) -> bool:
    """A composite op's input that has no rule gets its gradient by the chain rule."""
    return isinstance(op, CompositeOp) and not _wanted_names(op, wanted) <= op.steps.rules.keys()


@cache
def _read_by_rules(op: Any, wanted: tuple[bool, ...]) -> frozenset[str]:
    """What the wanted inputs' rules read, with the indices that place those arrays."""
    signature, chosen = op.signature, _wanted_names(op, wanted)
    if _runs_steps_again(op, wanted):
        return frozenset((*signature.input_names, *signature.output_names))
    rules = op.steps.rules if isinstance(op, CompositeOp) else op.kernels.rules
    reads = {read for name in chosen & rules.keys() for read in rules[name].reads}
    placed = chosen | set(map(owner, reads))
    indexed = (*signature.inputs, *signature.outputs)
    return frozenset(reads | {e.index for e in indexed if e.name in placed and e.index})
