"""Tells the kinds of array apart, and says who handles each.

A backend runs kernels on arrays that hold data. A binding stands between ops and arrays that
do more: record gradients, compile, stay lazy, carry labels.
"""

import importlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Protocol, cast

import numpy as np

from opsmith import dtypes
from opsmith.cpu.backend import CPU as CPU
from opsmith.job import Job
from opsmith.signature import ArraySpec, Shape

Call = Callable[..., Any]
PYTHON_SCALARS = (bool, int, float, complex)
_HOST_TYPES = frozenset({np.ndarray, np.float32, np.float64, type(None), *PYTHON_SCALARS})


class Backend(Protocol):
    """It may also have `prepare_direct`, if it can take scalars and check indices itself."""

    name: str
    default_float: str  # What integers become in a float op.

    def adopt(self, value: Any, dtype: str | None = None) -> Any:
        """`value` as an array that kernels can take. A Python scalar comes with its `dtype`."""

    def spec(self, array: Any) -> ArraySpec: ...

    def deliver(self, array: Any) -> Any:
        """A result, or None, as the caller should get it."""

    def destination(self, out: Any) -> Any:
        """`out` as an array that kernels can write, or None. Raises if nothing can."""

    def assign(self, out: Any, array: Any) -> None: ...

    def copy(self, array: Any) -> Any: ...

    def broadcast(self, array: Any, shape: Shape) -> Any: ...

    def may_overlap(self, first: Any, second: Any) -> bool: ...

    def same_elements(self, first: Any, second: Any) -> bool: ...

    def index_range(self, indices: Any) -> tuple[int, int]:
        """The lowest and highest of a non-empty array."""

    def prepare(self, job: Job, arrays: Sequence[Any], first_only: bool = False) -> Call:
        """Runs `job` on arrays laid out like these, ignoring further arguments."""

    def memoised(self, prepare: Callable[..., Call], operands: int) -> Call:
        """As `opsmith.cpu.memo.memoised`."""

    def call_library(self, function: Call, inputs: Sequence[Any]) -> Any:
        """`function(inputs)`, on arrays that have NumPy's functions."""


class Binding(Protocol):
    """It may also have `apply_into`, for `out=`, and `derive`, in place of `Op.linearize`."""

    def apply(self, op: Any, inputs: Sequence[Any], attrs: Sequence[Any]) -> tuple[Any, ...]: ...


# By the package or module that defines an array's class. The first that is present takes the call.
BINDINGS = {
    "opsmith.tracer": "opsmith.tape",
    "torch": "opsmith.bindings.torch",
    "jax": "opsmith.bindings.jax",
    "xarray": "opsmith.bindings.labelled.xarray",
    "pandas": "opsmith.bindings.labelled.pandas",
    "dask": "opsmith.bindings.dask",
}
_PACKAGES = (*BINDINGS, None)
# As bare arrays these would lose their labels, or be computed in full.
_NEVER_ADOPTED = ("xarray", "pandas", "dask")


@cache
def _binding_rank(kind: type) -> int:
    modules = [base.__module__ for base in kind.__mro__]
    packages = {*modules, *(module.partition(".")[0] for module in modules)}
    return min(
        (rank for rank, name in enumerate(BINDINGS) if name in packages), default=len(BINDINGS)
    )


def package_of(value: Any) -> str | None:
    """The key in `BINDINGS` that claims this value."""
    return _PACKAGES[_binding_rank(value.__class__)]


def is_traced(value: Any) -> bool:
    return package_of(value) == "opsmith.tracer"


def binding_for(values: Sequence[Any]) -> Binding | None:
    if _HOST_TYPES.issuperset(map(type, values)):
        return None
    return _binding(min(map(_binding_rank, map(type, values))))


@cache
def _binding(rank: int) -> Binding | None:
    package = _PACKAGES[rank]
    return cast(Binding, importlib.import_module(BINDINGS[package])) if package else None


def is_on_device(value: Any) -> bool:
    kind = value.__class__
    return _is_device_type(kind) or (
        kind not in _HOST_TYPES and hasattr(value, "__cuda_array_interface__")
    )


@cache
def _is_device_type(kind: type) -> bool:
    """Spares asking CuPy for its slow interface. Numba's simulator has none."""
    return kind.__module__ == "cupy" or hasattr(kind, "__cuda_ndarray__")


@cache
def _cuda() -> Any:
    return importlib.import_module("opsmith.cuda.choice")


def backend_for(op: str, values: Sequence[Any]) -> Backend:
    on_device = list(filter(is_on_device, values))
    return _cuda().backend_for(op, on_device) if on_device else CPU


def is_python_scalar(value: Any) -> bool:
    return type(value) in PYTHON_SCALARS


def adopt_all(op: str, backend: Backend, values: Sequence[Any]) -> list[Any]:
    """As the backend's arrays, except None and Python scalars, whose dtype is not yet settled."""
    try:
        return [v if v is None or is_python_scalar(v) else _adopt(backend, v) for v in values]
    except (TypeError, ValueError) as error:
        raise type(error)(f"{op}: {error}") from None


def _adopt(backend: Backend, value: Any) -> Any:
    if backend is CPU and type(value) is np.ndarray and value.dtype.isnative:
        return value
    if (package := package_of(value)) in _NEVER_ADOPTED:
        raise TypeError(f"an argument is from {package}, so the op's inputs must be too")
    return backend.adopt(value)


def _described(value: Any) -> Any:
    """With a shape and a dtype, which a list lacks, as may an array that only has an interface."""
    if interface := getattr(value, "__cuda_array_interface__", None):
        return np.broadcast_to(np.empty((), interface["typestr"]), interface["shape"])
    return np.asarray(value)


def shape_of(value: Any) -> Shape:
    return tuple((value if hasattr(value, "shape") else _described(value)).shape)


def dtype_of(value: Any) -> str:
    """The dtype's name, for any kind of array."""
    dtype = (value if hasattr(value, "dtype") else _described(value)).dtype
    return (
        dtypes.name_of(dtype) if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")
    )


def spec_of(value: Any) -> ArraySpec:
    return ArraySpec(shape_of(value), dtype_of(value))


def promotion_types(values: Sequence[Any]) -> list[str | type]:
    """Each value's dtype or, where it is weak, its Python type."""
    return [type(value) if is_python_scalar(value) else dtype_of(value) for value in values]
