"""What an op takes and returns, and the checks on its arguments that follow from that."""

import operator
from collections.abc import KeysView, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from opsmith import dtypes
from opsmith.dtypes import FAMILY
from opsmith.undisturbed import cached_property

Shape = tuple[int, ...]


class ArraySpec(NamedTuple):
    """An array without its data."""

    shape: Shape
    dtype: str


@dataclass(frozen=True)
class Input:
    name: str
    kind: Literal["number", "bool", "index"] = "number"
    families: tuple[str, ...] | None = None  # Where narrower than the op's.
    differentiable: bool = True
    default: float | None = None
    layout: Literal["broadcast", "per_row", "along_axis"] = "broadcast"
    shape: tuple[str | int, ...] | None = None  # Names, sizes, and at most one "...".
    variadic: bool = False
    index: str | None = None  # The input that says which of this one's rows to read.
    fill: str | None = None  # The attr that stands in for rows out of range.
    picks: bool = False  # Whether this is an index that must lie on the op's axis.
    stays_real: bool = False  # Whether a real array is not promoted beside a complex one.


@dataclass(frozen=True)
class Attr:
    name: str
    type: Literal["float", "int", "ints", "bool", "dtype", "any"] | tuple[str, ...]
    optional: bool = False


@dataclass(frozen=True)
class Output:
    name: str = "out"
    per_row: bool = False
    index: str | None = None  # The input that says which row each term is combined into.
    count: str | None = None  # The attr that says how many such rows there are.
    variadic: bool = False


