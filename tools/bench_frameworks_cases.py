"""The ops that `bench_frameworks` times, their arguments, and JAX's own versions of them."""

from functools import partial
from typing import Any

import numpy as np

_SEGMENT_OPS = [f"unsorted_segment_{name}" for name in ("sum", "mean", "max", "softmax")]
SMALL = [
    *("tanh", "multiply", "swiglu", "sum", "rms_norm", "sparse_softmax_cross_entropy", "gather"),
    *("segment_sum", *_SEGMENT_OPS, "matmul", "rfft", "eigh"),
]
LARGE = {
    "swiglu": (4096, 1024),
    "rms_norm": (4096, 1024),
    "sparse_softmax_cross_entropy": (1024, 4096),
    "unsorted_segment_mean": (65536, 64),
}


def arguments_of(name: str, rows: int, width: int) -> list[Any]:
    random = np.random.default_rng(0)
    x, other = random.standard_normal((2, rows, width), np.float32)
    if "segment" in name:
        count = max(3, rows // 10)
        ids = random.integers(count, size=rows)
        return [x, ids if name in _SEGMENT_OPS else np.sort(ids), count]
    second = {
        "multiply": 2.0,
        "swiglu": other,
        "matmul": other,
        "rms_norm": other[0],
        "gather": random.integers(rows, size=rows),
        "sparse_softmax_cross_entropy": random.integers(width, size=rows),
    }
    return [x, second[name]] if name in second else [x]


def jax_natives() -> dict[str, Any]:
    import jax
    import jax.numpy as jnp
    from bench.on_jax import FUNCTIONS
    from jax.ops import segment_max, segment_sum

    def segment_softmax(data: Any, ids: Any, count: int) -> Any:
        weights = jnp.exp(data - segment_max(jax.lax.stop_gradient(data), ids, count)[ids])
        return weights / segment_sum(weights, ids, count)[ids]

    return {
        **FUNCTIONS,
        **{
            name: partial(FUNCTIONS[name], axis=1)
            for name in ("rms_norm", "sparse_softmax_cross_entropy")
        },
        "matmul": jnp.matmul,
        "segment_sum": segment_sum,
        "unsorted_segment_softmax": segment_softmax,
        "rfft": jnp.fft.rfft,
        "eigh": jnp.linalg.eigh,
    }
