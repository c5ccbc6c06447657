"""Loads, stores and atomic updates of global memory."""

import functools
from collections.abc import Callable, Sequence

from llvmlite import ir

from opsmith import dtypes
from opsmith.cuda import machine
from opsmith.scalar import emit
from opsmith.scalar.complex_value import Complex, Number
from opsmith.scalar.conversion import Traceable, decode, encode, map_ir, parts_of, storage_type
from opsmith.scalar.emit import I64, builder
from opsmith.scalar.reduction import COMBINE
from opsmith.scalar.value import Value

# A signalling NaN, which no arithmetic gives.
_LOCKED = I64(0x7FF4_0000_0000_0001)


def _pieces(address: Value, stored: str, count: int, packed: bool) -> list[tuple[ir.Value, int]]:
    """The pointers, and sizes, of the accesses that cover `count` elements."""
    element, size = storage_type(stored), dtypes.itemsize(dtypes.real_of(stored))
    parts = count * dtypes.part_count(stored)
    if not packed or parts == 1:
        return [(machine.pointer(address + n * size, element, size), size) for n in range(parts)]
    whole = size * parts
    if size < 4:  # NVVM splits vectors of narrow elements into several accesses.
        element, parts = ir.IntType(8 * min(whole, 4)), max(whole // 4, 1)
    vector = ir.VectorType(element, parts) if parts > 1 else element
    return [(machine.pointer(address, vector, whole), whole)]


def _unpacked(word: ir.Value, element: ir.Type) -> list[ir.Value]:
    if word.type == element:
        return [word]
    starts = range(0, word.type.width, element.width)
    return [builder().trunc(builder().lshr(word, word.type(start)), element) for start in starts]


def _packed(elements: Sequence[ir.Value], word: ir.Type) -> ir.Value:
    if len(elements) == 1:
        return elements[0]
    width = elements[0].type.width
    moved = (
        builder().shl(builder().zext(e, word), word(n * width)) for n, e in enumerate(elements)
    )
    return functools.reduce(builder().or_, moved)


def read(
    address: Value, stored: str, count: int, packed: bool, read_only: bool = False
) -> list[Traceable]:
    element, step = storage_type(stored), dtypes.part_count(stored)
    loads = [builder().load(at, align=size) for at, size in _pieces(address, stored, count, packed)]
    for load in loads if read_only else ():
        load.set_metadata("invariant.load", builder().module.add_metadata([]))
    bits = [e for load in loads for word in emit.lanes_of(load) for e in _unpacked(word, element)]
    return [decode(bits[n : n + step], stored) for n in range(0, len(bits), step)]


def write(address: Value, stored: str, values: Sequence[Number], packed: bool) -> None:
    bits = [part for value in values for part in encode(value, stored)]
    pieces = _pieces(address, stored, len(values), packed)
    if len(pieces) < len(bits):
        whole = pieces[0][0].type.pointee
        word, step = getattr(whole, "element", whole), len(bits) // getattr(whole, "count", 1)
        words = [_packed(bits[n : n + step], word) for n in range(0, len(bits), step)]
        bits = [emit.from_lanes(words)]
    for part, (at, size) in zip(bits, pieces, strict=True):
        builder().store(part, at, align=size)


def from_words(words: Sequence[Value], stored: str) -> Traceable:
    """A number whose bytes were passed by value."""
    width, parts = 8 * dtypes.itemsize(dtypes.real_of(stored)), []
    for start in range(0, width * dtypes.part_count(stored), width):
        bits = builder().trunc((words[start // 64] >> start % 64).ir, ir.IntType(width))
        parts.append(builder().bitcast(bits, storage_type(stored)))
    return decode(parts, stored)


def read_if(
    inside: Value, load: Callable[[], list[Traceable]], otherwise: Traceable
) -> list[Traceable]:
    before = builder().block
    with builder().if_then(inside.ir), emit.inner_scope():
        loaded, after = load(), builder().block

    def merge(value: ir.Value, filler: ir.Value) -> ir.Value:
        merged = builder().phi(value.type)
        merged.add_incoming(value, after)
        merged.add_incoming(filler, before)
        return merged

    return [map_ir(merge, value, otherwise) for value in loaded]


def combine_atomically(address: Value, reduce: str, term: Traceable) -> None:
    """Sums and products are 64 bits a part; extremes are 32 or 64."""
    if reduce == "sum":
        for place, part in enumerate(parts_of(term)):
            machine.add_atomically(address + 8 * place, part)
    elif isinstance(term, Complex):
        _multiply_under_lock(address, term)
    else:
        _swap_until_settled(address, reduce, term)


def _exchange(place: ir.Value, expected: ir.Value, bits: ir.Value) -> ir.Value:
    return builder().extract_value(builder().cmpxchg(place, expected, bits, "monotonic"), 0)


def _swap_until_settled(address: Value, reduce: str, term: Value) -> None:
    """The hardware's own max and min would drop a NaN."""
    size = dtypes.itemsize(term.dtype)
    unsigned = f"uint{8 * size}"
    place = machine.pointer(address, emit.element_type(unsigned), size)
    # This may be stale, but then the swap fails, or an extreme has only moved further.
    first, before = builder().load(place, align=size), builder().block
    attempt, swap, done = (builder().append_basic_block(n) for n in ("attempt", "swap", "done"))
    builder().branch(attempt)
    builder().position_at_end(attempt)
    old = builder().phi(first.type)
    new = COMBINE[reduce](term, Value(old, unsigned).view(term.dtype)).view(unsigned)
    builder().cbranch(builder().icmp_unsigned("!=", new.ir, old), swap, done)
    builder().position_at_end(swap)
    found = _exchange(place, old, new.ir)
    builder().cbranch(builder().icmp_unsigned("==", found, old), done, attempt)
    old.add_incoming(first, before)
    old.add_incoming(found, swap)
    builder().position_at_end(done)


def _multiply_under_lock(address: Value, term: Complex) -> None:
    """Most GPUs cannot swap 16 bytes, so a thread takes the real part and leaves a marker."""
    places = [machine.pointer(address + offset, I64, 8) for offset in (0, 8)]
    attempt, held = (builder().append_basic_block(name) for name in ("attempt", "held"))
    builder().branch(attempt)
    builder().position_at_end(attempt)
    real = builder().atomic_rmw("xchg", places[0], _LOCKED, "monotonic")
    builder().cbranch(builder().icmp_unsigned("==", real, _LOCKED), attempt, held)
    builder().position_at_end(held)
    machine.fence()
    imag = builder().atomic_rmw("xchg", places[1], I64(0), "monotonic")
    product = term * Complex(*(Value(bits, "int64").view("float64") for bits in (real, imag)))
    builder().atomic_rmw("xchg", places[1], product.imag.view("int64").ir, "monotonic")
    machine.fence()
    builder().atomic_rmw("xchg", places[0], product.real.view("int64").ir, "monotonic")
