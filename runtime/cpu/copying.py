"""The one pass that belongs to no op. It copies, casts, fills, and folds partial results."""

from typing import Any

from opsmith import cpu
from opsmith.program import Pass, Write
from opsmith.scalar.marker import traced


@traced
def unchanged(value: Any) -> Any:
    return value


def copy_cpu(tile: int) -> None:
    for number in range(cpu.row_count(tile)):
        row = cpu.open_row(tile, number)
        for vector in range(cpu.vector_count(row)):
            (value,) = cpu.load(row, vector)
            cpu.store(row, vector, unchanged(value))
        cpu.close_row(row)


COPY = Pass(unchanged, reads=("source",), writes=(Write("destination"),), cpu=copy_cpu)
