"""float16 and bfloat16 are computed in float32 and rounded once, at every one of their values."""

import numpy as np
import pytest

from opsmith import ops

ml_dtypes = pytest.importorskip("ml_dtypes")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

HALVES = pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])


def every(dtype):
    return np.arange(1 << 16, dtype=np.uint16).view(dtype)


def assert_same(found, expected):
    assert found.dtype == expected.dtype
    is_nan = np.isnan(expected)
    assert (np.isnan(found) == is_nan).all()
    assert (found.view(np.uint16) == expected.view(np.uint16))[~is_nan].all()


@HALVES
@pytest.mark.parametrize(
    ("name", "count"),
    [
        *((name, 1) for name in ("expm1", "log", "sin", "sigmoid", "softplus", "gelu", "rsqrt")),
        *((name, 2) for name in ("atan2", "swiglu", "sigmoid_cross_entropy")),
        # In float32, their pullbacks read the output.
        *(("exp", 1), ("sqrt", 1), ("divide", 2)),
    ],
)
def test_values_and_gradients_are_float32s_rounded(name, count, dtype):
    def results(cotangent, *inputs):
        value, pullback = getattr(ops, name).vjp(*inputs)
        return value, *pullback(cotangent)

    rng = np.random.default_rng(0)
    cotangent, second = rng.uniform(-4, 4, (2, 1 << 16)).astype(dtype)
    arrays = [cotangent, every(dtype), second][: count + 1]
    in_float32 = results(*(array.astype(np.float32) for array in arrays))
    for found, expected in zip(results(*arrays), in_float32, strict=True):
        assert_same(found, expected.astype(dtype))


@HALVES
@pytest.mark.parametrize("name", ["softmax", "vector_norm", "l2_normalize"])
def test_derivatives_along_an_axis_are_float32s_rounded(name, dtype):
    def results(x, tangent):
        op = getattr(ops, name)
        value, pullback = op.vjp(x, axis=-1)
        return *pullback(tangent if value.ndim == 2 else tangent[:, 0]), op.jvp(
            (x,), (tangent,), -1
        )[1]

    arrays = np.random.default_rng(0).uniform(-4, 4, (2, 50, 9)).astype(dtype)
    for found, expected in zip(results(*arrays), results(*np.float32(arrays)), strict=True):
        assert_same(found, expected.astype(dtype))


@HALVES
def test_a_cast_rounds_to_even_on_and_beside_every_midpoint(dtype):
    halves = every(dtype)[: 1 << 15].astype(np.float64)
    middle = ((halves[:-1] + halves[1:]) / 2).astype(np.float32)
    # NaNs whose payload would round away, or carry into the sign.
    awkward = np.uint32([0x7F800001, 0x7FFFFFFF]).view(np.float32)
    beside = [np.nextafter(middle, np.float32(end)) for end in (0, np.inf)]
    x = np.concatenate([middle, *beside, awkward, np.float32([65519.996, 65520, 3.4e38])])
    x = np.concatenate([x, -x])
    assert_same(ops.cast(x, np.dtype(dtype).name), x.astype(dtype))
