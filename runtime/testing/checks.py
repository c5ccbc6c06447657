"""The assertions that generated tests make."""

import pkgutil
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from opsmith import arrays, dtypes, tape
from opsmith.signature import Input, Signature
from opsmith.testing.cases import Case, Example, Random, epsilon, matches_example, moves, widened
from opsmith.testing.differences import (
    Mapped,
    NothingToCompare,
    Probe,
    as_reals,
    from_reals,
    signed,
    subscript,
)
from opsmith.testing.subject import Subject


def check_example(op: Subject, example: Example) -> None:
    signature, inputs = op.signature, example.arrays(op.signature)
    outputs = op.call(inputs, example.attrs)
    grouped = [outputs] if signature.outputs[0].variadic else outputs
    _assert_example("", dict(zip(signature.output_names, grouped, strict=True)), example.outputs)
    if example.gradients:
        flat = op.vjp(inputs, example.attrs)[1](example.cotangents_for(signature, outputs))
        gradients = dict(zip(signature.input_names, signature.group(flat), strict=True))
        _assert_example("the gradient of ", gradients, example.gradients)


def _assert_example(what: str, actual: Mapping[str, Any], expected: Mapping[str, Any]) -> None:
    for name, value in expected.items():
        assert actual[name] is not None and matches_example(actual[name], value), (
            f"{what}{name} is {actual[name]}, but the example says {value}"
        )


def check_reference(op: Subject, cases: Sequence[Case], dtype: str, name: str) -> None:
    """Attrs go by name. A case with one that the reference does not have is left out."""
    reference, compared = pkgutil.resolve_name(name), False
    for case in cases:
        inputs = case.arrays(op.signature, dtype)
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = reference(*op.signature.group(inputs), **case.attrs)
        except TypeError:
            continue
        expected = [expected] if op.signature.returns_one else expected
        accuracy = max(1e-9, 4 * epsilon(case.precision or "float64"))
        for actual, wanted in zip(op.call(inputs, case.attrs), expected, strict=True):
            wanted = widened(wanted)
            _assert_close(name, actual, wanted, accuracy * _magnitude(wanted), np.isfinite(wanted))
        compared = True
    assert compared or dtype != "float64", f"{name} does not take this op's inputs and attrs"


def _magnitude(values: Any) -> Any:
    """Each element's size, or the usual size where an element is near a zero."""
    sizes = np.abs(values)
    ordinary = sizes[(sizes > 0) & (sizes < np.finfo(np.float64).max)]
    return np.maximum(sizes, np.median(ordinary) if ordinary.size else 0)


def _assert_close(what: str, actual: Any, expected: Any, tolerance: Any, usable: Any) -> None:
    assert actual.shape == expected.shape, f"{what}: shape {actual.shape}, not {expected.shape}"
    with np.errstate(all="ignore"):
        wrong = usable & ~(np.abs(widened(actual) - expected) <= tolerance)
    for index in map(tuple, np.argwhere(wrong).tolist()):
        raise AssertionError(f"{subscript(what, index)}: {actual[index]}, not {expected[index]}")


def _moving(signature: Signature, inputs: Sequence[Any]) -> list[int]:
    wanted = signature.differentiable(arrays.promotion_types(inputs))
    return [place for place, want in enumerate(wanted) if want]


def _names(signature: Signature, inputs: Sequence[Any]) -> list[str]:
    return [entry.name for entry in signature.entries(len(inputs))]


def _assert_agrees(probe: Probe, pullback: Mapped, name: str) -> None:
    if found := probe.compare(pullback):
        raise AssertionError(
            f"the gradient of {subscript(name, found.index)}, which is "
            f"{probe.point[probe.place][found.index]}, for a cotangent of {found.cotangent} at "
            f"{subscript(f'output {found.output}', found.output_index)}, is {found.claimed}, "
            f"but finite differences give {found.numerical}"
        )


def check_pullback(op: Subject, case: Case, dtype: str) -> None:
    inputs = case.arrays(op.signature, dtype)
    outputs, pullback = op.vjp(inputs, case.attrs)
    _assert_same_values("vjp", outputs, op.call(inputs, case.attrs), case)
    if not any(map(moves, outputs)):
        return
    gradients = pullback(_cotangents(outputs))
    for place in _moving(op.signature, inputs):
        name = _names(op.signature, inputs)[place]
        got, wanted = arrays.spec_of(gradients[place]), arrays.spec_of(inputs[place])
        assert got == wanted, f"the gradient of {name} is {got}, not {wanted}"
        probe = Probe(partial(op.call, attrs=case.attrs), inputs, place, case.precision)
        _assert_agrees(probe, pullback, name)


