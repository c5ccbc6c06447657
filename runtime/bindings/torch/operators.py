"""Fused ops as operators of PyTorch's dispatcher, which is how tracers and compilers see them.

Two operators serve every op. `opsmith::apply` is a call, and is differentiable; `opsmith::kernel`
is either half of a call that is being differentiated. Each takes tensors, a text that says what
to run on them, and the sizes that were left out of that text because they are symbolic.
"""

import json
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
import torch
from torch import SymBool, SymFloat, SymInt, Tensor

from opsmith.bindings.torch import kernels
from opsmith.bindings.torch.kernels import Use, outline, statistics_among
from opsmith.bindings.torch.memory import DTYPES, backend_on
from opsmith.derivative import Derivative
from opsmith.fused import FusedOp
from opsmith.geometry import INDEXED
from opsmith.op import Op, Values
from opsmith.signature import ArraySpec
from opsmith.site import Site

Stage = Literal["apply", "linearize", "pull"]

LIBRARY = torch.library.Library("opsmith", "DEF")
for _name in ("apply", "kernel"):
    LIBRARY.define(
        f"{_name}(Tensor[] tensors, str request, SymInt[] sizes) -> Tensor[]",
        tags=(torch.Tag.pt2_compliant_tag,),
    )
APPLY, KERNEL = torch.ops.opsmith.apply.default, torch.ops.opsmith.kernel.default

_TENSOR = "tensor"
# Stands in for a size that depends on data. Any value but 0 and 1 gives the same layout.
_UNKNOWN_SIZE = 2


def encode(stage: Stage, use: Use, inputs: Values, operands: Values) -> tuple[Any, ...]:
    """The operators' arguments. `inputs` are the op's, as specs; the stage reads `operands`."""
    sizes: list[SymInt] = []

    def plain(value: Any) -> Any:
        if isinstance(value, ArraySpec):
            return {"shape": plain(value.shape), "dtype": value.dtype}
        if isinstance(value, tuple | list):
            return [plain(item) for item in value]
        if isinstance(value, SymInt):
            sizes.append(value)
            return {"size": len(sizes) - 1}
        if isinstance(value, SymFloat | SymBool):
            return float(value) if isinstance(value, SymFloat) else bool(value)
        if isinstance(value, np.generic):
            return plain(value.item())
        if isinstance(value, complex):
            return {"real": value.real, "imag": value.imag}
        return _TENSOR if isinstance(value, Tensor) else value

    fields = use.op.key, stage, use.attrs, use.default_float, use.wanted, inputs, operands
    request = json.dumps(plain(fields), separators=(",", ":"))
    return [value for value in operands if isinstance(value, Tensor)], request, sizes


def _restore(value: Any, sizes: Values) -> Any:
    if isinstance(value, list):
        return tuple(_restore(item, sizes) for item in value)
    if not isinstance(value, dict):
        return value
    if "shape" in value:
        return ArraySpec(_restore(value["shape"], sizes), value["dtype"])
    return sizes[value["size"]] if "size" in value else complex(value["real"], value["imag"])


class Request:
    """What `encode` wrote."""

    def __init__(self, text: str, sizes: Values, device: torch.device) -> None:
        fields = _restore(json.loads(text), sizes)
        key, self.stage, attrs, default_float, wanted, self.inputs, self._operands = fields
        op = Op.with_key(key)
        assert isinstance(op, FusedOp)
        self.use = Use(op, attrs, device, default_float, wanted)

    def operands(self, tensors: Sequence[Tensor]) -> list[Any]:
        rest = iter(tensors)
        return [next(rest) if value == _TENSOR else value for value in self._operands]

    @cached_property
    def derivative(self) -> Derivative:
        use = self.use
        backend = backend_on(use.device, use.default_float)
        return Derivative(backend, example_site(use, self.inputs), use.wanted)


_request = lru_cache(maxsize=kernels.MAX_LAYOUTS)(Request)


