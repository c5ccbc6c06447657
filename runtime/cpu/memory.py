"""Moves one vector of array elements between memory and registers, at any alignment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from opsmith import dtypes
from opsmith.cpu.access import Stride, cpu_target
from opsmith.scalar import emit
from opsmith.scalar.conversion import storage_type
from opsmith.scalar.emit import I32, I64, builder

CACHE_LINE = 64
STREAM_ALIGNMENT = 32
# By the size of the CPU's registers. AMD's masked stores are slow before AVX-512.
MASKS_LOADS_FROM, MASKS_STORES_FROM = 32, 64


@dataclass(frozen=True)
class Span:
    """Where the lanes of one vector lie."""

    address: ir.Value
    stored: str
    stride: Stride
    step: ir.Value  # Bytes from one lane to the next.
    valid: ir.Value | None = None  # How many lanes exist, at the end of a row.

    @property
    def parts(self) -> int:
        return dtypes.part_count(self.stored)

    @property
    def vector_type(self) -> ir.VectorType:
        return ir.VectorType(storage_type(self.stored), self.parts * emit.target().lanes)

    def can_mask(self, from_register_bytes: int) -> bool:
        # Narrower masked accesses turn into a branch a lane on most CPUs.
        wide = self.stride == "unit" and dtypes.itemsize(self.stored) >= 4
        return wide and cpu_target().register_bytes >= from_register_bytes


def pointer(address: ir.Value, to: ir.Type) -> ir.Value:
    return builder().inttoptr(address, to.as_pointer())


def lane_addresses(address: ir.Value, step: ir.Value) -> list[ir.Value]:
    lanes = range(emit.target().lanes)
    return [builder().add(address, builder().mul(step, I64(lane))) for lane in lanes]


def read_element(address: ir.Value, stored: str) -> list[ir.Value]:
    first = pointer(address, storage_type(stored))
    parts = range(dtypes.part_count(stored))
    return [builder().load(builder().gep(first, [I32(part)]), align=1) for part in parts]


def write_element(address: ir.Value, stored: str, parts: Sequence[ir.Value]) -> None:
    first = pointer(address, storage_type(stored))
    for place, part in enumerate(parts):
        builder().store(part, builder().gep(first, [I32(place)]), align=1)


def gather(addresses: Sequence[ir.Value], stored: str) -> list[ir.Value]:
    elements = [read_element(address, stored) for address in addresses]
    return [emit.from_lanes(part) for part in zip(*elements, strict=True)]


def read(span: Span) -> list[ir.Value]:
    """One vector for each part of the elements. Lanes that do not exist are 0."""
    kind = span.vector_type
    if span.valid is None and span.stride == "any":
        return gather(lane_addresses(span.address, span.step), span.stored)
    if span.valid is None:
        packed = builder().load(pointer(_lowest(span), kind), align=1)
    elif span.can_mask(MASKS_LOADS_FROM):
        name = f"llvm.masked.load.{emit.suffix(kind)}.p0"
        packed = emit.call(name, kind, pointer(span.address, kind), I32(1), _mask(span), kind(None))
    else:
        staging = emit.stack_slot(kind)
        builder().store(kind(None), staging)
        _copy_valid(span, staging, into_staging=True)
        packed = builder().load(staging)
    return [
        emit.pick(packed, [n * span.parts + p for n in _order(span)]) for p in range(span.parts)
    ]


def write(span: Span, parts: Sequence[ir.Value], stream: bool = False) -> None:
    """With `stream`, bypasses the cache, which saves reading each line before it is written."""
    kind, lanes = span.vector_type, emit.target().lanes
    if span.valid is None and span.stride == "any":
        elements = zip(*map(emit.lanes_of, parts), strict=True)
        for address, element in zip(lane_addresses(span.address, span.step), elements, strict=True):
            write_element(address, span.stored, element)
        return
    order = [part * lanes + lane for lane in _order(span) for part in range(span.parts)]
    packed = emit.pick(parts[0], order, parts[-1])
    if span.valid is None:
        _store_in_order(packed, _lowest(span), dtypes.itemsize(span.stored) // span.parts, stream)
    elif span.can_mask(MASKS_STORES_FROM):
        name = f"llvm.masked.store.{emit.suffix(kind)}.p0"
        emit.call(name, ir.VoidType(), packed, pointer(span.address, kind), I32(1), _mask(span))
    else:
        staging = emit.stack_slot(kind)
        builder().store(packed, staging)
        _copy_valid(span, staging, into_staging=False)


class _VolatileStore(ir.StoreInstr):  # type: ignore[misc]
    def descr(self, text: list[str]) -> None:
        super().descr(text)
        text[-1] = text[-1].replace("store ", "store volatile ", 1)


def _store_in_order(packed: ir.Value, address: ir.Value, size: int, stream: bool) -> None:
    """A register at a time, upwards. Left to LLVM's order, some loops run at half the speed."""
    count = min(packed.type.count, cpu_target().register_bytes // size)
    for first in range(0, packed.type.count, count):
        piece = emit.pick(packed, range(first, first + count))
        place = pointer(builder().add(address, I64(first * size)), piece.type)
        store = builder().store(
            piece, place, align=min(count * size, STREAM_ALIGNMENT) if stream else 1
        )
        store.__class__ = _VolatileStore
        if stream:
            store.set_metadata("nontemporal", builder().module.add_metadata([I32(1)]))


def prefetch(address: ir.Value) -> None:
    emit.call("llvm.prefetch.p0", ir.VoidType(), pointer(address, emit.I8), I32(0), I32(3), I32(1))


def first_lanes(count: ir.Value, repeat: int = 1) -> ir.Value:
    """A mask of the first `count` lanes, each `repeat` times."""
    numbers = [lane for lane in range(emit.target().lanes) for _ in range(repeat)]
    with emit.with_lanes(len(numbers)):
        limit = emit.splat(builder().trunc(count, I32))
    return builder().icmp_signed("<", ir.VectorType(I32, len(numbers))(numbers), limit)


def _mask(span: Span) -> ir.Value:
    return first_lanes(span.valid, span.parts)


def _backwards(span: Span) -> bool:
    return span.stride == "reversed" and span.valid is None


def _order(span: Span) -> Sequence[int]:
    return range(emit.target().lanes)[:: -1 if _backwards(span) else 1]


def _lowest(span: Span) -> ir.Value:
    behind = (emit.target().lanes - 1) * dtypes.itemsize(span.stored)
    return builder().sub(span.address, I64(behind)) if _backwards(span) else span.address


def _copy_valid(span: Span, staging: ir.Value, into_staging: bool) -> None:
    (_copy_in_pieces if span.stride == "unit" else _copy_by_element)(span, staging, into_staging)


def _copy_in_pieces(span: Span, staging: ir.Value, into_staging: bool) -> None:
    """A piece for each bit of the count. Rows end alike, so these branches are predicted."""
    build, size = builder(), dtypes.itemsize(span.stored)
    ends = span.address, build.ptrtoint(staging, I64)
    for bit in reversed(range(emit.target().lanes.bit_length() - 1)):
        with build.if_then(build.trunc(build.lshr(span.valid, I64(bit)), emit.I1)):
            offset = build.mul(build.and_(span.valid, I64(-2 << bit)), I64(size))
            piece = ir.VectorType(emit.I8, size << bit)
            source, destination = (
                pointer(build.add(end, offset), piece) for end in ends[:: 1 if into_staging else -1]
            )
            build.store(build.load(source, align=1), destination, align=1)


def _copy_by_element(span: Span, staging: ir.Value, into_staging: bool) -> None:
    build, before = builder(), builder().block
    loop, done = build.append_basic_block("copy"), build.append_basic_block("copied")
    build.branch(loop)
    build.position_at_end(loop)
    lane = build.phi(I64)
    lane.add_incoming(I64(0), before)
    element = ir.IntType(8 * dtypes.itemsize(span.stored))
    in_array = pointer(build.add(span.address, build.mul(lane, span.step)), element)
    staged = build.gep(build.bitcast(staging, element.as_pointer()), [lane])
    source, destination = (in_array, staged) if into_staging else (staged, in_array)
    build.store(build.load(source, align=1), destination, align=1)
    following = build.add(lane, I64(1))
    lane.add_incoming(following, loop)
    build.cbranch(build.icmp_signed("<", following, span.valid), loop, done)
    build.position_at_end(done)


def by_fullness(columns: ir.Value, column: ir.Value, body: Any) -> list[ir.Value]:
    """Runs `body(None)` on a whole vector, or `body(lanes that exist)` at the end of a row.

    Only memory accesses are split in two: the formula between them exists once, so an element
    gets the same bits wherever it sits.
    """
    # Worked out from the row alone, so that the loop need not keep it up to date.
    remaining = builder().and_(columns, I64(emit.target().lanes - 1))
    whole = builder().icmp_signed("<", column, builder().sub(columns, remaining))
    incoming = []
    with builder().if_else(whole, likely=True) as branches:
        for branch, valid in zip(branches, (None, remaining), strict=True):
            with branch:
                incoming.append((body(valid), builder().block))
    merged = [builder().phi(value.type) for value in incoming[0][0]]
    for values, block in incoming:
        for phi, value in zip(merged, values, strict=True):
            phi.add_incoming(value, block)
    return merged
