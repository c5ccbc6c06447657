"""All that a compiled CUDA kernel assumes of its launch and its operands.

A kernel sees rows and columns. A team of threads takes a row at a time, and its members share
the columns. Reductions and scans run along the columns; an elementwise kernel has just one.
"""

from dataclasses import dataclass
from typing import Any, Literal, cast

from opsmith.program import Reduce
from opsmith.scalar import emit

Stride = Literal["zero", "unit", "any"]


@dataclass(frozen=True)
class Access:
    name: str
    # A "uniform" is a kernel parameter, and what is "held" lives in registers for a row.
    kind: Literal["memory", "uniform", "position", "held", "carry", "static", "zero"]
    dtype: str = "bool"  # As the formula sees it.
    stored: str = "bool"
    weak: bool = False
    strides: tuple[Stride, ...] = ()  # Along the rows' dimensions, then the columns'.
    packed: bool = False  # Whether a thread's elements are one aligned access.
    read_only: bool = False  # Whether nothing changes it while the kernel runs.
    index: str | None = None  # The read that chooses its row.
    reduce: Reduce | None = None
    # Whether blocks use different copies of it. A carry that has copies is read from one before
    # a part of a row, or written to one after.
    has_copies: bool = False
    value: Any = None  # Of a static.

    @property
    def is_total(self) -> bool:
        return self.reduce is not None and self.index is None and self.kind != "carry"


@dataclass(frozen=True)
class Call:
    """One pass. Reads beyond the formula's own follow its results, so that they can be copied."""

    formula: str
    reads: tuple[Access, ...]
    writes: tuple[tuple[int, Access], ...]  # Each with its place among the results.
    per_row: bool = False
    reverse: bool = False
    when: str | None = None  # The read that says whether a row needs this.


@dataclass(frozen=True)
class CudaTarget(emit.Target):
    cuda: bool = True
    simulated: bool = False
    warp: int = 32
    block: int = 256
    team: int = 1
    # Whether rows, not columns, lie side by side in memory, and so in a thread and in a warp.
    across: bool = False
    width: int = 1  # Elements that a thread takes at once.
    split: bool = False  # Whether several blocks share each row.
    row_rank: int = 0
    column_rank: int = 0
    words: tuple[str, ...] = ()  # What each of the kernel's int64 parameters is.
    calls: tuple[Call, ...] = ()

    @property
    def spacing(self) -> int:
        """From one member of a team to the next, in threads."""
        return self.block // self.team if self.across else 1


def current() -> CudaTarget:
    return cast(CudaTarget, emit.target())
