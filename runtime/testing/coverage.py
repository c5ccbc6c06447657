"""Which dtypes and cases are run. Each new pairing of the two may compile new kernels."""

import importlib.util
import os
from collections.abc import Sequence

from opsmith import dtypes
from opsmith.testing.cases import Case

EXHAUSTIVE = os.environ.get("OPSMITH_TEST_ALL_DTYPES", "0") not in ("", "0")

# float64 and complex128 are what the others are compared with.
_USUAL = ("bool", "int64", "float16", "float32")
_OTHERS = ("int32", "bfloat16", "complex64")


def dtypes_of(*families: str) -> list[str]:
    names = [*_USUAL, *_OTHERS] if EXHAUSTIVE else list(_USUAL)
    if importlib.util.find_spec("ml_dtypes") is None:
        names = [name for name in names if name != "bfloat16"]
    return [name for name in names if dtypes.FAMILY[name] in families]


def combinations(cases: Sequence[Case], names: Sequence[str]) -> list[tuple[Case, str]]:
    """Every case in float64, and the first in each other dtype."""
    return [
        (case, name)
        for name in names
        for case in (cases if EXHAUSTIVE or name == "float64" else cases[:1])
    ]
