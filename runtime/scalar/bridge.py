"""Carries traced objects through Numba's type inference and lowering.

A traced object is a nest of frozen dataclasses and tuples. Its LLVM values travel in one
struct; everything else about it is known at compile time and is part of its Numba type.
A bare LLVM value is an int64, or a pointer to one, that the kernel can compute with.
"""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.datamodel import default_manager
from numba.core.typing.templates import Signature
from numba.extending import lower_builtin, models, register_model

from opsmith.scalar import emit
from opsmith.scalar.marker import Traced

_compiling: ContextVar[emit.Target] = ContextVar("compiling")


@contextmanager
def compiling_for(target: emit.Target) -> Iterator[None]:
    token = _compiling.set(target)
    try:
        yield
    finally:
        _compiling.reset(token)


class PackedType(types.Type):  # type: ignore[misc]
    def __init__(self, outline: Any, fields: tuple[ir.Type, ...]) -> None:
        self.outline, self.fields = outline, fields
        super().__init__("traced")

    @property
    def key(self) -> Any:
        return self.outline, tuple(map(str, self.fields))


@register_model(PackedType)
class PackedModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, packed: PackedType) -> None:
        super().__init__(manager, packed, ir.LiteralStructType(packed.fields))


class TracedType(types.Callable, types.Opaque):  # type: ignore[misc]
    def __init__(self, function: Traced) -> None:
        self.function = function
        super().__init__(function.__name__)

    @property
    def key(self) -> Any:
        return self.function

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Signature:
        return _signature(self.function, tuple(arguments), _compiling.get())

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, signature: Signature) -> Any:
        return Traced


register_model(TracedType)(models.OpaqueModel)
# Numba and numba-cuda both ask for this. A process that compiles nothing never imports either.
Traced._numba_type_ = property(TracedType)  # type: ignore[attr-defined]


@lru_cache(maxsize=64)
def _signature(function: Traced, arguments: tuple[Any, ...], target: emit.Target) -> Signature:
    with emit.dry_run(target):
        unknown = [default_manager[kind].get_value_type()(ir.Undefined) for kind in arguments]
        result = function(*map(_unpack, arguments, unknown))
    return _TracedSignature(_type_of(result), arguments, function)


class _TracedSignature(Signature):  # type: ignore[misc]
    """Tells the one lowering below which function was called."""

    __slots__ = ("function",)

    def __init__(self, result: Any, arguments: tuple[Any, ...], function: Traced) -> None:
        super().__init__(result, arguments, None)
        self.function = function

    def as_function(self) -> Signature:
        return self


@lower_builtin(Traced, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
def _lower(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
    with emit.emitting(emit.Emitter(builder, _compiling.get())):
        result = signature.function(*map(_unpack, signature.args, arguments))
        return _pack(context, signature.return_type, result)


def _type_of(result: Any) -> Any:
    if isinstance(result, ir.Value):
        return types.int64 if result.type == emit.I64 else types.CPointer(types.int64)
    if isinstance(result, tuple):
        return types.Tuple([_type_of(item) for item in result])
    fields: list[ir.Value] = []
    outline = _flatten(result, fields)
    return PackedType(outline, tuple(field.type for field in fields))


def _pack(context: Any, kind: Any, result: Any) -> ir.Value:
    if isinstance(result, ir.Value):
        return result
    builder = emit.builder()
    if isinstance(kind, types.BaseTuple):
        items = [_pack(context, *pair) for pair in zip(kind, result, strict=True)]
        return context.make_tuple(builder, kind, items)
    fields: list[ir.Value] = []
    _flatten(result, fields)
    packed = ir.LiteralStructType(kind.fields)(ir.Undefined)
    for position, field in enumerate(fields):
        packed = builder.insert_value(packed, field, position)
    return packed


def _unpack(kind: Any, value: ir.Value) -> Any:
    extract = emit.builder().extract_value
    if isinstance(kind, types.BaseTuple):
        return tuple(_unpack(item, extract(value, place)) for place, item in enumerate(kind))
    if isinstance(kind, PackedType):
        return _rebuild(kind.outline, (extract(value, n) for n in range(len(kind.fields))))
    return kind.function if isinstance(kind, TracedType) else value


def _flatten(item: Any, fields: list[ir.Value]) -> Any:
    if isinstance(item, ir.Value):
        fields.append(item)
        return ("field",)
    if isinstance(item, tuple):
        return ("tuple", *(_flatten(part, fields) for part in item))
    if dataclasses.is_dataclass(item):
        parts = (getattr(item, field.name) for field in dataclasses.fields(item))
        return (type(item), *(_flatten(part, fields) for part in parts))
    # The text keeps apart 1, 1.0 and True, which compare equal.
    return ("static", item, repr(item))


def _rebuild(outline: Any, fields: Iterator[ir.Value]) -> Any:
    kind, *parts = outline
    if kind == "field":
        return next(fields)
    if kind == "static":
        return parts[0]
    rebuilt = [_rebuild(part, fields) for part in parts]
    return tuple(rebuilt) if kind == "tuple" else kind(*rebuilt)
