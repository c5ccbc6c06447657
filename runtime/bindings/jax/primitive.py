"""The one JAX primitive behind every op, and how JAX's transformations act on it.

A launch gives an op's value, or one of two linear maps that are each other's transpose: from
tangents to tangents, and from cotangents to cotangents. All three run fused kernels. Only the
derivative of a linear launch with respect to the point goes through the gradient's formula in
ordinary ops, which gives every higher order.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, partial_eval

from opsmith.bindings.jax import ffi, formulas
from opsmith.bindings.jax.call import DOT, GRAD, Call, FusedCall
from opsmith.bindings.jax.launch import Launch, sum_shared, types_beside
from opsmith.op import Values
from opsmith.program import owner
from opsmith.signature import Shape

primitive = Primitive("opsmith")
primitive.multiple_results = True


def _launch(
    call: Call, given: Mapping[str, Any], writes: Sequence[str], batches: Sequence[Shape]
) -> list[Any]:
    launch = Launch(call, tuple(given), tuple(writes), tuple(batches))
    results: list[Any] = primitive.bind(*_vary_together(list(given.values())), launch=launch)
    return results


def _vary_together(operands: Values) -> Values:
    """Inside `shard_map`, makes explicit that shared operands meet ones that differ by device."""
    varying = [jax.typeof(value).manual_axis_type.varying for value in operands]
    every = frozenset().union(*varying)
    return [
        jax.lax.pcast(value, tuple(every - own), to="varying") if every - own else value
        for value, own in zip(operands, varying, strict=True)
    ]


def forward(call: FusedCall, inputs: Values) -> list[Any]:
    given = dict(zip(call.inputs, inputs, strict=True))
    return _launch(call, given, call.outputs, [()] * len(call.outputs))


def push(
    call: Call, known: Mapping[str, Any], tangents: Mapping[str, Any], batch: Shape = ()
) -> dict[str, Any]:
    """The tangents of the outputs that have any, by name, from those of some inputs."""
    moving = call.moving_outputs()
    if not (moving and tangents):
        return {}
    given = {name: known[name] for name in call.saved(tangents)}
    given |= {name + DOT: tangent for name, tangent in tangents.items()}
    pushed = _launch(call, given, [name + DOT for name in moving], [batch] * len(moving))
    return dict(zip(moving, pushed, strict=True))


@lru_cache(maxsize=4096)
def _compiled(launch: Launch) -> Any:
    return jax.jit(partial(primitive.bind, launch=launch))


def _run(*operands: Any, launch: Launch) -> Any:
    with jax.disable_jit(False):
        return _compiled(launch)(*operands)


def _result_types(*operands: Any, launch: Launch) -> list[Any]:
    return types_beside(operands[0], launch.result_specs())


def _zero_tangent(value: Any) -> Any:
    return ad.Zero(jax.typeof(value).to_tangent_aval())


def _differentiate(operands: Values, tangents: Values, *, launch: Launch) -> tuple[Values, Values]:
    given = dict(zip(launch.reads, operands, strict=True))
    pairs = zip(launch.reads, tangents, strict=True)
    moved = {name: tangent for name, tangent in pairs if type(tangent) is not ad.Zero}
    rule = _differentiate_linear if launch.is_linear else _differentiate_value
    results, found = rule(launch, given, moved)
    return results, [
        found[name] if name in found else _zero_tangent(result)
        for name, result in zip(launch.writes, results, strict=True)
    ]


def _differentiate_value(
    launch: Launch, given: Mapping[str, Any], moved: Mapping[str, Any]
) -> tuple[Values, Mapping[str, Any]]:
    """Intermediates get no tangent: only kernels read them, and those are never differentiated."""
    call, batch = launch.call, launch.batches[0]
    allowed = call.op.signature.differentiable([spec.dtype for spec in call.input_specs])
    tangents = {name: moved[name] for name in compress(call.inputs, allowed) if name in moved}
    saved = [name for name in call.saved(tangents) if name not in given]
    writes = list(dict.fromkeys([*launch.writes, *saved]))
    results = _launch(call, given, writes, [batch] * len(writes))
    known = {**given, **dict(zip(writes, results, strict=True))}
    return results[: len(launch.writes)], push(call, known, tangents, batch)


def _differentiate_linear(
    launch: Launch, given: Mapping[str, Any], moved: Mapping[str, Any]
) -> tuple[Values, Mapping[str, Any]]:
    call = launch.call
    results = primitive.bind(*given.values(), launch=launch)
    point = {name: value for name, value in given.items() if name == owner(name)}
    terms = []
    if directions := {name: tangent for name, tangent in moved.items() if name not in point}:
        terms.append(_launch(call, point | directions, launch.writes, launch.batches))
    wanted = {owner(name) for name in (*launch.reads, *launch.writes) if name not in point}
    if shifted := [name for name in call.rule_reads(wanted) if name in moved]:

        def at(values: Values) -> list[Any]:
            return launch.by_rules(*{**given, **dict(zip(shifted, values, strict=True))}.values())

        start, step = ([source[name] for name in shifted] for source in (given, moved))
        terms.append(jax.jvp(at, (start,), (step,))[1])
    totals = list(map(ad.add_tangents, *terms)) if len(terms) > 1 else next(iter(terms), ())
    return results, dict(zip(launch.writes, totals, strict=False))


def _opposite(name: str) -> str:
    return owner(name) + (DOT if name.endswith(GRAD) else GRAD)


def _transpose(cotangents: Values, *operands: Any, launch: Launch) -> list[Any]:
    """Opsmith's two linear maps are conjugate transposes; JAX's convention has no conjugate."""
    given = dict(zip(launch.reads, operands, strict=True))
    unknown = {name: value.aval for name, value in given.items() if ad.is_undefined_primal(value)}
    point = {name: value for name, value in given.items() if name == owner(name)}
    if not launch.is_linear:
        point = _point_of_linear_op(launch, point, unknown)
    pairs = zip(launch.writes, cotangents, strict=True)
    seeds = {_opposite(name): _conj(value) for name, value in pairs if type(value) is not ad.Zero}
    if not seeds:
        return [None] * len(operands)
    writes = [*map(_opposite, unknown)]
    batches = [aval.shape[: launch.levels] for aval in unknown.values()]
    if writes[0].endswith(GRAD):
        results = _launch(launch.call, point | seeds, writes, batches)
    else:  # Unlike the backward kernels, the tangent kernels do not sum what they write.
        whole = launch.whole_batch([*point.values(), *unknown.values()])
        results = _launch(launch.call, point | seeds, writes, [whole] * len(writes))
        results = list(map(sum_shared, results, batches))
    placed = map(_sharded_as, results, unknown.values())
    found = dict(zip(unknown, map(_conj, placed), strict=True))
    return [found.get(name) for name in launch.reads]


def _sharded_as(cotangent: Any, aval: Any) -> Any:
    """On a mesh with explicit axes, sharding is part of the type that a cotangent must have."""
    sharding = aval.sharding
    return jax.sharding.reshard(cotangent, sharding) if any(sharding.spec) else cotangent


def _point_of_linear_op(
    launch: Launch, inputs: Mapping[str, Any], unknown: Mapping[str, Any]
) -> dict[str, Any]:
    """An op may be applied to tangents, as in a `custom_jvp` rule, if its gradient is constant."""
    call = launch.call
    known = {name: value for name, value in inputs.items() if name not in unknown}
    saved = call.saved(unknown)
    if not set(saved) <= set(known):
        raise TypeError(
            f"{call.op.__name__} cannot be transposed, as it is not known to be linear in "
            f"{' and '.join(unknown)}"
        )
    return {name: known[name] for name in saved}


def _conj(value: Any) -> Any:
    return jnp.conj(value) if jnp.iscomplexobj(value) else value


def _batch(operands: Values, dims: Values, *, launch: Launch) -> tuple[Values, Values]:
    pairs = list(zip(operands, dims, strict=True))
    size = next(value.shape[dim] for value, dim in pairs if dim is not None)
    leading = [batching.bdim_at_front(value, dim, 1) for value, dim in pairs]
    batches = tuple((size, *batch) for batch in launch.batches)
    return primitive.bind(*leading, launch=replace(launch, batches=batches)), [0] * len(batches)


def _drop_unused(used: list[bool], *arguments: Any) -> tuple[list[bool], Any]:
    """XLA cannot see into a kernel, so a result that nobody reads is dropped here."""
    equation = arguments[-1]  # Newer versions of JAX pass the live inputs before it.
    if not any(used):
        return [False] * len(equation.invars), None
    launch = equation.params["launch"]
    writes, batches = (tuple(compress(each, used)) for each in (launch.writes, launch.batches))
    return [True] * len(equation.invars), equation.replace(
        outvars=list(compress(equation.outvars, used)),
        params={"launch": replace(launch, writes=writes, batches=batches)},
    )


def _lower(context: Any, *operands: Any, launch: Launch, on_cpu: bool) -> Any:
    # An exported function must not depend on this process, for its kernels or to raise an error.
    call, exported = launch.call, context.module_context.lowering_parameters.for_export
    if not isinstance(call, FusedCall):
        function: Any = launch.by_rules
    elif exported and call.bounds:
        raise ValueError(
            f"{call.op.__name__}: an exported function cannot check indices: pass check=False"
        )
    else:
        function = partial(ffi.run if on_cpu and not exported else formulas.run, launch)
    return mlir.lower_fun(function)(context, *operands)


primitive.def_impl(_run)
primitive.def_abstract_eval(_result_types)
ad.primitive_jvps[primitive] = _differentiate
ad.primitive_transposes[primitive] = _transpose
batching.primitive_batchers[primitive] = _batch
partial_eval.dce_rules[primitive] = _drop_unused
mlir.register_lowering(primitive, partial(_lower, on_cpu=False))
mlir.register_lowering(primitive, partial(_lower, on_cpu=True), platform="cpu")
