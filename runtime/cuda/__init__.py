"""The CUDA backend. The names here are what generated CUDA kernels are written in."""

from opsmith.cuda.grid import block, block_count, member, team, team_size, teams_per_block
from opsmith.cuda.reading import end_column, first_column, load, open_row, row_count
from opsmith.cuda.writing import apply, close_pass, once, store

__all__ = [
    "apply",
    "block",
    "block_count",
    "close_pass",
    "end_column",
    "first_column",
    "load",
    "member",
    "once",
    "open_row",
    "row_count",
    "store",
    "team",
    "team_size",
    "teams_per_block",
]
