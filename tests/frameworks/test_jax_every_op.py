"""JAX's own check of an op, and the formulas that run where the kernels cannot."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from framework_samples import assert_close, each_op, each_op_once, is_inexact, sample
from jax.test_util import check_grads

pytestmark = pytest.mark.usefixtures("x64")


@each_op
def test_values_and_gradients(name, dtype):
    call = sample(name, dtype)
    function, moving = call.of_moving(list(map(jnp.asarray, call.arrays)))
    expected, function = call(*call.arrays), jax.jit(function)
    if name != "eigh":  # Solvers choose different signs.
        assert_close(function(*moving), expected)
    if call.order and moving and all(map(is_inexact, expected)):
        check_grads(function, moving, call.order, eps=1e-6)


@each_op
def test_formulas_agree_with_kernels(name, dtype, by_formulas):
    call = sample(name, dtype)
    arrays = call.arrays

    def results(*inputs):
        function, moving = call.of_moving(inputs)
        outputs, pullback = jax.vjp(function, *moving)
        if not (moving and all(jnp.issubdtype(v.dtype, jnp.inexact) for v in outputs)):
            return outputs
        return *outputs, *pullback(outputs), *jax.jvp(function, moving, moving)[1]

    expected = jax.jit(results)(*arrays)
    with by_formulas():
        assert_close(jax.jit(results)(*arrays), expected)


@each_op_once
def test_vmap_equals_a_loop(name, dtype):
    call = sample(name, dtype)
    others = [a * 0.75 if place in call.moving else a for place, a in enumerate(call.arrays)]
    single = jax.jit(call.__call__)
    looped = map(np.stack, zip(single(*call.arrays), single(*others), strict=True))
    batches = [np.stack(pair, -1) for pair in zip(call.arrays, others, strict=True)]
    assert_close(jax.jit(jax.vmap(call.__call__, -1))(*batches), looped)
