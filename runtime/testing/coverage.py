"""Which cases each check runs on, in which dtypes. Each new pairing may compile new kernels."""

import importlib.util
import os
from collections.abc import Sequence

from opsmith import dtypes
from opsmith.testing.cases import Case

EXHAUSTIVE = os.environ.get("OPSMITH_TEST_ALL_DTYPES", "0") not in ("", "0")

_DOUBLES = ("float64", "complex128")
_USUAL = ("bool", "int64", "float32", "complex64")
_RARE = ("int32", "float16", *["bfloat16"] * bool(importlib.util.find_spec("ml_dtypes")))


def _within(families: Sequence[str], names: Sequence[str]) -> list[str]:
    return [name for name in names if dtypes.FAMILY[name] in families]


def doubles_of(families: Sequence[str]) -> list[str]:
    """The dtypes that are precise enough for finite differences."""
    return _within(families, _DOUBLES)


def runs(check: str, cases: Sequence[Case], families: Sequence[str]) -> list[tuple[int, str]]:
    """The number of the case, and the dtype, for each run of a check."""
    names = doubles_of(families)
    if check == "dtype":
        names = _within(families, _USUAL + _RARE if EXHAUSTIVE else _USUAL)
    # Each case is differentiated once in both modes. Beyond that, the first stands for them all.
    for_all = names if EXHAUSTIVE else names[:1] if check in ("pullback", "forward_mode") else []
    return [(n, name) for name in names for n in range(len(cases) if name in for_all else 1)]
