"""Runs a case on seeded inputs, or on every float32, and finds the worst errors."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from accuracy_sweep.case import COMPLEX_LIMIT, Array, Case, Floor
from accuracy_sweep.errors import Words, complex_errors, exactly, ulp_errors
from accuracy_sweep.libraries import Library, with_jax, with_opsmith
from accuracy_sweep.samples import sample_inputs
from opsmith import ops

_CHUNK = 1 << 13


class Worst(NamedTuple):
    error: float  # In ULP, or for complex inputs in epsilons.
    limit: float
    inputs: tuple[Any, ...]

    @property
    def passes(self) -> bool:
        return self.error <= self.limit


class Trial:
    """Seeded inputs for one case and dtype, with their exact results."""

    def __init__(self, case: Case, dtype: str, count: int, seed: int = 0) -> None:
        rng = np.random.default_rng([seed, zlib.crc32(case.label.encode())])
        self.case, self.inputs = case, sample_inputs(case, rng, dtype, count)
        self.is_complex = np.dtype(dtype).kind == "c"
        self.value, *self.slopes = (exactly(f, self.inputs) for f in (case.value, *case.slopes))

    def worst(self, library: Library = with_opsmith) -> list[Worst]:
        """Of the value and then of the gradients, for as many of the two as the library has."""
        case = self.case
        with np.errstate(all="ignore"):
            found = library(case, self.inputs)
        if not found:
            return []
        real_terms = None
        if self.is_complex and case.real_terms:
            real_terms = exactly(case.real_terms, self.inputs).head
        errors = [self._errors(found[0], self.value, case.floor, real_terms)]
        if slopes := list(zip(found[1:], self.slopes, strict=False)):
            each = [self._errors(np.conj(y), exact, case.slope_floor) for y, exact in slopes]
            errors.append(np.max(each, axis=0))
        if library is with_jax:  # It flushes subnormal inputs, which would hide every other error.
            sizes = np.abs(self.inputs)
            flushed = ((sizes > 0) & (sizes < np.finfo(sizes.dtype).tiny)).any(axis=0)
            errors = [np.where(flushed, 0.0, row) for row in errors]
        limits = (COMPLEX_LIMIT, COMPLEX_LIMIT) if self.is_complex else case.limits
        return [
            Worst(float(row.max()), limit, tuple(x[row.argmax()].item() for x in self.inputs))
            for row, limit in zip(errors, limits, strict=False)
        ]

    def _errors(
        self, found: Array, exact: Words, floor: Floor, real_terms: Array | None = None
    ) -> Array:
        if self.is_complex:
            return complex_errors(found, exact, real_terms)
        return ulp_errors(found, exact, floor(*self.inputs))


def worst_of_every_float32(case: Case, in_float64: Callable[[Array], Array]) -> Worst:
    op, worst = getattr(ops, case.op), Worst(0.0, case.limits[0], ())
    offsets = np.arange(_CHUNK, dtype=np.uint32)
    for start in range(0, 1 << 32, _CHUNK):
        x = (offsets + start).view(np.float32)
        if not case.domain[0] <= x[0] <= case.domain[1]:
            continue
        found = op(x, **case.attrs)
        with np.errstate(all="ignore"):
            exact = in_float64(x.astype(np.float64))
            if worst.error >= 0.5 and (found == exact.astype(np.float32)).all():
                continue
        errors = ulp_errors(found, Words(exact), case.floor(x))
        if errors.max() > worst.error:
            worst = Worst(float(errors.max()), worst.limit, (x[errors.argmax()].item(),))
    return worst
