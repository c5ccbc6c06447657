"""How ops run on arrays that hold data: planned once for a layout of arguments, then repeated.

Each `prepare_*` method does all that can be done ahead, and returns what a repeated call then
runs. In the commonest case that is native code alone.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opsmith import arrays, dtypes
from opsmith.arrays import Backend, Call
from opsmith.cpu.backend import CPU
from opsmith.cpu.memo import memoised
from opsmith.derivative import PlannedDerivative, SavedLinear
from opsmith.op import Linear, Op, Values
from opsmith.recording import recording_of
from opsmith.undisturbed import cached_property

_SCALARS = (*arrays.PYTHON_SCALARS, np.float32, np.float64)


class PlannedOp(Op):
    ndarray = np.ndarray  # For wrappers, whose parameters could hide any global name.

    def __init__(self) -> None:
        super().__init__()
        self._memos: dict[tuple[Backend, str, int], Call] = {}

    @abstractmethod
    def prepare_forward(self, backend: Backend, *arguments: Any, first_only: bool = False) -> Call:
        """From the inputs and the attrs, the outputs."""

    @abstractmethod
    def prepare_linearize(self, backend: Backend, *arguments: Any) -> Call:
        """From those, `wanted` and `own`: a `PlannedDerivative`, the outputs, and what it saves."""

    def _prepare_quick_into(self, inputs: Values, out: Any, attrs: Values) -> Call:
        return self.call

    @cached_property
    def quick(self) -> Call:
        """`call`, without its Python code where the arguments are NumPy arrays."""
        return memoised(self._prepare_quick, len(self.signature.inputs) + 1, self.call)

    @cached_property
    def quick_vjp(self) -> Call:
        return memoised(self._prepare_quick_vjp, len(self.signature.inputs), self.call_vjp)

    @cached_property
    def quick_jvp(self) -> Call:
        return self.call_jvp

    def forget_plans(self) -> None:
        self._memos.clear()
        for memo in ("quick", "quick_vjp", "quick_jvp"):
            vars(self).pop(memo, None)

    def evaluate(
        self, inputs: Values, attrs: Values, backend: Backend | None = None
    ) -> tuple[Any, ...]:
        return self._run(self.prepare_forward, backend, inputs, attrs)

    def planned(self, backend: Backend, like: Values, linearizes: bool) -> Call:
        """Repeats what `prepare_forward` or `prepare_linearize` gives, on adopted inputs."""
        prepare = self.prepare_linearize if linearizes else self.prepare_forward
        memo, count = self._memo(prepare, backend, len(like)), len(like)
        if int not in map(type, like):
            return memo
        return lambda *given: memo(*self._fit_integers(backend, [*given[:count]]), *given[count:])

    def _linearize_data(
        self, inputs: Values, attrs: Values, wanted: tuple[bool, ...], own: bool, backend: Any
    ) -> tuple[tuple[Any, ...], Linear]:
        results = self._run(self.prepare_linearize, backend, inputs, (*attrs, wanted, own))
        end = 1 + len(results[0].output_specs)
        return results[1:end], SavedLinear(results[0], results[end:])

    def _run(
        self, prepare: Call, backend: Backend | None, operands: Values, settings: Values
    ) -> tuple[Any, ...]:
        if recording := recording_of(operands):
            memo = self._memo(prepare, recording.backend, len(operands))
            fitted = self._fit_integers(recording.backend, recording.adopt(self.__name__, operands))
            return recording.call(memo, [*fitted, *settings])
        backend = backend or arrays.backend_for(self.__name__, operands)
        memo = self._memo(prepare, backend, len(operands))
        results: tuple[Any, ...] = memo(*self.adopt(backend, operands), *settings)
        return results

    def _memo(self, prepare: Call, backend: Backend, operands: int) -> Call:
        key = backend, prepare.__name__, operands
        if key not in self._memos:
            self._memos[key] = backend.memoised(partial(prepare, backend), operands)
        return self._memos[key]

    def adopt(self, backend: Backend, operands: Values) -> list[Any]:
        return self._fit_integers(backend, arrays.adopt_all(self.__name__, backend, operands))

    def _fit_integers(self, backend: Backend, operands: list[Any]) -> list[Any]:
        return operands

    def _stored_dtypes(self, types: Sequence[str | type], computation: str) -> list[str]:
        """The dtype of each input, which for a Python scalar follows from the others."""
        entries = self.signature.entries(len(types))
        return [
            given if isinstance(given, str) else _scalar_dtype(entry, given, computation)
            for entry, given in zip(entries, types, strict=True)
        ]

    def _prepare_quick(self, *arguments: Any) -> Call:
        count, single = len(self.signature.inputs), self.signature.returns_one
        inputs, out, attrs = arguments[:count], arguments[count], arguments[count + 1 :]
        if not self.is_plain(inputs) or self.signature.outputs[0].variadic:
            return self.call
        attrs = self.signature.check_attrs(attrs)
        if out is None:
            return self.prepare_forward(CPU, *inputs, *attrs, first_only=single)
        return self._prepare_quick_into(inputs, out, attrs) if single else self.call

    def _prepare_quick_vjp(self, *arguments: Any) -> Call:
        count = len(self.signature.inputs)
        inputs, attrs, (wrt, borrow) = arguments[:count], arguments[count:-2], arguments[-2:]
        if not (self.is_plain(inputs) and self.signature.returns_one):
            return self.call_vjp
        wanted = self.signature.differentiable(arrays.promotion_types(inputs), wrt)
        attrs = self.signature.check_attrs(attrs)
        linearize = self.prepare_linearize(CPU, *inputs, *attrs, wanted, not borrow)
        latest: tuple[Any, Any] = None, None

        def vjp(*arguments: Any) -> tuple[Any, Call]:
            nonlocal latest
            made, (derivative, pull) = linearize(*arguments), latest
            if made[0] is not derivative:
                pull = memoised(partial(self._prepare_quick_pull, made[0]), len(made) - 1)
                latest = made[0], pull
            return made[1], partial(pull, *made[2:])

        return vjp

    def _prepare_quick_pull(self, derivative: PlannedDerivative, *arguments: Any) -> Call:
        specs, cotangent = derivative.output_specs, arguments[-1]
        plain = is_native(cotangent) or type(cotangent) in (np.float32, np.float64)
        if plain and (CPU.spec(cotangent),) == specs:
            return derivative.prepare_own_pull(*arguments)
        return lambda *saved: self.pull_back(SavedLinear(derivative, saved[:-1]), specs, saved[-1])

    def is_plain(self, inputs: Values) -> bool:
        """Whether types and layouts alone decide what is to be done with these inputs."""
        if self.signature.is_variadic:
            return False
        if not all(is_native(v) or type(v) in _SCALARS for v in inputs):
            return False
        return int not in map(type, inputs) or dtypes.is_inexact(
            self.signature.computation_dtype(arrays.promotion_types(inputs))
        )


def _scalar_dtype(entry: Any, given: type, computation: str) -> str:
    if entry.kind != "number":
        return np.dtype(given).name
    narrower = entry.families and "complex" not in entry.families
    return dtypes.real_of(computation) if narrower else computation


def is_native(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.isnative
