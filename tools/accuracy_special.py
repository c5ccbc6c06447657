"""Measures special functions, activations and losses against mpmath, beside SciPy, PyTorch and JAX.

Prints the tables of docs/accuracy-special.md.
"""

import argparse
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from accuracy import _words, ulp_errors
from accuracy_cases import REAL, Array, Case
from accuracy_samples import sample_inputs
from scipy import special
from special_cases import SPECIALS, Special

from opsmith import ops


class Results(NamedTuple):
    value: Array
    gradients: Sequence[Array]  # Empty for a library without them.


Library = Callable[[Case, Sequence[Array]], Results | None]


class Trial:
    """Seeded inputs for one case and dtype, with their exact results."""

    def __init__(self, entry: Special, dtype: str, count: int, seed: int = 0) -> None:
        case = entry.case
        rng = np.random.default_rng([seed, zlib.crc32(entry.label.encode())])
        self.entry, self.inputs = entry, sample_inputs(case, rng, dtype, count)
        points = list(zip(*self.inputs, strict=True))
        self.value, *self.slopes = (
            np.transpose([_words(exact, point) for point in points])
            for exact in (case.value, *case.slopes)
        )

    def worst_errors(self, library: Library) -> list[float]:
        """Of the value and then of the gradients, for as many as the library has."""
        with np.errstate(all="ignore"):
            results = library(self.entry.case, self.inputs)
        if results is None:
            return []
        # JAX flushes subnormal inputs to zero, which would hide every other error in its column.
        subnormal = np.abs(self.inputs[0]) < np.finfo(self.inputs[0].dtype).tiny
        counted = ~subnormal | (library is not with_jax)

        def worst(found: Array, exact: Array, floor: Any) -> float:
            return float(ulp_errors(found, exact[0], exact[1], floor)[counted].max())

        value = worst(results.value, self.value, self.entry.floor(*self.inputs))
        pairs = zip(results.gradients, self.slopes, strict=False)
        slopes = [worst(*pair, self.entry.slope_floor(*self.inputs)) for pair in pairs]
        return [value, max(slopes)] if slopes else [value]


def with_opsmith(case: Case, inputs: Sequence[Array]) -> Results:
    value, pullback = getattr(ops, case.op).vjp(*inputs, **case.attrs)
    return Results(value, pullback(np.ones_like(value)))


def with_scipy(case: Case, inputs: Sequence[Array]) -> Results | None:
    if case.op == "polygamma":
        return Results(special.polygamma(case.attrs["n"], *inputs).astype(inputs[0].dtype), ())
    function = getattr(special, case.op, None)
    return Results(function(*inputs), ()) if function else None


def with_torch(case: Case, inputs: Sequence[Array]) -> Results | None:
    import torch
    from torch_equivalents import equivalent

    function = equivalent(case.op)
    if function is None:
        return None
    tensors = [torch.tensor(array, requires_grad=True) for array in inputs]
    value = function(*tensors, **case.attrs)
    gradients = torch.autograd.grad(value, tensors, torch.ones_like(value))
    return Results(value.detach().numpy(), [gradient.numpy() for gradient in gradients])


def with_jax(case: Case, inputs: Sequence[Array]) -> Results | None:
    import jax
    import jax.scipy.special

    jax.config.update("jax_enable_x64", True)  # type: ignore[no-untyped-call]
    functions: dict[str, Any] = {
        **vars(jax.scipy.special),
        **vars(jax.nn),
        "gelu": partial(jax.nn.gelu, approximate=False),
        "polygamma": lambda x, n: jax.scipy.special.polygamma(n, x),
        "softsign": jax.nn.soft_sign,
        "hardsigmoid": jax.nn.hard_sigmoid,
        "hardswish": jax.nn.hard_swish,
    }
    if case.op not in functions:
        return None
    value, pullback = jax.vjp(jax.jit(partial(functions[case.op], **case.attrs)), *inputs)
    gradients = pullback(jax.numpy.ones_like(value))
    return Results(np.asarray(value), [np.asarray(gradient) for gradient in gradients])


LIBRARIES: dict[str, Library] = {
    "Opsmith": with_opsmith,
    "SciPy": with_scipy,
    "PyTorch": with_torch,
    "JAX": with_jax,
}


def _cell(errors: Sequence[float]) -> str:
    return " / ".join(
        f"{error:.1f}" if error < 100 else f"{error:.0f}" if error < 1e5 else ">1e5"
        for error in errors
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="the ops to measure (default: all)")
    parser.add_argument("--samples", type=int, default=3000, help="per op and dtype")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    entries = [entry for entry in SPECIALS if entry.case.op in options.ops or not options.ops]
    if unknown := set(options.ops) - {entry.case.op for entry in entries}:
        parser.error(f"no accuracy case for {', '.join(sorted(unknown))}")

    for dtype in REAL:
        print(f"\n| {dtype} | {' | '.join(LIBRARIES)} |\n|{' --- |' * (len(LIBRARIES) + 1)}")
        for entry in entries:
            trial = Trial(entry, dtype, options.samples, options.seed)
            cells = [_cell(trial.worst_errors(library)) for library in LIBRARIES.values()]
            print(f"| `{entry.label}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
