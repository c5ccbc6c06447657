"""TensorFlow, eager or as a `tf.function`."""

from typing import Any

import tensorflow as tf


def huber_loss(prediction: Any, target: Any) -> Any:
    error = tf.abs(prediction - target)
    return tf.where(error <= 1, 0.5 * tf.square(error), error - 0.5)


def lennard_jones(r: Any, depth: Any) -> Any:
    attraction = tf.square(1 / (r * r * r))
    return 4 * depth * (attraction * attraction - attraction)


def sparse_cross_entropy(logits: Any, labels: Any, axis: int) -> Any:
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)


def focal_loss(logits: Any, labels: Any, axis: int) -> Any:
    loss = sparse_cross_entropy(logits, labels, axis)
    return tf.square(1 - tf.exp(-loss)) * loss


def layer_norm(x: Any, weight: Any, bias: Any, axis: int) -> Any:
    mean, variance = tf.nn.moments(x, [axis], keepdims=True)
    return tf.nn.batch_normalization(x, mean, variance, bias, weight, 1e-5)


def rms_norm(x: Any, weight: Any, axis: int) -> Any:
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), axis, keepdims=True) + 1e-6) * weight


def kurtosis(x: Any, axis: int) -> Any:
    squares = tf.square(x - tf.reduce_mean(x, axis, keepdims=True))
    return tf.reduce_mean(tf.square(squares), axis) / tf.square(tf.reduce_mean(squares, axis))


_SAME_NAME = """
    exp tanh sigmoid sin erf log sqrt lgamma multiply maximum pow add divide softplus softmax cumsum
    unsorted_segment_sum unsorted_segment_mean unsorted_segment_max
"""
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(tf.math, name) for name in _SAME_NAME.split()},
    "where": tf.where,
    "relu": tf.nn.relu,
    "gelu": tf.nn.gelu,
    "swiglu": lambda a, b: tf.nn.silu(a) * b,
    "huber_loss": huber_loss,
    "sigmoid_cross_entropy": lambda logits, labels: tf.nn.sigmoid_cross_entropy_with_logits(
        labels, logits
    ),
    "smooth_clip": lambda x: 2 * tf.tanh(x / 2),
    "lennard_jones": lennard_jones,
    "snake": lambda x, frequency: x + tf.square(tf.sin(frequency * x)) / frequency,
    "focal_loss": focal_loss,
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "logsumexp": tf.reduce_logsumexp,
    "softmax_cross_entropy": lambda logits, labels, axis: tf.nn.softmax_cross_entropy_with_logits(
        labels, logits
    ),
    "sparse_softmax_cross_entropy": sparse_cross_entropy,
    "var": tf.math.reduce_variance,
    "sum": tf.reduce_sum,
    "morse": lambda r, depth: depth * tf.square(1 - tf.exp(1.3 * (1.5 - r))),
    "entropy": lambda logits, axis: (
        -tf.reduce_sum(tf.nn.softmax(logits, axis) * tf.nn.log_softmax(logits, axis), axis)
    ),
    "kurtosis": kurtosis,
    "logcumsumexp": tf.math.cumulative_logsumexp,
    "log_softmax": tf.nn.log_softmax,
    "l2_normalize": tf.math.l2_normalize,
    "max": tf.reduce_max,
    "segment_sum": lambda data, ids, num_segments: tf.math.segment_sum(data, ids),
    "gather": tf.gather,
    "neighbour_sum": lambda table, weight, source, target, num_segments: (
        tf.math.unsorted_segment_sum(
            tf.gather(table, source) * weight[:, None], target, num_segments
        )
    ),
}


def prepare(name: str, arrays: Any, attrs: Any, draw: Any, form: str) -> tuple[Any, Any]:
    """TensorFlow has no strides, so a strided input reaches it already copied into order."""
    if name not in FUNCTIONS:
        return {}, None
    inputs = [tf.constant(array) for array in arrays]

    def value(*inputs: Any) -> Any:
        return FUNCTIONS[name](*inputs, **attrs)

    def both(cotangent: Any, *inputs: Any) -> Any:
        leaves = [t for t in inputs if t.dtype.is_floating or t.dtype.is_complex]
        with tf.GradientTape() as tape:
            tape.watch(leaves)
            result = FUNCTIONS[name](*inputs, **attrs)
        # A gather's gradient comes as slices; the others' is a dense array.
        return result, [tf.convert_to_tensor(g) for g in tape.gradient(result, leaves, cotangent)]

    result = value(*inputs)
    cotangent = tf.constant(draw(*result.shape))
    if form == "function":
        value, both = tf.function(value), tf.function(both)
    return {"value": lambda: value(*inputs), "gradients": lambda: both(cotangent, *inputs)}, result
