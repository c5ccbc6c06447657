"""What the accuracy sweep measures. Each module here lists its own `CASES`."""

import importlib
import math
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Exact = Callable[..., Any]
Sampler = Callable[[np.random.Generator, str, int], Sequence[Array]]

REAL = ("float32", "float64")
REAL_AND_COMPLEX = (*REAL, "complex64", "complex128")
COMPLEX_LIMIT = 8


@dataclass(frozen=True)
class Case:
    """An op, with its exact value and its derivative to each input as mpmath functions."""

    op: str
    value: Exact
    slopes: Sequence[Exact]
    dtypes: Sequence[str] = REAL
    limit: float = 3  # In ULP, for real values.
    slope_limit: float = 8
    attrs: Mapping[str, Any] = field(default_factory=dict)
    # The open interval of real inputs, and the points in it that samples crowd around.
    domain: tuple[float, float] = (-math.inf, math.inf)
    landmarks: Sequence[float] = (1.0,)
    # In place of the usual samples: one array an input.
    sampler: Sampler | None = None
    # Smaller real results have their error counted in ULP of this.
    floor: float = 0
    slope_floor: float = 0
    # If each part of a complex value must be accurate: the size of what cancels in the real part.
    real_terms: Exact | None = None
    # The value on float64 arrays, for checking every float32.
    in_float64: Callable[[Array], Array] | None = None


def all_cases() -> list[Case]:
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return [case for name in names for case in importlib.import_module(f".{name}", __name__).CASES]
