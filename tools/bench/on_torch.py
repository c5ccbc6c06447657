"""PyTorch, eager or compiled for the exact shapes."""

import warnings
from typing import Any

import torch
from torch.nn import functional


def segment_sum(data: Any, ids: Any, num_segments: int) -> Any:
    return data.new_zeros(num_segments, *data.shape[1:]).index_add_(0, ids, data)


def segment_mean(data: Any, ids: Any, num_segments: int) -> Any:
    sizes = segment_sum(data.new_ones(len(ids)), ids, num_segments)
    return segment_sum(data, ids, num_segments) / sizes.clamp(min=1)[:, None]


def segment_max(data: Any, ids: Any, num_segments: int) -> Any:
    lowest = data.new_full((num_segments, *data.shape[1:]), -torch.inf)
    return lowest.scatter_reduce(0, ids[:, None].expand_as(data), data, "amax")


def lennard_jones(r: Any, depth: Any) -> Any:
    attraction = (1 / r**3) ** 2
    return 4 * depth * (attraction * attraction - attraction)


def cross_entropy(logits: Any, labels: Any, axis: int) -> Any:
    return functional.cross_entropy(logits, labels, reduction="none")


def focal_loss(logits: Any, labels: Any, axis: int) -> Any:
    loss = cross_entropy(logits, labels, axis)
    return (1 - torch.exp(-loss)) ** 2 * loss


def kurtosis(x: Any, axis: int) -> Any:
    squares = (x - x.mean(axis, keepdim=True)).square()
    return squares.square().mean(axis) / squares.mean(axis).square()


_SAME_NAME = "exp tanh sigmoid sin erf log sqrt lgamma multiply maximum pow where add divide relu"
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    "softplus": functional.softplus,
    "gelu": functional.gelu,
    "log_ndtr": torch.special.log_ndtr,
    "swiglu": lambda a, b: functional.silu(a) * b,
    "huber_loss": lambda a, b: functional.huber_loss(a, b, reduction="none"),
    "sigmoid_cross_entropy": lambda logits, labels: functional.binary_cross_entropy_with_logits(
        logits, labels, reduction="none"
    ),
    "smooth_clip": lambda x: 2 * torch.tanh(x / 2),
    "lennard_jones": lennard_jones,
    "snake": lambda x, frequency: x + torch.sin(frequency * x) ** 2 / frequency,
    "focal_loss": focal_loss,
    "softmax": lambda x, axis: torch.softmax(x, axis),
    "layer_norm": lambda x, w, b, axis: functional.layer_norm(x, w.shape, w, b),
    "rms_norm": lambda x, w, axis: functional.rms_norm(x, w.shape, w, 1e-6),
    "logsumexp": lambda x, axis: torch.logsumexp(x, axis),
    "softmax_cross_entropy": cross_entropy,
    "sparse_softmax_cross_entropy": cross_entropy,
    "var": lambda x, axis: torch.var(x, axis, correction=0),
    "sum": lambda x, axis: x.sum(axis),
    "cumsum": lambda x, axis: x.cumsum(axis),
    "hypot": torch.hypot,
    "logaddexp": torch.logaddexp,
    "morse": lambda r, depth: depth * (1 - torch.exp(1.3 * (1.5 - r))) ** 2,
    "entropy": lambda logits, axis: -(logits.softmax(axis) * logits.log_softmax(axis)).sum(axis),
    "kurtosis": kurtosis,
    "logcumsumexp": lambda x, axis: x.logcumsumexp(axis),
    "log_softmax": lambda x, axis: x.log_softmax(axis),
    "l2_normalize": lambda x, axis: functional.normalize(x, dim=axis),
    "max": lambda x, axis: x.amax(axis),
    "unsorted_segment_sum": segment_sum,
    "unsorted_segment_mean": segment_mean,
    "unsorted_segment_max": segment_max,
    "segment_sum": segment_sum,
    "gather": lambda data, indices: data.index_select(0, indices),
    "neighbour_sum": lambda table, weight, source, target, num_segments: segment_sum(
        table.index_select(0, source) * weight[:, None], target, num_segments
    ),
}


def tensor(array: Any) -> Any:
    """With the array's strides, in memory that PyTorch has aligned."""
    is_bfloat16 = array.dtype.name == "bfloat16"
    view = torch.from_numpy(array.view("int16") if is_bfloat16 else array)
    view = view.view(torch.bfloat16) if is_bfloat16 else view
    return torch.empty_strided(view.shape, view.stride(), dtype=view.dtype).copy_(view)


def prepare(name: str, arrays: Any, attrs: Any, draw: Any, form: str) -> tuple[Any, Any]:
    warnings.filterwarnings("ignore")
    chosen = FUNCTIONS[name]

    def function(*inputs: Any) -> Any:
        return chosen(*inputs, **attrs)

    torch.compiler.reset()
    run = torch.compile(function, dynamic=False) if form == "compile" else function
    inputs = [tensor(array) for array in arrays]
    tracked = [t.detach().requires_grad_(t.is_floating_point() or t.is_complex()) for t in inputs]
    leaves = [t for t in tracked if t.requires_grad]
    result = run(*inputs)
    cotangent = tensor(draw(*result.shape))

    def gradients() -> Any:
        value = run(*tracked)
        found = torch.autograd.grad(value, leaves, cotangent)
        # A sum's gradient comes as a broadcast view, which the others have to fill in.
        return value, found[0].contiguous() if name == "sum" else found

    shown = result.float() if result.dtype == torch.bfloat16 else result
    return {"value": lambda: run(*inputs), "gradients": gradients}, shown.numpy()
