"""Where traced arithmetic goes: the LLVM function being built, and what it is built for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from llvmlite import ir

from opsmith import dtypes

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))


@dataclass(frozen=True)
class Target:
    """What one compiled copy of a formula is for."""

    computation: str  # The dtype that literals take.
    lanes: int = 1  # Elements per value: a SIMD vector, or with 1 a plain scalar.
    cuda: bool = False


@dataclass(frozen=True)
class Emitter:
    builder: ir.IRBuilder
    target: Target
    # Results of `shared` functions that dominate the current block.
    known: dict[Any, Any] = field(default_factory=dict)


_current: ContextVar[Emitter] = ContextVar("emitter")


def current() -> Emitter:
    return _current.get()


def builder() -> ir.IRBuilder:
    return _current.get().builder


def target() -> Target:
    return _current.get().target


@contextmanager
def emitting(emitter: Emitter) -> Iterator[None]:
    token = _current.set(emitter)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def dry_run(for_target: Target) -> Iterator[None]:
    """Traces into a function that is thrown away, to learn a formula's result types."""
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "dry_run")
    with emitting(Emitter(ir.IRBuilder(function.append_basic_block()), for_target)):
        yield


@contextmanager
def inner_scope() -> Iterator[None]:
    """For a block that may not run, whose values must not be reused after it."""
    outer = current()
    with emitting(Emitter(outer.builder, outer.target, dict(outer.known))):
        yield


@contextmanager
def with_lanes(lanes: int) -> Iterator[None]:
    with emitting(Emitter(builder(), replace(target(), lanes=lanes))):
        yield


def stack_slot(of: ir.Type, count: int | None = None) -> ir.Value:
    """Allocates in the entry block, where LLVM can promote the slot to registers."""
    with builder().goto_entry_block():
        return builder().alloca(of, count)


def element_type(dtype: str) -> ir.Type:
    """The LLVM type of one lane of a real, integer or bool value."""
    if dtypes.FAMILY[dtype] == "float":
        return ir.DoubleType() if dtype == "float64" else ir.FloatType()
    return I1 if dtype == "bool" else ir.IntType(8 * dtypes.itemsize(dtype))


def across_lanes(element: ir.Type) -> ir.Type:
    lanes = target().lanes
    return element if lanes == 1 else ir.VectorType(element, lanes)


def splat(element: ir.Value) -> ir.Value:
    """One scalar in every lane."""
    lanes = target().lanes
    if lanes == 1:
        return element
    vector = ir.VectorType(element.type, lanes)
    if isinstance(element, ir.Constant):
        # LLVM's short form; spelling out each lane dominates the time to print and parse.
        repeated = ir.FormattedConstant(element.type, f"splat ({element})")
        repeated.type = vector
        return repeated
    undefined = ir.Constant(vector, ir.Undefined)
    first = builder().insert_element(undefined, element, I32(0))
    return builder().shuffle_vector(first, undefined, ir.VectorType(I32, lanes)([0] * lanes))


def lanes_of(value: ir.Value) -> list[ir.Value]:
    if not isinstance(value.type, ir.VectorType):
        return [value]
    return [builder().extract_element(value, I32(lane)) for lane in range(value.type.count)]


def from_lanes(elements: Sequence[ir.Value]) -> ir.Value:
    if len(elements) == 1:
        return elements[0]
    vector = ir.Constant(ir.VectorType(elements[0].type, len(elements)), ir.Undefined)
    for lane, element in enumerate(elements):
        vector = builder().insert_element(vector, element, I32(lane))
    return vector


def pick(vector: ir.Value, lanes: Sequence[int], second: ir.Value | None = None) -> ir.Value:
    """The given lanes of `vector` followed by `second`; a single lane comes as a scalar."""
    if len(lanes) == 1:
        return builder().extract_element(vector, I32(lanes[0]))
    order = ir.VectorType(I32, len(lanes))(list(lanes))
    return builder().shuffle_vector(vector, second or vector.type(ir.Undefined), order)


def suffix(of: ir.Type) -> str:
    """How LLVM spells a type in the name of an overloaded intrinsic."""
    if isinstance(of, ir.VectorType):
        return f"v{of.count}{of.element.intrinsic_name}"
    return str(of.intrinsic_name)


def call(name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    module = builder().module
    function = module.globals.get(name)
    if function is None:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = ir.Function(module, signature, name)
    return builder().call(function, arguments)


def intrinsic(name: str, *arguments: ir.Value) -> ir.Value:
    """Calls an LLVM intrinsic whose arguments and result share one type."""
    return call(f"llvm.{name}.{suffix(arguments[0].type)}", arguments[0].type, *arguments)


def usual_instruction_count(results: Sequence[ir.Value]) -> int:
    """How many instructions `results` need, outside the branches for rare arguments."""
    needed: dict[int, ir.Instruction] = {}
    pending = list(results)
    while pending:
        value = pending.pop()
        if isinstance(value, ir.Instruction) and id(value) not in needed:
            needed[id(value)] = value
            pending += [*value.operands, *(item for item, _ in getattr(value, "incomings", ()))]
    return sum(not value.parent.name.endswith(".if") for value in needed.values())
