"""Runs a composite op's Python once, noting each kernel and library call, to replay them later."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from opsmith import arrays
from opsmith.arrays import Backend, Call
from opsmith.signature import Shape

Values = Sequence[Any]


class Symbol:
    """Stands for an array while steps are being recorded. It holds no data."""

    __slots__ = ("dtype", "shape")

    def __init__(self, example: Any) -> None:
        self.shape: Shape = tuple(example.shape)
        self.dtype = example.dtype

    def __int__(self) -> int:
        recording = _current.get()
        backend = recording.backend

        def read(value: Any) -> int:
            return int(value) if isinstance(value, np.integer) else backend.index_range(value)[1]

        seen = read(recording.value(self))

        def same_as_recorded(value: Any) -> tuple[()]:
            if read(value) != seen:
                raise OutdatedError
            return ()

        recording.call(same_as_recorded, [self])
        return seen


class OutdatedError(Exception):
    """A number that the steps read from the data is not what it was when they were recorded."""


class _Step(NamedTuple):
    function: Call
    operands: Values
    results: Values


class Recording:
    def __init__(self, backend: Backend, symbols: Sequence[Any], values: Values) -> None:
        """`symbols` are those for the call's operands. Anything else among them is constant."""
        self.backend, self._operands = backend, symbols
        self._values = {s: v for s, v in zip(symbols, values, strict=True) if type(s) is Symbol}
        self._steps: list[_Step] = []

    def value(self, operand: Any) -> Any:
        return self._values[operand] if type(operand) is Symbol else operand

    def call(self, function: Call, operands: Values) -> tuple[Any, ...]:
        """Runs and notes `function`, which returns a flat sequence."""
        return self._note(function, operands, function(*map(self.value, operands)))

    def call_library(self, function: Call, operands: Values) -> tuple[Any, ...]:
        """As `call`, but one that only makes a view of gapless memory is replayed as that view."""
        values = [*map(self.value, operands)]
        results = function(*values)
        if len(values) == len(results) == 1 and _is_view(results[0], values[0]):
            array, view = values[0], results[0]
            layout, offset = (view.shape, view.dtype), view.ctypes.data - array.ctypes.data
            if view.__array_interface__ == array.__array_interface__:
                return tuple(operands)
            strides = view.strides
            return self._note(
                lambda memory: (np.ndarray(*layout, memory, offset, strides),), operands, results
            )
        return self._note(function, operands, results)

    def adopt(self, op: str, operands: Values) -> list[Any]:
        """As `arrays.adopt_all`, except that NumPy's scalars stay, since kernels take them too."""
        values = [*map(self.value, operands)]
        return [
            operand if np.isscalar(value) else self._changed(operand, adopted, self.backend.adopt)
            for operand, value, adopted in zip(
                operands, values, arrays.adopt_all(op, self.backend, values), strict=True
            )
        ]

    def with_copies(self, operands: Values, results: Values) -> list[Any]:
        """Stands for `results`, each either its operand's own value or a copy of that."""
        pairs = zip(operands, results, strict=True)
        return [self._changed(operand, result, self.backend.copy) for operand, result in pairs]

    def _changed(self, operand: Any, result: Any, function: Call) -> Any:
        if result is self.value(operand):
            return operand
        return self._note(lambda value: (function(value),), [operand], [result])[0]

    def _fresh(self, result: Any) -> Any:
        """An array made of constants alone must not be shared by all the calls that return it."""
        if type(result) is Symbol or np.isscalar(result) or not hasattr(result, "shape"):
            return result
        return self.call(lambda array: (self.backend.copy(array),), [result])[0]

    def _note(self, function: Call, operands: Values, results: Values) -> tuple[Any, ...]:
        symbols = tuple(map(symbol_for, results))
        self._values |= {s: v for s, v in zip(symbols, results, strict=True) if type(s) is Symbol}
        self._steps.append(_Step(function, operands, symbols))
        return symbols

    def run(self, steps: Callable[[], Values]) -> tuple[tuple[Any, ...], Call]:
        """The results of `steps`, and a function that gets them again from other operands."""
        token = _current.set(self)
        try:
            results = [self._fresh(result) for result in steps()]
        finally:
            _current.reset(token)
        return tuple(map(self.value, results)), _replayer(self._operands, self._steps, results)


def _is_view(view: Any, array: Any) -> bool:
    if not (type(view) is type(array) is np.ndarray and view.flags.writeable):
        return False
    return array.flags.forc and array.dtype.isbuiltin == 1 and np.may_share_memory(view, array)


_current: ContextVar[Recording] = ContextVar("recording")


def recording_of(values: Values) -> Recording | None:
    return _current.get() if Symbol in map(type, values) else None


def symbol_for(value: Any) -> Any:
    return Symbol(value) if hasattr(value, "shape") else value


def _replayer(operands: Values, steps: Sequence[_Step], results: Values) -> Call:
    start: list[Any] = []
    places: dict[Symbol, int] = {}

    def reserve(values: Values) -> slice:
        places.update({v: n for n, v in enumerate(values, len(start)) if type(v) is Symbol})
        start.extend([None] * len(values))
        return slice(len(start) - len(values), len(start))

    def picker(values: Values) -> Call:
        chosen = []
        for value in values:
            chosen.append(places[value] if type(value) is Symbol else len(start))
            start.extend([] if type(value) is Symbol else [value])
        if len(chosen) == 1:
            return itemgetter(slice(chosen[0], chosen[0] + 1))
        return itemgetter(*chosen) if chosen else lambda _: ()

    given = reserve(operands)
    program = [
        (function, picker(reads), reserve(made), list[int]()) for function, reads, made in steps
    ]
    finish = picker(results)
    last_use = {
        value: number
        for number, step in enumerate([*steps, _Step(finish, results, ())])
        for value in (*step.operands, *step.results)
        if type(value) is Symbol
    }
    for symbol, number in last_use.items():
        if number < len(steps) - 1:
            program[number][-1].append(places[symbol])

    def replay(*arguments: Any) -> tuple[Any, ...]:
        values = start.copy()
        values[given] = arguments[given]
        for function, pick, made, finished_with in program:
            values[made] = function(*pick(values))
            for place in finished_with:
                values[place] = None
        return tuple(finish(values))

    return replay


def replayed(record: Callable[[Values], tuple[tuple[Any, ...], Call]]) -> Call:
    """Has `record` serve the first call, and what it recorded serve the rest."""
    replay: Call | None = None

    def call(*arguments: Any) -> tuple[Any, ...]:
        nonlocal replay
        if replay is not None:
            try:
                return replay(*arguments)  # type: ignore[no-any-return]
            except OutdatedError:
                pass
        results, replay = record(arguments)
        return results

    return call
