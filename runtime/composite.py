"""Ops that run as several steps: fused stretches, library calls and other ops."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np

from opsmith import arrays, dtypes, sharing, tape
from opsmith.arrays import Backend, Call
from opsmith.derivative import PlannedDerivative, SavedLinear
from opsmith.launch import scalars_as_arrays
from opsmith.op import Linear, Values
from opsmith.planned import PlannedOp
from opsmith.program import Rule
from opsmith.recording import Recording, Symbol, recording_of, replayed, symbol_for
from opsmith.rules import RuleLinear, zeros
from opsmith.signature import ArraySpec, Signature
from opsmith.standard import ops

# Each is told the name of a library call when it is recorded.
LIBRARY_OBSERVERS: list[Call] = []
# What steps raise that is passed on under the name of the op that was called.
_BAD_ARGUMENTS = (TypeError, ValueError, IndexError, np.exceptions.AxisError)


@dataclass(frozen=True, eq=False)
class Steps:
    forward: Callable[..., Any]  # Takes the inputs, then the attrs.
    # An input without a rule gets its gradient by the chain rule through `forward`'s steps.
    rules: Mapping[str, Rule] = field(default_factory=dict)
    # Whether `forward` calls the arrays' own library, and so takes no traced values.
    library: bool = False
    # Whether halves must be widened first, so that they are not rounded between steps.
    widens: bool = False


class CompositeOp(PlannedOp):
    """On arrays that hold data, its steps are recorded once for a layout and then replayed."""

    steps: ClassVar[Steps]

    def evaluate(
        self, inputs: Values, attrs: Values, backend: Backend | None = None
    ) -> tuple[Any, ...]:
        if recording := recording_of(inputs):
            return self.run_steps(inputs, attrs, recording.backend.default_float)
        return super().evaluate(inputs, attrs, backend)

    def linearize(
        self,
        inputs: Values,
        attrs: Values,
        wanted: tuple[bool, ...],
        own: bool = False,
        backend: Backend | None = None,
    ) -> tuple[tuple[Any, ...], Linear]:
        if recording := recording_of(inputs):
            return self._linearize_steps(inputs, attrs, wanted, recording.backend.default_float)
        if backend or not arrays.binding_for(inputs):
            return self._linearize_data(inputs, attrs, wanted, own, backend)
        outputs, linear = self._linearize_steps(inputs, attrs, wanted)
        if own:
            sharing.copy_shared(linear, [*inputs, *outputs])
        return outputs, linear

    def run_steps(
        self, inputs: Values, attrs: Values, default_float: str = "float64"
    ) -> tuple[Any, ...]:
        """For bindings' arrays, since each step dispatches on them itself."""
        return self._in_working_dtype(self._run_promoted, inputs, attrs, default_float)

    def widens_rules(self, computation: str) -> bool:
        """Rules must not round between their steps either, so they get the op's float32 form."""
        return self.steps.widens and computation in dtypes.HALVES and bool(self.steps.rules)

    def apply_widened(self, inputs: Values, attrs: Values, default_float: str) -> tuple[Any, ...]:
        return self._in_working_dtype(self.apply, inputs, attrs, default_float)

    def _run_promoted(self, inputs: Values, attrs: Values) -> tuple[Any, ...]:
        signature, outputs = self.signature, self._forward(inputs, attrs)
        if not signature.axis or signature.name_attrs(attrs).get("keepdims", True):
            return outputs
        axis = signature.name_attrs(attrs)["axis"]
        pairs = zip(signature.outputs, outputs, strict=True)
        return tuple(ops.sum(v, axis) if e.per_row and arrays.shape_of(v) else v for e, v in pairs)

    def _in_working_dtype(
        self, run: Call, inputs: Values, attrs: Values, default_float: str
    ) -> tuple[Any, ...]:
        signature, steps = self.signature, self.steps
        types = arrays.promotion_types(inputs)
        computation = signature.computation_dtype(types, default_float)
        signature.match_shapes([arrays.shape_of(value) for value in inputs])
        working = dtypes.in_registers(computation) if steps.widens else computation
        promoted = [
            _promote(value, given, working, entry.families) if entry.kind == "number" else value
            for entry, value, given in zip(
                signature.entries(len(inputs)), inputs, types, strict=True
            )
        ]
        outputs: tuple[Any, ...] = run(promoted, attrs)
        if working == computation:
            return outputs
        return tuple(
            ops.cast(v, computation) if arrays.dtype_of(v) == working else v for v in outputs
        )

    def _forward(self, inputs: Values, attrs: Values) -> tuple[Any, ...]:
        signature = self.signature

        def forward(values: Values) -> Any:
            grouped = signature.group(values) if signature.is_variadic else values
            return self.steps.forward(*grouped, *attrs)

        try:
            if self.steps.library and (recording := recording_of(inputs)):
                for observer in LIBRARY_OBSERVERS:
                    observer(self.__name__)
                step = partial(_call_library, recording.backend, forward, signature.returns_one)
                return recording.call_library(step, recording.adopt(self.__name__, inputs))
            results = forward(inputs)
        except _BAD_ARGUMENTS as error:
            if type(error) not in _BAD_ARGUMENTS or str(error).startswith(f"{signature.name}: "):
                raise
            raise type(error)(f"{signature.name}: {error}") from None
        return (results,) if signature.returns_one else tuple(results)

    def pull_back(
        self, linear: Linear, specs: Sequence[ArraySpec], cotangent: Any
    ) -> tuple[Any, ...]:
        """Rearranging steps give views of a cotangent, which a caller would not expect to share."""
        given = self.one_per_output("its cotangent", cotangent, len(specs))
        gradients = self.signature.flatten(super().pull_back(linear, specs, cotangent))
        return self.signature.group(sharing.separate(gradients, given))

    def prepare_forward(self, backend: Backend, *arguments: Any, first_only: bool = False) -> Call:
        def steps(_: Recording, inputs: Values, attrs: Values) -> Values:
            return self.run_steps(inputs, attrs, backend.default_float)

        forward = self._replayed(backend, arguments, steps)
        return (lambda *operands: forward(*operands)[0]) if first_only else forward

    def prepare_linearize(self, backend: Backend, *arguments: Any) -> Call:
        wanted, own = arguments[-2:]

        def steps(recording: Recording, inputs: Values, attrs: Values) -> Values:
            outputs, linear = self._linearize_steps(inputs, attrs, wanted, backend.default_float)
            derivative = RecordedDerivative(self.__name__, backend, wanted, outputs, linear)
            saved = derivative.saved
            if own:
                kept = SavedLinear(derivative, [*map(recording.value, saved)])
                sharing.copy_shared(kept, [*map(recording.value, (*inputs, *outputs))])
                saved = recording.with_copies(saved, kept.saved)
            return derivative, *outputs, *saved

        return self._replayed(backend, arguments[:-2], steps)

    def _replayed(self, backend: Backend, arguments: Values, steps: Call) -> Call:
        count = len(arguments) - len(self.signature.attrs)
        attrs, types = arguments[count:], arrays.promotion_types(arguments[:count])
        computation = self.signature.computation_dtype(types, backend.default_float)
        stored = enumerate(self._stored_dtypes(types, computation))
        scalars = {place: dtype for place, dtype in stored if not isinstance(types[place], str)}

        def record(operands: Values) -> tuple[tuple[Any, ...], Call]:
            inputs = [*map(symbol_for, operands[:count])]
            recording = Recording(backend, inputs, operands[:count])
            return recording.run(lambda: steps(recording, inputs, attrs))

        call = replayed(record)
        if not scalars:
            return call
        return lambda *given: call(*scalars_as_arrays(self.__name__, backend, scalars, given))

    def _linearize_steps(
        self, inputs: Values, attrs: Values, wanted: Sequence[bool], default_float: str = "float64"
    ) -> tuple[tuple[Any, ...], Linear]:
        entries = self.signature.entries(len(inputs))
        dtype = self.signature.computation_dtype(arrays.promotion_types(inputs), default_float)
        widens = self.widens_rules(dtype)
        rules, run = ((), self.apply_widened) if widens else (self.steps.rules, self.run_steps)
        ruled = [want and e.name in rules for e, want in zip(entries, wanted, strict=True)]
        chained = [want and not rule for want, rule in zip(wanted, ruled, strict=True)]
        parts: list[tuple[Linear, Sequence[bool]]] = []
        if any(chained):
            # On a tape a Python float would stop being weak.
            settled = [
                _promote(v, type(v), dtype, e.families) if on and arrays.is_python_scalar(v) else v
                for e, v, on in zip(entries, inputs, chained, strict=True)
            ]
            outputs, linear = tape.linearize(
                lambda flat: run(flat, attrs, default_float), settled, chained
            )
            parts.append((linear, chained))
        else:
            outputs = self.apply(inputs, attrs)
        if any(ruled):
            parts.append((self.rule_linear(inputs, attrs, outputs, ruled), ruled))
        return outputs, _Combined(parts, [*map(arrays.spec_of, inputs)], len(outputs))

    def rule_linear(
        self, inputs: Values, attrs: Values, outputs: Values, wanted: Sequence[bool]
    ) -> Linear:
        context = _Attrs(self.signature, self.signature.name_attrs(attrs))
        return RuleLinear(self.signature, self.steps.rules, inputs, outputs, wanted, context)


