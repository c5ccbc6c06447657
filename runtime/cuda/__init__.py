"""The CUDA backend. The names here are what generated CUDA kernels are written in."""

from opsmith.cuda.grid import (
    block,
    block_count,
    member,
    part,
    part_count,
    team,
    team_size,
    teams_per_block,
)
from opsmith.cuda.rows import (
    apply,
    close_pass,
    column_count,
    load,
    once,
    open_row,
    row_count,
    store,
)

__all__ = [
    "apply",
    "block",
    "block_count",
    "close_pass",
    "column_count",
    "load",
    "member",
    "once",
    "open_row",
    "part",
    "part_count",
    "row_count",
    "store",
    "team",
    "team_size",
    "teams_per_block",
]
