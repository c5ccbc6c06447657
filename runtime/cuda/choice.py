"""Finds the backend for a call's device arrays."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from opsmith.cuda.backend import CudaBackend
from opsmith.cuda.device import Device, current_gpu
from opsmith.cuda.kinds import ArrayKind, CupyArrays, NumbaArrays, SimulatedArrays
from opsmith.cuda.simulator import Simulator

CUPY, NUMBA = CupyArrays(), NumbaArrays()


@cache
def kind_of(array_type: type) -> ArrayKind:
    """Numba can view any array that has the CUDA array interface."""
    if own := getattr(array_type, "array_kind", None):  # A class of array may bring its own.
        return own  # type: ignore[no-any-return]
    modules = [base.__module__ for base in array_type.__mro__]
    if any(module.startswith("numba.cuda.simulator") for module in modules):
        return SimulatedArrays(array_type, Simulator())
    return CUPY if any(module.partition(".")[0] == "cupy" for module in modules) else NUMBA


@cache
def _backend(kind: ArrayKind, device: Device) -> CudaBackend:
    return CudaBackend(kind, device)


def backend_for(op: str, arrays: Sequence[Any]) -> CudaBackend:
    """Results are CuPy's if any of the arrays is, and else of the first one's kind."""
    chosen, place = None, None
    for array in arrays:
        kind = kind_of(array.__class__)
        chosen = kind if chosen is None or kind is CUPY else chosen
        device = kind.device_of(kind.adopt(array))
        if place and device and device is not place:
            raise ValueError(
                f"{op}: the arrays must be on one device, but are on {place.name} and {device.name}"
            )
        place = place or device
    assert chosen
    return _backend(chosen, place or current_gpu())
