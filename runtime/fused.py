"""Ops that run as one set of fused passes: elementwise, along an axis, or by index."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np

from opsmith import arrays, dtypes, sharing
from opsmith.arrays import Backend, Call
from opsmith.cpu.backend import CPU
from opsmith.cpu.memo import memoised
from opsmith.derivative import Derivative
from opsmith.frame import Frame
from opsmith.launch import run_job
from opsmith.op import Linear, Values
from opsmith.planned import PlannedOp, is_native
from opsmith.program import Kernels
from opsmith.rules import RuleLinear
from opsmith.signature import ArraySpec
from opsmith.site import Site
from opsmith.undisturbed import cached_property


class FusedOp(PlannedOp):
    kernels: ClassVar[Kernels]

    @cached_property
    def quick_jvp(self) -> Call:
        memo = memoised(self._prepare_quick_jvp, 2 * len(self.signature.inputs), self._flat_jvp)
        count = len(self.signature.inputs)

        def jvp(primals: Any, tangents: Any, *attrs: Any) -> Any:
            if type(primals) is type(tangents) is tuple and len(primals) == len(tangents) == count:
                return memo(*primals, *tangents, *attrs)
            return self.call_jvp(primals, tangents, *attrs)

        return jvp

    def site(
        self, shapes: Values, types: Sequence[str | type], attrs: Values, default_float: str
    ) -> Site:
        """`types` holds each input's dtype, or its type if it is a Python scalar."""
        signature = self.signature
        computation = signature.computation_dtype(types, default_float)
        specs = list(map(ArraySpec, shapes, self._stored_dtypes(types, computation)))
        return Site(signature, self.kernels, specs, computation, attrs, default_float)

    def evaluate_into(
        self, inputs: Values, attrs: Values, outs: Values, backend: Backend | None = None
    ) -> None:
        backend = backend or arrays.backend_for(self.__name__, [*inputs, *outs])
        given = self.adopt(backend, inputs)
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
                sharing.copy_shared(linear, [*inputs, *outputs])
            return outputs, linear
        return self._linearize_data(inputs, attrs, wanted, own, backend)

    def rule_linear(
        self, inputs: Values, attrs: Values, outputs: Values, wanted: Sequence[bool]
    ) -> Linear:
        """The derivative in terms of ops, for arrays that are themselves being differentiated."""
        shapes = [arrays.shape_of(value) for value in inputs]
        widths = {dtypes.real_of(arrays.dtype_of(output)) for output in outputs}
        default_float = "float32" if "float32" in widths else "float64"
        site = self.site(shapes, arrays.promotion_types(inputs), attrs, default_float)
        return RuleLinear(self.signature, site.kernels.rules, inputs, outputs, wanted, Frame(site))

    def push_forward(
        self, inputs: Values, attrs: Values, tangents: Values
    ) -> tuple[Values, Values]:
        if arrays.binding_for([*inputs, *tangents]):
            return super().push_forward(inputs, attrs, tangents)
        results = self._run(self._prepare_jvp, None, [*inputs, *tangents], attrs)
        return results[: len(results) // 2], results[len(results) // 2 :]

    def _fit_integers(self, backend: Backend, operands: list[Any]) -> list[Any]:
        if int not in map(type, operands):
            return operands
        types = arrays.promotion_types(operands[: len(self.signature.inputs)])
        computation = self.signature.computation_dtype(types, backend.default_float)
        return [self._widen(backend, value, computation) for value in operands]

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
        inputs = arguments[: len(self.signature.inputs)]
        return self._site(backend, inputs, attrs), arguments[:operands]

    def prepare_forward(self, backend: Backend, *arguments: Any, first_only: bool = False) -> Call:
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
            results = self.evaluate(operands[:count], attrs, backend)
            for out, result in zip(operands[count : len(names)], results, strict=True):
                backend.assign(out, result)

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

    def prepare_linearize(self, backend: Backend, *arguments: Any) -> Call:
        signature, (wanted, own) = self.signature, arguments[-2:]
        site, inputs = self._split(backend, arguments, len(signature.inputs))
        slopes = site.slopes_for(wanted, own) if backend is CPU else None
        derivative = Derivative(backend, site, wanted, slopes)
        kept = [f"{n}.copy" if own and site.fills_space(n) else n for n in derivative.saved]
        given = dict(zip(signature.input_names, inputs, strict=True))
        results = list(
            dict.fromkeys([*signature.output_names, *(n for n in kept if n not in given)])
        )
        forward = run_job(backend, site, self.kernels.forward, given, results)
        chosen = map([*results, *given].index, [*signature.output_names, *kept])
        pick = itemgetter(-1, *chosen)
        shared = [own and name in site.geometry.placements for name in kept]
        copied = [n for n, copy in enumerate(shared, 1 + len(signature.outputs)) if copy]

        def borrowing(*operands: Any) -> Any:
            return pick((*forward(*operands), *operands, derivative))

        def copying(*operands: Any) -> tuple[Any, ...]:
            made = list(borrowing(*operands))
            for place in copied:
                if not arrays.is_python_scalar(made[place]):
                    made[place] = backend.copy(made[place])
            return tuple(made)

        return copying if copied else borrowing

    def _prepare_jvp(self, backend: Backend, *arguments: Any) -> Call:
        signature = self.signature
        names = [*signature.input_names, *(f"{name}.dot" for name in signature.input_names)]
        site, operands = self._split(backend, arguments, len(names))
        return run_job(
            backend,
            site,
            site.kernels.forward + site.kernels.tangent,
            dict(zip(names, operands, strict=True)),
            [*signature.output_names, *site.tangent_names()],
        )

    def _prepare_quick_into(self, inputs: Values, out: Any, attrs: Values) -> Call:
        if not is_native(out):
            return self.call
        count = len(inputs)
        self.check_outs(CPU, [out], self._site(CPU, inputs, attrs).output_specs)
        into = self._prepare_into(CPU, *inputs, out, *attrs)

        def quick_into(*arguments: Any) -> Any:
            if not arguments[count].flags.writeable:
                return self.call(*arguments)
            into(*arguments)
            return arguments[count]

        return quick_into

    def _prepare_quick_jvp(self, *arguments: Any) -> Call:
        count = len(self.signature.inputs)
        inputs, tangents = arguments[:count], arguments[count : 2 * count]
        if not (self.is_plain(inputs) and self.signature.returns_one):
            return self._flat_jvp
        allowed = self.signature.differentiable(arrays.promotion_types(inputs))
        for primal, tangent, allow in zip(inputs, tangents, allowed, strict=True):
            if tangent is not None and not (
                allow and is_native(tangent) and CPU.spec(tangent) == arrays.spec_of(primal)
            ):
                return self._flat_jvp
        attrs = self.signature.check_attrs(arguments[2 * count :])
        return self._prepare_jvp(CPU, *inputs, *tangents, *attrs)

    def _flat_jvp(self, *arguments: Any) -> Any:
        count = len(self.signature.inputs)
        return self.call_jvp(
            arguments[:count], arguments[count : 2 * count], *arguments[2 * count :]
        )


class Stretch(FusedOp):
    """The fused part of a composite op between two of its library calls."""

    def __call__(self, *arguments: Any) -> Any:
        count = len(self.signature.inputs)
        call = self.quick if arguments[0].__class__ is np.ndarray else self.call
        return call(*arguments[:count], None, *arguments[count:])