def _assert_same_values(
    what: str, outputs: Sequence[Any], plain: Sequence[Any], case: Case
) -> None:
    accuracy = max(1e-12, epsilon(case.precision or "float64"))
    for output, wanted in zip(outputs, map(widened, plain), strict=True):
        tolerance = accuracy * _magnitude(wanted)
        _assert_close(f"the value from {what}", output, wanted, tolerance, np.isfinite(wanted))


def _cotangents(outputs: Sequence[Any]) -> list[Any]:
    """Random, and zero where an output is not finite."""
    values = as_reals(outputs)
    weights = signed(Random(0), values.size)
    return [
        weight if weight is None else np.where(np.isfinite(widened(output)), weight, 0 * weight)
        for weight, output in zip(from_reals(weights, outputs), outputs, strict=True)
    ]


def _tangents(signature: Signature, inputs: Sequence[Any], place: int, direction: Any) -> list[Any]:
    """Zeros for the other inputs, where None would compile a kernel for each."""
    moving = _moving(signature, inputs)
    tangents = [np.zeros_like(value) if n in moving else None for n, value in enumerate(inputs)]
    (tangents[place],) = from_reals(direction, [inputs[place]])
    return tangents


def check_forward_mode(op: Subject, case: Case, dtype: str) -> None:
    inputs = case.arrays(op.signature, dtype)
    for place in _moving(op.signature, inputs):
        probe = Probe(partial(op.call, attrs=case.attrs), inputs, place, case.precision)
        tangents = _tangents(op.signature, inputs, place, probe.direction)
        outputs, pushed = op.jvp(inputs, tangents, case.attrs)
        _assert_same_values("jvp", outputs, probe.outputs, case)
        if any(map(moves, outputs)):
            slope, name = probe.checked_slope(), _names(op.signature, inputs)[place]
            what = f"the tangent along {name}"
            _assert_close(what, as_reals(pushed), slope.value, slope.tolerance, slope.usable)


def check_transpose(op: Subject, case: Case, dtype: str) -> None:
    """What holds even of a gradient that is not the derivative: the two modes agree."""
    inputs = case.arrays(op.signature, dtype)
    outputs, pullback = op.vjp(inputs, case.attrs)
    cotangents = _cotangents(outputs)
    weights, gradients = as_reals(cotangents), pullback(cotangents)
    if not weights.any():
        raise NothingToCompare
    for place in _moving(op.signature, inputs):
        gradient = as_reals([gradients[place]])
        direction = signed(Random(place + 1), gradient.size)
        _, pushed = op.jvp(inputs, _tangents(op.signature, inputs, place, direction), case.attrs)
        forward, backward = (weights * as_reals(pushed))[weights != 0], gradient * direction
        accuracy = max(1e-9, 4 * epsilon(case.precision or "float64"))
        size = np.abs(forward).sum() + np.abs(backward).sum()
        assert abs(forward.sum() - backward.sum()) <= accuracy * size, (
            f"along {_names(op.signature, inputs)[place]}, forward mode gives {forward.sum()} "
            f"and the pullback {backward.sum()}"
        )


def check_second_order(op: Subject, case: Case, dtype: str) -> None:
    """Differentiates the pullback, as a function of the inputs and the cotangents alike."""
    inputs = case.arrays(op.signature, dtype)
    cotangents, count = _cotangents(op.call(inputs, case.attrs)), len(inputs)
    point = [*inputs, *cotangents]
    moving = _moving(op.signature, inputs)
    free = [*moving, *(count + n for n, value in enumerate(cotangents) if value is not None)]
    if len(free) == len(moving):
        return

    def gradients(values: Sequence[Any]) -> list[Any]:
        found = op.vjp_on_device(values[:count], case.attrs)[1](values[count:])
        return [found[place] for place in moving]

    wanted = [place in free for place in range(len(point))]
    _, linear = tape.linearize(gradients, op.send(point), wanted)

    def pullback(weights: Sequence[Any]) -> list[Any]:
        found = zip(op.fetch(linear.pull(op.send(weights))), point, strict=True)
        return [np.zeros_like(value) if got is None else got for got, value in found]

    names = [*_names(op.signature, inputs), *["the cotangent"] * len(cotangents)]
    for place in free:
        probe = Probe(lambda v: op.fetch(gradients(op.send(v))), point, place, case.precision)
        _assert_agrees(probe, pullback, names[place])


