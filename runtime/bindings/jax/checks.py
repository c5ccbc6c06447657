"""Index checks that are part of the compiled code, and so fail when it runs."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp

from opsmith.bindings.jax.call import FusedCall
from opsmith.site import REJECTED


def first_failure(call: FusedCall, given: Mapping[str, Any]) -> tuple[Any, list[str]]:
    """An int32 scalar, and messages: 0 if all is well, else the number of the one that applies.

    Derivatives check too, since JAX drops the value's kernel when only they are used.
    """
    failure, messages = jnp.int32(0), []
    for bound in call.bounds:
        name = call.inputs[bound.place]
        if name not in given or not given[name].size:
            continue
        indices = given[name]
        # A negative index, read as unsigned, is beyond any other.
        unsigned = f"uint{8 * indices.dtype.itemsize}"
        highest = (indices if bound.negative_drops else indices.view(unsigned)).max()
        largest = highest.dtype.type(jnp.iinfo(indices.dtype).max)
        last = highest.dtype.type(min(max(bound.limit - 1, 0), int(largest)))
        outside = highest > last if bound.limit else highest >= last
        messages += [
            f"{call.op.__name__}: {name.rstrip('_')} holds a value outside [0, {bound.limit})",
            str(call.site.index_error(bound, 0, REJECTED)),
        ]
        number = (highest == largest).astype("int32") + (len(messages) - 1)
        failure = jnp.where(outside, number, failure)
    return failure, messages
