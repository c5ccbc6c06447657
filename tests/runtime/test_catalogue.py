"""The standard ops' names and signatures, which programs are written against."""

import inspect
import math

import pytest

from opsmith import ops

UNARY = """
    negative abs sign square reciprocal sqrt rsqrt exp expm1 log log1p sin cos tan asin acos atan
    sinh cosh tanh asinh acosh atanh ceil floor round isnan isinf isfinite erf erfc lgamma digamma
    sigmoid log_sigmoid softplus logical_not conj real imag angle stop_gradient
    to_float to_complex64 to_complex128 to_bfloat16 exp2 log2 log10 cbrt trunc sinc nan_to_num
    erfinv erfcx ndtr log_ndtr ndtri logit log1mexp entr i0e i1e
    relu relu6 leaky_relu elu selu celu silu mish softsign hardsigmoid hardswish
    matrix_transpose matrix_diag matrix_diag_part
"""
BINARY = """
    add subtract multiply divide pow maximum minimum remainder floor_divide safe_div div_no_nan
    equal not_equal less less_equal greater greater_equal logical_and logical_or
    atan2 hypot copysign logaddexp squared_difference xlogy xlog1py matmul
"""
SEGMENTS = ("sum", "mean", "prod", "max", "min")
UNSORTED = (*SEGMENTS, "sqrt_n", "softmax", "logsumexp")

# Each function's parameters must begin those of the ops that it is listed for.
PROMISED = {
    UNARY: lambda x: ...,
    BINARY: lambda x1, x2: ...,
    "step": lambda x, alpha=0.0: ...,
    "clip": lambda x, min=-math.inf, max=math.inf: ...,
    "where": lambda condition, x1, x2: ...,
    "fma": lambda a, b, c: ...,
    "zeros_like ones_like": lambda x, dtype=None: ...,
    "normalize_moments": lambda counts, mean_ss, variance_ss, shift=0: ...,
    "complex": lambda real, imag: ...,
    "scale_gradient": lambda x, factor: ...,
    "cast": lambda x, dtype: ...,
    "lerp": lambda start, end, weight: ...,
    "add_n": lambda arrays: ...,
    "polygamma": lambda x, n: ...,
    "betaln swiglu geglu": lambda a, b: ...,
    "gelu": lambda x, approximate=False: ...,
    "huber_loss": lambda prediction, target, delta=1.0: ...,
    "sigmoid_cross_entropy": lambda logits, labels: ...,
    "poisson_nll": lambda log_rate, counts: ...,
    "gaussian_nll": lambda mean, target, variance: ...,
    "sum mean prod max min logsumexp vector_norm argmax argmin all any": (
        lambda x, axis=None, keepdims=False: ...
    ),
    "var std": lambda x, axis=None, keepdims=False, correction=0: ...,
    "softmax log_softmax l2_normalize": lambda x, axis=-1: ...,
    "cumsum cumprod logcumsumexp": lambda x, axis=-1, reverse=False, exclusive=False: ...,
    "linear_scan": lambda a, b, axis=-1, reverse=False: ...,
    "take_along_axis": lambda x, indices, axis=-1: ...,
    "layer_norm": lambda x, weight=1, bias=0, axis=-1, eps=1e-5: ...,
    "rms_norm": lambda x, weight=1, axis=-1, eps=1e-6: ...,
    "moments zero_out": lambda x, axis=None: ...,
    "softmax_cross_entropy sparse_softmax_cross_entropy": lambda logits, labels, axis=-1: ...,
    "cosine_similarity": lambda x1, x2, axis=-1, eps=1e-8: ...,
    "num_present": lambda losses, weights, axis=None: ...,
    " ".join(f"unsorted_segment_{name}" for name in UNSORTED): (
        lambda data, segment_ids, num_segments: ...
    ),
    " ".join(f"segment_{name}" for name in SEGMENTS): (
        lambda data, segment_ids, num_segments=None: ...
    ),
    "sparse_segment_sum sparse_segment_mean sparse_segment_sqrt_n": (
        lambda data, indices, segment_ids, num_segments=None: ...
    ),
    "gather": lambda data, indices, fill=None: ...,
    "sparse_to_dense": lambda indices, values, shape, default=0: ...,
    "sparse_row_envelope": lambda row_indices, col_indices, num_rows: ...,
    "fft ifft rfft irfft": lambda x, n=None, axis=-1: ...,
    "rfft2 irfft2 rfftn irfftn": lambda x, s=None: ...,
    "eigh": lambda a: ...,
    "matrix_set_diag": lambda x, diagonal: ...,
    "matrix_band_part": lambda x, num_lower, num_upper: ...,
    "reshape broadcast_to": lambda x, shape: ...,
    "expand_dims": lambda x, axis=0: ...,
    "concat": lambda arrays, axis=0: ...,
    "split": lambda x, indices_or_sections, axis=0: ...,
    "resize_axis": lambda x, n, axis=-1: ...,
}
TAKE_COMPLEX = """
    negative abs sign square reciprocal sqrt rsqrt exp expm1 log log1p sin cos tan asin acos atan
    sinh cosh tanh asinh acosh atanh isnan isinf isfinite sigmoid add subtract multiply divide pow
    div_no_nan equal not_equal where zeros_like ones_like conj real imag angle stop_gradient
    scale_gradient cast to_complex64 to_complex128 sum mean prod vector_norm cumsum take_along_axis
    unsorted_segment_sum unsorted_segment_mean unsorted_segment_sqrt_n unsorted_segment_prod
    segment_sum segment_mean segment_prod gather sparse_to_dense fft ifft irfft irfft2 irfftn eigh
    matmul matrix_transpose matrix_diag matrix_diag_part matrix_set_diag matrix_band_part
    reshape expand_dims broadcast_to concat split resize_axis
"""
SIGNATURES = {name: model for names, model in PROMISED.items() for name in names.split()}


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(each.name, each.kind, each.default) for each in found]


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    op, promised = getattr(ops, name), parameters(SIGNATURES[name])
    assert name in ops.__all__
    for method in (op, op.vjp):
        found = parameters(method)
        assert found[: len(promised)] == promised
        assert all(default is not inspect.Parameter.empty for *_, default in found[len(promised) :])


def test_ops_that_take_complex_numbers():
    names = TAKE_COMPLEX.split()
    assert [name for name in names if "complex" not in getattr(ops, name).signature.families] == []
