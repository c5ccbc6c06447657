"""Branches, loops and tables for traced code, for the rare arguments that need them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

from llvmlite import ir

from opsmith.scalar import emit
from opsmith.scalar.emit import builder
from opsmith.scalar.value import Real, Value, convert, select

Function = TypeVar("Function", bound=Callable[..., Any])
Values = tuple[Value, ...]


def any_lane(mask: Value) -> ir.Value:
    lanes = emit.target().lanes
    if lanes == 1:
        return mask.ir
    bits = ir.IntType(lanes)
    return builder().icmp_unsigned("!=", builder().bitcast(mask.ir, bits), bits(0))


def patch_all(
    mask: Value, rare: Callable[[], Sequence[Real]], usual: Sequence[Value], likely: bool = False
) -> Values:
    """`rare()` in the lanes of `mask`, else `usual`. Skips `rare` when no lane needs it."""
    before = builder().block
    with builder().if_then(any_lane(mask), likely=likely), emit.inner_scope():
        patched = [
            select(mask, convert(new, old.dtype), old)
            for new, old in zip(rare(), usual, strict=True)
        ]
        inside = builder().block
    return tuple(
        _merge((old, before), (new, inside)) for old, new in zip(usual, patched, strict=True)
    )


def patch(mask: Value, rare: Callable[[], Real], usual: Value) -> Value:
    return patch_all(mask, lambda: [rare()], [usual])[0]


def repeat_while(
    condition: Callable[..., Value], step: Callable[..., Sequence[Value]], start: Sequence[Value]
) -> Values:
    """Applies `step` to each lane's state for as long as `condition` holds in that lane."""
    before = builder().block
    head, body, done = (builder().append_basic_block(name) for name in ("while", "step", "done"))
    builder().branch(head)
    builder().position_at_end(head)
    state = tuple(_merge((value, before)) for value in start)
    active = condition(*state)
    builder().cbranch(any_lane(active), body, done)
    builder().position_at_end(body)
    with emit.inner_scope():
        for old, new in zip(state, step(*state), strict=True):
            old.ir.add_incoming(select(active, new, old).ir, builder().block)
    builder().branch(head)
    builder().position_at_end(done)
    return state


def lookup(name: str, table: Sequence[float], dtype: str, index: Value) -> Value:
    """`table[index]`, for an index that is in range in every lane."""
    module, element = builder().module, emit.element_type(dtype)
    array = module.globals.get(f"{name}.{dtype}")
    if array is None:
        contents = ir.ArrayType(element, len(table))([element(entry) for entry in table])
        array = ir.GlobalVariable(module, contents.type, f"{name}.{dtype}")
        array.initializer, array.global_constant, array.linkage = contents, True, "internal"
    places = [builder().gep(array, [emit.I32(0), lane]) for lane in emit.lanes_of(index.ir)]
    return Value(emit.from_lanes([builder().load(place) for place in places]), dtype)


def shared(function: Function) -> Function:
    """Emits `function` once for the same arguments, which LLVM cannot do across branches."""

    @wraps(function)
    def once(*arguments: Any) -> Any:
        known = emit.current().known
        key = (function, *((a.ir, a.dtype) if isinstance(a, Value) else a for a in arguments))
        if key not in known:
            known[key] = function(*arguments)
        return known[key]

    return cast(Function, once)


def _merge(*incoming: tuple[Value, ir.Block]) -> Value:
    first = incoming[0][0]
    merged = builder().phi(first.ir.type)
    for value, block in incoming:
        merged.add_incoming(value.ir, block)
    return replace(first, ir=merged)
