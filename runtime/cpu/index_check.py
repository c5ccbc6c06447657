"""The stage that looks for an index out of range, before a plan writes anything."""

from typing import Any

from opsmith import cpu, dtypes
from opsmith.cpu.copying import unchanged
from opsmith.cpu.rows import any_out_of_range
from opsmith.cpu.stage import Call, Operand, Place, Stage, single_call
from opsmith.job import Buffer
from opsmith.program import Pass
from opsmith.site import Bound


def check_cpu(tile: int) -> Any:
    for number in range(cpu.row_count(tile)):
        row = cpu.open_row(tile, number)
        for vector in range(cpu.vector_count(row)):
            index, negative_drops = cpu.load(row, vector)
            if any_out_of_range(row, vector, index, negative_drops):
                return 1
    return 0


CHECK = Pass(unchanged, reads=("index", "negative_drops"), writes=(), cpu=check_cpu)


def range_check(slot: int, indices: Any, bound: Bound) -> Stage:
    dtype = dtypes.name_of(indices.dtype)
    shape = tuple(n if step else 1 for n, step in zip(indices.shape, indices.strides, strict=True))
    place = Place(slot, 0, indices.strides, dtype, limit=bound.limit)
    drops = bound.negative_drops and not dtypes.is_unsigned(dtype)
    reads = (
        Operand(Buffer("index", "argument", dtype), place),
        Operand(Buffer("negative_drops", "static", value=drops)),
    )
    return single_call(shape, Call(CHECK, dtype, reads, (), ()))
