"""Calls that stand for an op's everyday use, made up from its signature alone."""

import inspect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith import dtypes
from opsmith.signature import Attr, Input, Shape

# Long enough for the widest vectors, and for a square matrix of the default size.
COLUMNS = 64
DEFAULT_SIZE = COLUMNS * COLUMNS
_MAX_PROPOSALS = 200


@dataclass(frozen=True)
class Call:
    op: Any
    inputs: Sequence[Any]
    attrs: Mapping[str, Any]

    def all_attrs(self) -> list[Any]:
        bound = inspect.signature(self.op).bind(*self.inputs, **self.attrs)
        bound.apply_defaults()
        return [bound.arguments[attr.name] for attr in self.op.signature.attrs]

    def value(self) -> Any:
        return self.op(*self.inputs, **self.attrs)

    def gradients(self, borrow: bool = False) -> None:
        result, pullback = self.op.vjp(*self.inputs, **self.attrs, borrow=borrow)
        pullback(result)


class NoTypicalCall(ValueError):
    pass


def typical_call(
    op: Any, dtype: str, size: int = DEFAULT_SIZE, attrs: Mapping[str, Any] | None = None
) -> Call:
    """The first proposal that the op accepts, which is found by calling it."""
    refusals = []
    for call in itertools.islice(_proposals(op, dtype, size, attrs or {}), _MAX_PROPOSALS):
        try:
            with np.errstate(all="ignore"):
                call.value()
        except (TypeError, ValueError, IndexError) as refusal:
            refusals.append(refusal)
        else:
            return call
    raise NoTypicalCall(f"no arguments that `{op.__name__}` accepts were found ({refusals[0]})")


def _proposals(op: Any, dtype: str, size: int, given: Mapping[str, Any]) -> Iterator[Call]:
    signature, parameters = op.signature, inspect.signature(op).parameters
    matrix = (max(size // COLUMNS, 1), COLUMNS)
    required = [
        attr
        for attr in signature.attrs
        if parameters[attr.name].default is inspect.Parameter.empty and attr.name not in given
    ]
    square, column = (COLUMNS, COLUMNS), matrix[:1]
    # Each is the shape of the numbers, and that of the indices.
    layouts = [(matrix, column), (matrix, matrix), (square, square), (column, column)]
    layouts += [(column, (*column, 2)), ((), ())]
    for guess in itertools.product(*(_guesses(attr, dtype, matrix) for attr in required)):
        attrs = {**given, **{a.name: value for a, value in zip(required, guess, strict=True)}}
        for numbers, indices in layouts:
            inputs = [_input(entry, dtype, numbers, indices) for entry in signature.inputs]
            yield Call(op, inputs, attrs)


def _guesses(attr: Attr, dtype: str, matrix: Shape) -> Sequence[Any]:
    if isinstance(attr.type, tuple):
        return attr.type
    return {
        "float": (0.5, 2.0, -1.0),
        "int": (2, 1, 0, COLUMNS),
        "ints": (matrix, 2, 0, (1, 0)),
        "bool": (False, True),
        "dtype": (dtype,),
    }[attr.type]


def _input(entry: Input, dtype: str, numbers: Shape, indices: Shape) -> Any:
    shape = {
        "broadcast": indices if entry.kind == "index" else numbers,
        "per_row": numbers[:-1],
        "along_axis": numbers[-1:],
    }[entry.layout]
    if entry.shape is not None:
        named = COLUMNS if len(entry.shape) <= 4 else 2
        shape = tuple(size if isinstance(size, int) else named for size in entry.shape)
    if entry.families and "complex" not in entry.families:
        dtype = dtypes.real_of(dtype)
    stored = {"number": dtype, "bool": "bool", "index": "int64"}[entry.kind]
    array = np.full(shape, entry.kind != "index", dtypes.to_numpy(stored))
    return [array, array] if entry.variadic else array
