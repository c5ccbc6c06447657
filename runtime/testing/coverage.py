"""Which cases each check runs on, in which dtypes. Each new pairing may compile new kernels."""

import importlib.util
import itertools
import os
from collections.abc import Sequence

from opsmith import dtypes
from opsmith.testing.cases import Case

EXHAUSTIVE = os.environ.get("OPSMITH_TEST_ALL_DTYPES", "0") not in ("", "0")

_DOUBLES = ("float64", "complex128")
_SINGLES = ("float32", "complex64")
_EXACT = ("bool", "int64")
_RARE = ("uint8", "int32", "float16", *["bfloat16"] * bool(importlib.util.find_spec("ml_dtypes")))


def _within(families: Sequence[str], names: Sequence[str]) -> list[str]:
    return [name for name in names if dtypes.FAMILY[name] in families]


def doubles_of(families: Sequence[str]) -> list[str]:
    """The dtypes that are precise enough for finite differences."""
    return _within(families, _DOUBLES)


def runs(check: str, cases: Sequence[Case], families: Sequence[str]) -> list[tuple[int, str]]:
    """The number of the case, and the dtype, for each run of a check."""
    numbers, doubles = range(len(cases)), doubles_of(families)
    if EXHAUSTIVE:
        others = _within(families, (*_EXACT, *_SINGLES, *_RARE))
        return list(itertools.product(numbers, others if check == "dtype" else doubles))
    if check == "dtype":
        return [(0, name) for name in _within(families, _EXACT) + _within(families, _SINGLES)[:1]]
    first = [(0, name) for name in (doubles[:1] if check == "second_order" else doubles)]
    return first + [(number, doubles[0]) for number in numbers[1:] if check == "pullback"]
