"""Compares an op's value and both derivatives with PyTorch's, in double precision."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")


def as_tensor(array):
    wide = {"f": np.float64, "c": np.complex128, "b": np.bool_}.get(array.dtype.kind, np.int64)
    return torch.from_numpy(np.array(array, wide, order="C")).requires_grad_(
        array.dtype.kind in "fc"
    )


def assert_close(actual, expected, epsilons, what=""):
    """Relative to the largest expected value, since sums of either sign cancel."""
    expected = expected.detach().resolve_conj().numpy()
    assert np.shape(actual) == expected.shape, what
    scale = max(1.0, np.abs(expected[np.isfinite(expected)]).max(initial=0))
    bound = epsilons * np.finfo(actual.dtype).eps * scale
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, err_msg=what)


def check_against_torch(op, function, arrays, random, epsilons=200, forward_mode=True, **attrs):
    tensors = [as_tensor(array) for array in arrays]
    moving = [place for place, tensor in enumerate(tensors) if tensor.requires_grad]
    expected = function(*tensors)
    value, pullback = op.vjp(*arrays, **attrs, borrow=bool(random.integers(2)))
    assert_close(value, expected, epsilons, "value")
    cotangent = random.uniform(0.5, 1.5, value.shape).astype(value.dtype)
    leaves = [tensors[place] for place in moving]
    slopes = torch.autograd.grad(expected, leaves, as_tensor(cotangent), materialize_grads=True)
    gradients = pullback(cotangent)
    for place, slope in zip(moving, slopes, strict=True):
        assert gradients[place].dtype == arrays[place].dtype.newbyteorder("=")
        assert_close(gradients[place], slope, epsilons, f"gradient {place}")
    if not forward_mode:
        return
    tangents = tuple(
        random.normal(size=array.shape).astype(array.dtype) if place in moving else None
        for place, array in enumerate(arrays)
    )
    _, pushed = op.jvp(tuple(arrays), tangents, **attrs)
    terms = np.multiply(pushed, cotangent, dtype=np.complex128).real
    pairs = zip(moving, slopes, strict=True)
    dual = sum(np.vdot(slope.numpy(force=True), tangents[place]).real for place, slope in pairs)
    assert abs(terms.sum() - dual) <= epsilons * np.finfo(value.dtype).eps * (
        1 + np.abs(terms).sum()
    )
