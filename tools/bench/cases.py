"""What is timed. Every engine gets the same arrays, from the same seed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

# None is a power of two or a multiple of a vector's length.
SIZES = {"1e3": 1_003, "3e5": 301_207, "1e7": 10_123_457}

Arguments = tuple[list[Any], dict[str, Any]]


class Draw:
    def __init__(self, dtype: str, size: int) -> None:
        self.dtype = np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
        self.size, self.random = size, np.random.default_rng(0)

    def signed(self, *shape: int) -> Any:
        values = self.random.standard_normal(shape or self.size, np.float32) * 2
        if self.dtype.kind == "c":
            values = values + 1j * self.random.standard_normal(values.shape, np.float32)
        return values.astype(self.dtype)

    def positive(self, *shape: int) -> Any:
        return (0.8 + 3 * self.random.random(shape or self.size, np.float32)).astype(self.dtype)

    def ids(self, limit: int, count: int) -> Any:
        return self.random.integers(0, limit, count)

    def rows(self, length: int) -> tuple[int, int]:
        """About `size` elements, in at least four rows of up to `length`."""
        length = min(length, self.size // 3)
        return self.size // length, length


@dataclass(frozen=True)
class Case:
    family: str
    op: str
    arguments: Callable[[Draw], Arguments]
    note: str = ""
    dtype: str = "float32"

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.op, self.note, self.dtype * (self.dtype != "float32"))))


def signed(count: int = 1) -> Callable[[Draw], Arguments]:
    return lambda draw: ([draw.signed() for _ in range(count)], {})


def positive(draw: Draw) -> Arguments:
    return [draw.positive()], {}


def positive_and_signed(draw: Draw) -> Arguments:
    return [draw.positive(), draw.signed()], {}


def by_row(draw: Draw) -> Arguments:
    shape = draw.rows(min(770, int(draw.size**0.5)))
    return [draw.signed(*shape), draw.positive(shape[1])], {}


def by_column(draw: Draw) -> Arguments:
    shape = draw.rows(min(770, int(draw.size**0.5)))
    return [draw.signed(*shape), draw.positive(shape[0], 1)], {}


def every_other(draw: Draw) -> Arguments:
    return [draw.signed(2 * draw.size)[::2]], {}


def transposed(draw: Draw) -> Arguments:
    rows, columns = draw.rows(int(draw.size**0.5))
    return [draw.signed(rows, columns), draw.signed(columns, rows).T], {}


def masked(draw: Draw) -> Arguments:
    return [draw.signed() > 0, draw.signed(), draw.signed()], {}


def along(length: int, axis: int = -1, extras: str = "") -> Callable[[Draw], Arguments]:
    def arguments(draw: Draw) -> Arguments:
        rows, count = draw.rows(length)
        shape = (count, rows) if axis == 0 else (rows, count)
        makers = {
            "w": lambda: draw.signed(count),
            "i": lambda: draw.ids(count, rows),
            "p": lambda: draw.positive(*shape),
        }
        return [draw.signed(*shape), *(makers[extra]() for extra in extras)], {"axis": axis}

    return arguments


def segments(width: int, rows_each: int, ids: str = "random") -> Callable[[Draw], Arguments]:
    def arguments(draw: Draw) -> Arguments:
        rows = draw.size // width
        count = max(2, rows // rows_each)
        labels = draw.ids(count, rows)
        if ids == "skewed":
            labels = (count * draw.random.random(rows) ** 6).astype(np.int64)
        data = draw.signed(rows, width) if width > 1 else draw.signed(rows)
        return [data, np.sort(labels) if ids == "sorted" else labels], {"num_segments": count}

    return arguments


def lookups(draw: Draw) -> Arguments:
    rows = draw.size // 48
    return [draw.signed(rows // 4, 48), draw.ids(rows // 4, rows)], {}


def edges(draw: Draw) -> Arguments:
    count = draw.size // 64
    nodes = max(2, count // 12)
    arrays = [draw.signed(nodes, 64), draw.signed(count), draw.ids(nodes, count)]
    return [*arrays, draw.ids(nodes, count)], {"num_segments": nodes}


CASES = [
    *(Case("core", op, signed()) for op in ("exp", "tanh", "sigmoid", "sin", "erf")),
    *(Case("core", op, positive) for op in ("log", "sqrt", "lgamma")),
    *(Case("core", op, signed(2)) for op in ("multiply", "maximum")),
    Case("core", "pow", positive_and_signed),
    Case("core", "where", masked),
    Case("core", "add", by_row, "row"),
    Case("core", "divide", by_row, "row"),
    Case("core", "tanh", every_other, "strided"),
    Case("core", "multiply", transposed, "transposed"),
    Case("core", "exp", signed(), dtype="float64"),
    Case("core", "softplus", signed(), dtype="float64"),
    Case("core", "divide", by_column, "column", "float64"),
    Case("core", "multiply", signed(2), dtype="complex64"),
    Case("core", "exp", signed(), dtype="complex64"),
    *(Case("more", op, signed()) for op in ("relu", "gelu", "log_ndtr")),
    *(Case("more", op, signed(2)) for op in ("swiglu", "huber_loss", "sigmoid_cross_entropy")),
    Case("more", "swiglu", signed(2), dtype="bfloat16"),
    Case("own", "smooth_clip", signed()),
    Case("own", "lennard_jones", positive_and_signed, dtype="float64"),
    Case("own", "snake", by_row, "row"),
    Case("own", "focal_loss", along(100, extras="i"), "100"),
    Case("axis", "softmax", along(8), "8"),
    Case("axis", "softmax", along(1000), "1000"),
    Case("axis", "softmax", along(100_000), "100000"),
    Case("axis", "softmax", along(1000, 0), "1000 first"),
    Case("axis", "layer_norm", along(8, extras="ww"), "8"),
    Case("axis", "layer_norm", along(768, extras="ww"), "768"),
    Case("axis", "rms_norm", along(4096, extras="w"), "4096"),
    Case("axis", "rms_norm", along(768, extras="w"), "768", "bfloat16"),
    Case("axis", "logsumexp", along(100), "100"),
    Case("axis", "logsumexp", along(100_000, 0), "100000 first"),
    Case("axis", "log_softmax", along(2500), "2500", "bfloat16"),
    Case("axis", "softmax_cross_entropy", along(100, extras="p"), "100"),
    Case("axis", "sparse_softmax_cross_entropy", along(32_000, extras="i"), "32000"),
    Case("axis", "var", along(300, 0), "300 first"),
    Case("axis", "l2_normalize", along(200), "200"),
    Case("axis", "sum", along(1000), "1000"),
    Case("axis", "cumsum", along(1000), "1000"),
    Case("segment", "unsorted_segment_sum", segments(1, 500), "narrow few"),
    Case("segment", "unsorted_segment_sum", segments(64, 4), "wide many"),
    Case("segment", "unsorted_segment_mean", segments(32, 20, "skewed"), "skewed"),
    Case("segment", "unsorted_segment_max", segments(16, 20)),
    Case("segment", "segment_sum", segments(32, 10, "sorted")),
    Case("segment", "gather", lookups),
    Case("segment", "neighbour_sum", edges),
    # Nothing has been tuned on these. Replace any that is.
    Case("untuned", "hypot", signed(2)),
    Case("untuned", "logaddexp", by_row, "row", "float64"),
    Case("untuned", "morse", positive_and_signed),
    Case("untuned", "entropy", along(37), "37"),
    Case("untuned", "kurtosis", along(200), "200"),
    Case("untuned", "logcumsumexp", along(2500), "2500"),
    Case("untuned", "max", along(50, 0), "50 first"),
    Case("untuned", "unsorted_segment_mean", segments(10, 7), "", "float64"),
]
