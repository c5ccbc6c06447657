"""JAX's own check of an op, and the formulas that run where the kernels cannot."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from extreme_rows import check_extreme_rows
from framework_samples import assert_close, each_op, each_op_once, is_inexact, sample
from jax.test_util import check_grads

from opsmith import ops, reference, scalar
from opsmith.bindings.jax import functions, numbers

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


def test_every_primitive_has_a_formula():
    assert set(numbers.PRIMITIVES) == set(scalar.__all__) - {"traced"}


@pytest.mark.parametrize("name", ["log_ndtr", "log_ndtr_slope", "sigmoid_slope", "tanh_slope"])
def test_formulas_keep_their_tails(name):
    x = np.array([-300, -25, -9.5, -1, 0, 0.5, 9.5, 25])
    expected = reference.ELEMENTWISE[name](x)
    np.testing.assert_allclose(jax.jit(functions.FUNCTIONS[name])(x), expected, rtol=1e-12)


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


@pytest.mark.parametrize("name", ["mean", "layer_norm"])
def test_formulas_keep_extreme_rows_in_range(name, by_formulas):
    def vjp(x, **attrs):
        value, pullback = jax.vjp(jax.jit(lambda x: getattr(ops, name)(x, **attrs)), x)
        return value, lambda cotangent: pullback(cotangent)[0]

    with by_formulas():
        check_extreme_rows(name, vjp, (5, 11), -1)


@each_op_once
def test_vmap_equals_a_loop(name, dtype):
    call = sample(name, dtype)
    others = [a * 0.75 if place in call.moving else a for place, a in enumerate(call.arrays)]
    single = jax.jit(call.__call__)
    looped = map(np.stack, zip(single(*call.arrays), single(*others), strict=True))
    batches = [np.stack(pair, -1) for pair in zip(call.arrays, others, strict=True)]
    assert_close(jax.jit(jax.vmap(call.__call__, -1))(*batches), looped)
