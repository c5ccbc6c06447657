"""All that a compiled CPU kernel assumes of its operands."""

from dataclasses import dataclass
from typing import Any, Literal

from opsmith.cpu.memory import Stride
from opsmith.program import Reduce
from opsmith.scalar.emit import Target


@dataclass(frozen=True)
class Access:
    kind: Literal["memory", "carry", "position", "static", "zero"]
    dtype: str = "bool"  # As the formula sees it.
    stored: str = "bool"
    weak: bool = False
    stride: Stride = "zero"  # From one column to the next.
    reduce: Reduce | None = None  # How a write combines with what is there.
    index: int | None = None  # Which of the reads chooses the row.
    stream: bool = False
    value: Any = None  # Of a static.

    @property
    def has_address(self) -> bool:
        return self.kind not in ("static", "zero")


@dataclass(frozen=True)
class CpuTarget(Target):
    reads: tuple[Access, ...] = ()
    writes: tuple[Access | None, ...] = ()
    owner: int | None = None  # The read whose value says which chunk takes a row.
