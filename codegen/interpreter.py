"""Runs an op's graph in NumPy, in double precision, compiling nothing."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from opsmith import dtypes, geometry, host, library, reference
from opsmith.codegen import differentiate, graph, reference_arrays
from opsmith.codegen.function import Function
from opsmith.codegen.graph import Level, Node
from opsmith.signature import Shape, Signature

# What a call with unsuitable shapes, attrs or indices raises.
REFUSALS = (ValueError, TypeError, IndexError, ArithmeticError)
MAX_ELEMENTS = 1 << 20


@cache
def _order(roots: tuple[Node, ...]) -> list[Node]:
    return graph.walk(roots, children=lambda n: (*n.args, n.body) if n.body else n.args)


class Run:
    """An op at given shapes and attrs. Arrays go in and come out as flat lists."""

    def __init__(
        self,
        function: Function,
        shapes: Sequence[Shape],
        attrs: Mapping[str, Any],
        casts: set[str] | None = None,
    ) -> None:
        self.function, self.signature = function, function.signature
        given = {**function.defaults, **attrs}
        checked = self.signature.check_attrs([given[attr.name] for attr in function.attrs])
        self.attrs = self.signature.name_attrs(checked)
        self.casts = set() if casts is None else casts  # The dtypes that it has cast to.
        self.signature.match_shapes(shapes)
        # In a fused op, every array is lined up with one space. In others each has its own shape.
        self.fused = function.kind in ("elementwise", "reduce", "scan") and not function.composite
        if self.fused:
            found = geometry.locate(self.signature, shapes, self.attrs)
            self.space = found.shape
            self.aligned = {
                name: placement.aligned_shape(len(found.shape))
                for name, placement in found.placements.items()
            }
            self.placements = found.placements
        else:
            self.space = max(shapes, key=lambda shape: (len(shape), math.prod(shape)))

    def outputs(self, inputs: Sequence[Any]) -> list[Any]:
        results = self._evaluate(self.function.outputs, self._variables(inputs), check=True)
        if self.signature.outputs[0].variadic:
            return list(results[0])
        outputs = []
        for entry, node, value in zip(
            self.signature.outputs, self.function.outputs, results, strict=True
        ):
            if value is None:
                raise TypeError(f"{entry.name} is None")
            value = np.asarray(value)
            # A literal takes the computation's dtype, but a cast to an integer is meant.
            literal = value.dtype.kind in "iu" and all(map(dtypes.is_inexact, self.casts))
            if literal and "float" in node.families:
                value = value.astype(np.float64)
            if self.fused:
                value = _stretched(value, self.aligned[entry.name])
                value = value.reshape(self.placements[entry.name].shape)
            elif entry.per_row and not self.attrs.get("keepdims", True):
                value = value.sum(self.attrs["axis"], dtype=value.dtype)
            outputs.append(value)
        return outputs

    def written_gradient(
        self, name: str, inputs: Sequence[Any], cotangents: Sequence[Any]
    ) -> list[Any]:
        """By the definition's formula, for each array of the named input."""
        outputs, variables = self.outputs(inputs), self._variables(inputs)
        seeds = [
            np.zeros_like(output) if cotangent is None else cotangent
            for output, cotangent in zip(outputs, cotangents, strict=True)
        ]
        for suffix, arrays in (("", outputs), (".grad", seeds)):
            grouped = [arrays] if self.signature.outputs[0].variadic else arrays
            for output, value in zip(self.signature.outputs, grouped, strict=True):
                if self.fused:
                    value = np.reshape(value, self.aligned[output.name])
                elif output.per_row and not self.attrs.get("keepdims", True):
                    axis = self.attrs["axis"]
                    value = value if axis is None else np.expand_dims(value, axis)
                variables[output.name + suffix] = value
        formula = differentiate.written_gradients(self.function)[name]
        (gradient,) = self._evaluate((formula,), variables)
        entry = self.signature.inputs[self.signature.input_names.index(name)]
        if self.fused and not self.function.runs_in_steps and entry.layout != "per_row":
            gradient = _stretched(gradient, self.space)
        entries = self.signature.entries(len(inputs))
        arrays = [value for e, value in zip(entries, inputs, strict=True) if e is entry]
        gradients = gradient if isinstance(gradient, list) else [gradient] * len(arrays)
        return [
            _summed_like(each, array, self.aligned[name] if self.fused else array.shape)
            for each, array in zip(gradients, arrays, strict=True)
        ]

    def _variables(self, inputs: Sequence[Any]) -> dict[str, Any]:
        signature = self.signature
        entries = signature.entries(len(inputs))
        if any(np.iscomplexobj(value) for value in inputs):
            inputs = [
                np.asarray(value, np.complex128)
                if entry.kind == "number" and "complex" in (entry.families or signature.families)
                else value
                for entry, value in zip(entries, inputs, strict=True)
            ]
        named = dict(zip(signature.input_names, signature.group(inputs), strict=True))
        if self.fused:
            named = {name: np.reshape(value, self.aligned[name]) for name, value in named.items()}
        return {"check": True, **named, **self.attrs}

    @np.errstate(all="ignore")
    def _evaluate(
        self, roots: tuple[Node, ...], variables: Mapping[str, Any], check: bool = False
    ) -> list[Any]:
        requirements = self.function.requirements if check else []
        conditions = tuple(condition for condition, _ in requirements)
        values: dict[Node, Any] = {}
        for stage in (conditions, roots):
            for node in _order(stage):
                if node not in values:
                    values[node] = self._value(node, values, variables)
            for condition, message in requirements:
                host.require(values[condition], message)
        return [values[root] for root in roots]

    def _value(self, node: Node, values: Mapping[Node, Any], variables: Mapping[str, Any]) -> Any:
        if node.is_constant:
            return node.payload
        if node.kind == "variable":
            own = node.payload.startswith(".")
            return self._of_axis(node) if own else variables[node.payload]
        args, function = [values[arg] for arg in node.args], node.function
        if node.kind == "segment_count":
            return reference_arrays.segment_count(*args)
        if function is None:
            return args if node.kind == "list" else getattr(host, node.kind)(*args)
        count = len(function.definition.inputs)
        if function.requirements and (node.body or function.primitive):
            self._require(function, args)
        if node.body:
            result = values[node.body]
            if node.level == Level.HOST or function.composite or function.has_axis:
                return result
            return _stretched(result, np.broadcast_shapes(*map(np.shape, (result, *args[:count]))))
        if node.level == Level.HOST:
            return getattr(host, function.name)(*args)
        inputs = [
            _operand(node, entry.kind, value)
            for entry, value in zip(function.definition.inputs, args, strict=False)
        ]
        attrs = dict(zip(function.parameters[count:], args[count:], strict=True))
        if function.primitive:
            return self._primitive(node, function, inputs, attrs)
        flat = [np.asarray(value) for value in function.signature.flatten(inputs)]
        run = Run(function, [value.shape for value in flat], attrs, self.casts)
        return run.outputs(flat)[node.payload]

    def _require(self, function: Function, args: Sequence[Any]) -> None:
        """The requirements of an op whose call is inlined, or is primitive."""
        conditions = tuple(condition for condition, _ in function.requirements)
        found = self._evaluate(conditions, dict(zip(function.parameters, args, strict=True)))
        for holds, (_, message) in zip(found, function.requirements, strict=True):
            host.require(holds, message)

    def _of_axis(self, node: Node) -> Any:
        if node is graph.OWN_AXIS:
            return self.attrs["axis"]
        axes = geometry.normalise_axes(self.function.name, self.attrs["axis"], len(self.space))
        shape = [size if dim in axes else 1 for dim, size in enumerate(self.space)]
        length = math.prod(shape)
        return length if node is graph.LENGTH else np.arange(length).reshape(shape)

    def _primitive(
        self, node: Node, function: Function, inputs: list[Any], attrs: dict[str, Any]
    ) -> Any:
        name, kind = function.name, function.kind
        if attrs:
            checked = Signature(name, (), function.attrs).check_attrs(list(attrs.values()))
            attrs = dict(zip(attrs, checked, strict=True))
            if any(_is_huge(a.type, v) for a, v in zip(function.attrs, checked, strict=True)):
                raise ValueError(f"{name}: the result is too large to sample")
        if kind == "elementwise":
            if function.traits.result == "cast" and attrs["dtype"]:
                self.casts.add(attrs["dtype"])
            if name == "on_axis" and self.function.has_axis:
                reference_arrays.in_range(inputs[0], self._of_axis(graph.LENGTH), check=True)
            return reference.ELEMENTWISE[name](*inputs, *attrs.values())
        if name not in reference_arrays.PRIMITIVES:
            result = getattr(library, name)(*inputs, *attrs.values())
            return result[node.payload] if len(function.outputs) > 1 else result
        if kind in ("reduce", "scan") and node.argument("axis") is graph.OWN_AXIS:
            inputs = [self._along_axis(value) for value in inputs]
            attrs |= {"keepdims": True} if kind == "reduce" else {}
        return reference_arrays.PRIMITIVES[name](*inputs, *attrs.values())

    def _along_axis(self, value: Any) -> Any:
        """A value that is constant along the axis still counts once for each place on it."""
        if self.fused:
            return _stretched(value, self.space)
        along = np.shape(self._of_axis(graph.POSITION))
        try:
            return _stretched(value, np.broadcast_shapes(np.shape(value), along))
        except ValueError:  # A library call has changed the axis's length.
            return value


