"""An op at given shapes, dtypes and attrs, with a name for each array that it touches.

The names are those of `opsmith.program`: "x.grad" is the cotangent of "x", "x.dot" its tangent.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax

from opsmith import dtypes
from opsmith.bindings.jax.promotion import narrow
from opsmith.frame import Frame
from opsmith.op import Linear, Values
from opsmith.program import Program, owner
from opsmith.rules import RuleLinear
from opsmith.signature import ArraySpec, Shape
from opsmith.site import Bound, Site
from opsmith.undisturbed import cached_property

GRAD, DOT = ".grad", ".dot"


@dataclass(unsafe_hash=True)
class Attrs:
    """Compared as text, since `==` confuses 0.0 with -0.0 and never matches NaN."""

    values: Values = field(compare=False)
    text: str = field(init=False)

    def __post_init__(self) -> None:
        self.text = repr(self.values)


@dataclass(frozen=True, repr=False)
class Call(ABC):
    op: Any
    attrs: Attrs
    input_specs: tuple[ArraySpec, ...]

    def __repr__(self) -> str:
        return f"{self.op.__name__}{self.attrs.text}"

    @property
    @abstractmethod
    def inputs(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def outputs(self) -> tuple[str, ...]: ...

    @abstractmethod
    def spec(self, name: str) -> ArraySpec: ...

    def _rule_linear(self, inputs: Values, outputs: Values, wanted: Sequence[bool]) -> Linear:
        linear: Linear = self.op.rule_linear(inputs, self.attrs.values, outputs, wanted)
        return linear

    def linear(self, known: Mapping[str, Any], wanted: Collection[str]) -> Linear:
        """The derivative through ordinary ops. `known` need only hold what `rule_reads` names."""
        inputs, outputs = (
            [known[n] if n in known else _Absent(*self.spec(n), n) for n in names]
            for names in (self.inputs, self.outputs)
        )
        return self._rule_linear(inputs, outputs, [name in wanted for name in self.inputs])

    def rule_reads(self, wanted: Collection[str]) -> list[str]:
        found: list[str] = []
        self.linear({}, wanted).replace_saved(lambda absent: found.append(absent.name))
        return found

    def saved(self, wanted: Collection[str]) -> list[str]:
        """What the derivatives of any order read."""
        return self.rule_reads(wanted)

    def moving_outputs(self) -> list[str]:
        return [name for name in self.outputs if dtypes.is_inexact(self.spec(name).dtype)]

    def by_rules(self, given: Mapping[str, Any], writes: Sequence[str]) -> list[Any]:
        """Tangents or cotangents, worked out with ordinary ops."""
        if writes[0].endswith(GRAD):
            linear = self.linear(given, [*map(owner, writes)])
            results = linear.pull([given.get(name + GRAD) for name in self.outputs])
            found = dict(zip(self.inputs, results, strict=True))
        else:
            linear = self.linear(given, [name for name in self.inputs if name + DOT in given])
            results = linear.push([given.get(name + DOT) for name in self.inputs])
            found = dict(zip(self.outputs, results, strict=True))
        return [_as_spec(found[owner(name)], self.spec(name)) for name in writes]


@dataclass(frozen=True)
class _Absent:
    """Stands in for an array of which only the shape and dtype are read."""

    shape: Shape
    dtype: str
    name: str


def _as_spec(value: Any, spec: ArraySpec) -> Any:
    value = jax.lax.convert_element_type(0 if value is None else value, spec.dtype)
    return jax.numpy.broadcast_to(value, spec.shape)


@dataclass(frozen=True, repr=False)
class CompositeCall(Call):
    """Arrays are named by their place, since an input or output may be a list of them."""

    output_specs: tuple[ArraySpec, ...]

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(f"input{place}" for place in range(len(self.input_specs)))

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(f"output{place}" for place in range(len(self.output_specs)))

    def spec(self, name: str) -> ArraySpec:
        place = (*self.inputs, *self.outputs).index(owner(name))
        return (*self.input_specs, *self.output_specs)[place]


@dataclass(frozen=True, repr=False)
class FusedCall(Call):
    computation: str
    default_float: str

    @cached_property
    def site(self) -> Site:
        op, attrs = self.op, self.attrs.values
        return Site(
            op.signature, op.kernels, self.input_specs, self.computation, attrs, self.default_float
        )

    @cached_property
    def bounds(self) -> list[Bound]:
        return self.site.bounds()

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.site.signature.input_names

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.site.signature.output_names

    def spec(self, name: str) -> ArraySpec:
        shape, dtype = self.site.spec(name)
        with jax.enable_x64(self.default_float == "float64"):
            return ArraySpec(shape, narrow(dtype))

    def _rule_linear(self, inputs: Values, outputs: Values, wanted: Sequence[bool]) -> Linear:
        site = self.site
        return RuleLinear(site.signature, site.kernels.rules, inputs, outputs, wanted, Frame(site))

    def saved(self, wanted: Collection[str]) -> list[str]:
        for_kernels = self.site.saved_for([name in wanted for name in self.inputs])
        return list(dict.fromkeys([*for_kernels, *self.rule_reads(wanted)]))

    def program(self, writes: Sequence[str]) -> Program:
        kernels = self.site.kernels
        if writes[0].endswith(GRAD):
            return kernels.backward
        return kernels.tangent if writes[0].endswith(DOT) else kernels.forward
