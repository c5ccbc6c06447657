"""Seeded shapes and memory layouts for property tests."""

import numpy as np

LAYOUTS = ("c", "fortran", "permuted", "strided", "reversed", "unaligned", "swapped", "read-only")


def in_layout(values, layout, random):
    """The same values, held in memory in another way."""
    values = np.array(values)
    if layout == "fortran":
        return np.array(values, order="F")
    if layout == "permuted":
        order = random.permutation(values.ndim)
        return values.transpose(order).copy().transpose(np.argsort(order))
    if layout == "strided":
        wide = np.zeros([2 * size for size in values.shape], values.dtype)
        view = wide[(..., *[slice(None, None, 2)] * values.ndim)]
        view[...] = values
        return view
    if layout == "reversed":
        return np.flip(np.flip(values).copy()) if values.ndim else values
    if layout == "unaligned":
        view = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
        view[...] = values
        return view
    if layout == "swapped":
        return values.astype(values.dtype.newbyteorder())
    values.flags.writeable = layout != "read-only"
    return values


def any_layout(values, random):
    return in_layout(values, random.choice(LAYOUTS), random)


def any_shape(random, min_rank=0, allow_empty=True):
    """Mostly small; one in four is large enough for several tiles and threads."""
    rank = random.integers(min_rank, 5)
    shape = random.choice([1, 2, 3, 5, 8, 17], rank)
    if rank and random.random() < 0.25:
        shape[random.integers(rank)] = 1
        shape[random.choice(np.flatnonzero(shape == 1))] = random.integers(6e4, 3e5) // shape.prod()
    elif rank and allow_empty and random.random() < 0.1:
        shape[random.integers(rank)] = 0
    return tuple(shape.tolist())


def broadcast_from(shape, random):
    """A shape that broadcasts to `shape`."""
    kept = shape[random.integers(len(shape) + 1) :] if random.random() < 0.5 else shape
    return tuple(size if random.random() < 0.7 else 1 for size in kept)


def any_axis(rank, random):
    kind = random.random()
    if kind < 0.15:
        return None
    if kind < 0.45:
        return tuple(random.permutation(rank)[: random.integers(rank + 1)].tolist())
    return int(random.integers(-rank, rank))