@dataclass(frozen=True)
class Signature:
    name: str
    inputs: tuple[Input, ...]
    attrs: tuple[Attr, ...] = ()
    outputs: tuple[Output, ...] = (Output(),)
    families: tuple[str, ...] = ("float",)
    # What the `axis` attr means: reductions run along it, or indices count along it.
    axis: Literal["reduce", "index"] | None = None

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.inputs)

    @cached_property
    def output_names(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.outputs)

    @cached_property
    def indices(self) -> Mapping[str, str]:
        """For each input or output whose rows an index chooses, that index."""
        entries: list[Input | Output] = [*self.inputs, *self.outputs]
        return {entry.name: entry.index for entry in entries if entry.index}

    @cached_property
    def returns_one(self) -> bool:
        return len(self.outputs) == 1 and not self.outputs[0].variadic

    @cached_property
    def is_variadic(self) -> bool:
        return any(entry.variadic for entry in self.inputs)

    def entries(self, count: int) -> tuple[Input, ...]:
        """The input behind each of `count` arrays, a variadic input's being laid out flat."""
        repeats = count - len(self.inputs) + 1
        return tuple(
            e for entry in self.inputs for e in [entry] * (repeats if entry.variadic else 1)
        )

    def flatten(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        flat: list[Any] = []
        for entry, value in zip(self.inputs, inputs, strict=True):
            if entry.variadic and not (isinstance(value, list | tuple) and value):
                raise TypeError(f"{self.name}: {entry.name} must be a list of one or more arrays")
            flat += value if entry.variadic else [value]
        return tuple(flat)

    def group(self, flat: Sequence[Any]) -> tuple[Any, ...]:
        """Undoes `flatten`."""
        items, repeats = iter(flat), len(flat) - len(self.inputs) + 1
        return tuple(
            [next(items) for _ in range(repeats)] if entry.variadic else next(items)
            for entry in self.inputs
        )

    def name_attrs(self, attrs: Sequence[Any]) -> dict[str, Any]:
        return {attr.name: value for attr, value in zip(self.attrs, attrs, strict=True)}

    def check_attrs(self, values: Sequence[Any]) -> tuple[Any, ...]:
        """The attrs as plain, hashable Python values."""
        return tuple(map(self._check_attr, self.attrs, values))

    def _check_attr(self, attr: Attr, value: Any) -> Any:
        if (type(value), attr.type) in _AS_GIVEN and -_INT_LIMIT <= value < _INT_LIMIT:
            return value
        if attr.type == "any" or (value is None and attr.optional):
            return value
        if isinstance(attr.type, tuple):
            if isinstance(value, str) and value in attr.type:
                return str(value)
            raise ValueError(f"{self.name}: {attr.name} must be one of {attr.type}, not {value!r}")
        convert, wanted = _ATTR_TYPES[attr.type]
        try:
            return convert(value)
        except (TypeError, ValueError, OverflowError, SyntaxError):  # NumPy parses dtypes.
            raise TypeError(f"{self.name}: {attr.name} must be {wanted}, not {value!r}") from None

    def computation_dtype(self, given: Sequence[str | type], default_float: str = "float64") -> str:
        """The dtype to compute in, from each input's dtype or, if a Python scalar, its type."""
        strong, weak = [], []
        for entry, dtype in zip(self.entries(len(given)), given, strict=True):
            family = self._check_family(entry, dtype)
            if entry.kind == "number":
                (strong.append(dtype) if isinstance(dtype, str) else weak.append(family))
        promoted = reduce(dtypes.promote, strong) if strong else None
        if weak and not (promoted and dtypes.is_inexact(promoted)) and set(weak) - {"bool", "int"}:
            promoted = default_float
        promoted = reduce(dtypes.promote_weak, weak, promoted) or default_float
        if FAMILY[promoted] in self.families:
            return promoted
        if promoted == "bool" and "int" in self.families:
            return "int8"
        promoted = promoted if FAMILY[promoted] == "float" else default_float
        if "float" in self.families:
            return promoted
        return dtypes.complex_of(promoted) if "complex" in self.families else "int64"

    def _check_family(self, entry: Input, dtype: str | type) -> str:
        shown = dtype if isinstance(dtype, str) else dtype.__name__
        family = FAMILY.get(dtype) if isinstance(dtype, str) else dtype.__name__
        order = list(dtypes.FAMILIES)
        if entry.kind == "number":
            allowed = order[: max(map(order.index, entry.families or self.families)) + 1]
        else:
            allowed = ["int"] if entry.kind == "index" else order
        if family not in allowed:
            raise TypeError(
                f"{self.name}: {entry.name} has dtype {shown}, but must be {' or '.join(allowed)}"
            )
        return family

    def differentiable(self, given: Sequence[str | type], wrt: Any = None) -> tuple[bool, ...]:
        """Which inputs get a gradient, from their dtypes (as above) and the caller's `wrt`."""
        if not (wrt is None or isinstance(wrt, str | tuple | list | set | frozenset | KeysView)):
            raise TypeError(f"{self.name}: wrt must be a tuple of input names, not {wrt!r}")
        names = self.input_names if wrt is None else (wrt,) if isinstance(wrt, str) else tuple(wrt)
        for name in names:
            if not isinstance(name, str) or name not in self.input_names:
                raise ValueError(f"{self.name}: wrt names {name!r}, not one of {self.input_names}")
        return tuple(
            entry.name in names
            and entry.differentiable
            and entry.kind == "number"
            and (dtype in (float, complex) or FAMILY.get(str(dtype)) in ("float", "complex"))
            for entry, dtype in zip(self.entries(len(given)), given, strict=True)
        )

    def match_shapes(self, shapes: Sequence[Shape]) -> Mapping[str, int]:
        """The sizes of the names in the inputs' declared shapes, which must agree."""
        sizes: dict[str, int] = {}
        for entry, shape in zip(self.entries(len(shapes)), shapes, strict=True):
            if entry.shape is None:
                continue
            pattern = list(entry.shape)
            if "..." in pattern and len(shape) >= len(pattern) - 1:
                gap = pattern.index("...")
                pattern[gap : gap + 1] = shape[gap : gap + len(shape) - len(pattern) + 1]
            if len(pattern) != len(shape) or any(
                size != (sizes.setdefault(wanted, size) if isinstance(wanted, str) else wanted)
                for wanted, size in zip(pattern, shape, strict=True)
            ):
                known = "".join(f", {name}={sizes[name]}" for name in sizes if name in entry.shape)
                raise ValueError(
                    f"{self.name}: {entry.name} has shape {shape}, "
                    f"but must be [{', '.join(map(str, entry.shape))}]{known}"
                )
        return sizes


def is_symbolic(value: Any) -> bool:
    """Whether this is a size that `torch.compile` has left open."""
    return type(value).__name__ == "SymInt"


def _to_int(value: Any) -> Any:
    if isinstance(value, bool):
        raise TypeError
    if is_symbolic(value):
        return value
    return int(np.int64(operator.index(value)))


def _to_ints(value: Any) -> Any:
    if isinstance(value, str | bytes):
        raise TypeError
    if isinstance(value, Sequence) or (isinstance(value, np.ndarray) and value.ndim):
        return tuple(map(_to_int, value))
    return _to_int(value)


def _to_float(value: Any) -> float:
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if not (isinstance(value, Real) or type(value).__name__ in ("SymInt", "SymFloat")):
        raise TypeError
    # An integer that float64 would round stays exact, for the sake of integer arrays.
    return value if isinstance(value, int) and float(value) != value else float(value)


def _to_bool(value: Any) -> bool:
    if not (isinstance(value, int | np.bool_) and value in (0, 1)):
        raise TypeError
    return bool(value)


def _to_dtype(value: Any) -> str:
    name = str(value).removeprefix("torch.")
    if name not in FAMILY:
        name = "" if value is None else np.dtype(value).name
    if name not in FAMILY:
        raise TypeError
    return name


# The commonest attrs need no conversion, which would cost a small call a tenth of its time.
_AS_GIVEN = {(int, "int"), (int, "ints"), (float, "float"), (bool, "bool")}
_INT_LIMIT = 1 << 63
_ATTR_TYPES = {
    "float": (_to_float, "a real number"),
    "int": (_to_int, "an integer that fits 64 bits"),
    "ints": (_to_ints, "an integer or a sequence of them"),
    "bool": (_to_bool, "True or False"),
    "dtype": (_to_dtype, "a bool, integer, float or complex dtype"),
}
