"""From a fused op's program and a call's operands, to the function that runs it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opsmith import arrays, dtypes
from opsmith.arrays import Backend, Call
from opsmith.program import Program
from opsmith.site import Site

# Each is told of a job, and its arrays, when it is planned: not on the calls that follow.
OBSERVERS: list[Call] = []


def run_job(
    backend: Backend,
    site: Site,
    program: Program,
    given: Mapping[str, Any],
    results: Sequence[str | None],
    first_only: bool = False,
) -> Call:
    """What runs `program` on arguments that look like `given`: arrays, scalars or None."""
    op, operands = site.signature.name, list(given.values())
    scalars = {
        place: site.spec(name).dtype if arrays.is_python_scalar(value) else None
        for place, (name, value) in enumerate(given.items())
        if arrays.is_python_scalar(value) or isinstance(value, np.generic)
    }
    # A direct call reads a Python number at full width, and its kernels round that just once.
    exact = all(map(_needs_no_rounding, scalars.values()))
    direct: Callable[..., Call] | None = getattr(backend, "prepare_direct", None) if exact else None
    if direct:
        scalars = {
            place: dtype and ("complex128" if type(operands[place]) is complex else "float64")
            for place, dtype in scalars.items()
        }
    examples = scalars_as_arrays(op, backend, scalars, operands)
    stored = [None if array is None else backend.spec(array).dtype for array in examples]
    job = site.job(program, dict(zip(given, stored, strict=True)), results)
    for observer in OBSERVERS:
        observer(job, examples)
    bounds = site.bounds() if program[:1] == site.kernels.forward[:1] else []

    def checked(*operands: Any) -> list[Any]:
        converted = scalars_as_arrays(op, backend, scalars, operands)
        for bound in bounds:
            if error := site.index_error(bound, *backend.index_range(converted[bound.place])):
                raise error
        return converted

    if direct:
        return direct(job, examples, list(map(type, operands)), bounds, checked, first_only)
    launch = backend.prepare(job, examples, first_only)
    if not (scalars or bounds or any(name and not site.spec(name).shape for name in results)):
        return launch

    def run(*operands: Any) -> Any:
        made = launch(*checked(*operands))
        return backend.deliver(made) if first_only else tuple(map(backend.deliver, made))

    return run


def _needs_no_rounding(dtype: str | None) -> bool:
    return dtype is None or (dtypes.is_inexact(dtype) and dtype not in dtypes.HALVES)


def scalars_as_arrays(
    op: str, backend: Backend, scalars: Mapping[int, str | None], operands: Sequence[Any]
) -> list[Any]:
    """`scalars` gives their places, and the dtype that each takes if it has none of its own."""
    converted = list(operands)
    for place, dtype in scalars.items():
        try:
            converted[place] = backend.adopt(converted[place], dtype)
        except OverflowError:
            raise ValueError(f"{op}: an integer is too large for {dtype}") from None
    return converted
