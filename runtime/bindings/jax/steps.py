"""Composite ops on JAX arrays. JAX differentiates their steps, except where there is a rule."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from opsmith import arrays
from opsmith.bindings.jax import primitive
from opsmith.bindings.jax.call import Attrs, CompositeCall
from opsmith.bindings.jax.promotion import adapted, default_float, narrow, promotion_types
from opsmith.composite import CompositeOp
from opsmith.op import Values
from opsmith.signature import Input


def apply(op: CompositeOp, inputs: Values, attrs: Values) -> tuple[Any, ...]:
    entries, types = op.signature.entries(len(inputs)), promotion_types(inputs)
    computation = narrow(op.signature.computation_dtype(types, default_float()))
    strong = any(
        e.kind == "number" and isinstance(t, str) for e, t in zip(entries, types, strict=True)
    )

    def settle(entry: Input, value: Any, given: str | type) -> Any:
        """Later steps would take a weak array's own dtype at its word."""
        adapts = strong and entry.kind == "number" and not isinstance(given, str)
        value = jnp.asarray(value, adapted(given, computation) if adapts else None)
        return value if entry.differentiable else jax.lax.stop_gradient(value)

    inputs = list(map(settle, entries, inputs, types))
    if op.widens_rules(computation):
        return op.apply_widened(inputs, attrs, default_float())
    if op.steps.rules and any(isinstance(value, jax.core.Tracer) for value in inputs):
        return _with_rules(op, inputs, attrs)
    return op.run_steps(inputs, attrs, default_float())


def _with_rules(op: CompositeOp, inputs: Values, attrs: Values) -> tuple[Any, ...]:
    ruled = [entry.name in op.steps.rules for entry in op.signature.entries(len(inputs))]
    default = default_float()

    @jax.custom_jvp
    def evaluate(*values: Any) -> tuple[Any, ...]:
        return op.run_steps(values, attrs, default)

    def differentiate(values: Values, tangents: Values) -> tuple[Any, Any]:
        outputs = evaluate(*values)
        input_specs, output_specs = (tuple(map(arrays.spec_of, v)) for v in (values, outputs))
        call = CompositeCall(op, Attrs(attrs), input_specs, output_specs)
        known = dict(zip((*call.inputs, *call.outputs), (*values, *outputs), strict=True))
        moved = [place for place, t in enumerate(tangents) if type(t) is not SymbolicZero]
        found = primitive.push(
            call, known, {call.inputs[place]: tangents[place] for place in moved if ruled[place]}
        )
        if chained := [place for place in moved if not ruled[place]]:

            def through_steps(*changed: Any) -> dict[str, Any]:
                merged = dict(enumerate(values)) | dict(zip(chained, changed, strict=True))
                results = op.run_steps(list(merged.values()), attrs, default)
                return {name: results[call.outputs.index(name)] for name in call.moving_outputs()}

            start, step = ([source[place] for place in chained] for source in (values, tangents))
            extra = jax.jvp(through_steps, start, step)[1]
            found = {name: found[name] + t if name in found else t for name, t in extra.items()}
        return outputs, tuple(
            found[name] if name in found else SymbolicZero(jax.typeof(output).to_tangent_aval())
            for name, output in zip(call.outputs, outputs, strict=True)
        )

    evaluate.defjvp(differentiate, symbolic_zeros=True)
    return evaluate(*inputs)
