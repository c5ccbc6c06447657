"""Ops on pandas objects. See `opsmith.arrays.Binding`."""

from functools import reduce
from typing import Any

import numpy as np
import pandas

from opsmith import arrays
from opsmith.bindings.labelled import Dims, Space, is_elementwise, labelled_indices
from opsmith.op import Linear, Op, Values

pd: Any = pandas
_DIMS = ("index", "columns")


def apply(op: Op, inputs: Values, attrs: Values) -> tuple[Any, ...]:
    if bare := _with_bare_indices(op, inputs):
        return op.apply(bare, attrs)
    if not any(isinstance(value, pd.Series | pd.DataFrame) for value in inputs):
        return _without_labels(op, inputs, attrs)
    space = _Space(op, inputs, attrs)
    kinds = [set(v.dtypes) if isinstance(v, pd.DataFrame) else {_dtype(v)} for v in inputs]
    plain = all(len(own) <= 1 and not any(map(_is_extension, own)) for own in kinds)
    return space.apply() if plain or not is_elementwise(op) else space.by_column()


def derive(
    op: Op, inputs: Values, attrs: Values, wanted: tuple[bool, ...], own: bool
) -> tuple[tuple[Any, ...], Linear]:
    if bare := _with_bare_indices(op, inputs):
        return op.derive(bare, attrs, wanted, own)
    for value in inputs:
        kinds = value.dtypes if isinstance(value, pd.DataFrame) else [_dtype(value)]
        if any(map(_is_extension, kinds)) or isinstance(value, pd.Index):
            raise TypeError(
                f"{op.__name__}: derivatives take a Series or DataFrame with NumPy dtypes: "
                "convert it with .astype(float)"
            )
    return _Space(op, inputs, attrs).derive(wanted, own)


def _with_bare_indices(op: Op, inputs: Values) -> Values | None:
    if not (places := labelled_indices(op, inputs, "pandas")):
        return None
    labels = [inputs[place].index for place in places if hasattr(inputs[place], "axes")]
    if not all(each.equals(labels[0]) for each in labels):
        raise ValueError(f"{op.__name__}: the indices go by position, but their labels differ")
    return [np.asarray(value) if place in places else value for place, value in enumerate(inputs)]


def _dtype(value: Any) -> Any:
    return getattr(value, "dtype", None)


def _is_extension(dtype: Any) -> bool:
    return isinstance(dtype, pd.api.extensions.ExtensionDtype)


def _without_labels(op: Op, inputs: Values, attrs: Values) -> tuple[Any, ...]:
    """An Index or an extension array gives its own kind, as it does from a ufunc."""
    for value in inputs:
        if arrays.package_of(value) == "pandas" and not pd.api.types.is_array_like(value):
            raise TypeError(f"{op.__name__}: a {type(value).__name__} is not an array of numbers")
    series = [pd.Series(v, copy=False) if arrays.package_of(v) == "pandas" else v for v in inputs]
    wrap = pd.Index if any(isinstance(value, pd.Index) for value in inputs) else pd.array
    if len({len(value) for value in series if isinstance(value, pd.Series)}) > 1:
        raise ValueError(f"{op.__name__}: the arrays' lengths differ")
    return tuple(wrap(v) if isinstance(v, pd.Series) else v for v in apply(op, series, attrs))


def _numbers(op: Op, value: Any) -> tuple[Any, Any]:
    """A column as a NumPy array and, if its dtype can mark values as missing, where it does."""
    if arrays.package_of(value) != "pandas" or not _is_extension(value.dtype):
        return (value.to_numpy() if arrays.package_of(value) == "pandas" else value), None
    if not (hasattr(value.dtype, "numpy_dtype") and value.dtype.kind in "biufc"):
        raise TypeError(f"{op.__name__}: values of dtype {value.dtype} are not plain numbers")
    dtype = value.dtype.numpy_dtype
    return value.to_numpy(dtype, na_value=dtype.type(1)), np.asarray(value.isna())


