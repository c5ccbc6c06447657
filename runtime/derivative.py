"""An op's derivative on arrays that hold data: what was saved, and the kernels that read it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from opsmith import arrays, dtypes, tape
from opsmith.arrays import Backend, Call
from opsmith.launch import run_job
from opsmith.op import Transposed, Values
from opsmith.recording import recording_of
from opsmith.signature import ArraySpec
from opsmith.site import Site
from opsmith.undisturbed import cached_property


class PlannedDerivative(ABC):
    """For one layout of an op's arguments, and one choice of inputs."""

    name: str
    backend: Backend
    wanted: Sequence[bool]
    saved: Sequence[Any]  # An entry for each saved array.
    output_specs: tuple[ArraySpec, ...]

    @cached_property
    def pull(self) -> Call:
        """From the saved arrays and the cotangents, the gradients."""
        return self.backend.memoised(self.prepare_pull, len(self.saved) + len(self.output_specs))

    @cached_property
    def push(self) -> Call:
        """From the saved arrays and the inputs' tangents, the outputs'."""
        return self.backend.memoised(self.prepare_push, len(self.saved) + len(self.wanted))

    @abstractmethod
    def prepare_pull(self, *operands: Any) -> Call: ...

    @abstractmethod
    def prepare_push(self, *operands: Any) -> Call: ...

    def prepare_own_pull(self, *operands: Any) -> Call:
        """For gradients that share no memory with each other or with the operands."""
        return self.prepare_pull(*operands)


class Derivative(PlannedDerivative):
    """A fused op's backward and tangent kernels. `saved` holds names."""

    def __init__(
        self, backend: Backend, site: Site, wanted: Sequence[bool], slopes: list[str] | None = None
    ) -> None:
        self.backend, self.site, self.wanted = backend, site, wanted
        self.name, self.output_specs = site.signature.name, site.output_specs
        self.saved = site.saved_for(wanted) if slopes is None else slopes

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

    def prepare_push(self, *operands: Any) -> Call:
        site = self.site
        names = [*self.saved, *(f"{name}.dot" for name in site.signature.input_names)]
        given = dict(zip(names, operands, strict=True))
        return run_job(self.backend, site, site.kernels.tangent, given, site.tangent_names())


class SavedLinear:
    """See `opsmith.op.Linear`."""

    __slots__ = ("derivative", "saved")

    def __init__(self, derivative: PlannedDerivative, saved: Values) -> None:
        self.derivative, self.saved = derivative, saved

    def pull(self, cotangents: Values) -> tuple[Any, ...]:
        if tape.is_traced(cotangents):
            return tape.apply_linear(Transposed(self), cotangents)
        return self._run(self.derivative.pull, cotangents)

    def push(self, tangents: Values) -> tuple[Any, ...]:
        if tape.is_traced(tangents):
            return tape.apply_linear(self, tangents)
        return self._run(self.derivative.push, tangents)

    def _run(self, kernel: Call, values: Values) -> tuple[Any, ...]:
        name, backend = self.derivative.name, self.derivative.backend
        if recording := recording_of([*self.saved, *values]):
            return recording.call(kernel, [*self.saved, *recording.adopt(name, values)])
        results: tuple[Any, ...] = kernel(*self.saved, *arrays.adopt_all(name, backend, values))
        return results

    def replace_saved(self, replace: Call) -> None:
        self.saved = [replace(value) for value in self.saved]
