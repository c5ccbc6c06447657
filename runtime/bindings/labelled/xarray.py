"""Ops on xarray objects, whatever arrays they hold. See `opsmith.arrays.Binding`."""

from functools import reduce
from typing import Any

import xarray

from opsmith import arrays
from opsmith.bindings.labelled import Dims, Space, is_elementwise, labelled_indices
from opsmith.op import Linear, Op, Values

xr: Any = xarray


def apply(op: Op, inputs: Values, attrs: Values) -> tuple[Any, ...]:
    _refuse_pandas(op, inputs)
    if bare := _with_bare_indices(op, inputs):
        return op.apply(bare, attrs)
    if not is_elementwise(op):
        return _Space(op, inputs, attrs).apply()
    join, count = xr.get_options()["arithmetic_join"], len(op.signature.outputs)
    results = xr.apply_ufunc(
        lambda *data: op.pack(op.apply(data, attrs)),
        *inputs,
        output_core_dims=[()] * count,
        join=join,
        dataset_join=join,
        dataset_fill_value=float("nan"),
        dask="allowed",
        keep_attrs=_keeps_attrs(),
    )
    return (results,) if count == 1 else tuple(results)


def derive(
    op: Op, inputs: Values, attrs: Values, wanted: tuple[bool, ...], own: bool
) -> tuple[tuple[Any, ...], Linear]:
    _refuse_pandas(op, inputs)
    if bare := _with_bare_indices(op, inputs):
        return op.derive(bare, attrs, wanted, own)
    return _Space(op, inputs, attrs).derive(wanted, own)


def _with_bare_indices(op: Op, inputs: Values) -> Values | None:
    if not (places := labelled_indices(op, inputs, "xarray")):
        return None
    xr.align(*(xr.DataArray(inputs[place]) for place in places), join="exact", copy=False)
    return [value.data if place in places else value for place, value in enumerate(inputs)]


def _refuse_pandas(op: Op, inputs: Values) -> None:
    if "pandas" in map(arrays.package_of, inputs):
        raise TypeError(f"{op.__name__}: cannot align pandas objects with xarray's: convert them")


def _keeps_attrs() -> bool:
    return bool(xr.get_options()["keep_attrs"])  # The default is the text "default".


class _Space(Space):
    def __init__(self, op: Op, inputs: Values, attrs: Values) -> None:
        for value in inputs:
            if arrays.package_of(value) == "xarray" and not self.is_labelled(value):
                raise TypeError(
                    f"{op.__name__}: an axis or a derivative belongs to one DataArray, "
                    f"not to a {type(value).__name__}: use its .map()"
                )
        entries = zip(op.signature.entries(len(inputs)), inputs, strict=True)
        # A weight or a label that comes first must not change which dimension `axis` means.
        ranked = sorted(entries, key=lambda pair: pair[0].layout != "broadcast")
        given = [xr.DataArray(value) for _, value in ranked if self.is_labelled(value)]
        super().__init__(op, inputs, attrs, tuple(dict.fromkeys(d for v in given for d in v.dims)))
        self.are_variables = not any(isinstance(value, xr.DataArray) for value in inputs)
        join = xr.get_options()["arithmetic_join"]
        aligned = xr.align(*given, join=join, copy=False, exclude=self.unaligned)
        self.sizes = {dim: size for array in aligned for dim, size in array.sizes.items()}
        coords = [_without(array.coords, self.unaligned) for array in aligned]
        self.coords = reduce(lambda first, second: first.merge(second).coords, coords)
        named = _keeps_attrs() or all(array.name == given[0].name for array in given)
        self.name = given[0].name if named else None
        self.notes = given[0].attrs if _keeps_attrs() else {}

    def is_labelled(self, value: Any) -> bool:
        return isinstance(value, xr.DataArray | xr.Variable)

    def bare(self, value: Any, dims: Dims, unaligned: Dims) -> Any:
        if not set(value.dims) <= set(dims):
            raise ValueError(
                f"{self.op.__name__}: an array has dimensions {value.dims}, "
                f"where only {dims} are allowed"
            )
        labels = xr.Dataset(coords=_without(self.coords, unaligned))
        aligned = xr.align(labels, xr.DataArray(value), join="left", copy=False, exclude=unaligned)
        return aligned[1].variable.set_dims(dims).data

    def labelled(self, array: Any, dims: Dims, unlabelled: Dims) -> Any:
        shape = arrays.shape_of(array)
        if any(n != self.sizes[d] for d, n in zip(dims, shape, strict=True) if d not in unlabelled):
            raise ValueError(
                f"{self.op.__name__}: a result of shape {shape} does not fit {self.sizes}"
            )
        dropped = (*unlabelled, *(dim for dim in self.dims if dim not in dims))
        result = xr.DataArray(array, _without(self.coords, dropped), dims, attrs=self.notes)
        result.name = self.name  # Which it would otherwise take from a Dask array.
        return result.variable if self.are_variables else result

    def like(self, array: Any, dims: Dims, unaligned: Dims, given: Any) -> Any:
        absent = [dim for dim in dims if dim not in given.dims]
        data = xr.Variable(dims, array).squeeze(absent).transpose(*given.dims)
        if isinstance(given, xr.DataArray):
            found = xr.DataArray(data, _without(self.coords, (*absent, *unaligned)))
            data = xr.align(given, found, join="left", fill_value=0, exclude=unaligned)[1]
        return self.with_data(given, data.data)

    def with_data(self, given: Any, array: Any) -> Any:
        return given.copy(deep=False, data=array)


def _without(coords: Any, dims: Dims) -> Any:
    """The coordinates that lie along none of `dims`."""
    return coords.to_dataset().drop_dims(dims, errors="ignore").coords