class _Space(Space):
    def __init__(self, op: Op, inputs: Values, attrs: Values) -> None:
        for value in inputs:
            if arrays.package_of(value) == "dask" or arrays.is_on_device(value):
                raise TypeError(f"{op.__name__}: cannot mix pandas with a {type(value).__name__}")
        is_table = any(isinstance(value, pd.DataFrame) for value in inputs)
        super().__init__(op, inputs, attrs, _DIMS if is_table else _DIMS[:1])
        for place, entry in enumerate(op.signature.entries(len(inputs))):
            if isinstance(inputs[place], pd.Series) and entry.layout == "along_axis":
                self.input_dims[place] = self.along if len(self.along) == 1 else self.dims
        found: dict[Any, list[Any]] = {dim: [] for dim in self.dims}
        for value, dims in zip(inputs, self.input_dims, strict=True):
            if self.is_labelled(value):
                for dim, labels in zip(self._own(value, dims), value.axes, strict=True):
                    found[dim].append(labels)
        self.labels = {
            d: reduce(_union, own) for d, own in found.items() if d not in self.unaligned
        }
        names = [value.name for value in inputs if isinstance(value, pd.Series)]
        self.name = names[0] if not is_table and len(set(names)) == 1 else None

    def _own(self, value: Any, dims: Dims) -> Dims:
        """As in pandas' arithmetic, a Series beside a DataFrame lies along the last of `dims`."""
        if value.ndim > len(dims):
            raise ValueError(f"{self.op.__name__}: a {type(value).__name__} has too many axes here")
        return dims[len(dims) - value.ndim :]

    def is_labelled(self, value: Any) -> bool:
        return isinstance(value, pd.Series | pd.DataFrame)

    def _aligned(self, value: Any, dims: Dims, unaligned: Dims) -> Any:
        for axis, dim in enumerate(self._own(value, dims)):
            if dim not in unaligned and not value.axes[axis].equals(self.labels[dim]):
                value = value.reindex(self.labels[dim], axis=axis)
        return value

    def bare_inputs(self, values: Values) -> list[Any]:
        return [
            self._complete(value) if arrays.package_of(value) == "pandas" else value
            for value in super().bare_inputs(values)
        ]

    def bare(self, value: Any, dims: Dims, unaligned: Dims) -> Any:
        value = self._aligned(value, dims, unaligned)
        if value.ndim == 1:
            return self._complete(value)[(None,) * (len(dims) - 1)]
        if len(set(value.dtypes)) <= 1 and not any(map(_is_extension, value.dtypes)):
            return value.to_numpy()
        return np.stack([self._complete(column) for _, column in value.items()]).T

    def _complete(self, column: Any) -> Any:
        array, missing = _numbers(self.op, column)
        if missing is not None and missing.any():
            raise ValueError(f"{self.op.__name__}: pd.NA has no value here: fill or drop it first")
        return array

    def labelled(self, array: Any, dims: Dims, unlabelled: Dims) -> Any:
        labels = [None if dim in unlabelled else self.labels[dim] for dim in dims]
        if len(dims) == 2:
            return pd.DataFrame(array, *labels, copy=False)
        return pd.Series(array, labels[0], name=self.name, copy=False) if dims else array

    def like(self, array: Any, dims: Dims, unaligned: Dims, given: Any) -> Any:
        array = array[(0,) * (len(dims) - given.ndim)]
        for axis, dim in enumerate(self._own(given, dims)):
            if dim not in unaligned and not given.axes[axis].equals(self.labels[dim]):
                array = array.take(self.labels[dim].get_indexer(given.axes[axis]), axis)
        return self.with_data(given, array)

    def with_data(self, given: Any, array: Any) -> Any:
        if arrays.binding_for([array]):
            raise TypeError(f"{self.op.__name__}: cannot mix pandas with a {type(array).__name__}")
        if given.ndim == 2:
            return pd.DataFrame(array, *given.axes, copy=False)
        return pd.Series(array, given.index, name=given.name, copy=False)

    def by_column(self) -> tuple[Any, ...]:
        """An elementwise op, such that each column keeps its own dtype and its missing values."""
        values = [
            self._aligned(v, self.dims, ()) if self.is_labelled(v) else v for v in self.inputs
        ]
        if len(self.dims) == 1:
            return tuple(self.labelled(v, self.dims, ()) for v in self._with_missing(values))
        shape = tuple(len(self.labels[dim]) for dim in self.dims)
        columns = [
            self._with_missing([_column(value, number, shape) for value in values])
            for number in range(shape[1])
        ]
        return tuple(
            pd.DataFrame(
                {number: column[place] for number, column in enumerate(columns)},
                self.labels["index"],
                copy=False,
            ).set_axis(self.labels["columns"], axis=1)
            for place in range(len(self.op.signature.outputs))
        )

    def _with_missing(self, columns: Values) -> Values:
        data, masks = zip(*(_numbers(self.op, column) for column in columns), strict=True)
        results = self.op.apply(data, self.attrs)
        if all(mask is None for mask in masks):
            return results
        missing = reduce(np.logical_or, (mask for mask in masks if mask is not None))
        return [_nullable(self.op, result, missing) for result in results]


def _union(first: Any, second: Any) -> Any:
    return first if first.equals(second) else first.union(second)


def _column(value: Any, number: int, shape: tuple[int, ...]) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.iloc[:, number]
    if isinstance(value, pd.Series):
        return value.iloc[np.full(shape[0], number)]
    return value if arrays.is_python_scalar(value) else np.broadcast_to(value, shape)[:, number]


def _nullable(op: Op, array: Any, missing: Any) -> Any:
    kinds = {"b": "BooleanArray", "i": "IntegerArray", "u": "IntegerArray", "f": "FloatingArray"}
    if array.dtype.kind not in kinds or array.dtype == np.float16:
        raise TypeError(f"{op.__name__}: pandas has no {array.dtype} that can hold pd.NA")
    return getattr(pd.arrays, kinds[array.dtype.kind])(array, missing.copy())
