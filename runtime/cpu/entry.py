"""Two Python builtins, compiled by Numba, that keep a small call as short as a ufunc's.

A plan allocates its results and runs. A memo finds what to call from the layouts of the
arrays and the values of the settings that it is given. Both read object structs directly.
"""

import ctypes
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from opsmith.cpu import jit, native, table
from opsmith.cpu.driver import execute
from opsmith.cpu.native import address_of, python_api, stack_words, words
from opsmith.scalar.emit import Target

# Places in CPython's and NumPy's structs, in words.
_HEAD = object.__basicsize__ // 8
TYPE = _HEAD - 1
NUMBER_VALUE = TUPLE_SIZE = _HEAD
TUPLE_ITEMS = tuple.__basicsize__ // 8
ARRAY_DATA, ARRAY_RANK, ARRAY_SHAPE, ARRAY_STRIDES, _, ARRAY_DTYPE = range(_HEAD, _HEAD + 6)
DTYPE_CODES = _HEAD + 1  # The kind, type code, byte order and type number.

# What the tuple behind each builtin holds. A plan's allocators follow its table.
PLAN_TABLE, DELIVER, CHECK, GIVE_UP, ALLOCATORS = range(TUPLE_ITEMS, TUPLE_ITEMS + 5)
MEMO_TABLE, MEMO_OPERANDS, NDARRAY, FLOAT, INT, TUPLE = range(TUPLE_ITEMS, TUPLE_ITEMS + 6)

KEY_WORDS = 1024
_FASTCALL = 0x80

new_bytes = python_api("PyBytes_FromStringAndSize")
new_tuple = python_api("PyTuple_New")
get_item = python_api("PyObject_GetItem")
as_integer = python_api("PyLong_AsLongLongAndOverflow")
as_float = native.python_api_float("PyLong_AsDouble")
error_occurred = python_api("PyErr_Occurred")
clear_error = python_api("PyErr_Clear")
call_object = python_api("PyObject_Vectorcall")
hold = python_api("Py_IncRef")
let_go = python_api("Py_DecRef")
release_gil = python_api("PyEval_SaveThread")
acquire_gil = python_api("PyEval_RestoreThread")
slot_words = stack_words(2 * table.MAX_OPERANDS)
key_words = stack_words(KEY_WORDS + 4 * table.MAX_RANK)


@native.native
def refuse(self_address: int, arguments_address: int, count: int) -> Any:
    """Leaves it to Python to say what is wrong with the arguments."""
    clear_error()
    let_go(call_object(words(self_address)[CHECK], arguments_address, count, 0))
    if error_occurred() == 0:  # Another thread has mended the indices meanwhile.
        return call_object(words(self_address)[GIVE_UP], 0, 0, 0)
    return 0


@native.native
def deliver(self_address: int, results: int) -> Any:
    """Hands each 0-d result to the backend. Returns 0 if that raised."""
    own = words(self_address)
    for place in range(words(results)[TUPLE_SIZE]):
        item = address_of(words(results), TUPLE_ITEMS + place)
        result = words(words(item)[0])
        if result[TYPE] == words(own[PLAN_TABLE])[TYPE] and result[ARRAY_RANK] & 0xFF == 0:
            words(item)[0] = call_object(own[DELIVER], item, 1, 0)
            let_go(address_of(result, 0))
            if words(item)[0] == 0:
                return 0
    return 1


@native.native
def call_plan(self_address: int, arguments_address: int, count: int) -> Any:
    own, arguments, slots = words(self_address), words(arguments_address), slot_words()
    plan, floats = words(words(own[PLAN_TABLE])[ARRAY_DATA]), slot_words()
    slots[0] = 0
    for place in range(plan[table.ARGUMENTS]):
        argument = arguments[plan[table.PLAN_HEADER + 2 * place]]
        form = plan[table.PLAN_HEADER + 2 * place + 1]
        if form == table.ARRAY:
            slots[1 + place] = words(argument)[ARRAY_DATA]
        elif form == table.BOXED:
            slots[1 + place] = address_of(words(argument), NUMBER_VALUE)
        else:
            floats[place], slots[1 + place] = as_float(argument), address_of(floats, place)
            if error_occurred():
                return refuse(self_address, arguments_address, count)
    first_result, returned = 1 + plan[table.ARGUMENTS], plan[table.RETURNED]
    results, workspace = new_tuple(abs(returned)), 0
    if results == 0:
        return 0
    for place in range(plan[table.RESULTS]):
        result = call_object(own[ALLOCATORS + place], 0, 0, 0)
        if result == 0:
            let_go(results)
            return 0
        if place < abs(returned):
            words(results)[TUPLE_ITEMS + place] = result
        else:
            workspace = result
        if words(result)[TYPE] == words(own[PLAN_TABLE])[TYPE]:
            slots[first_result + place] = words(result)[ARRAY_DATA]
    state = release_gil() if plan[table.RELEASES_GIL] else 0
    execute(address_of(plan, 0), address_of(slots, 0))
    if state:
        acquire_gil(state)
    let_go(workspace)
    if slots[0]:
        let_go(results)
        return refuse(self_address, arguments_address, count)
    if deliver(self_address, results) == 0:
        let_go(results)
        return 0
    if returned != table.RETURN_FIRST:
        return results
    result = words(results)[TUPLE_ITEMS]
    hold(result)
    let_go(results)
    return result


