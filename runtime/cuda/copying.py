"""The one pass that belongs to no op. It copies, casts, fills, and folds partial results."""

from dataclasses import replace
from typing import Any

from opsmith import cuda
from opsmith.cpu import copying
from opsmith.cpu.copying import unchanged


def copy_cuda(words: Any) -> None:
    first = cuda.block() * cuda.teams_per_block()
    while first < cuda.row_count(words):
        row = cuda.open_row(words, first + cuda.team())
        start = cuda.first_column(row)
        while start < cuda.end_column(row, unchanged):
            column = start + cuda.member()
            cuda.store(row, unchanged, column, cuda.load(row, unchanged, column))
            start += cuda.team_size()
        cuda.close_pass(row, unchanged)
        first += cuda.block_count() * cuda.teams_per_block()


COPY = replace(copying.COPY, cuda=copy_cuda)
