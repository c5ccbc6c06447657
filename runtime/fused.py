"""Ops that run as one set of fused passes: elementwise, along an axis, or by index.

Each `_prepare_*` method does, once for a layout of arguments, all that can be done ahead, and
returns what a repeated call then runs. In the commonest case that is native code alone.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np

from opsmith import arrays, dtypes, tape
from opsmith.arrays import Backend, Call
from opsmith.cpu.backend import CPU
from opsmith.cpu.memo import memoised
from opsmith.derivative import Derivative, SavedLinear, run_job
from opsmith.frame import Frame
from opsmith.op import Linear, Op, Values
from opsmith.program import Kernels
from opsmith.rules import RuleLinear
from opsmith.signature import ArraySpec
from opsmith.site import Site


class FusedOp(Op):
    kernels: ClassVar[Kernels]

    def __init__(self) -> None:
        super().__init__()
        self._memos: dict[tuple[Backend, str], Call] = {}

    @cached_property
    def quick(self) -> Call:
        """`call`, without its Python code where the arguments are NumPy arrays."""
        return memoised(self._prepare_quick, len(self.signature.inputs) + 1, self.call)

    @cached_property
    def quick_vjp(self) -> Call:
        return memoised(self._prepare_quick_vjp, len(self.signature.inputs), self.call_vjp)

    @cached_property
    def quick_jvp(self) -> Call:
        memo = memoised(self._prepare_quick_jvp, 2 * len(self.signature.inputs), self._flat_jvp)
        count = len(self.signature.inputs)

        def jvp(primals: Any, tangents: Any, *attrs: Any) -> Any:
            if type(primals) is type(tangents) is tuple and len(primals) == len(tangents) == count:
                return memo(*primals, *tangents, *attrs)
            return self.call_jvp(primals, tangents, *attrs)

        return jvp

    def forget_plans(self) -> None:
        self._memos.clear()
        for memo in ("quick", "quick_vjp", "quick_jvp"):
            vars(self).pop(memo, None)

    def site(
        self, shapes: Values, types: Sequence[str | type], attrs: Values, default_float: str
    ) -> Site:
        """`types` holds each input's dtype, or its type if it is a Python scalar."""
        signature = self.signature
        computation = signature.computation_dtype(types, default_float)
        specs = []
        for entry, shape, given in zip(signature.inputs, shapes, types, strict=True):
            weak = computation if entry.kind == "number" else np.dtype(given).name
            specs.append(ArraySpec(shape, given if isinstance(given, str) else weak))
        return Site(signature, self.kernels, specs, computation, attrs, default_float)

    def evaluate(
        self, inputs: Values, attrs: Values, backend: Backend | None = None
    ) -> tuple[Any, ...]:
        outputs: tuple[Any, ...] = self._run(self._prepare_forward, backend, inputs, attrs)
        return outputs

    def evaluate_into(
        self, inputs: Values, attrs: Values, outs: Values, backend: Backend | None = None
    ) -> None:
        backend = backend or arrays.backend_for(self.__name__, [*inputs, *outs])
        given = self._adopt(backend, inputs)
        site = self._site(backend, given, attrs)
        destinations = self.check_outs(backend, outs, site.output_specs)
        if any(destination is None for destination in destinations):
            super().evaluate_into(inputs, attrs, outs)
        else:
            self._run(self._prepare_into, backend, [*given, *destinations], attrs)

    def linearize(
        self,
        inputs: Values,
        attrs: Values,
        wanted: tuple[bool, ...],
        own: bool = False,
        backend: Backend | None = None,
    ) -> tuple[tuple[Any, ...], Linear]:
        if backend is None and arrays.binding_for(inputs):
            outputs = self.apply(inputs, attrs)
            linear = self.rule_linear(inputs, attrs, outputs, wanted)
            if own:
                tape.copy_shared(linear, [*inputs, *outputs])
            return outputs, linear
        outputs, derivative, saved = self._run(
            self._prepare_linearize, backend, inputs, (*attrs, wanted, own)
        )
        return outputs, SavedLinear(derivative, saved)

    def rule_linear(
        self, inputs: Values, attrs: Values, outputs: Values, wanted: Sequence[bool]
    ) -> Linear:
        """The derivative in terms of ops, for arrays that are themselves being differentiated."""
        shapes = [arrays.shape_of(value) for value in inputs]
        widths = {dtypes.real_of(arrays.dtype_of(output)) for output in outputs}
        default_float = "float32" if "float32" in widths else "float64"
        frame = Frame(self.site(shapes, arrays.promotion_types(inputs), attrs, default_float))
        return RuleLinear(self.signature, self.kernels.rules, inputs, outputs, wanted, frame)

    def push_forward(
        self, inputs: Values, attrs: Values, tangents: Values
    ) -> tuple[Values, Values]:
        if arrays.binding_for([*inputs, *tangents]):
            return super().push_forward(inputs, attrs, tangents)
        results = self._run(self._prepare_jvp, None, [*inputs, *tangents], attrs)
        return results[: len(results) // 2], results[len(results) // 2 :]

    def _run(
        self, prepare: Call, backend: Backend | None, operands: Values, settings: Values
    ) -> Any:
        backend = backend or arrays.backend_for(self.__name__, operands)
        key = backend, prepare.__name__
        if key not in self._memos:
            self._memos[key] = backend.memoised(partial(prepare, backend), len(operands))
        return self._memos[key](*self._adopt(backend, operands), *settings)

    def _adopt(self, backend: Backend, operands: Values) -> list[Any]:
        adopted = arrays.adopt_all(self.__name__, backend, operands)
        if int in map(type, adopted):
            types = arrays.promotion_types(adopted[: len(self.signature.inputs)])
            computation = self.signature.computation_dtype(types, backend.default_float)
            adopted = [self._widen(backend, value, computation) for value in adopted]
        return adopted

    def _widen(self, backend: Backend, value: Any, computation: str) -> Any:
        """A Python integer that the arrays' dtype cannot hold may still be compared with them."""
        if type(value) is not int or dtypes.FAMILY[computation] != "int":
            return value
        if np.iinfo(computation).min <= value <= np.iinfo(computation).max:
            return value
        if not self.kernels.predicate:
            raise ValueError(f"{self.__name__}: {value} does not fit the arrays' {computation}")
        return backend.adopt(value, "int64" if abs(value) < 1 << 63 else "float64")

    def _site(self, backend: Backend, inputs: Values, attrs: Values) -> Site:
        shapes = [arrays.shape_of(value) for value in inputs]
        return self.site(shapes, arrays.promotion_types(inputs), attrs, backend.default_float)

    def _split(self, backend: Backend, arguments: Values, operands: int) -> tuple[Site, Values]:
        attrs = arguments[operands : operands + len(self.signature.attrs)]
        return self._site(backend, arguments[: len(self.signature.inputs)], attrs), arguments[
            :operands
        ]

    def _prepare_forward(self, backend: Backend, *arguments: Any, first_only: bool = False) -> Call:
        signature = self.signature
        site, inputs = self._split(backend, arguments, len(signature.inputs))
        given = dict(zip(signature.input_names, inputs, strict=True))
        return run_job(
            backend, site, self.kernels.forward, given, signature.output_names, first_only
        )

    def _prepare_into(self, backend: Backend, *arguments: Any) -> Call:
        signature, count = self.signature, len(self.signature.inputs)
        names = (*signature.input_names, *signature.output_names)
        site, operands = self._split(backend, arguments, len(names))
        attrs = arguments[len(names) :]

        def through_a_copy(*operands: Any) -> None:
            Op.evaluate_into(self, operands[:count], attrs, operands[count : len(names)])

        outs = operands[count:]
        if tuple(map(backend.spec, outs)) != site.output_specs or any(
            size > 1 and not stride
            for out in outs
            for size, stride in zip(out.shape, out.strides, strict=True)
        ):
            return through_a_copy
        direct = run_job(
            backend, site, self.kernels.forward, dict(zip(names, operands, strict=True)), ()
        )
        # One pass reads each element before it writes it.
        in_place = len(self.kernels.forward) == 1 and all(map(site.fills_space, names[count:]))
        sources = [n for n in range(count) if not arrays.is_python_scalar(operands[n])]

        def into(*operands: Any) -> Any:
            for out in operands[count : len(names)]:
                for source in sources:
                    if in_place and operands[source] is out:
                        continue
                    if backend.may_overlap(operands[source], out) and not (
                        in_place and backend.same_elements(operands[source], out)
                    ):
                        return through_a_copy(*operands)
            return direct(*operands)

        return into

    def _prepare_linearize(self, backend: Backend, *arguments: Any) -> Call:
        signature, (wanted, own) = self.signature, arguments[-2:]
        site, inputs = self._split(backend, arguments, len(signature.inputs))
        derivative = Derivative(backend, site, wanted)
        kept = [f"{n}.copy" if own and site.fills_space(n) else n for n in derivative.saved]
        given = dict(zip(signature.input_names, inputs, strict=True))
        results = list(
            dict.fromkeys([*signature.output_names, *(n for n in kept if n not in given)])
        )
        forward = run_job(backend, site, self.kernels.forward, given, results)
        # A leading dummy makes itemgetter return a tuple however few are kept.
        pick = itemgetter(0, 0, *map([*results, *given].index, kept))
        shared = [own and name in site.geometry.placements for name in kept]
        count = len(signature.outputs)

        def borrowing(*operands: Any) -> tuple[Any, ...]:
            made = forward(*operands)
            return made[:count], derivative, pick(made + operands)[2:]

        def copying(*operands: Any) -> tuple[Any, ...]:
            outputs, _, saved = borrowing(*operands)
            copies = zip(saved, shared, strict=True)
            return outputs, derivative, [_copy(backend, v) if copy else v for v, copy in copies]

        return copying if any(shared) else borrowing

    def _prepare_jvp(self, backend: Backend, *arguments: Any) -> Call:
        signature = self.signature
        names = [*signature.input_names, *(f"{name}.dot" for name in signature.input_names)]
        site, operands = self._split(backend, arguments, len(names))
        return run_job(
            backend,
            site,
            self.kernels.forward + self.kernels.tangent,
            dict(zip(names, operands, strict=True)),
            [*signature.output_names, *site.tangent_names()],
        )

    def _prepare_quick(self, *arguments: Any) -> Call:
        count, single = len(self.signature.inputs), self.signature.returns_one
        inputs, out, attrs = arguments[:count], arguments[count], arguments[count + 1 :]
        if not self._is_plain(inputs):
            return self.call
        attrs = self.signature.check_attrs(attrs)
        if out is None:
            return self._prepare_forward(CPU, *inputs, *attrs, first_only=single)
        if not (single and _is_native(out)):
            return self.call
        self.check_outs(CPU, [out], self._site(CPU, inputs, attrs).output_specs)
        into = self._prepare_into(CPU, *inputs, out, *attrs)

        def quick_into(*arguments: Any) -> Any:
            if not arguments[count].flags.writeable:
                return self.call(*arguments)
            into(*arguments)
            return arguments[count]

        return quick_into

    def _prepare_quick_vjp(self, *arguments: Any) -> Call:
        count = len(self.signature.inputs)
        inputs, attrs, (wrt, borrow) = arguments[:count], arguments[count:-2], arguments[-2:]
        if not (self._is_plain(inputs) and self.signature.returns_one):
            return self.call_vjp
        wanted = self.signature.differentiable(arrays.promotion_types(inputs), wrt)
        attrs = self.signature.check_attrs(attrs)
        linearize = self._prepare_linearize(CPU, *inputs, *attrs, wanted, not borrow)
        pulls: list[Call] = []

        def vjp(*arguments: Any) -> tuple[Any, Call]:
            outputs, derivative, saved = linearize(*arguments)
            if not pulls:
                pulls.append(
                    memoised(partial(self._prepare_quick_pull, derivative), len(saved) + 1)
                )
            return outputs[0], partial(pulls[0], *saved)

        return vjp

    def _prepare_quick_pull(self, derivative: Derivative, *arguments: Any) -> Call:
        specs, cotangent = derivative.site.output_specs, arguments[-1]
        if _is_native(cotangent) and (CPU.spec(cotangent),) == specs:
            return derivative.prepare_pull(*arguments)
        return lambda *saved: self.pull_back(SavedLinear(derivative, saved[:-1]), specs, saved[-1])

    def _prepare_quick_jvp(self, *arguments: Any) -> Call:
        count = len(self.signature.inputs)
        inputs, tangents = arguments[:count], arguments[count : 2 * count]
        if not (self._is_plain(inputs) and self.signature.returns_one):
            return self._flat_jvp
        allowed = self.signature.differentiable(arrays.promotion_types(inputs))
        for primal, tangent, allow in zip(inputs, tangents, allowed, strict=True):
            if tangent is not None and not (
                allow and _is_native(tangent) and CPU.spec(tangent) == arrays.spec_of(primal)
            ):
                return self._flat_jvp
        attrs = self.signature.check_attrs(arguments[2 * count :])
        return self._prepare_jvp(CPU, *inputs, *tangents, *attrs)

    def _flat_jvp(self, *arguments: Any) -> Any:
        count = len(self.signature.inputs)
        return self.call_jvp(
            arguments[:count], arguments[count : 2 * count], *arguments[2 * count :]
        )

    def _is_plain(self, inputs: Values) -> bool:
        """Whether types and layouts alone decide what is to be done with these inputs."""
        if not all(_is_native(v) or type(v) in _SCALARS for v in inputs):
            return False
        return int not in map(type, inputs) or dtypes.is_inexact(
            self.signature.computation_dtype(arrays.promotion_types(inputs))
        )


class Stretch(FusedOp):
    """The fused part of a composite op between two of its library calls."""

    def __call__(self, *arguments: Any) -> Any:
        count = len(self.signature.inputs)
        call = self.quick if arguments[0].__class__ is np.ndarray else self.call
        return call(*arguments[:count], None, *arguments[count:])


_SCALARS = (*arrays.PYTHON_SCALARS, np.float32, np.float64)


def _is_native(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.isnative


def _copy(backend: Backend, value: Any) -> Any:
    return value if arrays.is_python_scalar(value) else backend.copy(value)
