"""JAX, with the value and its gradients compiled as one program."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy import special


def huber_loss(prediction: Any, target: Any) -> Any:
    error = jnp.abs(prediction - target)
    return jnp.where(error <= 1, 0.5 * error**2, error - 0.5)


def lennard_jones(r: Any, depth: Any) -> Any:
    attraction = (1 / r**3) ** 2
    return 4 * depth * (attraction * attraction - attraction)


def sparse_cross_entropy(logits: Any, labels: Any, axis: int) -> Any:
    return jax.nn.logsumexp(logits, axis) - jnp.take_along_axis(logits, labels[:, None], axis)[:, 0]


def focal_loss(logits: Any, labels: Any, axis: int) -> Any:
    loss = sparse_cross_entropy(logits, labels, axis)
    return (1 - jnp.exp(-loss)) ** 2 * loss


def rms_norm(x: Any, weight: Any, axis: int) -> Any:
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis, keepdims=True) + 1e-6) * weight


def segment_mean(data: Any, ids: Any, num_segments: int) -> Any:
    sizes = jax.ops.segment_sum(jnp.ones(len(ids), data.dtype), ids, num_segments)
    return jax.ops.segment_sum(data, ids, num_segments) / jnp.maximum(sizes, 1)[:, None]


def kurtosis(x: Any, axis: int) -> Any:
    squares = jnp.square(x - jnp.mean(x, axis, keepdims=True))
    return jnp.mean(jnp.square(squares), axis) / jnp.square(jnp.mean(squares, axis))


_SAME_NAME = "exp tanh sin log sqrt multiply maximum pow where add divide var sum cumsum"
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(jnp, name) for name in _SAME_NAME.split()},
    **{name: getattr(jax.nn, name) for name in ("sigmoid", "softplus", "relu", "softmax")},
    **{name: getattr(special, name) for name in ("erf", "log_ndtr", "logsumexp")},
    "lgamma": special.gammaln,
    "gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "swiglu": lambda a, b: jax.nn.silu(a) * b,
    "huber_loss": huber_loss,
    "sigmoid_cross_entropy": lambda logits, labels: jax.nn.softplus(logits) - logits * labels,
    "smooth_clip": lambda x: 2 * jnp.tanh(x / 2),
    "lennard_jones": lennard_jones,
    "snake": lambda x, frequency: x + jnp.sin(frequency * x) ** 2 / frequency,
    "focal_loss": focal_loss,
    "layer_norm": lambda x, w, b, axis: jax.nn.standardize(x, axis) * w + b,
    "rms_norm": rms_norm,
    "softmax_cross_entropy": lambda logits, labels, axis: (
        -jnp.sum(labels * jax.nn.log_softmax(logits, axis), axis)
    ),
    "sparse_softmax_cross_entropy": sparse_cross_entropy,
    **{name: getattr(jnp, name) for name in ("hypot", "logaddexp", "max")},
    "morse": lambda r, depth: depth * (1 - jnp.exp(1.3 * (1.5 - r))) ** 2,
    "entropy": lambda logits, axis: (
        -jnp.sum(jax.nn.softmax(logits, axis) * jax.nn.log_softmax(logits, axis), axis)
    ),
    "kurtosis": kurtosis,
    "logcumsumexp": lambda x, axis: jax.lax.cumlogsumexp(x, axis % x.ndim),
    "log_softmax": jax.nn.log_softmax,
    "l2_normalize": lambda x, axis: x / jnp.linalg.norm(x, axis=axis, keepdims=True),
    "unsorted_segment_sum": jax.ops.segment_sum,
    "unsorted_segment_mean": segment_mean,
    "unsorted_segment_max": jax.ops.segment_max,
    "segment_sum": lambda data, ids, num_segments: jax.ops.segment_sum(
        data, ids, num_segments, indices_are_sorted=True
    ),
    "gather": lambda data, indices: data[indices],
    "neighbour_sum": lambda table, weight, source, target, num_segments: jax.ops.segment_sum(
        table[source] * weight[:, None], target, num_segments
    ),
}


def prepare(name: str, arrays: Any, attrs: Any, draw: Any, form: str) -> tuple[Any, Any]:
    """JAX has no strides, so a strided input reaches it already copied into order."""
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    inputs = [jnp.array(array) for array in arrays]
    moving = [n for n, array in enumerate(inputs) if jnp.issubdtype(array.dtype, jnp.inexact)]

    def function(*inputs: Any) -> Any:
        return FUNCTIONS[name](*inputs, **attrs)

    def with_gradients(cotangent: Any, *inputs: Any) -> Any:
        result, pullback = jax.vjp(function, *inputs)
        gradients = pullback(cotangent)
        return result, *(gradients[place] for place in moving)

    value, both = jax.jit(function), jax.jit(with_gradients)
    result = value(*inputs)
    cotangent = jnp.array(draw(*result.shape))
    return {
        "value": lambda: value(*inputs).block_until_ready(),
        "gradients": lambda: [array.block_until_ready() for array in both(cotangent, *inputs)],
    }, result
