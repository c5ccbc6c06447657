"""Runs a fused op over a batch, as one call wherever its iteration space can take the dimension."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opsmith.bindings.torch.kernels import Use, example_site, outline
from opsmith.bindings.torch.memory import DTYPES
from opsmith.op import Values
from opsmith.site import Site

Dims = Sequence[int | None]
# How deep `torch.autograd`'s own batching can nest.
_LEVELS = 64


def apply(use: Use, inputs: Values, dims: Dims, size: int) -> tuple[Values, tuple[int, ...]]:
    """The outputs, and which dimension of each is the batch."""
    inputs = [v if dim is None else v.movedim(dim, 0) for v, dim in zip(inputs, dims, strict=True)]
    batched = [dim is not None for dim in dims]
    samples = [
        spec._replace(shape=spec.shape[1:]) if flag else spec
        for spec, flag in zip(outline(inputs), batched, strict=True)
    ]
    site, signature = example_site(use, samples), use.op.signature
    placements = site.geometry.placements
    indices = {p.index for p in placements.values() if p.index and signature.axis != "index"}
    names = {name for name, flag in zip(signature.input_names, batched, strict=True) if flag}
    count = len(signature.outputs)
    if not indices:
        return _in_front(use, site, inputs, batched), (0,) * count
    if not signature.axis and not names & indices:
        outputs = _at_the_back(use, inputs, batched, indices)
        return outputs, tuple(output.ndim - 1 for output in outputs)
    looks_up = len(inputs) == 2 and not any(output.index for output in signature.outputs)
    if looks_up and not signature.axis and names == indices:  # The batch is just more indices.
        return use.op.apply(inputs, use.attrs), (0,) * count
    return _one_by_one(use, site, inputs, batched, size), (0,) * count


def _in_front(use: Use, site: Site, inputs: Values, batched: Sequence[bool]) -> Values:
    signature, geometry = use.op.signature, site.geometry
    rank = len(geometry.shape)
    rows = [dim for dim in range(rank) if dim not in geometry.axes]
    # Broadcasting stretches the others, unless it is only inputs by row that have the batch, since
    # they do not decide the rank, or indices must have the same rank as their array.
    lifts = signature.axis == "index" or not any(
        flag and entry.layout != "per_row"
        for entry, flag in zip(signature.inputs, batched, strict=True)
    )
    aligned = []
    for entry, value, flag in zip(signature.inputs, inputs, batched, strict=True):
        if flag or (lifts and isinstance(value, Tensor)):
            own = geometry.placements[entry.name].dims
            dims = rows if entry.layout == "per_row" else range(rank)
            kept = (slice(None) if entry.index or dim in own else None for dim in dims)
            value = value[(slice(None) if flag else None, *kept)]
        aligned.append(value)
    attrs = signature.name_attrs(use.attrs)
    if signature.axis:
        attrs["axis"] = _shifted(attrs["axis"], rank)
    return tuple(use.op.apply(aligned, tuple(attrs.values())))


def _shifted(axis: Any, rank: int) -> Any:
    if axis is None:
        return tuple(range(1, rank + 1))
    return tuple(dim % rank + 1 for dim in axis) if isinstance(axis, tuple) else axis % rank + 1


def _at_the_back(use: Use, inputs: Values, batched: Sequence[bool], indices: set[str]) -> Values:
    """Indices choose along the first dimension, so each row can carry its whole batch."""
    moved = []
    for name, value, flag in zip(use.op.signature.input_names, inputs, batched, strict=True):
        if isinstance(value, Tensor) and name not in indices:
            value = value.movedim(0, -1) if flag else value.unsqueeze(-1)
        moved.append(value)
    return tuple(use.op.apply(moved, use.attrs))


def _one_by_one(use: Use, site: Site, inputs: Values, batched: Sequence[bool], size: int) -> Values:
    if size == 0:
        return tuple(
            torch.empty((0, *shape), dtype=DTYPES[dtype], device=use.device)
            for shape, dtype in site.output_specs
        )
    columns = [v.unbind() if flag else [v] * size for v, flag in zip(inputs, batched, strict=True)]
    results = [use.op.apply(sample, use.attrs) for sample in zip(*columns, strict=True)]
    return tuple(map(torch.stack, zip(*results, strict=True)))


def is_batched(value: Any) -> bool:
    """By `torch.autograd`, for `is_grads_batched` and `vectorize`, rather than by `torch.func`."""
    return isinstance(value, Tensor) and torch._C._functorch.is_legacy_batchedtensor(value)


def apply_to_batched(use: Use, inputs: Values) -> tuple[Tensor, ...]:
    """Hands the batch to `torch.vmap`, which has rules for all that a composite op calls."""
    for level in range(1, _LEVELS):
        # A tensor that is not batched at this level comes back stretched to the size given, 0.
        opened = [
            torch._remove_batch_dim(v, level, 0, 0) if is_batched(v) else None for v in inputs
        ]
        dims = [0 if value is not None and len(value) else None for value in opened]
        if 0 in dims:
            inner = [v if d is None else o for v, o, d in zip(inputs, opened, dims, strict=True)]
            mapped = torch.vmap(lambda *values: use.op.apply(values, use.attrs), tuple(dims))
            # This batching needs the batch to be outermost in memory.
            return tuple(torch._add_batch_dim(v.contiguous(), 0, level) for v in mapped(*inner))
    raise ValueError(f"{use.op.__name__}: the batch of gradients is empty")