def _is_huge(kind: object, value: Any) -> bool:
    sizes = value if isinstance(value, tuple) else (value or 0,)
    return kind in ("int", "ints") and abs(math.prod(sizes)) > MAX_ELEMENTS


def _operand(node: Node, kind: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_operand(node, kind, item) for item in value]
    value = np.asarray(0 if value is None else value)  # None belongs to a branch not taken.
    if kind != "number":
        return value != 0 if kind == "bool" else value.astype(np.int64, copy=False)
    if value.dtype.kind in "biu" and node.families != graph.BOOL:
        return value.astype(np.float64 if node.families & graph.INEXACT else np.int64)
    return value


def _stretched(value: Any, shape: Shape) -> Any:
    return np.asarray(value) if np.shape(value) == shape else np.broadcast_to(value, shape)


@np.errstate(all="ignore")
def _summed_like(gradient: Any, array: Any, aligned: Shape) -> Any:
    """Undoes broadcasting, and promotion to complex."""
    gradient = _stretched(gradient, np.broadcast_shapes(np.shape(gradient), aligned))
    padded = (1,) * (gradient.ndim - len(aligned)) + aligned
    total = gradient.sum(tuple(dim for dim, size in enumerate(padded) if size == 1))
    total = total if dtypes.FAMILY[array.dtype.name] == "complex" else np.real(total)
    return np.reshape(total, array.shape).astype(array.dtype)
