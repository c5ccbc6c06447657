"""A derivative that runs an op's gradient formulas through ordinary ops."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from opsmith import arrays, dtypes, tape
from opsmith.arrays import Call
from opsmith.op import Values
from opsmith.program import Rule, owner
from opsmith.signature import ArraySpec, Signature
from opsmith.standard import ops


class Context(Protocol):
    """How an op's arrays and settings look to its rules."""

    def setting(self, name: str) -> Any: ...

    def needs(self, name: str) -> Sequence[str]:
        """The other inputs that `spread` or `collect` read for this input or output."""

    def spread(self, name: str, value: Any, saved: Mapping[str, Any]) -> Any: ...

    def collect(self, name: str, gradient: Any, saved: Mapping[str, Any]) -> Any: ...


def sum_to(gradient: Any, spec: ArraySpec) -> Any:
    """Undoes broadcasting and promotion."""
    shape = arrays.shape_of(gradient)
    if len(shape) < len(spec.shape) or any(
        have == 1 != want for have, want in zip(shape[::-1], spec.shape[::-1], strict=False)
    ):
        shape = np.broadcast_shapes(shape, spec.shape)
        gradient = ops.broadcast_to(gradient, shape)
    if shape != spec.shape:
        padded = (1,) * (len(shape) - len(spec.shape)) + spec.shape
        axes = tuple(dim for dim, size in enumerate(shape) if size != padded[dim])
        gradient = ops.reshape(ops.sum(gradient, axis=axes), spec.shape)
    return gradient if arrays.dtype_of(gradient) == spec.dtype else ops.cast(gradient, spec.dtype)


def zeros(spec: ArraySpec, like: Any) -> Any:
    """Zeros of the same kind of array as `like`, and on its device."""
    zero = ops.reshape(ops.arange_beside(like, 1), ())  # Which does not wait for `like`'s values.
    return ops.broadcast_to(ops.cast(zero, spec.dtype), spec.shape)


class RuleLinear:
    """See `opsmith.op.Linear`."""

    def __init__(
        self,
        signature: Signature,
        rules: Mapping[str, Rule],
        inputs: Values,
        outputs: Values,
        wanted: Sequence[bool],
        context: Context,
    ) -> None:
        self.signature, self.wanted, self.context = signature, wanted, context
        self.entries = signature.entries(len(inputs))
        self.input_specs = [arrays.spec_of(value) for value in inputs]
        self.output_specs = [arrays.spec_of(value) for value in outputs]
        chosen = {entry.name for entry, want in zip(self.entries, wanted, strict=True) if want}
        self.rules = {name: rule for name, rule in rules.items() if name in chosen}
        reads = {read for rule in self.rules.values() for read in rule.reads}
        reads |= {other for name in (*reads, *chosen) for other in context.needs(owner(name))}
        values = self._by_name(inputs, outputs)
        self.saved = {name: value for name, value in values.items() if name in reads}

    def _by_name(self, inputs: Values, outputs: Values) -> dict[str, Any]:
        signature = self.signature
        grouped = [list(outputs)] if signature.outputs[0].variadic else outputs
        names = (*signature.input_names, *signature.output_names)
        return dict(zip(names, (*signature.group(inputs), *grouped), strict=True))

    def pull(self, cotangents: Values) -> tuple[Any, ...]:
        present = [cotangent for cotangent in cotangents if cotangent is not None]
        if not present:
            return (None,) * len(self.entries)
        complete = [
            zeros(spec, present[0]) if cotangent is None else cotangent
            for cotangent, spec in zip(cotangents, self.output_specs, strict=True)
        ]
        by_suffix = {
            "grad": self._by_name(self.input_specs, complete),
            "spec": self._by_name(self.input_specs, self.output_specs),
            "": self.saved,
        }
        known: dict[str, Any] = {}

        def read(name: str) -> Any:
            base, _, suffix = name.partition(".")
            if base not in by_suffix["spec"]:
                return self.context.setting(name)
            if name not in known:
                value = by_suffix[suffix][base]
                known[name] = (
                    value if suffix == "spec" else self.context.spread(base, value, self.saved)
                )
            return known[name]

        found = {name: rule.function(*map(read, rule.reads)) for name, rule in self.rules.items()}
        gradients: list[Any] = []
        seen = dict.fromkeys(found, 0)
        for entry, spec, want in zip(self.entries, self.input_specs, self.wanted, strict=True):
            gradient = found.get(entry.name)
            if isinstance(gradient, list):
                gradient = gradient[seen[entry.name]]
                seen[entry.name] += 1
                if arrays.shape_of(gradient) != spec.shape:  # As when arrays were joined flat.
                    gradient = ops.reshape(gradient, spec.shape)
            if gradient is None or not want:
                gradients.append(None)
            else:
                gradients.append(
                    sum_to(self.context.collect(entry.name, gradient, self.saved), spec)
                )
        return tuple(gradients)

    def push(self, tangents: Values) -> tuple[Any, ...]:
        """`pull` is linear, so its own pullback, taken anywhere, is its transpose."""
        like = next((tangent for tangent in tangents if tangent is not None), None)
        if like is None:
            return (None,) * len(self.output_specs)
        moving = [dtypes.is_inexact(spec.dtype) for spec in self.output_specs]
        origin = [zeros(spec, tape.innermost(like)) for spec in self.output_specs]
        return tape.linearize(self.pull, origin, moving)[1].pull(tangents)

    def replace_saved(self, replace: Call) -> None:
        self.saved = {
            name: [*map(replace, value)] if isinstance(value, list) else replace(value)
            for name, value in self.saved.items()
        }
