"""What is measured: an op, its exact value and slopes, its inputs and its limits."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Exact = Callable[..., Any]
Sampler = Callable[[np.random.Generator, str, int], Sequence[Array]]
# From the inputs, a size in whose ULP the errors of smaller real results are counted.
Floor = Callable[..., Array | float]

REAL = ("float32", "float64")
REAL_AND_COMPLEX = (*REAL, "complex64", "complex128")
COMPLEX_LIMIT = 8


def everywhere(floor: float) -> Floor:
    return lambda *inputs: floor


def between(low: float, high: float, floor: float) -> Floor:
    return lambda x, *others: np.where((x > low) & (x < high), floor, 0.0)


@dataclass(frozen=True)
class Case:
    """`value` and `slopes`, the derivative to each input, take and return mpmath numbers."""

    op: str
    value: Exact
    slopes: Sequence[Exact]
    dtypes: Sequence[str] = REAL
    limits: tuple[float, float] = (3, 8)  # In ULP, for the real value and its gradients.
    attrs: Mapping[str, Any] = field(default_factory=dict)
    # The open interval of real inputs, and the points in it that samples crowd around.
    domain: tuple[float, float] = (-math.inf, math.inf)
    landmarks: Sequence[float] = (1.0,)
    # In place of the usual samples: one array an input.
    sampler: Sampler | None = None
    floor: Floor = field(default=everywhere(0))
    slope_floor: Floor = field(default=everywhere(0))
    # If each part of a complex value must be accurate: the size of what cancels in the real part.
    real_terms: Exact | None = None
    # The value on float64 arrays, for checking every float32.
    in_float64: Callable[[Array], Array] | None = None

    @property
    def label(self) -> str:
        attrs = ", ".join(f"{name}={value}" for name, value in self.attrs.items())
        return f"{self.op}({attrs})" if attrs else self.op
