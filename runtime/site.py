"""A fused op at given shapes, dtypes and attrs: its results' specs, and its jobs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from opsmith import dtypes
from opsmith.dtypes import FAMILY
from opsmith.geometry import Placement, locate
from opsmith.job import Buffer, Job, bind_steps, needed
from opsmith.program import POSITION, Kernels, Program, owner
from opsmith.signature import ArraySpec, Signature
from opsmith.undisturbed import cached_property

# The dtype that an argument is stored in, or None where it is absent and counts as zero.
Given = Mapping[str, str | None]


# What formulas put in place of an index that they find invalid, for the range check to catch.
REJECTED = (1 << 63) - 1

SMALL_SLOPE_BYTES = 4 << 20
SHARED_INSTRUCTIONS = 14


class InvalidIndexError(IndexError, ValueError):
    pass


class Bound(NamedTuple):
    """What an index input must stay within."""

    place: int
    limit: int
    negative_drops: bool


class Site:
    def __init__(
        self,
        signature: Signature,
        kernels: Kernels,
        specs: Sequence[ArraySpec],
        computation: str,
        attrs: Sequence[Any],
        default_float: str = "float64",
    ) -> None:
        self.signature, self.kernels, self.input_specs = signature, kernels, tuple(specs)
        self.attrs = signature.name_attrs(attrs)
        self.geometry = locate(signature, [spec.shape for spec in specs], self.attrs)
        self.settings = kernels.settings(self.geometry.length, *attrs)
        if not dtypes.is_inexact(computation) and any(map(_is_fraction, self.settings.values())):
            computation = default_float
        self.computation = computation
        self._buffers = {name: self._setting(name, value) for name, value in self.settings.items()}
        self._buffers[POSITION] = Buffer(POSITION, "position", "int64", "int64", weak=True)
        self._buffers |= {buffer.name: buffer for buffer in self._inputs()}
        _, written = bind_steps(kernels.forward, self.geometry, computation, self._buffers, ())
        self._made = {name: buffer for name, buffer in written.items() if name not in self._buffers}
        for name in signature.output_names:
            placement, dtype = self.geometry.placements[name], written[name].dtype
            self._made[name] = replace(written[name], stored=dtype, weak=False, placement=placement)
        self.output_specs = tuple(map(self.spec, signature.output_names))
        self.kernels = kernels.for_outputs(self.output_specs)

    def _setting(self, name: str, value: Any) -> Buffer:
        if value is None or isinstance(value, bool | str | tuple):
            # None must do as a number in a branch that is not taken.
            return Buffer(name, "static", value=False if value is None else value)
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, bool):
            return Buffer(name, "constant", value=value)
        exact = not dtypes.is_inexact(self.computation)
        if exact or (isinstance(value, int) and abs(value) < 1 << 63):
            whole = int(min(max(value, -(1 << 63)), (1 << 64) - 1))
            dtype = "int64" if whole < 1 << 63 else "uint64"
            return Buffer(name, "constant", dtype, dtype, weak=True, value=whole)
        dtype = dtypes.real_of(self.computation)
        dtype = dtypes.complex_of(dtype) if isinstance(value, complex) else dtype
        return Buffer(name, "constant", dtype, dtypes.in_registers(dtype), weak=True, value=value)

    @cached_property
    def _compares_integers(self) -> bool:
        """int64 and uint64 promote to float64, which would round what is only being compared."""
        given = {spec.dtype for spec in self.input_specs}
        takes_integers = self.kernels.predicate and "int" in self.signature.families
        return takes_integers and "uint64" in given and {FAMILY[d] for d in given} == {"int"}

    def _inputs(self) -> list[Buffer]:
        buffers = []
        for entry, spec in zip(self.signature.inputs, self.input_specs, strict=True):
            dtype = {"bool": "bool", "index": spec.dtype, "number": self.computation}[entry.kind]
            if entry.kind == "number" and self._compares_integers:
                dtype = spec.dtype
            is_real = entry.stays_real and FAMILY[spec.dtype] != "complex"
            if is_real or (entry.families and "complex" not in entry.families):
                dtype = dtypes.real_of(dtype)
            placement, weak = self.geometry.placements[entry.name], entry.kind == "index"
            fill = self.attrs[entry.fill] if entry.fill else None
            buffers.append(
                Buffer(entry.name, "argument", dtype, spec.dtype, weak, placement, value=fill)
            )
        return buffers

    def _buffer(self, name: str) -> Buffer:
        base = self._made.get(owner(name)) or self._buffers[owner(name)]
        if name == base.name:
            return base
        summed = name.endswith(".grad") and owner(name) in self.signature.input_names
        reduce = "sum" if summed else base.reduce if name.endswith(".dot") else None
        return replace(base, name=name, reduce=reduce, value=None)

    def placement(self, name: str) -> Placement:
        placement = self._buffer(name).placement
        assert placement
        return placement

    def spec(self, name: str) -> ArraySpec:
        return ArraySpec(self.placement(name).shape, self._buffer(name).stored)

    def gradient_names(self, wanted: Sequence[bool]) -> list[str | None]:
        names = self.signature.input_names
        return [f"{name}.grad" if want else None for name, want in zip(names, wanted, strict=True)]

    def tangent_names(self) -> list[str | None]:
        outputs = zip(self.signature.output_names, self.output_specs, strict=True)
        return [f"{name}.dot" if dtypes.is_inexact(spec.dtype) else None for name, spec in outputs]

    def saved_for(self, wanted: Sequence[bool]) -> list[str]:
        """What the backward pass reads when only these gradients are wanted."""
        live = needed(self.kernels.backward, filter(None, self.gradient_names(wanted)))
        # A tangent is summed by index, even where the gradient is a constant that needs none.
        live.update(output.index for output in self.signature.outputs if output.index)
        return [name for name in self.kernels.saved if name in live]

    def slopes_for(self, wanted: Sequence[bool], own: bool) -> list[str] | None:
        """What to save in place of `saved_for`, where that spares costly work.

        Slopes cost no more than the copies that `own` asks for. In place of references they take
        memory, so they must be small and share much of the value's work.
        """
        pairs = zip(self.signature.input_names, wanted, strict=True)
        reads = (self.kernels.slopes.get(name, ()) for name, want in pairs if want)
        slopes = list(dict.fromkeys(name for names in reads for name in names))
        if not self.kernels.slopes or self._size_of(slopes) > self._size_of(self.saved_for(wanted)):
            return None
        if own:
            return slopes
        outputs = self.signature.output_names
        shared = self._cost(outputs) + self._cost(slopes) - self._cost([*outputs, *slopes])
        small = self._size_of(slopes) <= SMALL_SLOPE_BYTES
        return slopes if small and shared >= SHARED_INSTRUCTIONS else None

    def _cost(self, names: Sequence[str]) -> int:
        forward = self.kernels.forward
        steps, _ = bind_steps(forward, self.geometry, self.computation, self._buffers, names)
        return sum(step.cost for step in steps)

    def _size_of(self, names: Sequence[str]) -> int:
        specs = map(self.spec, names)
        return sum(math.prod(shape) * dtypes.itemsize(dtype) for shape, dtype in specs)

    def fills_space(self, name: str) -> bool:
        """Whether the forward pass touches each element of an array exactly once."""
        if any(placement.index for placement in self.geometry.placements.values()):
            return False
        per_row = any(entry.name == name and entry.per_row for entry in self.signature.outputs)
        placed = name in self.geometry.placements and not per_row
        return placed and math.prod(self.spec(name).shape) == math.prod(self.geometry.shape)

    def job(self, program: Program, arguments: Given, results: Sequence[str | None]) -> Job:
        """An argument that `program` writes is a destination, as `out=` gives."""
        known = dict(self._buffers)
        written = {write.name for source in program for write in source.writes}
        for name in {read for source in program for read in source.reads} - written:
            if name not in known or known[name].role == "argument":
                absent = replace(self._buffer(name), role="zero")
                known[name] = Buffer(name, "static") if absent.optional else absent
        for name, stored in arguments.items():
            if stored:
                known[name] = replace(self._buffer(name), role="argument", stored=stored)
        for name in filter(None, results):
            assert name in written or name.endswith(".copy"), f"no pass would fill in {name}"
            known[name] = replace(self._buffer(name), role="result")
        wanted = [*filter(None, results), *written.intersection(arguments)]
        steps, _ = bind_steps(program, self.geometry, self.computation, known, wanted)
        return Job(
            self.signature.name,
            self.geometry,
            self.computation,
            steps,
            tuple(known[name] if stored else None for name, stored in arguments.items()),
            tuple(known[name] if name else None for name in results),
        )

    def bounds(self) -> list[Bound]:
        """The checks that the inputs' values must pass before a forward pass."""
        names, placements = self.signature.input_names, self.geometry.placements
        bounds = []
        for place, entry in enumerate(self.signature.inputs):
            if entry.picks:
                bounds.append(Bound(place, self.geometry.length, False))
            if entry.index and (entry.fill is None or self.attrs[entry.fill] is None):
                bounds.append(Bound(names.index(entry.index), placements[entry.name].limit, False))
        for output in self.signature.outputs:
            if output.index:
                bounds.append(Bound(names.index(output.index), placements[output.name].limit, True))
        checked = self.attrs.get("check", True)
        return [b for b in bounds if checked and math.prod(self.input_specs[b.place].shape)]

    def index_error(self, bound: Bound, low: int, high: int) -> IndexError | None:
        if high < bound.limit and (low >= 0 or bound.negative_drops):
            return None
        if high == REJECTED:
            return InvalidIndexError(
                f"{self.signature.name}: an index is negative or too large, or ids are out of order"
            )
        return InvalidIndexError(
            f"{self.signature.name}: {self.signature.inputs[bound.place].name.rstrip('_')} holds "
            f"{high if high >= bound.limit else low}, which is outside [0, {bound.limit})"
        )


def _is_fraction(setting: Any) -> bool:
    if isinstance(setting, float):
        return not (math.isinf(setting) or setting.is_integer())
    return isinstance(setting, complex)


def can_store(result: str, destination: str) -> bool:
    """NumPy's "same kind" rule for `out=`."""
    order = list(dtypes.FAMILIES)
    return destination in FAMILY and order.index(FAMILY[result]) <= order.index(FAMILY[destination])
