"""Marks Python functions over traced values as callable from a Numba kernel."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any


class Traced:
    """Inside a kernel this is a Numba intrinsic: its body runs while the kernel compiles."""

    __name__: str

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def traced(function: Callable[..., Any]) -> Traced:
    return Traced(function)
