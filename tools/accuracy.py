"""Measures the error of the standard ops' values and gradients against mpmath.

Prints a Markdown table, and exits with status 1 if an op is past its limit.
"""

import argparse
import math
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import mpmath as mp
import numpy as np
from accuracy_cases import COMPLEX_LIMIT, REAL_AND_COMPLEX, Array, Case, Exact, all_cases
from accuracy_samples import sample_inputs

from opsmith import ops

_EXPONENT_BITS = np.uint64(0x7FF << 52)
_CHUNK = 1 << 13


@dataclass(frozen=True)
class Worst:
    """The largest error seen: in ULP, or for complex inputs in epsilons."""

    error: float
    limit: float
    inputs: tuple[Any, ...]

    @property
    def passes(self) -> bool:
        return self.error <= self.limit


def measure(case: Case, dtype: str, count: int, seed: int = 0) -> tuple[Worst, Worst]:
    """The worst value and the worst gradient among `count` samples."""
    rng = np.random.default_rng([seed, zlib.crc32(case.op.encode())])
    inputs = sample_inputs(case, rng, dtype, count)
    op = getattr(ops, case.op)
    value = op(*inputs, **case.attrs)
    gradients = op.vjp(*inputs, **case.attrs)[1](np.ones_like(value))
    points = list(zip(*inputs, strict=True))

    def worst(
        found: Array, exact: Exact, limit: float, floor: float, real_terms: Exact | None = None
    ) -> Worst:
        if np.dtype(dtype).kind == "c":
            limit = COMPLEX_LIMIT
            pairs = zip(found, points, strict=True)
            errors = np.array([_complex_error(y, exact, real_terms, at) for y, at in pairs])
        else:
            head, tail = np.transpose([_words(exact, at) for at in points])
            errors = ulp_errors(found, head, tail, floor)
        return Worst(float(errors.max()), limit, points[errors.argmax()])

    slopes = [
        worst(np.conj(gradient), slope, case.slope_limit, case.slope_floor)
        for gradient, slope in zip(gradients, case.slopes, strict=True)
    ]
    return (
        worst(value, case.value, case.limit, case.floor, case.real_terms),
        max(slopes, key=lambda slope: slope.error),
    )


def measure_every_float32(case: Case, reference: Callable[[Array], Array]) -> Worst:
    op, worst = getattr(ops, case.op), Worst(0.0, case.limit, ())
    offsets = np.arange(_CHUNK, dtype=np.uint32)
    for start in range(0, 1 << 32, _CHUNK):
        x = (offsets + start).view(np.float32)
        if not case.domain[0] <= x[0] <= case.domain[1]:
            continue
        found = op(x, **case.attrs)
        with np.errstate(all="ignore"):
            exact = reference(x.astype(np.float64))
            if worst.error >= 0.5 and (found == exact.astype(np.float32)).all():
                continue
        errors = ulp_errors(found, exact, 0.0, case.floor)
        if errors.max() > worst.error:
            worst = Worst(float(errors.max()), case.limit, (x[errors.argmax()],))
    return worst


def ulp_errors(found: Array, head: Array, tail: Array | float, floor: float = 0) -> Array:
    """The distance from `head + tail` in ULP. A subnormal result only has to be tiny too."""
    limits = np.finfo(found.dtype)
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


def _words(exact: Exact, point: Sequence[Any]) -> tuple[float, float]:
    with mp.workprec(160):
        result = mp.mpf(exact(*(mp.mpf(float(x)) for x in point)))
        head = float(result)
        return head, float(result - head) if math.isfinite(head) else 0.0


def _complex_error(
    found: Any, exact: Exact, real_terms: Exact | None, point: Sequence[Any]
) -> float:
    """In epsilons of the modulus, or of each part. Results out of range count as right."""
    limits = np.finfo(found.dtype)
    tiny, largest = float(limits.tiny), float(limits.max)
    # mpmath's complex functions lose as many bits as the input is far from 1.
    spread = max(abs(math.frexp(part)[1]) for z in point for part in (z.real, z.imag))
    with mp.workprec(120 + 2 * spread):
        arguments = [mp.mpc(complex(z)) for z in point]
        result = mp.mpc(exact(*arguments))
        if not tiny <= abs(result) <= largest:
            return 0.0
        if not np.isfinite(found):
            return math.inf
        miss = mp.mpc(complex(found)) - result
        errors = [abs(miss) / abs(result)]
        if real_terms:
            errors += [
                abs(miss.real) / max(abs(result.real), abs(real_terms(*arguments)), tiny),
                abs(miss.imag) / max(abs(result.imag), tiny),
            ]
        return float(max(errors)) / float(limits.eps)


def _sampled_row(case: Case, count: int, seed: int) -> Iterator[Sequence[Worst]]:
    for dtype in REAL_AND_COMPLEX:
        share = count // 10 if dtype.startswith("complex") else count
        yield measure(case, dtype, share, seed) if dtype in case.dtypes else ()


def _cell(results: Sequence[Worst]) -> str:
    return " / ".join(
        f"{math.ceil(result.error * 100) / 100:.2f}"
        if result.passes
        else f"**{result.error:.3g}** at {', '.join(repr(x.item()) for x in result.inputs)}"
        for result in results
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="the ops to measure (default: all)")
    parser.add_argument(
        "--samples", type=int, default=20_000, help="per real dtype; a complex one gets a tenth"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--exhaustive", action="store_true", help="the value at every float32")
    options = parser.parse_args()
    cases = [case for case in all_cases() if case.op in options.ops or not options.ops]
    if unknown := set(options.ops) - {case.op for case in cases}:
        parser.error(f"no accuracy case for {', '.join(sorted(unknown))}")

    columns = ["every float32"] if options.exhaustive else REAL_AND_COMPLEX
    print(f"| op | {' | '.join(columns)} |\n|{' --- |' * (len(columns) + 1)}")
    passes = True
    for case in cases:
        if not options.exhaustive:
            row = list(_sampled_row(case, options.samples, options.seed))
        elif case.in_float64:
            row = [[measure_every_float32(case, case.in_float64)]]
        else:
            continue
        print(f"| `{case.op}` | {' | '.join(map(_cell, row))} |", flush=True)
        passes &= all(result.passes for cell in row for result in cell)
    return 0 if passes else 1


if __name__ == "__main__":
    sys.exit(main())
