"""The native function that XLA calls on the CPU, for every op. It finds a plan and runs it.

The places below, in 64-bit words, follow the structs of jaxlib's `xla/ffi/api/c_api.h`.
"""

import ctypes
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir

from opsmith.cpu import entry, jit, table
from opsmith.cpu.driver import execute
from opsmith.cpu.memory import pointer
from opsmith.cpu.native import address_of, call_address, stack_words, words
from opsmith.scalar import emit
from opsmith.scalar.marker import traced

API_MAJOR, API_MINOR = 0, 3
FRAME_EXTENSION, FRAME_API = 1, 2
FRAME_ARGUMENT_COUNT, FRAME_ARGUMENTS = 7, 9
FRAME_RESULT_COUNT, FRAME_RESULTS = 12, 14
FRAME_ATTRIBUTES = 20
EXTENSION_TYPE, EXTENSION_METADATA, IS_METADATA = 1, 3, 1
METADATA_VERSION_SIZE, METADATA_VERSION, METADATA_TRAITS = 1, 3, 4
VERSION_BYTES = 24
BUFFER_DATA = 3
SCALAR_VALUE = 1
API_CREATE_ERROR = 6
ERROR_SIZE, ERROR_EXTENSION, ERROR_MESSAGE, ERROR_CODE = range(4)
ERROR_BYTES, INVALID_ARGUMENT = 28, 3
LOW_HALF = (1 << 32) - 1

# The registry: a hash table of records, and after it what the handler needs of this process.
BUCKETS = 1 << 12
UNKNOWN_KEY, GET_ENVIRONMENT, SET_ENVIRONMENT, ENVIRONMENT = range(BUCKETS, BUCKETS + 4)
ENVIRONMENT_WORDS = 16
# A record. Message n is at PLAN + n.
KEY, NEXT, PLAN = range(3)

registry = jit.immortal(np.zeros(ENVIRONMENT + ENVIRONMENT_WORDS, np.int64))
_UNKNOWN_KEY = jit.immortal(
    ctypes.create_string_buffer(b"this executable calls an Opsmith op that was lowered elsewhere")
)

slot_words = stack_words(2 * table.MAX_OPERANDS)
error_words = stack_words(4)
environment_words = stack_words(ENVIRONMENT_WORDS)


@traced
def registry_words() -> Any:
    kind = ir.FunctionType(emit.I64, [])
    symbol = ir.Function(emit.builder().module, kind, "opsmith_registry")
    return emit.builder().bitcast(symbol, emit.I64.as_pointer())


@traced
def read_int32(address: Any) -> Any:
    return emit.builder().sext(emit.builder().load(pointer(address, emit.I32)), emit.I64)


def handle(frame_address: int) -> Any:
    """A launch that checks indices passes the outcome as one more argument than its plan takes."""
    frame, shared = words(frame_address), registry_words()
    extension = words(frame[FRAME_EXTENSION])
    if frame[FRAME_EXTENSION] and extension[EXTENSION_TYPE] & LOW_HALF == IS_METADATA:
        metadata = words(extension[EXTENSION_METADATA])
        metadata[METADATA_VERSION_SIZE] = VERSION_BYTES
        metadata[METADATA_VERSION] = API_MAJOR | API_MINOR << 32
        metadata[METADATA_TRAITS] = 0
        return 0
    key = words(words(words(frame[FRAME_ATTRIBUTES])[0])[SCALAR_VALUE])[0]
    found = shared[key & (BUCKETS - 1)]
    while found and words(found)[KEY] != key:
        found = words(found)[NEXT]
    message, slots = shared[UNKNOWN_KEY], slot_words()
    if found:
        plan_address, arguments = words(found)[PLAN], words(frame[FRAME_ARGUMENTS])
        count, failure = words(plan_address)[table.ARGUMENTS], 0
        if frame[FRAME_ARGUMENT_COUNT] > count:
            failure = read_int32(words(arguments[count])[BUFFER_DATA])
        if failure == 0:
            slots[0] = 0
            for place in range(count):
                slots[1 + place] = words(arguments[place])[BUFFER_DATA]
            for place in range(frame[FRAME_RESULT_COUNT]):
                slots[1 + count + place] = words(words(frame[FRAME_RESULTS])[place])[BUFFER_DATA]
            # XLA's threads flush subnormals to zero, and the pool's workers do not.
            environment = address_of(environment_words(), 0)
            call_address(shared[GET_ENVIRONMENT], environment)
            call_address(shared[SET_ENVIRONMENT], address_of(shared, ENVIRONMENT))
            execute(plan_address, address_of(slots, 0))
            call_address(shared[SET_ENVIRONMENT], environment)
            return 0
        message = words(found)[PLAN + failure]
    error = error_words()
    error[ERROR_SIZE], error[ERROR_EXTENSION] = ERROR_BYTES, 0
    error[ERROR_MESSAGE], error[ERROR_CODE] = message, INVALID_ARGUMENT
    return call_address(words(frame[FRAME_API])[API_CREATE_ERROR], address_of(error, 0))


@cache
def address() -> int:
    system = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    registry[UNKNOWN_KEY] = ctypes.addressof(_UNKNOWN_KEY)
    registry[GET_ENVIRONMENT] = ctypes.cast(system.fegetenv, ctypes.c_void_p).value
    registry[SET_ENVIRONMENT] = ctypes.cast(system.fesetenv, ctypes.c_void_p).value
    system.fegetenv(ctypes.c_void_p(registry[ENVIRONMENT:].ctypes.data))
    imports = {
        "opsmith_execute": entry.addresses()["opsmith_execute"],
        "opsmith_registry": registry.ctypes.data,
    }
    recipe = [Path(__file__).read_text("utf-8")]
    return jit.load({"handle": handle}, emit.Target("int64"), recipe, imports)["handle"]
