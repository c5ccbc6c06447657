"""The types in generated wrappers' signatures."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias


class HasShape(Protocol):
    """An array of any library that ops take."""

    @property
    def shape(self) -> Any: ...


ArrayLike: TypeAlias = HasShape | complex | Sequence[Any]
# An op returns the kind of array that it was given, which no annotation can follow.
Array: TypeAlias = Any
DTypeLike: TypeAlias = Any
Pullback: TypeAlias = Callable[[Any], tuple[Any, ...]]