def _call_library(backend: Backend, forward: Call, returns_one: bool, *inputs: Any) -> Values:
    results = backend.call_library(forward, inputs)
    if returns_one:
        return (results if results.shape else backend.deliver(results),)
    return [result if result.shape else backend.deliver(result) for result in results]


class RecordedDerivative(PlannedDerivative):
    """Replays a derivative whose saved arrays are symbols."""

    def __init__(
        self, name: str, backend: Backend, wanted: Sequence[bool], outputs: Values, linear: Linear
    ) -> None:
        self.name, self.backend, self.wanted, self._linear = name, backend, wanted, linear
        self.output_specs = tuple(map(arrays.spec_of, outputs))
        found: dict[Symbol, None] = {}

        def collect(value: Any) -> Any:
            if type(value) is Symbol:
                found[value] = None
            return value

        linear.replace_saved(collect)
        self.saved = list(found)

    def prepare_pull(self, *operands: Any) -> Call:
        return replayed(partial(self._record, self._linear.pull))

    def prepare_push(self, *operands: Any) -> Call:
        return replayed(partial(self._record, self._linear.push))

    def prepare_own_pull(self, *operands: Any) -> Call:
        return replayed(partial(self._record, self._linear.pull, own=True))

    def _record(self, apply: Call, operands: Values, own: bool = False) -> tuple[Any, Call]:
        symbols = [*map(symbol_for, operands[len(self.saved) :])]
        recording = Recording(self.backend, [*self.saved, *symbols], operands)

        def steps() -> Values:
            results: Values = apply(symbols)
            if not own:
                return results
            separate = sharing.separate([*map(recording.value, results)], operands)
            return recording.with_copies(results, separate)

        return recording.run(steps)


