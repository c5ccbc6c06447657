"""NumPy and SciPy, which have values but no gradients."""

from typing import Any

import numpy as np
from scipy import special


def segment_sum(data: Any, ids: Any, num_segments: int) -> Any:
    if data.ndim == 1:
        return np.bincount(ids, data, num_segments)
    total = np.zeros((num_segments, *data.shape[1:]), data.dtype)
    np.add.at(total, ids, data)
    return total


def rms_norm(x: Any, weight: Any, axis: int) -> Any:
    return x / np.sqrt(np.mean(x * x, axis, keepdims=True) + 1e-6) * weight


def layer_norm(x: Any, weight: Any, bias: Any, axis: int) -> Any:
    centred = x - x.mean(axis, keepdims=True)
    return centred / np.sqrt(np.mean(centred**2, axis, keepdims=True) + 1e-5) * weight + bias


_SAME_NAME = "exp tanh sin log sqrt multiply maximum pow where add divide var sum cumsum"
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{name: getattr(special, name) for name in ("erf", "log_ndtr", "softmax", "logsumexp")},
    "sigmoid": special.expit,
    "lgamma": special.gammaln,
    "softplus": special.softplus,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * special.ndtr(x),
    "swiglu": lambda a, b: a * special.expit(a) * b,
    "huber_loss": lambda prediction, target: special.huber(1, prediction - target),
    "sigmoid_cross_entropy": lambda logits, labels: special.softplus(logits) - logits * labels,
    "smooth_clip": lambda x: 2 * np.tanh(x / 2),
    "lennard_jones": lambda r, depth: 4 * depth * ((six := r**-6) * six - six),
    "snake": lambda x, frequency: x + np.sin(frequency * x) ** 2 / frequency,
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "unsorted_segment_sum": segment_sum,
    "segment_sum": segment_sum,
    "gather": lambda data, indices: np.take(data, indices, 0),
}


def prepare(name: str, arrays: Any, attrs: Any, draw: Any, form: str) -> tuple[Any, Any]:
    if name not in FUNCTIONS or arrays[0].dtype.name == "bfloat16":
        return {}, None
    return {"value": lambda: FUNCTIONS[name](*arrays, **attrs)}, FUNCTIONS[name](*arrays, **attrs)
