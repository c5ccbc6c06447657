"""What xarray and pandas share: align the inputs, run the op on bare arrays, label the results."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from opsmith import arrays
from opsmith.arrays import Call
from opsmith.fused import FusedOp
from opsmith.geometry import normalise_axes
from opsmith.op import Linear, Op, Values
from opsmith.standard import ops

Dims = tuple[Hashable, ...]


def is_elementwise(op: Op) -> bool:
    signature = op.signature
    indexed = any(e.index for e in signature.inputs) or any(e.index for e in signature.outputs)
    return (isinstance(op, FusedOp) and not (signature.axis or indexed)) or op is ops.add_n


def labelled_indices(op: Op, inputs: Values, package: str) -> list[int]:
    """The places of the labelled inputs, if they only pick or group the rows of bare arrays."""
    entries = op.signature.entries(len(inputs))
    places = [place for place, value in enumerate(inputs) if arrays.package_of(value) == package]
    only_indices = all(entries[place].kind == "index" for place in places)
    return places if only_indices and not (op.signature.axis or is_elementwise(op)) else []


class Space(ABC):
    """The named dimensions of one call, and the labels along each once its inputs are aligned."""

    def __init__(self, op: Op, inputs: Values, attrs: Values, dims: Dims) -> None:
        signature = op.signature
        self.op, self.inputs, self.attrs, self.dims = op, inputs, attrs, dims
        variadic = signature.is_variadic or signature.outputs[0].variadic
        if not (is_elementwise(op) or (signature.axis and not variadic)):
            raise self.cannot_label()
        axis = signature.name_attrs(attrs)["axis"] if signature.axis else ()
        self.along = tuple(dims[n] for n in normalise_axes(op.__name__, axis, len(dims)))
        # Only a fused reduction or scan is known to leave each place on the axis where it is.
        moves = signature.axis == "index" or not isinstance(op, FusedOp)
        self.unaligned = self.along if moves else ()
        self.rows = tuple(dim for dim in dims if dim not in self.along)
        entries = signature.entries(len(inputs))
        self.input_dims = [self.rows if entry.layout == "per_row" else dims for entry in entries]

    @abstractmethod
    def is_labelled(self, value: Any) -> bool: ...

    @abstractmethod
    def bare(self, value: Any, dims: Dims, unaligned: Dims) -> Any:
        """The data, aligned but for `unaligned`, in the order of `dims` and size 1 where absent."""

    @abstractmethod
    def labelled(self, array: Any, dims: Dims, unlabelled: Dims) -> Any:
        """Undoes `bare`, for an array that fills the space but for `unlabelled`."""

    @abstractmethod
    def like(self, array: Any, dims: Dims, unaligned: Dims, given: Any) -> Any:
        """Undoes `bare(given, ...)`, with zeros at the labels that aligning dropped."""

    @abstractmethod
    def with_data(self, given: Any, array: Any) -> Any: ...

    def cannot_label(self) -> TypeError:
        return TypeError(
            f"{self.op.__name__} rearranges its inputs, so their labels do not say what its "
            "result's are: pass the bare arrays (.data in xarray, .to_numpy() in pandas)"
        )

    def bare_inputs(self, values: Values) -> list[Any]:
        """Of the inputs, or of their tangents, which may leave their labels to the inputs."""
        bare = []
        for value, given, dims in zip(values, self.inputs, self.input_dims, strict=True):
            if value is not None and self.is_labelled(given) and not self.is_labelled(value):
                value = self.with_data(given, value)
            bare.append(
                self.bare(value, dims, self.unaligned) if self.is_labelled(value) else value
            )
        return bare

    def outputs(self, results: Values) -> tuple[Any, ...]:
        pairs = zip(results, self.op.signature.outputs, strict=True)
        return tuple(
            None if array is None else self.labelled(array, *self._placed(array, entry.per_row))
            for array, entry in pairs
        )

    def _placed(self, array: Any, per_row: bool) -> tuple[Dims, Dims]:
        """An output's dimensions, and those of them that have no labels."""
        rank = len(arrays.shape_of(array))
        if rank > len(self.dims) and isinstance(self.op, FusedOp):
            raise ValueError(
                f"{self.op.__name__}: a result of shape {arrays.shape_of(array)} "
                f"has more dimensions than the labelled inputs, which have {self.dims}"
            )
        if rank not in (len(self.dims), len(self.rows)):
            raise self.cannot_label()
        dims = self.dims if rank == len(self.dims) else self.rows
        return dims, self.along if per_row else self.unaligned

    def apply(self) -> tuple[Any, ...]:
        return self.outputs(self.op.apply(self.bare_inputs(self.inputs), self.attrs))

    def derive(self, wanted: tuple[bool, ...], own: bool) -> tuple[tuple[Any, ...], Linear]:
        bare = self.bare_inputs(self.inputs)
        results, linear = self.op.derive(bare, self.attrs, wanted, own)
        pairs = zip(results, self.op.signature.outputs, strict=True)
        places = [self._placed(array, entry.per_row) for array, entry in pairs]
        return self.outputs(results), _Labelled(self, linear, places)


@dataclass(frozen=True)
class _Labelled:
    """See `opsmith.op.Linear`."""

    space: Space
    linear: Linear
    places: Sequence[tuple[Dims, Dims]]

    def pull(self, cotangents: Values) -> tuple[Any, ...]:
        space = self.space
        bare = [
            space.bare(value, *place) if space.is_labelled(value) else value
            for value, place in zip(cotangents, self.places, strict=True)
        ]
        found = zip(self.linear.pull(bare), space.input_dims, space.inputs, strict=True)
        return tuple(
            space.like(gradient, dims, space.unaligned, given)
            if gradient is not None and space.is_labelled(given)
            else gradient
            for gradient, dims, given in found
        )

    def push(self, tangents: Values) -> tuple[Any, ...]:
        return self.space.outputs(self.linear.push(self.space.bare_inputs(tangents)))

    def replace_saved(self, replace: Call) -> None:
        self.linear.replace_saved(replace)
