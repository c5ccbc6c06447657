"""Fused ops as operators of PyTorch's dispatcher, which is how tracers and compilers see them.

Two operators serve every op. `opsmith::apply` is a call, and is differentiable; `opsmith::kernel`
is either half of a call that is being differentiated. Each takes tensors, a text that says what
to run on them, and the sizes that were left out of that text because they are symbolic.
"""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import torch
from torch import SymBool, SymFloat, SymInt, Tensor

from opsmith.bindings.torch import kernels
from opsmith.bindings.torch.devices import backend_on
from opsmith.bindings.torch.kernels import Use, example_site, outline, statistics_among
from opsmith.bindings.torch.memory import DTYPES
from opsmith.bindings.torch.record import Linearizer, Record, places_of
from opsmith.derivative import Derivative
from opsmith.fused import FusedOp
from opsmith.geometry import INDEXED
from opsmith.op import Op, Values
from opsmith.signature import ArraySpec
from opsmith.site import Site
from opsmith.undisturbed import cached_property

Stage = Literal["apply", "linearize", "pull"]

LIBRARY = torch.library.Library("opsmith", "DEF")
for _name in ("apply", "kernel"):
    LIBRARY.define(
        f"{_name}(Tensor[] tensors, str request, SymInt[] sizes) -> Tensor[]",
        tags=(torch.Tag.pt2_compliant_tag,),
    )
APPLY, KERNEL = torch.ops.opsmith.apply.default, torch.ops.opsmith.kernel.default

_TENSOR = "tensor"


def encode(stage: Stage, use: Use, operands: Values, specs: Values = ()) -> tuple[Any, ...]:
    """The operators' arguments. `specs` outline the op's inputs, where those are not `operands`."""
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

    fields = use.op.key, stage, use.attrs, use.default_float, use.wanted, specs, operands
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
        key, self.stage, attrs, default_float, wanted, self.specs, self._operands = fields
        op = Op.with_key(key)
        assert isinstance(op, FusedOp)
        self.use = Use(op, attrs, device, default_float, wanted)

    def operands(self, tensors: Sequence[Tensor]) -> list[Any]:
        rest = iter(tensors)
        return [next(rest) if value == _TENSOR else value for value in self._operands]

    @cached_property
    def run(self) -> Callable[..., Values]:
        """From the operands, the results."""
        use = self.use
        if self.stage == "apply":
            return kernels.evaluator(use, self._operands)
        if self.stage == "linearize":
            linearizer = Linearizer(use, self._operands)
            return lambda *inputs: linearizer.run(inputs)[1]
        backend, site = backend_on(use.device, use.default_float), example_site(use, self.specs)
        pull = Derivative(backend, site, use.wanted).pull
        return lambda *operands: [*map(backend.wrap, pull(*map(backend.lend, operands)))]


_request = lru_cache(maxsize=kernels.MAX_LAYOUTS)(Request)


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


def _result_specs(request: Request, tensors: Sequence[Tensor]) -> list[ArraySpec]:
    use, inputs = request.use, request.specs or outline(request.operands(tensors))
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
    specs = _result_specs(Request(text, sizes, tensors[0].device), tensors)
    return [tensors[0].new_empty(shape, dtype=DTYPES[dtype]) for shape, dtype in specs]


def _run(tensors: Sequence[Tensor], text: str, sizes: Values) -> list[Tensor]:
    request = _request(text, tuple(sizes), tensors[0].device)
    results = request.run(*request.operands(tensors))
    # A compiler relies on the strides that `_predict` gave.
    return [result.contiguous() for result in results if result is not None]


for _name in ("apply", "kernel"):
    LIBRARY.impl(_name, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"opsmith::{_name}", _predict, lib=LIBRARY)


def apply(use: Use, inputs: Values) -> tuple[Tensor, ...]:
    return tuple(APPLY(*encode("apply", use, inputs)))


def linearize(use: Use, inputs: Values) -> tuple[tuple[Tensor, ...], Record]:
    """The outputs and then the statistics."""
    specs = outline(inputs)
    results = tuple(KERNEL(*encode("linearize", use, inputs, specs)))
    outputs = outline(results[: len(use.op.signature.outputs)])
    saved = places_of(use.op, example_site(use, specs).saved_for(use.wanted))
    return results, Record(use, specs, outputs, saved)


def pull(record: Record, operands: Values) -> tuple[Any, ...]:
    if not record.use.op.kernels.backward:
        raise RuntimeError(
            f"{record.use.op.__name__}: an exported or traced graph holds this op's steps without "
            "its gradient. Train the original module, or use torch.compile"
        )
    gradients = iter(KERNEL(*encode("pull", record.use, operands, record.inputs)))
    return tuple(next(gradients) if want else None for want in record.use.wanted)
