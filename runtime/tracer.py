"""A value that is being differentiated. (Operators and NumPy's protocols are still to come.)"""

from typing import Any


class Tracer:
    __slots__ = ("slot", "tape", "value")

    def __init__(self, value: Any, tape: Any, slot: int) -> None:
        self.value, self.tape, self.slot = value, tape, slot

    @property
    def shape(self) -> Any:
        return getattr(self.value, "shape", ())

    @property
    def dtype(self) -> Any:
        return self.value.dtype
