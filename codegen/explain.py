"""`opsmith explain`: what an op computes, how it walks memory, and what its pullback keeps."""

import contextlib
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from opsmith import arrays, dtypes, standard
from opsmith.codegen import build, loading
from opsmith.codegen.docs import equations, markup, pages
from opsmith.codegen.errors import UsageError, suggestion
from opsmith.codegen.function import Function, standard_library
from opsmith.codegen.loader import grad_name
from opsmith.codegen.observation import Fused, LibraryCall, Loop, work_of
from opsmith.codegen.primitives import REARRANGING
from opsmith.codegen.typical import Call, NoTypicalCall, typical_call
from opsmith.codegen.views import OpView, view_of
from opsmith.derivative import Derivative, SavedLinear
from opsmith.job import Step
from opsmith.signature import Signature

_ORIGINS = {
    "written": "written in the definition",
    "derived": "derived from the formula",
    "chained": "by the chain rule through the steps",
    "adjoint": "sent back by the same indices",
}
_IN_MEMORY = ("argument", "result", "temporary")
_VERBS = {"sum": "sums", "prod": "multiplies up", "max": "maximises", "min": "minimises"}


def explain(name: str, paths: Sequence[Path], dtype: str | None = None) -> str:
    view, op = _find(name, paths)
    function, families = view.function, view.signature.families
    usual = "float32" if "float" in families else dtypes.promote_weak(None, families[-1])
    if dtype and dtypes.FAMILY[dtype] == "complex" and "complex" not in families:
        raise UsageError(f"`{name}` takes no complex numbers")
    value, gradients = equations.value(function), equations.gradients(function)
    origins = [f"{name}: {_ORIGINS[how]}" for name, how in equations.origins(function).items()]
    helpers = [f for f in equations.callees(function, value + gradients) if f.definition.internal]
    sections = {
        "Value": [*map(str, value)] or ["a primitive"],
        "Gradients": [*map(str, gradients), *origins] or ["none"],
        "Helpers": [f"{f.name}: {markup.one_line(f.definition.doc)}" for f in helpers],
    }
    try:
        sections |= _observed(_typical(op, function, dtype or usual))
    except NoTypicalCall as problem:
        sections["Passes"] = [f"{problem}; give the definition an example"]
    blocks = ["\n  ".join([title, *lines]) for title, lines in sections.items() if lines]
    return "\n\n".join([pages.usage(view), *blocks]) + "\n"


def _find(name: str, paths: Sequence[Path]) -> tuple[OpView, Any]:
    own = {view.function.name: view for view in build.compile_ops(paths)} if paths else {}
    if name in own:
        return own[name], getattr(loading.load(*paths), name)
    library = standard_library()
    if name not in library.definitions:
        hint = suggestion(name, {*own, *library.names()}, "; name the files that define it")
        raise UsageError(f"unknown op `{name}`{hint}")
    return view_of(library.find(name)), getattr(standard.ops, name)


def _typical(op: Any, function: Function, dtype: str) -> Call:
    with contextlib.suppress(NoTypicalCall):
        return typical_call(op, dtype)
    attrs = next((example.attrs for example in function.definition.examples), {})
    return typical_call(op, dtype, attrs=attrs)


def _observed(call: Call) -> Mapping[str, list[str]]:
    """Runs the op, so that this is what the planner does and not a guess at it."""
    signature: Signature = call.op.signature
    inputs, attrs = signature.flatten(call.inputs), call.attrs
    entries = signature.entries(len(inputs))
    shown = [f"{e.name}: {_spec(array)}" for e, array in zip(entries, inputs, strict=True)]
    sections = {
        "Checked on": [
            ", ".join([*shown, *(f"{name}={value!r}" for name, value in attrs.items())])
        ],
        "Forward passes": _passes(work_of(call.value), signature),
    }
    result, pullback = call.op.vjp(*call.inputs, **attrs, borrow=True)
    outputs = (result,) if signature.returns_one else tuple(result)
    if any(dtypes.is_inexact(arrays.dtype_of(output)) for output in outputs):
        sections["Saved for the backward pass"] = _saved(call)
        sections["Backward passes"] = _passes(work_of(lambda: pullback(result)), signature)
    return sections


def _spec(array: Any) -> str:
    shape, dtype = arrays.spec_of(array)
    return f"{dtype}{list(shape)}"


def _saved(call: Call) -> list[str]:
    signature: Signature = call.op.signature
    inputs, attrs = call.op.unpack(call.inputs, call.all_attrs())
    wanted = signature.differentiable(arrays.promotion_types(inputs))
    outputs, linear = call.op.linearize(inputs, attrs, wanted)
    kept: dict[int, Any] = {}
    linear.replace_saved(lambda value: kept.setdefault(id(value), value))
    names = {id(v): e.name for e, v in zip(signature.entries(len(inputs)), inputs, strict=True)}
    names |= {id(value): name for name, value in zip(signature.output_names, outputs, strict=False)}
    if isinstance(linear, SavedLinear) and isinstance(linear.derivative, Derivative):
        names |= dict(zip(map(id, linear.saved), linear.derivative.saved, strict=True))
    return [
        f"{names.get(key, 'an intermediate')}: {_spec(value)}"
        for key, value in kept.items()
        if hasattr(value, "shape")
    ] or ["nothing"]


def _passes(work: Sequence[Fused | LibraryCall], signature: Signature) -> list[str]:
    lines, numbers = [], itertools.count(1)
    for item in work:
        if isinstance(item, LibraryCall):
            moves = ", which only rearranges" * (item.name in REARRANGING)
            lines.append(f"{next(numbers)}. library call: {item.name}{moves}")
            continue
        numbered = list(zip(item, numbers, strict=False))
        for loop, number in numbered:
            extent = "once a row" if loop.step.source.per_row else "over the elements"
            extent += ", if a row needs it" * bool(loop.step.when)
            lines.append(f"{number}. {_place(loop, signature)}{extent}: {loop.analysis}")
            lines.append(f"   {_accesses(loop.step, signature)}")
        if sum(not (loop.step.source.per_row or loop.step.when) for loop in item) > 1:
            first, last = numbered[0][1], numbered[-1][1]
            lines.append(f"({first} to {last} share one trip through memory, a few rows at a time)")
    return lines or ["none"]


def _place(loop: Loop, signature: Signature) -> str:
    if stretch := re.match(r"stretch_(\d+)", loop.step.source.formula.function.__name__):
        return f"in part {stretch[1]} of {loop.op}, "
    return f"in {loop.op}, " * (loop.op != signature.name)


def _accesses(step: Step, signature: Signature) -> str:
    names = {"reads": [buffer.name for buffer in step.reads if buffer.role in _IN_MEMORY]}
    for write, buffer in zip(step.source.writes, step.writes, strict=True):
        if buffer and not write.carry:
            names.setdefault(_VERBS.get(write.reduce or "", "writes"), []).append(write.name)
    return "; ".join(
        f"{verb} {', '.join(_spelt(name, signature) for name in listed)}"
        for verb, listed in names.items()
        if listed
    )


def _spelt(name: str, signature: Signature) -> str:
    base, _, suffix = name.partition(".")
    if suffix != "grad":
        return f"a copy of {base}" if suffix == "copy" else name
    is_output = base in signature.output_names
    return grad_name(base, signature.output_names) if is_output else f"gradient of {base}"
