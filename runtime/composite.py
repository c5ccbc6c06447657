"""Ops that run as several steps: fused stretches, library calls and other ops."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from opsmith import arrays, dtypes, tape
from opsmith.arrays import Call
from opsmith.op import Linear, Op, Values
from opsmith.program import Rule
from opsmith.rules import RuleLinear, zeros
from opsmith.signature import ArraySpec, Signature
from opsmith.standard import ops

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


class CompositeOp(Op):
    steps: ClassVar[Steps]

    def __init__(self) -> None:
        super().__init__()
        self.quick, self.quick_vjp, self.quick_jvp = self.call, self.call_vjp, self.call_jvp

    def evaluate(
        self, inputs: Values, attrs: Values, default_float: str = "float64"
    ) -> tuple[Any, ...]:
        """Takes bindings' arrays too, since each step dispatches on them itself."""
        signature, steps = self.signature, self.steps
        inputs = self._adopted(inputs)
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
        outputs = self._run_steps(promoted, attrs)
        if signature.axis and not signature.name_attrs(attrs).get("keepdims", True):
            axis = signature.name_attrs(attrs)["axis"]
            pairs = zip(signature.outputs, outputs, strict=True)
            outputs = tuple(ops.sum(v, axis) if entry.per_row else v for entry, v in pairs)
        if working == computation:
            return outputs
        return tuple(
            ops.cast(v, computation) if arrays.dtype_of(v) == working else v for v in outputs
        )

    def _adopted(self, inputs: Values) -> Values:
        if arrays.binding_for(inputs):
            return inputs
        return arrays.adopt_all(self.__name__, arrays.backend_for(self.__name__, inputs), inputs)

    def _run_steps(self, inputs: Values, attrs: Values) -> tuple[Any, ...]:
        signature = self.signature

        def forward(values: Values) -> Any:
            return self.steps.forward(*signature.group(values), *attrs)

        try:
            if self.steps.library and not arrays.binding_for(inputs):
                results = arrays.backend_for(self.__name__, inputs).call_library(forward, inputs)
            else:
                results = forward(inputs)
        except _BAD_ARGUMENTS as error:
            if type(error) not in _BAD_ARGUMENTS or str(error).startswith(f"{signature.name}: "):
                raise
            raise type(error)(f"{signature.name}: {error}") from None
        outputs = (results,) if signature.returns_one else results
        return tuple(arrays.CPU.deliver(v) if type(v) is np.ndarray else v for v in outputs)

    def pull_back(
        self, linear: Linear, specs: Sequence[ArraySpec], cotangent: Any
    ) -> tuple[Any, ...]:
        """Rearranging steps give views of a cotangent, which a caller would not expect to share."""
        given = self.one_per_output("its cotangent", cotangent, len(specs))
        gradients = self.signature.flatten(super().pull_back(linear, specs, cotangent))
        return self.signature.group(tape.separate(gradients, given))

    def linearize(
        self, inputs: Values, attrs: Values, wanted: tuple[bool, ...], own: bool = False
    ) -> tuple[tuple[Any, ...], Linear]:
        inputs = self._adopted(inputs)
        entries = self.signature.entries(len(inputs))
        ruled = [
            want and e.name in self.steps.rules for e, want in zip(entries, wanted, strict=True)
        ]
        chained = [want and not rule for want, rule in zip(wanted, ruled, strict=True)]
        parts: list[tuple[Linear, Sequence[bool]]] = []
        if any(chained):
            # On a tape a Python float would stop being weak.
            dtype = self.signature.computation_dtype(arrays.promotion_types(inputs))
            settled = [
                _promote(v, type(v), dtype, e.families) if on and arrays.is_python_scalar(v) else v
                for e, v, on in zip(entries, inputs, chained, strict=True)
            ]
            outputs, linear = tape.linearize(
                lambda flat: self.evaluate(flat, attrs), settled, chained
            )
            parts.append((linear, chained))
        else:
            outputs = self.apply(inputs, attrs)
        if any(ruled):
            parts.append((self.rule_linear(inputs, attrs, outputs, ruled), ruled))
        whole = _Combined(parts, [arrays.spec_of(value) for value in inputs], len(outputs))
        if own:
            tape.copy_shared(whole, [*inputs, *outputs])
        return outputs, whole

    def rule_linear(
        self, inputs: Values, attrs: Values, outputs: Values, wanted: Sequence[bool]
    ) -> Linear:
        context = _Attrs(self.signature, self.signature.name_attrs(attrs))
        return RuleLinear(self.signature, self.steps.rules, inputs, outputs, wanted, context)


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