def _promote(value: Any, given: str | type, dtype: str, families: Sequence[str] | None) -> Any:
    dtype = dtypes.real_of(dtype) if families and "complex" not in families else dtype
    return value if given == dtype else ops.cast(value, dtype)


@dataclass(frozen=True)
class _Attrs:
    """See `opsmith.rules.Context`. A composite op's rules see its arrays as they are."""

    signature: Signature
    values: Mapping[str, Any]

    def setting(self, name: str) -> Any:
        return self.values[name]

    def needs(self, name: str) -> Sequence[str]:
        return ()

    def spread(self, name: str, value: Any, saved: Mapping[str, Any]) -> Any:
        per_row = any(output.name == name and output.per_row for output in self.signature.outputs)
        if per_row and not self.values["keepdims"] and self.values["axis"] is not None:
            return ops.expand_dims(value, self.values["axis"])
        return value

    def collect(self, name: str, gradient: Any, saved: Mapping[str, Any]) -> Any:
        return gradient


@dataclass(frozen=True)
class _Combined:
    """Derivatives that each cover some of the inputs."""

    parts: Sequence[tuple[Linear, Sequence[bool]]]
    input_specs: Sequence[ArraySpec]
    output_count: int

    def pull(self, cotangents: Values) -> tuple[Any, ...]:
        like = next((value for value in cotangents if value is not None), 0.0)
        gradients: list[Any] = [None] * len(self.input_specs)
        for linear, covered in self.parts:
            for place, gradient in enumerate(linear.pull(cotangents)):
                if covered[place] and gradient is None:
                    gradient = ops.zeros_like(zeros(self.input_specs[place], like))
                gradients[place] = gradient if covered[place] else gradients[place]
        return tuple(gradients)

    def push(self, tangents: Values) -> tuple[Any, ...]:
        totals: Values = [None] * self.output_count
        for linear, covered in self.parts:
            own = [t if cover else None for t, cover in zip(tangents, covered, strict=True)]
            totals = list(map(tape.add, totals, linear.push(own)))
        return tuple(totals)

    def replace_saved(self, replace: Call) -> None:
        for linear, _ in self.parts:
            linear.replace_saved(replace)
