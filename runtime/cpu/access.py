"""All that a compiled CPU kernel assumes of its operands."""

from dataclasses import dataclass
from typing import Any, Literal, cast

from opsmith import dtypes
from opsmith.program import Reduce
from opsmith.scalar.emit import Target, target

Stride = Literal["unit", "reversed", "zero", "any"]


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
    fetches_ahead: bool = False
    in_blocks: bool = False  # Whether a sum adds a few terms in their own dtype before widening.
    whole: bool = (
        False  # Whether a row is all of a total's terms, so that it replaces what is there.
    )
    value: Any = None  # Of a static.

    @property
    def block_dtype(self) -> str | None:
        """What a sum's blocks of terms are added in, if that is narrower than its total."""
        narrow = dtypes.in_registers(self.dtype)
        worth_it = self.in_blocks and dtypes.is_inexact(narrow) and narrow != self.stored
        return narrow if worth_it else None

    @property
    def has_address(self) -> bool:
        return self.kind not in ("static", "zero")


@dataclass(frozen=True)
class CpuTarget(Target):
    reads: tuple[Access, ...] = ()
    writes: tuple[Access | None, ...] = ()
    columns: int | None = None  # Known for short rows, whose loop and masks then fold away.
    grouped: bool = False  # Whether a list of entries gives the rows, and their segments.
    register_bytes: int = 16


def cpu_target() -> CpuTarget:
    return cast(CpuTarget, target())
