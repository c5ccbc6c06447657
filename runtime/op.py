"""What all ops share: argument checks, dispatch on the kind of array, `vjp` and `jvp`."""

import importlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Protocol

from opsmith import arrays, dtypes
from opsmith.annotations import Pullback
from opsmith.arrays import Call
from opsmith.portable import carrier_of
from opsmith.signature import ArraySpec, Signature
from opsmith.site import can_store
from opsmith.standard import ops

Values = Sequence[Any]


class Linear(Protocol):
    """An op's derivative at one point. None stands for zero, going in and coming out."""

    def pull(self, cotangents: Values) -> tuple[Any, ...]: ...

    def push(self, tangents: Values) -> tuple[Any, ...]: ...

    def replace_saved(self, replace: Call) -> None:
        """Swaps each array that it keeps for `replace(array)`."""


@dataclass(frozen=True)
class Transposed:
    linear: Linear

    def pull(self, cotangents: Values) -> tuple[Any, ...]:
        return self.linear.push(cotangents)

    def push(self, tangents: Values) -> tuple[Any, ...]:
        return self.linear.pull(tangents)

    def replace_saved(self, replace: Call) -> None:
        self.linear.replace_saved(replace)


def _unpickle(module: str, kind: str, _carrier: object = None) -> "Op":
    members = vars(importlib.import_module(module))
    return next(op for op in members.values() if type(op) is members[kind])  # type: ignore[no-any-return]


def _torch_is_compiling() -> bool:
    """Whether `torch.compile` is reading this code, which it must not follow any further."""
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch.compiler.is_dynamo_compiling())


_BY_KEY: dict[str, "Op"] = {}