def _example(value: Any) -> Any:
    """The value that a symbolic size has now, read without tying the graph to it."""
    if isinstance(value, tuple):
        return tuple(map(_example, value))
    if isinstance(value, SymInt):
        return _UNKNOWN_SIZE if value.node.hint is None else int(value.node.hint)
    return value


def example_site(use: Use, inputs: Values) -> Site:
    """The op's site at the present values of any symbolic sizes. `inputs` are specs or scalars."""
    inputs = [v if isinstance(v, ArraySpec) else _example(v) for v in inputs]
    shapes = [_example(v.shape) if isinstance(v, ArraySpec) else () for v in inputs]
    types = [v.dtype if isinstance(v, ArraySpec) else type(v) for v in inputs]
    return use.op.site(shapes, types, _example(tuple(use.attrs)), use.default_float)


def _space_sizes(site: Site, inputs: Values) -> dict[int, Any]:
    """The sizes other than 1 of the space's dimensions, in terms of the inputs' own."""
    sizes: dict[int, Any] = {}
    for name, value in zip(site.signature.input_names, inputs, strict=True):
        placement = site.geometry.placements[name]
        shape = value.shape if isinstance(value, ArraySpec) else ()
        for dim, example, size in zip(placement.dims, placement.shape, shape, strict=True):
            if dim != INDEXED and example != 1:
                torch._check(sizes.setdefault(dim, size) == size)
    return sizes


def _result_specs(request: Request) -> list[ArraySpec]:
    use, inputs = request.use, request.inputs
    if request.stage == "pull":
        return [spec for spec, want in zip(inputs, use.wanted, strict=True) if want]
    site, signature = example_site(use, inputs), use.op.signature
    names = list(signature.output_names)
    if request.stage == "linearize":
        names += statistics_among(use.op, site.saved_for(use.wanted))
    space, attrs = _space_sizes(site, inputs), signature.name_attrs(use.attrs)
    counts = {output.name: attrs[output.count] for output in signature.outputs if output.count}
    specs = []
    for name in names:
        placement = site.placement(name)
        shape = [
            counts[name] if dim == INDEXED else 1 if example == 1 else space[dim]
            for dim, example in zip(placement.dims, placement.shape, strict=True)
        ]
        specs.append(ArraySpec(tuple(shape), site.spec(name).dtype))
    return specs


def _predict(tensors: Sequence[Tensor], text: str, sizes: Values) -> list[Tensor]:
    specs = _result_specs(Request(text, sizes, tensors[0].device))
    return [tensors[0].new_empty(shape, dtype=DTYPES[dtype]) for shape, dtype in specs]


def _run(tensors: Sequence[Tensor], text: str, sizes: Values) -> list[Tensor]:
    request = _request(text, tuple(sizes), tensors[0].device)
    operands = request.operands(tensors)
    results: Values
    if request.stage == "apply":
        results = kernels.evaluate(request.use, operands)
    elif request.stage == "linearize":
        results, _ = kernels.linearize(request.use, operands)
    else:
        results = kernels.pull(request.derivative, operands)
    # A compiler relies on the strides that `_predict` gave.
    return [result.contiguous() for result in results if result is not None]


for _name in ("apply", "kernel"):
    LIBRARY.impl(_name, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"opsmith::{_name}", _predict, lib=LIBRARY)


def arguments(use: Use, inputs: Values) -> tuple[Any, ...]:
    """Those of `opsmith::apply`."""
    return encode("apply", use, outline(inputs), inputs)


def linearize(use: Use, inputs: Values) -> tuple[tuple[Tensor, ...], list[str]]:
    """The outputs and then the statistics, and the names of all that `pull` reads."""
    specs = outline(inputs)
    saved = example_site(use, specs).saved_for(use.wanted)
    return tuple(KERNEL(*encode("linearize", use, specs, inputs))), saved


def pull(use: Use, inputs: Values, operands: Values) -> tuple[Any, ...]:
    gradients = iter(KERNEL(*encode("pull", use, inputs, operands)))
    return tuple(next(gradients) if want else None for want in use.wanted)
