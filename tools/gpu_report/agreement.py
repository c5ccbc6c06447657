"""Whether a device gives the CPU's values and derivatives. The simulator's tests use this too."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opsmith import dtypes, ops
from opsmith.codegen.testing_plan import standard_plan
from opsmith.testing import Device
from opsmith.testing.cases import epsilon, moves, widened
from opsmith.testing.coverage import EXHAUSTIVE

HOST = Device(send=np.asarray, fetch=np.asarray)
EPSILONS = 8
MODES = ("vjp", "jvp")  # Both give the value too. "value" is the plain call.


def is_pointwise(op: Any) -> bool:
    signature = op.signature
    indexed = any(entry.index for entry in (*signature.inputs, *signature.outputs))
    return hasattr(op, "kernels") and not (signature.axis or indexed)


def usual_dtype(op: Any) -> str:
    families = op.signature.families
    usual = {"float": "float32", "complex": "complex64", "int": "int32", "bool": "bool"}
    return next(dtype for family, dtype in usual.items() if family in families)


def special_values(dtype: np.dtype[Any]) -> Any:
    """The first five are the ones that mean the same in a sum of any order."""
    name = dtypes.name_of(dtype)
    if not dtypes.is_inexact(name):
        ends = [] if name == "bool" else [np.iinfo(dtype).min, np.iinfo(dtype).max, ~dtype.type(0)]
        return np.array([0, 1, *ends], dtype)
    limits = np.finfo("float32" if name == "bfloat16" else dtype)
    values = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, 2, -100.5, 3e4, -limits.max]
    values += [limits.max, limits.smallest_subnormal, -limits.tiny, limits.eps]
    parts = np.array(values, dtypes.to_numpy(dtypes.real_of(name)))
    if dtype.kind != "c":
        return parts
    pairs = np.stack(np.meshgrid(parts, parts), axis=-1)
    return pairs.view(dtype).ravel()


def _with_all_specials(arrays: Sequence[Any]) -> list[Any]:
    """Flat, and followed by every pair of special values, or by a sample of combinations."""
    specials = [special_values(array.dtype) for array in arrays]
    sizes = [len(values) for values in specials]
    count = math.prod(sizes)
    numbers = np.arange(256) if count <= 256 else np.random.default_rng(0).integers(0, count, 256)
    choices = np.unravel_index(numbers % count, sizes)
    return [
        np.concatenate([np.resize(array, 64), values[chosen]])
        for array, values, chosen in zip(
            np.broadcast_arrays(*arrays), specials, choices, strict=True
        )
    ]


def _sprinkled(array: Any) -> Any:
    if not moves(array):
        return array
    random = np.random.default_rng(array.size)
    specials = random.choice(special_values(array.dtype)[:5], array.shape)
    return np.where(random.random(array.shape) < 0.12, specials, array)


def sample_calls(name: str, dtype: str) -> Iterator[tuple[list[Any], Mapping[str, Any]]]:
    """An op's flat inputs and attrs. An elementwise op has each choice of formula in turn."""
    op, cases, seen = getattr(ops, name), standard_plan(name).cases, set()
    for case in cases if is_pointwise(op) or EXHAUSTIVE else cases[:1]:
        choices = frozenset((k, v) for k, v in case.attrs.items() if v is True or type(v) is str)
        if choices in seen:
            continue
        seen.add(choices)
        arrays = case.arrays(op.signature, dtype)
        if is_pointwise(op):
            yield _with_all_specials(arrays), case.attrs
            continue
        yield arrays, case.attrs
        if hasattr(op, "kernels") or not op.steps.library:
            yield list(map(_sprinkled, arrays)), case.attrs


def _directions(arrays: Sequence[Any], device: Device) -> list[Any]:
    """A tangent or cotangent for each array that can have one. Some elements are zero."""
    random, directions = np.random.default_rng(1), []
    for array in arrays:
        real, imag = random.integers(-3, 5, (2, *array.shape)) / 4
        values = np.asarray(real + 1j * imag if array.dtype.kind == "c" else real)
        directions.append(device.send(values.astype(array.dtype)) if moves(array) else None)
    return directions


def results(
    op: Any,
    device: Device,
    arrays: Sequence[Any],
    attrs: Mapping[str, Any],
    modes: Sequence[str] = MODES,
    **options: Any,
) -> dict[str, Any]:
    """What each mode gives, as NumPy arrays. `options` are for `vjp`."""
    signature, found = op.signature, {}
    inputs = signature.group([device.send(array) for array in arrays])

    def flat(result: Any) -> list[Any]:
        return [result] if signature.returns_one else list(result)

    if "value" in modes:
        found["value"] = flat(op(*inputs, **attrs))
    if "vjp" in modes:
        result, pullback = op.vjp(*inputs, **attrs, **options)
        gradients = pullback(op.pack(_directions(flat(result), device)))
        found |= {"vjp's value": flat(result), "gradient": signature.flatten(gradients)}
    if "jvp" in modes:
        result, pushed = op.jvp(inputs, signature.group(_directions(arrays, device)), **attrs)
        found |= {"jvp's value": flat(result), "tangent": flat(pushed)}
    return {
        f"{kind} {number}": device.fetch(array)
        for kind, group in found.items()
        for number, array in enumerate(group)
        if array is not None
    }


def assert_same(actual: Any, expected: Any, what: str = "", pointwise: bool = False) -> None:
    """Sums may differ by a few epsilons of the largest element, since their order differs."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), (
        f"{what} is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    )
    if not moves(expected):
        np.testing.assert_array_equal(actual, expected, what)
        return
    tolerance = EPSILONS * epsilon(dtypes.name_of(expected.dtype))
    for part in (np.real, np.imag):
        found, wanted = part(widened(actual)), part(widened(expected))
        sizes = np.abs(widened(expected))
        # An empty segment holds the dtype's largest number.
        scale = 0 if pointwise else np.max(sizes, initial=0, where=sizes < 1e30)
        np.testing.assert_allclose(found, wanted, tolerance, tolerance * scale, err_msg=what)
        if pointwise:
            zeros = wanted == 0
            np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(wanted[zeros]), what)


def assert_agrees(
    op: Any,
    device: Device,
    arrays: Sequence[Any],
    attrs: Mapping[str, Any],
    modes: Sequence[str] = MODES,
    **options: Any,
) -> None:
    expected = results(op, HOST, arrays, attrs, modes, **options)
    actual = results(op, device, arrays, attrs, modes, **options)
    assert actual.keys() == expected.keys(), f"{op.__name__} gave {list(actual)}"
    pointwise = is_pointwise(op) and len({array.shape for array in arrays}) == 1
    with np.errstate(all="ignore"):
        for what, array in expected.items():
            assert_same(actual[what], array, f"{op.__name__}: {what}", pointwise)


def check_op(name: str, dtype: str, device: Device, modes: Sequence[str] = MODES) -> None:
    modes = modes if standard_plan(name).has_gradient else ["value"]
    for arrays, attrs in sample_calls(name, dtype):
        assert_agrees(getattr(ops, name), device, arrays, attrs, modes, borrow=True)
