"""Lowers a launch, on the CPU, to a call of Opsmith's kernels through XLA's FFI.

A plan holds addresses that mean nothing to another process, so the compiled code holds only a
key, a digest of what the plan does. JAX lowers a function before it looks in its persistent
cache, so the key of an executable that it finds there is registered already. Plans are kept
for the life of the process, as nothing says when XLA has finished with one.
"""

import ctypes
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import jax
import numpy as np

from opsmith import cache as disk
from opsmith import dtypes
from opsmith.bindings.jax import handler
from opsmith.bindings.jax.call import FusedCall
from opsmith.bindings.jax.checks import first_failure
from opsmith.bindings.jax.launch import Launch, types_beside
from opsmith.cpu import jit, threads
from opsmith.cpu.backend import make_plan
from opsmith.job import Job
from opsmith.layout import dense_strides
from opsmith.signature import ArraySpec, Shape
from opsmith.site import REJECTED

# For each launch and its operands' shapes: the key, and the bytes of workspace.
_planned: dict[tuple[Launch, tuple[Shape, ...]], tuple[int, int]] = {}
_kept: dict[int, Any] = jit.immortal({})
_lock = threading.Lock()


@cache
def _target() -> str:
    address = ctypes.c_void_p(handler.address())
    jax.ffi.register_ffi_target("opsmith", jax.ffi.pycapsule(address), platform="cpu")
    return "opsmith"


def run(launch: Launch, *operands: Any) -> Sequence[Any]:
    call, wanted = launch.call, launch.result_specs()
    assert isinstance(call, FusedCall)
    written = [
        spec._replace(dtype="int64") if call.site.spec(name).dtype == "int64" else spec
        for name, spec in zip(launch.writes, wanted, strict=True)
    ]
    job, given = launch.job(operands, written)
    failure, messages = first_failure(call, given)
    site = launch, tuple(value.shape for value in operands)
    with _lock:
        target = _target()
        if site not in _planned:
            _planned[site] = _register(job, messages, _key(*site))
    key, workspace = _planned[site]
    specs = [*written, ArraySpec((workspace,), "uint8")] if workspace else written
    arguments = [*given.values(), failure] if messages else given.values()
    with jax.enable_x64(True):
        types = types_beside(jax.typeof(operands[0]), specs)
        results = jax.ffi.ffi_call(target, types)(*arguments, key=np.int64(key))
        return [_narrowed(call, v, spec.dtype) for v, spec in zip(results, wanted, strict=False)]


def _narrowed(call: FusedCall, value: Any, dtype: str) -> Any:
    """Without x64, arithmetic on integers wraps to 32 bits, and any other int64 saturates.

    Either way a rejected index must stay out of range.
    """
    if value.dtype == dtype:
        return value
    limits = np.iinfo(dtype)
    numbers = any(entry.kind == "number" for entry in call.op.signature.inputs)
    if numbers and not dtypes.is_inexact(call.computation):
        return jax.numpy.where(value == REJECTED, limits.max, value).astype(dtype)
    return value.clip(limits.min, limits.max).astype(dtype)


def _key(launch: Launch, shapes: tuple[Shape, ...]) -> int:
    call = launch.call
    recipe = (call.op.key, launch, launch.result_specs(), call.input_specs, shapes)
    key = int(disk.entry_name(recipe, threads.MAX_THREADS)[:15], 16)
    while key in _kept:  # As when a package has been loaded twice.
        key += 1
    return key


def _register(job: Job, messages: Sequence[str], key: int) -> tuple[int, int]:
    strides = {
        buffer.name: dense_strides(buffer.placement.shape, dtypes.itemsize(buffer.stored))
        for buffer in job.arguments
        if buffer and buffer.placement
    }
    plan = make_plan(job, strides, c_order=True)
    texts = [ctypes.create_string_buffer(message.encode()) for message in messages]
    registry, bucket = handler.registry, key % handler.BUCKETS
    fields = [key, registry[bucket], plan.words.ctypes.data, *map(ctypes.addressof, texts)]
    record = np.array(fields, np.int64)
    _kept[key] = plan, texts, record
    registry[bucket] = record.ctypes.data
    return key, plan.workspace_bytes