class Op(ABC):
    """The generated subclasses give `__call__`, `vjp` and `jvp` their real signatures.

    Below those, inputs and outputs are flat tuples, and attrs a tuple of checked values.
    """

    signature: ClassVar[Signature]

    def __init__(self) -> None:
        self.__name__ = self.__qualname__ = self.signature.name
        # Names the op in a compiler's graph. The digest keeps graphs of other builds from matching.
        digest = getattr(sys.modules.get(self.__module__), "DIGEST", "")
        self.key = f"{self.__module__}:{type(self).__name__}:{digest}"
        _BY_KEY[self.key] = self

    @staticmethod
    def with_key(key: str) -> "Op":
        if key not in _BY_KEY:
            importlib.import_module(key.partition(":")[0])
        if key not in _BY_KEY:
            raise ImportError(f"{key.partition(':')[0]} has changed since this graph was made")
        return _BY_KEY[key]

    @staticmethod
    def imported() -> list["Op"]:
        return list(_BY_KEY.values())

    def __repr__(self) -> str:
        return f"<op {self.__module__.rpartition('.')[0]}.{self.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.__module__, type(self).__name__, carrier_of(self.__module__))

    @abstractmethod
    def evaluate(self, inputs: Values, attrs: Values) -> tuple[Any, ...]:
        """The outputs, for inputs that no binding claims."""

    @abstractmethod
    def linearize(
        self, inputs: Values, attrs: Values, wanted: tuple[bool, ...], own: bool = False
    ) -> tuple[tuple[Any, ...], Linear]:
        """The outputs and the derivative, for any inputs. With `own`, it shares no memory."""

    def apply(self, inputs: Values, attrs: Values) -> tuple[Any, ...]:
        binding = arrays.binding_for(inputs)
        return binding.apply(self, inputs, attrs) if binding else self.evaluate(inputs, attrs)

    def unpack(self, inputs: Values, attrs: Values) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        signature = self.signature
        if not signature.is_variadic and type(None) not in map(type, inputs):
            return tuple(inputs), signature.check_attrs(attrs)
        filled = []
        for entry, value in zip(signature.inputs, inputs, strict=True):
            if value is None and entry.default is None:
                raise TypeError(f"{signature.name}: {entry.name} must be an array, not None")
            filled.append(entry.default if value is None else value)
        return signature.flatten(filled), signature.check_attrs(attrs)

    def pack(self, outputs: Values) -> Any:
        if self.signature.returns_one:
            return outputs[0]
        return list(outputs) if self.signature.outputs[0].variadic else tuple(outputs)

    def one_per_output(self, what: str, given: Any, count: int) -> tuple[Any, ...]:
        if self.signature.returns_one:
            return (given,)
        if not isinstance(given, tuple | list) or len(given) != count:
            raise TypeError(
                f"{self.__name__} has {count} outputs, so {what} must be a tuple of {count}"
            )
        return tuple(given)

    def call(self, *arguments: Any) -> Any:
        """Takes the inputs, `out`, then the attrs."""
        if _torch_is_compiling():
            from opsmith.bindings.torch.compile import call

            return call(self.key, *arguments)
        count = len(self.signature.inputs)
        inputs, attrs = self.unpack(arguments[:count], arguments[count + 1 :])
        out = arguments[count]
        if out is None:
            return self.pack(self.apply(inputs, attrs))
        outs = self.one_per_output("out", out, len(self.signature.outputs))
        binding = arrays.binding_for([*inputs, *outs])
        if binding is None:
            self.evaluate_into(inputs, attrs, outs)
        elif hasattr(binding, "apply_into"):
            binding.apply_into(self, inputs, attrs, outs)
        else:
            raise TypeError(
                f"{self.__name__}: out= works on NumPy arrays, CUDA arrays and tensors, "
                "and never while a gradient is being recorded"
            )
        return out

    def evaluate_into(self, inputs: Values, attrs: Values, outs: Values) -> None:
        backend = arrays.backend_for(self.__name__, [*inputs, *outs])
        results = self.evaluate(inputs, attrs)
        self.check_outs(backend, outs, [arrays.spec_of(result) for result in results])
        for out, result in zip(outs, results, strict=True):
            backend.assign(out, result)

    def _named(self, inspect: Call, argument: Any) -> Any:
        """`inspect(argument)`, with the op's name on any refusal."""
        try:
            return inspect(argument)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{self.__name__}: {error}") from None

    def check_outs(
        self, backend: arrays.Backend, outs: Values, specs: Sequence[ArraySpec]
    ) -> Values:
        destinations = [self._named(backend.destination, out) for out in outs]
        self.check_out_specs(outs, specs)
        return destinations

    def check_out_specs(self, outs: Values, specs: Sequence[ArraySpec]) -> None:
        for (shape, dtype), result in zip(map(arrays.spec_of, outs), specs, strict=True):
            if shape != result.shape:
                raise ValueError(f"{self.__name__}: out has shape {shape}, not {result.shape}")
            if not can_store(result.dtype, dtype):
                raise TypeError(
                    f"{self.__name__}: out is {dtype}, which cannot hold {result.dtype}"
                )

    def derive(
        self, inputs: Values, attrs: Values, wanted: tuple[bool, ...], own: bool = False
    ) -> tuple[tuple[Any, ...], Linear]:
        """`linearize`, unless the inputs' binding has a way of its own."""
        binding = arrays.binding_for(inputs)
        if binding is not None and hasattr(binding, "derive"):
            return binding.derive(self, inputs, attrs, wanted, own)  # type: ignore[no-any-return]
        return self.linearize(inputs, attrs, wanted, own)

    def call_vjp(self, *arguments: Any) -> tuple[Any, Pullback]:
        """Takes the inputs, the attrs, `wrt` and `borrow`."""
        count = len(self.signature.inputs)
        inputs, attrs = self.unpack(arguments[:count], arguments[count:-2])
        wrt, borrow = arguments[-2:]
        wanted = self.signature.differentiable(self._named(arrays.promotion_types, inputs), wrt)
        outputs, linear = self.derive(inputs, attrs, wanted, own=not borrow)
        specs = [arrays.spec_of(output) for output in outputs]
        return self.pack(outputs), partial(self.pull_back, linear, specs)

    def pull_back(
        self, linear: Linear, specs: Sequence[ArraySpec], cotangent: Any
    ) -> tuple[Any, ...]:
        cotangents = self.one_per_output("its cotangent", cotangent, len(specs))
        fitted = [self._fit("the cotangent", *pair) for pair in zip(cotangents, specs, strict=True)]
        return self.signature.group(linear.pull(fitted))

    def call_jvp(self, primals: Any, tangents: Any, *attrs: Any) -> tuple[Any, Any]:
        count = len(self.signature.inputs)
        required = sum(entry.default is None for entry in self.signature.inputs)
        if not (
            isinstance(primals, tuple | list)
            and isinstance(tangents, tuple | list)
            and required <= len(primals) == len(tangents) <= count
        ):
            raise TypeError(f"{self.__name__}.jvp takes two tuples, each with an entry an input")
        missing = (None,) * (count - len(primals))
        inputs, attrs = self.unpack((*primals, *missing), attrs)
        tangents = self.signature.flatten((*tangents, *missing))
        allowed = self.signature.differentiable(self._named(arrays.promotion_types, inputs))
        fitted = [
            self._fit("a tangent", tangent, arrays.spec_of(primal)) if allow else None
            for primal, tangent, allow in zip(inputs, tangents, allowed, strict=True)
        ]
        outputs, pushed = self.push_forward(inputs, attrs, fitted)
        return self.pack(outputs), self.pack(pushed)

    def push_forward(
        self, inputs: Values, attrs: Values, tangents: Values
    ) -> tuple[Values, Values]:
        wanted = tuple(tangent is not None for tangent in tangents)
        outputs, linear = self.derive(inputs, attrs, wanted)
        pushed = linear.push(tangents) if any(wanted) else [None] * len(outputs)
        return outputs, [
            ops.zeros_like(output)
            if tangent is None and dtypes.is_inexact(arrays.dtype_of(output))
            else tangent
            for output, tangent in zip(outputs, pushed, strict=True)
        ]

    def _fit(self, what: str, value: Any, spec: ArraySpec) -> Any:
        """A tangent or cotangent in the shape of its array, to which a scalar stretches."""
        if value is None or not dtypes.is_inexact(spec.dtype):
            return None
        shape, dtype = self._named(arrays.spec_of, value)
        if not can_store(dtype if dtype in dtypes.FAMILY else "complex128", spec.dtype):
            raise TypeError(
                f"{self.__name__}: {what} is {dtype}, but belongs to {spec.dtype} values"
            )
        if shape and shape != spec.shape:
            raise ValueError(f"{self.__name__}: {what} has shape {shape}, not {spec.shape}")
        if not hasattr(value, "dtype"):
            value = ops.cast(value, spec.dtype)
        return value if shape == spec.shape else ops.broadcast_to(value, spec.shape)
