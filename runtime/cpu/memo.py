"""Remembers what to run for each layout of arguments, so that a repeated call skips Python."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opsmith.cpu import entry

MAX_ENTRIES = 512
_IMMUTABLE = (type(None), bool, np.bool_, int, float, complex, str)

Call = Callable[..., Any]


def memoised(prepare: Callable[..., Call], operands: int, otherwise: Call | None = None) -> Call:
    """Calls `prepare(*arguments)(*arguments)`, preparing once for arguments that look alike.

    The first `operands` arguments look alike if they are NumPy arrays of the same dtype, shape
    and strides, or else of the same type. The rest are settings, and must be equal. Settings
    that could change unseen, such as lists, send the call to `otherwise`.
    """
    return entry.memo_builtin(_Prepared(prepare, operands, otherwise), operands)


class _Key(bytes):
    """Holds the addresses of types and settings, and so keeps those from being reused."""

    def __new__(cls, key: bytes, *pinned: Any) -> "_Key":
        self = super().__new__(cls, key)
        vars(self)["pinned"] = pinned
        return self


class _Prepared(dict[bytes, Call]):
    def __init__(self, prepare: Callable[..., Call], operands: int, otherwise: Call | None) -> None:
        self.prepare, self.operands, self.otherwise = prepare, operands, otherwise

    def __missing__(self, key: bytes) -> Call:
        return partial(self._first_call, key)

    def _first_call(self, key: bytes, *arguments: Any) -> Any:
        settings = arguments[self.operands :]
        if self.otherwise and not _is_immutable(settings):
            return self.otherwise(*arguments)
        call = self.prepare(*arguments)
        if key:
            if len(self) >= MAX_ENTRIES:
                self.clear()
            self[_Key(key, settings, [*map(type, arguments)])] = call
        return call(*arguments)


def _is_immutable(setting: Any) -> bool:
    if type(setting) is tuple:
        return all(map(_is_immutable, setting))
    return type(setting) in _IMMUTABLE or isinstance(setting, type | np.dtype)