def check_dtype(op: Subject, case: Case, dtype: str) -> None:
    """Against the same numbers in double precision."""
    inputs = case.arrays(op.signature, dtype)
    entries = op.signature.entries(len(inputs))
    wide = [_in_double(entry, value) for entry, value in zip(entries, inputs, strict=True)]
    if dtypes.is_inexact(dtype):
        _check_rounded(op, case, dtype, inputs, wide)
    else:
        _check_exact(op, case, inputs, wide)


def _in_double(entry: Input, value: Any) -> Any:
    if entry.kind == "index":
        return value.astype(np.int64)
    return widened(value) if entry.kind == "number" and _takes_floats(entry.families) else value


def _takes_floats(families: Sequence[str] | None) -> bool:
    return not families or families[-1] in ("float", "complex")


def _check_exact(op: Subject, case: Case, inputs: Sequence[Any], wide: Sequence[Any]) -> None:
    outputs = op.call(inputs, case.attrs)
    if not _takes_floats(op.signature.families):  # Then only its shapes and order can be told.
        wide = [np.flip(np.flip(value).copy()) for value in inputs]
    for actual, expected in zip(outputs, map(widened, op.call(wide, case.attrs)), strict=True):
        usable, accuracy = np.abs(expected) < 2**53, 0.0
        if moves(actual):
            accuracy = max(1e-9, 4 * epsilon(dtypes.name_of(actual.dtype)))
        elif actual.dtype == bool:
            expected = widened(expected != 0)
        else:  # An integer to a negative power stays an integer.
            usable &= expected == np.round(expected)
        what = "beside the same numbers as floats, the result"
        bound = accuracy and accuracy * _magnitude(expected)
        _assert_close(what, actual, expected, bound, usable)


def _check_rounded(
    op: Subject, case: Case, dtype: str, inputs: Sequence[Any], wide: Sequence[Any]
) -> None:
    narrow = dtypes.real_of(dtype)
    rounding = max(epsilon(narrow), epsilon(case.precision or narrow))
    outputs, pullback = op.vjp(inputs, case.attrs)
    cotangents = _cotangents(outputs)
    moving = _moving(op.signature, inputs) if any(map(moves, outputs)) else []

    def results(values: Sequence[Any], pull: Mapped) -> list[Any]:
        pairs = zip(cotangents, values, strict=True)
        seeds = [None if seed is None else seed.astype(value.dtype) for seed, value in pairs]
        gradients = pull(seeds) if moving else ()
        return [*values, *(gradients[place] for place in moving)]

    # How far rounding the inputs would move a result is how far rounding inside it may.
    random, size = Random(0), as_reals(wide).size
    nearby = []
    for jolt in [rounding * signed(random, size) for _ in range(2)]:
        for sign in (1, -1):
            moved = from_reals(as_reals(wide) * (1 + sign * jolt), wide)
            point = [old if new is None else new for old, new in zip(wide, moved, strict=True)]
            nearby.append(results(*op.vjp(point, case.attrs)))
    names = [f"output {n}" for n in range(len(outputs))]
    names += [f"the gradient of {_names(op.signature, inputs)[place]}" for place in moving]
    expected = results(*op.vjp(wide, case.attrs))
    largest = 3e38 if narrow != "float16" else 6e4
    for name, actual, exact, *others in zip(
        names, results(outputs, pullback), expected, *nearby, strict=True
    ):
        promised = {"float64": narrow, "complex128": dtypes.complex_of(narrow)}
        wanted = promised.get(exact.dtype.name, exact.dtype.name)
        # An integer result may be as narrow as the indices.
        kept = actual.dtype.name == wanted or actual.dtype.kind == exact.dtype.kind == "i"
        assert kept or case.precision, f"{name} is {actual.dtype}, not {wanted}"
        exact = widened(exact)
        with np.errstate(all="ignore"):
            sensitivity = np.max([np.abs(widened(other) - exact) for other in others], axis=0)
            tolerance = max(1e-4, 4 * rounding) * _magnitude(exact) + 4 * sensitivity
            # Terms that cancel everywhere, as an invariance makes them, leave only their rounding.
            if exact.size and np.abs(exact).max() < 1e-14:
                tolerance = tolerance + 8 * epsilon("float32")
            usable = np.abs(exact) + tolerance < largest
        smallest = 1e-7 if narrow == "float16" else 1e-37
        _assert_close(name, actual, exact, tolerance + smallest, usable)
