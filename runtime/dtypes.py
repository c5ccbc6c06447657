"""Dtypes by name, and NumPy 2's promotion rules extended to bfloat16.

Names stand in for `numpy.dtype` objects so that bfloat16 needs `ml_dtypes` only once an
array of it exists.
"""

from functools import cache
from typing import Any

import numpy as np

FAMILIES = {
    "bool": ("bool",),
    "int": ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    "float": ("float16", "bfloat16", "float32", "float64"),
    "complex": ("complex64", "complex128"),
}
FAMILY = {name: family for family, names in FAMILIES.items() for name in names}
HALVES = ("float16", "bfloat16")
# The lowest and highest mean square at which 2**48 squares sum safely, and a power of two that
# takes any number whose square is beyond them to where that is so.
SAFE_SQUARES = {
    "float32": (2.0**-116, 2.0**76, 2.0**88),
    "float64": (2.0**-1000, 2.0**800, 2.0**600),
}

_RANK = {family: rank for rank, family in enumerate(FAMILIES)}
_DEFAULT = {"bool": "bool", "int": "int64", "float": "float64", "complex": "complex128"}


@cache
def to_numpy(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return np.dtype(name)


@cache
def name_of(dtype: np.dtype[Any]) -> str:
    """`dtype.name`, which NumPy takes microseconds to work out."""
    return dtype.name


@cache
def itemsize(name: str) -> int:
    return 2 if name in HALVES else np.dtype(name).itemsize


def part_count(name: str) -> int:
    return 2 if FAMILY[name] == "complex" else 1


def is_inexact(name: str) -> bool:
    return FAMILY[name] in ("float", "complex")


def is_unsigned(name: str) -> bool:
    return name.startswith("uint") or name == "bool"


def real_of(name: str) -> str:
    return {"complex64": "float32", "complex128": "float64"}.get(name, name)


def complex_of(name: str) -> str:
    return promote(name, "complex64")


def in_registers(name: str) -> str:
    """The dtype that arithmetic on `name` is done in."""
    return "float32" if name in HALVES else name


def accumulator_of(name: str) -> str:
    """The dtype that sums and products of `name` are gathered in."""
    return "uint64" if name.startswith("uint") else _DEFAULT[FAMILY[promote(name, "int8")]]


@cache
def promote(first: str, second: str) -> str:
    if first == second:
        return first
    if {first, second} == set(HALVES):
        return "float32"
    if "bfloat16" in (first, second):
        result = promote("float16", second if first == "bfloat16" else first)
        return "bfloat16" if result == "float16" else result
    return np.promote_types(first, second).name


def promote_weak(name: str | None, family: str) -> str:
    """The dtype of `name` combined with a Python scalar of `family`."""
    if name is None:
        return _DEFAULT[family]
    if _RANK[family] <= _RANK[FAMILY[name]]:
        return name
    return complex_of(name) if FAMILY[name] == "float" else _DEFAULT[family]


def family_of_number(number: complex) -> str:
    for family, kind in (("bool", bool), ("int", int), ("float", float)):
        if isinstance(number, kind):
            return family
    return "complex"
