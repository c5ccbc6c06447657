"""JAX's dtypes: 32 bits wide unless x64 is on, and weak where they came from Python scalars."""

from collections.abc import Sequence
from typing import Any

import jax

from opsmith import arrays, dtypes

_PYTHON_TYPES = {"bool": bool, "int": int, "float": float, "complex": complex}


def default_float() -> str:
    return "float64" if jax.enable_x64.value else "float32"


def narrow(dtype: str | type) -> str:
    """The dtype that JAX would hold `dtype` in."""
    return dtypes.name_of(jax.dtypes.canonicalize_dtype(dtype))


def promotion_types(values: Sequence[Any]) -> tuple[str | type, ...]:
    """As `opsmith.arrays.promotion_types`, with weak arrays counting as Python scalars."""
    return tuple(
        _PYTHON_TYPES[dtypes.FAMILY[str(given)]] if getattr(value, "weak_type", False) else given
        for value, given in zip(values, arrays.promotion_types(values), strict=True)
    )


def adapted(weak: str | type, computation: str) -> str:
    """The dtype that a weak input takes."""
    return computation if weak is complex else dtypes.real_of(computation)


def weaken(array: Any) -> Any:
    convert = jax.lax.convert_element_type_p
    return convert.bind(array, new_dtype=array.dtype, weak_type=True, sharding=None)
