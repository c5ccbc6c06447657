"""Runs a fused op's kernels, and holds its derivative as kernels over saved arrays."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from opsmith import arrays, dtypes, tape
from opsmith.arrays import Backend, Call
from opsmith.op import Values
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
    scalars = [
        (place, site.spec(name).dtype if arrays.is_python_scalar(value) else None)
        for place, (name, value) in enumerate(given.items())
        if arrays.is_python_scalar(value) or isinstance(value, np.generic)
    ]

    def as_arrays(operands: Values) -> list[Any]:
        converted = list(operands)
        for place, dtype in scalars:
            converted[place] = backend.adopt(converted[place], dtype)
        return converted

    examples = as_arrays(list(given.values()))
    stored = [None if array is None else backend.spec(array).dtype for array in examples]
    job = site.job(program, dict(zip(given, stored, strict=True)), results)
    for observer in OBSERVERS:
        observer(job, examples)
    launch = backend.prepare(job, examples, first_only)
    bounds = site.bounds() if program[:1] == site.kernels.forward[:1] else []
    delivers = any(name and not site.spec(name).shape for name in results)
    if not (scalars or bounds or delivers):
        return launch

    def run(*operands: Any) -> Any:
        converted = as_arrays(operands)
        for bound in bounds:
            if error := site.index_error(bound, *backend.index_range(converted[bound.place])):
                raise error
        made = launch(*converted)
        if not delivers:
            return made
        return backend.deliver(made) if first_only else tuple(map(backend.deliver, made))

    return run


class Derivative:
    """The backward and tangent kernels of one site, for one choice of inputs."""

    def __init__(self, backend: Backend, site: Site, wanted: Sequence[bool]) -> None:
        self.backend, self.site, self.wanted = backend, site, wanted
        self.saved = site.saved_for(wanted)

    @cached_property
    def pull(self) -> Call:
        """From the saved arrays and the cotangents, the gradients."""
        return self.backend.memoised(
            self.prepare_pull, len(self.saved) + len(self.site.output_specs)
        )

    @cached_property
    def push(self) -> Call:
        """From the saved arrays and the inputs' tangents, the outputs'."""
        return self.backend.memoised(self._prepare_push, len(self.saved) + len(self.wanted))

    def prepare_pull(self, *operands: Any) -> Call:
        site = self.site
        names = [*self.saved, *(f"{name}.grad" for name in site.signature.output_names)]
        inexact = any(dtypes.is_inexact(spec.dtype) for spec in site.output_specs)
        if not (inexact and any(self.wanted)):
            return lambda *_: (None,) * len(self.wanted)
        given = dict(zip(names, operands, strict=True))
        return run_job(
            self.backend, site, site.kernels.backward, given, site.gradient_names(self.wanted)
        )

    def _prepare_push(self, *operands: Any) -> Call:
        site = self.site
        names = [*self.saved, *(f"{name}.dot" for name in site.signature.input_names)]
        given = dict(zip(names, operands, strict=True))
        return run_job(self.backend, site, site.kernels.tangent, given, site.tangent_names())


class SavedLinear:
    """See `opsmith.op.Linear`."""

    __slots__ = ("derivative", "saved")

    def __init__(self, derivative: Derivative, saved: Values) -> None:
        self.derivative, self.saved = derivative, saved

    def pull(self, cotangents: Values) -> tuple[Any, ...]:
        if tape.is_traced(cotangents):
            return tape.apply_linear(tape.Transposed(self), cotangents)
        return self._run(self.derivative.pull, cotangents)

    def push(self, tangents: Values) -> tuple[Any, ...]:
        if tape.is_traced(tangents):
            return tape.apply_linear(self, tangents)
        return self._run(self.derivative.push, tangents)

    def _run(self, kernel: Call, values: Values) -> tuple[Any, ...]:
        name, backend = self.derivative.site.signature.name, self.derivative.backend
        results: tuple[Any, ...] = kernel(*self.saved, *arrays.adopt_all(name, backend, values))
        return results

    def replace_saved(self, replace: Call) -> None:
        self.saved = [replace(value) for value in self.saved]