@native.native
def describe_setting(self_address: int, setting: int, key_address: int, size: int) -> Any:
    """Numbers count by value, tuples by their items, and anything else by identity."""
    own, key, fields = words(self_address), words(key_address), words(setting)
    if size >= KEY_WORDS:
        return size
    key[size], key[size + 1], key[size + 2] = fields[TYPE], setting, 0
    if fields[TYPE] == own[FLOAT]:
        key[size + 1] = fields[NUMBER_VALUE]
    elif fields[TYPE] == own[INT]:
        value = as_integer(setting, address_of(key, size + 2))
        key[size + 1] = setting if key[size + 2] else value
    elif fields[TYPE] == own[TUPLE]:
        key[size + 1] = fields[TUPLE_SIZE]
        for place in range(fields[TUPLE_SIZE]):
            item = fields[TUPLE_ITEMS + place]
            size = describe_setting(self_address, item, key_address, size + 3) - 3
    return size + 3


@native.native
def call_memo(self_address: int, arguments_address: int, count: int) -> Any:
    own, arguments, key = words(self_address), words(arguments_address), key_words()
    operands, size = words(words(own[MEMO_OPERANDS])[ARRAY_DATA])[0], 0
    for place in range(count):
        fields = words(arguments[place])
        if place >= operands or size >= KEY_WORDS:
            size = describe_setting(self_address, arguments[place], address_of(key, 0), size)
        elif fields[TYPE] == own[NDARRAY]:
            rank = fields[ARRAY_RANK] & 0xFF
            key[size], key[size + 1] = rank, words(fields[ARRAY_DTYPE])[DTYPE_CODES]
            for dim in range(rank):
                key[size + 2 + dim] = words(fields[ARRAY_SHAPE])[dim]
                key[size + 2 + rank + dim] = words(fields[ARRAY_STRIDES])[dim]
            size += 2 + 2 * rank
        else:
            key[size] = fields[TYPE]
            size += 1
    # An empty key says that the arguments were too many to describe.
    packed = new_bytes(address_of(key, 0), 8 * size if size < KEY_WORDS else 0)
    found = get_item(own[MEMO_TABLE], packed) if packed else 0
    result = call_object(found, arguments_address, count, 0) if found else 0
    let_go(packed)
    let_go(found)
    return result


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@cache
def addresses() -> Mapping[str, int]:
    """Where the driver's functions are."""
    imports = {
        name: ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0
        for name in native.IMPORTS
    }
    return jit.load(native.FUNCTIONS, Target("int64"), imports=imports)


@cache
def _definition(name: str) -> int:
    definition = _MethodDefinition(name.encode(), addresses()[f"opsmith_{name}"], _FASTCALL, None)
    return ctypes.addressof(jit.immortal(definition))


_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def plan_builtin(
    plan: Any, deliver: Any, check: Any, allocators: list[Any], kept_alive: Any
) -> Callable[..., Any]:
    """Trusts its arguments to have the layouts that were planned for.

    If an index or an integer is out of range, it calls `check` with them, which must raise.
    """
    own = (plan, deliver, check, _give_up, *allocators, kept_alive)
    builtin: Callable[..., Any] = _new_builtin(_definition("call_plan"), own, None)
    return builtin


def _give_up() -> None:
    raise IndexError("an index was out of range, and changed during the call")


def memo_builtin(found: Mapping[bytes, Any], operands: int) -> Callable[..., Any]:
    own = (found, np.array([operands], np.int64), np.ndarray, float, int, tuple)
    builtin: Callable[..., Any] = _new_builtin(_definition("call_memo"), own, None)
    return builtin
