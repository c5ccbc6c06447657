"""What autograd keeps of a call besides its tensors, and which of those it must keep.

A call's values are its inputs, its outputs and its statistics, in that order.
"""

import itertools
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from opsmith import arrays
from opsmith.bindings.torch import kernels
from opsmith.bindings.torch.defaults import InPrecision, Within
from opsmith.bindings.torch.devices import backend_on
from opsmith.bindings.torch.kernels import Use, outline, statistics_among
from opsmith.composite import CompositeOp
from opsmith.op import Linear, Op, Values
from opsmith.program import owner
from opsmith.signature import ArraySpec


class Record:
    """What is `known` of a call is the tensors in `kept`, then its own `scalars`."""

    def __init__(
        self,
        use: Use,
        inputs: Values,
        outputs: Sequence[ArraySpec],
        saved: Sequence[int] = (),
        derivative: Any = None,
    ) -> None:
        """Each of `inputs` is a spec or a scalar. `saved` holds the places that kernels read."""
        self.use, self.inputs, self.outputs, self.derivative = use, inputs, outputs, derivative
        signature, read = use.op.signature, _read_by_rules(use.op, use.wanted, outputs)
        names = [
            *(entry.name for entry in signature.entries(len(inputs))),
            *signature.output_names * (len(outputs) if signature.outputs[0].variadic else 1),
        ]
        self.scalars = [n for n, value in enumerate(inputs) if not isinstance(value, ArraySpec)]
        needed = {*saved, *(place for place, name in enumerate(names) if name in read)}
        self.kept = sorted(needed.difference(self.scalars))
        self.pick_scalars, self.pick_kept = _picker(self.scalars), _picker(self.kept)
        self.pick_read = _picker([*map((self.kept + self.scalars).index, saved)])
        # Which of the derivative's saved arrays are the statistics.
        self.statistics = [n for n, place in enumerate(saved) if place >= len(names)]

    def only_wanted(self, tangents: Values) -> list[Any]:
        return [t if want else None for t, want in zip(tangents, self.use.wanted, strict=True)]

    def rules(self, known: Values, asked: Sequence[bool]) -> Linear:
        """The derivative through ops. A spec stands in for each tensor that it does not read."""
        op, by_place = self.use.op, dict(zip(self.kept + self.scalars, known, strict=True))
        wanted = tuple(map(bool, self.only_wanted(asked)))
        values = [by_place.get(n, spec) for n, spec in enumerate((*self.inputs, *self.outputs))]
        values = [int(value) if isinstance(value, torch.SymInt) else value for value in values]
        inputs, outputs = values[: len(wanted)], values[len(wanted) :]
        types = arrays.promotion_types(inputs)
        computation = op.signature.computation_dtype(types, self.use.default_float)
        if not _runs_steps_again(op, wanted, self.outputs):
            return InPrecision(op.rule_linear(inputs, self.use.attrs, outputs, wanted), computation)
        _, linear = Within(computation).run(op.linearize, inputs, self.use.attrs, wanted)
        return InPrecision(linear, computation)


def _picker(places: Sequence[int]) -> arrays.Call:
    """From a tuple, a tuple, however few the places."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


def places_of(op: Op, saved: Sequence[str]) -> list[int]:
    """Of what a fused op saves, among a call's values."""
    names = [*op.signature.input_names, *op.signature.output_names, *statistics_among(op, saved)]
    return list(map(names.index, saved))


class Linearizer:
    """Runs the kernels of calls that look alike, and keeps the record that those share."""

    def __init__(self, use: Use, like: Values) -> None:
        self.use, self.backend = use, backend_on(use.device, use.default_float)
        self.is_composite = isinstance(use.op, CompositeOp)
        self._run = use.op.planned(self.backend, like, True)
        self._settings = (*use.attrs, use.wanted, False)
        self._latest: Record | None = None

    def run(self, inputs: Values) -> tuple[Record, tuple[Tensor, ...]]:
        """With the outputs and then the statistics."""
        backend, record = self.backend, self._latest
        lent = [*map(backend.lend, inputs)]
        derivative, *made = self._run(*lent, *self._settings)
        if record is None or record.derivative is not derivative:
            record = self._latest = self._record(inputs, derivative, lent, made)
        count = len(record.outputs)
        results = made[:count]
        if self.is_composite:
            results = kernels.separate(backend, results, lent)
        for place in record.statistics:
            results.append(made[count + place])
        return record, tuple(map(backend.wrap, results))

    def _record(self, inputs: Values, derivative: Any, lent: Values, made: Values) -> Record:
        count = len(derivative.output_specs)
        if self.is_composite:
            given, fresh = [*map(id, (*lent, *made[:count]))], itertools.count(len(lent) + count)
            saved = [given.index(id(v)) if id(v) in given else next(fresh) for v in made[count:]]
        else:
            saved = places_of(self.use.op, derivative.saved)
        return Record(self.use, outline(inputs), derivative.output_specs, saved, derivative)

    def apply_linear(self, kernel: arrays.Call, operands: Values) -> tuple[Any, ...]:
        """Runs a derivative's `pull` or `push`."""
        backend = self.backend
        lent = [*map(backend.lend, operands)]
        results = (
            kernels.separate(backend, kernel(*lent), lent) if self.is_composite else kernel(*lent)
        )
        return tuple(map(backend.wrap, results))


def _wanted_names(op: Op, wanted: tuple[bool, ...]) -> set[str]:
    entries = op.signature.entries(len(wanted))
    return {entry.name for entry, want in zip(entries, wanted, strict=True) if want}


def _runs_steps_again(op: Op, wanted: tuple[bool, ...], outputs: Sequence[ArraySpec]) -> bool:
    """A composite op's input that has no rule gets its gradient by the chain rule, as do halves."""
    if not isinstance(op, CompositeOp):
        return False
    widens = any(op.widens_rules(spec.dtype) for spec in outputs)
    return widens or not _wanted_names(op, wanted) <= op.steps.rules.keys()


def _read_by_rules(op: Any, wanted: tuple[bool, ...], outputs: Sequence[ArraySpec]) -> set[str]:
    """What the wanted inputs' rules read, with the indices that place those arrays."""
    signature, chosen = op.signature, _wanted_names(op, wanted)
    if _runs_steps_again(op, wanted, outputs):
        return set(signature.input_names)
    rules = (op.steps if isinstance(op, CompositeOp) else op.kernels.for_outputs(outputs)).rules
    reads = {read for name in chosen & rules.keys() for read in rules[name].reads}
    placed = chosen | set(map(owner, reads))
    indexed = (*signature.inputs, *signature.outputs)
    return reads | {e.index for e in indexed if e.name in placed and e.index}
