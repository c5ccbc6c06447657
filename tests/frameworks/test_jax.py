"""Ops on JAX arrays. JAX's own functions give the expected values."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from framework_samples import assert_close

from opsmith import ops
from opsmith.bindings.jax import handler

IDS = np.array([2, 0, 2, 1], np.int32)


def draw(*shape):
    return jnp.asarray(np.random.default_rng(0).normal(size=shape), jnp.float32)


def assert_same(transform, ours, theirs, *inputs):
    results = (jax.jit(transform(function))(*inputs) for function in (ours, theirs))
    assert_close(*map(jax.tree.leaves, results))


def ours(x, weight):
    pooled = ops.unsorted_segment_sum(ops.rms_norm(x, weight), IDS, 3)
    return ops.sparse_softmax_cross_entropy(ops.tanh(pooled), IDS[:3]).sum()


def theirs(x, weight):
    normal = x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * weight
    pooled = jax.ops.segment_sum(normal, IDS, 3)
    return -jax.nn.log_softmax(jnp.tanh(pooled))[np.arange(3), IDS[:3]].sum()


TRANSFORMS = {
    "grad": lambda f: jax.value_and_grad(f, (0, 1)),
    "jvp": lambda f: lambda *v: jax.jvp(f, v, v),
    "per-sample gradients": lambda f: (
        lambda x, w: jax.vmap(jax.grad(f, 1), (0, None))(draw(2, 4, 3), w)
    ),
    "gradient of a batch": lambda f: jax.grad(
        lambda x, w: jax.vmap(f, (0, None))(draw(2, 4, 3), w).sum(), 1
    ),
    "hessian": lambda f: jax.hessian(f, 1),
    "checkpoint": lambda f: jax.grad(jax.checkpoint(f), (0, 1)),
    "scan": lambda f: jax.grad(
        lambda x, w: jax.lax.scan(lambda w, _: (w * f(x, w), None), w, length=2)[0].sum(), (0, 1)
    ),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transform(name):
    assert_same(TRANSFORMS[name], ours, theirs, draw(4, 3), draw(3))


def test_without_jit():
    x = draw(4)
    assert isinstance(ops.tanh(x), jax.Array)
    assert_close([ops.tanh(x)], [jnp.tanh(x)])
    with jax.disable_jit():
        assert_close([jax.grad(ops.tanh)(x[0])], [jax.grad(jnp.tanh)(x[0])])


def test_third_order():
    assert_same(lambda f: jax.grad(jax.grad(jax.grad(f))), ops.tanh, jnp.tanh, draw())


@pytest.mark.parametrize(
    ("function", "native"),
    [(lambda z: ops.divide(2j, z), lambda z: 2j / z), (ops.abs, jnp.abs), (ops.fft, jnp.fft.fft)],
)
def test_complex_convention(function, native):
    def both_modes(f):
        return lambda z: (jax.vjp(f, z)[1](f(z * 1j + 1)), jax.jvp(f, (z,), (z * z,)))

    assert_same(both_modes, function, native, draw(4) + 1j * draw(4)[::-1])


def test_dtypes_follow_jax():
    assert ops.tanh(jnp.asarray(IDS)).dtype == jnp.float32
    assert ops.sum(jnp.asarray(IDS)).dtype == ops.argmax(draw(4)).dtype == jnp.int32
    half = draw(4).astype(jnp.bfloat16)
    assert jax.jit(ops.multiply)(half, 2.0).dtype == jnp.bfloat16
    assert (ops.tanh(jnp.asarray(1.0)) * half).dtype == jnp.bfloat16


def test_subnormals_survive_xla():
    tiny = np.full(4, 1e-40, np.float32)
    np.testing.assert_array_equal(jax.jit(ops.tanh)(tiny), tiny)


def test_a_call_and_its_gradient_are_two_kernels_and_no_callback():
    text = jax.jit(jax.value_and_grad(lambda x: ops.swiglu(x, x).sum())).lower(draw(4)).as_text()
    assert re.findall(r"custom_call @(\w+)", text) == ["opsmith", "opsmith"]


def test_a_bad_index_raises_at_once_without_jit():
    with pytest.raises(IndexError, match="segment_ids holds 2"):
        ops.unsorted_segment_sum(draw(4, 3), IDS, 2)


@pytest.mark.parametrize("transform", [lambda f: f, jax.grad])
def test_a_bad_index_raises_when_compiled_code_runs(transform, by_formulas):
    def check():
        function = jax.jit(transform(lambda x, ids: ops.gather(x, ids).sum()))
        function(draw(3, 2), IDS).block_until_ready()
        for bad in (IDS + 1, IDS - 1):
            with pytest.raises(Exception, match=r"gather: indices holds a value outside \[0, 3\)"):
                function(draw(3, 2), bad).block_until_ready()

    check()
    with by_formulas():
        check()


def test_unsorted_ids_raise_when_compiled_code_runs():
    with pytest.raises(jax.errors.JaxRuntimeError, match="out of order"):
        jax.jit(lambda x, ids: ops.segment_sum(x, ids, 3))(draw(4, 3), IDS).block_until_ready()


def test_traced_code_must_count_its_segments():
    with pytest.raises(ValueError, match="must pass num_segments"):
        jax.jit(ops.segment_sum)(draw(4, 3), np.sort(IDS))


def test_out_is_refused():
    with pytest.raises(TypeError, match="tanh: out="):
        ops.tanh(draw(4), out=draw(4))


def unchecked(x, weight):
    return ops.unsorted_segment_sum(ops.rms_norm(x, weight), IDS, 3, check=False).sum()


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_other_devices_never_call_the_host(platform):
    traced = jax.jit(jax.value_and_grad(unchecked)).trace(draw(4, 3), draw(3))
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert "stablehlo.scatter" in text
    assert "custom_call" not in text


def test_export_round_trip():
    function, inputs = jax.jit(jax.value_and_grad(unchecked)), (draw(4, 3), draw(3))
    exported = jax.export.export(function)(*inputs)
    assert "custom_call" not in exported.mlir_module()
    assert_close(exported.call(*inputs), function(*inputs))
    with pytest.raises(ValueError, match="cannot check indices: pass check=False"):
        jax.export.export(jax.jit(ops.gather))(draw(4, 3), IDS)


def test_the_handler_speaks_this_jaxlibs_version_of_the_interface():
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    version = tuple(map(int, re.findall(r"#define XLA_FFI_API_M\w+OR (\d+)", header)))
    assert (handler.API_MAJOR, handler.API_MINOR) <= version < (handler.API_MAJOR + 1, 0)
