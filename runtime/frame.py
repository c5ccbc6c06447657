"""Lines a fused op's arrays up for its rules, which use NumPy's plain broadcasting."""

from collections.abc import Mapping, Sequence
from typing import Any

from opsmith import arrays, dtypes
from opsmith.program import FRAME
from opsmith.rules import sum_to
from opsmith.signature import ArraySpec
from opsmith.site import Site
from opsmith.standard import ops


class Frame:
    """See `opsmith.rules.Context`. Rules themselves use `axis`, `full` and `position`."""

    def __init__(self, site: Site) -> None:
        self.site, self.geometry = site, site.geometry
        self.axis = site.attrs.get("axis")
        self._numbers = {entry.name for entry in site.signature.inputs if entry.kind == "number"}

    def full(self, value: Any) -> Any:
        shape = self.geometry.shape
        return value if arrays.shape_of(value) == shape else ops.broadcast_to(value, shape)

    def position(self, like: Any) -> Any:
        return ops.axis_position(self.full(like), axis=self.axis)

    def setting(self, name: str) -> Any:
        return self if name == FRAME else self.site.settings[name]

    def needs(self, name: str) -> Sequence[str]:
        placement = self.geometry.placements.get(name)
        return [placement.index] if placement and placement.index else []

    def spread(self, name: str, value: Any, saved: Mapping[str, Any]) -> Any:
        site, placement = self.site, self.geometry.placements[name]
        if arrays.is_python_scalar(value):
            return float(value) if name in self._numbers and isinstance(value, int) else value
        dtype = arrays.dtype_of(value)
        if name in self._numbers:
            wanted = site.computation if "complex" in dtype else dtypes.real_of(site.computation)
        else:
            wanted = dtype
        if dtype != dtypes.in_registers(wanted):
            value = ops.cast(value, dtypes.in_registers(wanted))
        if placement.index and site.signature.axis == "index":
            return ops.take_along_axis(value, saved[placement.index], self.axis, check=False)
        if placement.index:
            fills = [site.attrs[e.fill] for e in site.signature.inputs if e.name == name and e.fill]
            return ops.gather(value, saved[placement.index], fill=next(filter(None, fills), 0))
        return _reshaped(value, placement.aligned_shape(len(self.geometry.shape)))

    def collect(self, name: str, gradient: Any, saved: Mapping[str, Any]) -> Any:
        geometry, placement = self.geometry, self.geometry.placements[name]
        dtype, rank = arrays.dtype_of(gradient), len(geometry.shape)
        if not placement.index:
            per_row = any(
                e.name == name and e.layout == "per_row" for e in self.site.signature.inputs
            )
            gradient = gradient if per_row else self.full(gradient)
            summed = sum_to(gradient, ArraySpec(placement.aligned_shape(rank), dtype))
            return _reshaped(summed, placement.shape)
        index, gradient = saved[placement.index], self.full(gradient)
        if self.site.signature.axis == "index":
            return ops.add_along_axis(gradient, index, placement.limit, self.axis, check=False)
        rows = ArraySpec((*arrays.shape_of(index), *placement.shape[1:]), dtype)
        return ops.unsorted_segment_sum(sum_to(gradient, rows), index, placement.limit, check=False)


def _reshaped(value: Any, shape: tuple[int, ...]) -> Any:
    return value if arrays.shape_of(value) == shape else ops.reshape(value, shape)
