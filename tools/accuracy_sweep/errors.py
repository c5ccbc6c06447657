"""The distance of computed results from exact ones."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

from accuracy_sweep.case import Array, Exact

_EXPONENT_BITS = np.uint64(0x7FF << 52)


class Words(NamedTuple):
    """Exact results, each the sum of two doubles or of two complex doubles."""

    head: Array
    tail: Array | float = 0.0


def exactly(function: Exact, inputs: Sequence[Array]) -> Words:
    return Words(*np.transpose([_words(function, point) for point in zip(*inputs, strict=True)]))


def _words(function: Exact, point: Sequence[Any]) -> tuple[complex, complex]:
    kind: Any = complex if np.iscomplexobj(point[0]) else float
    # mpmath's complex functions lose as many bits as the input is far from 1.
    spread = max(abs(math.frexp(part)[1]) for z in point for part in (z.real, z.imag))
    with mp.workprec(120 + 2 * spread if kind is complex else 160):
        result = function(*(mp.mpmathify(kind(x)) for x in point))
        head = kind(result)
        return head, kind(result - head if np.isfinite(head) else 0)


def ulp_errors(found: Array, exact: Words, floor: Array | float = 0) -> Array:
    """In ULP of the exact result, or of `floor`. A subnormal result only has to be tiny too."""
    limits, (head, tail) = np.finfo(found.dtype), exact
    with np.errstate(all="ignore"):
        size = np.maximum(np.abs(head), floor)
        binade = (size.view(np.uint64) & _EXPONENT_BITS).view(np.float64)
        errors = np.abs(found - head - tail) / binade / float(limits.eps)
        if size.min() >= limits.tiny and errors.max() < math.inf:
            return np.asarray(errors)
        same = (found == head.astype(found.dtype)) | (np.isnan(found) & np.isnan(head))
        tiny = (size < limits.tiny) & (np.abs(found) < 2 * limits.tiny)
        errors[np.isnan(errors)] = math.inf
        return np.where(tiny | (same & ~np.isfinite(found)), 0.0, errors)


def complex_errors(found: Array, exact: Words, real_terms: Array | None = None) -> Array:
    """In epsilons of the modulus, and given `real_terms` of each part too.

    Results whose modulus is not a normal number count as right.
    """
    limits = np.finfo(found.dtype)
    with np.errstate(all="ignore"):
        miss, modulus = found - exact.head - exact.tail, np.abs(exact.head)
        errors = np.abs(miss) / modulus
        if real_terms is not None:
            real_size = np.maximum(np.abs(exact.head.real), np.abs(real_terms))
            for part, size in ((miss.real, real_size), (miss.imag, np.abs(exact.head.imag))):
                errors = np.maximum(errors, np.abs(part) / np.maximum(size, limits.tiny))
        errors = np.where(np.isfinite(found), errors / float(limits.eps), math.inf)
    return np.where((modulus >= limits.tiny) & (modulus <= limits.max), errors, 0.0)
