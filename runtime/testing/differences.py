"""Finite differences that know their own error, and the comparison of a pullback with them.

Arrays are treated as vectors of reals, a complex number being two. In those terms the conjugate
convention is the plain transpose of the Jacobian.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from opsmith.testing.cases import Random, epsilon, moves, widened

# Both kinds take and give flat lists of arrays, with None where there is no derivative.
Mapped = Callable[[Sequence[Any]], Sequence[Any]]

# In irregular ratios, so that rounding cannot make the estimates agree by accident.
_STEPS = (0.31, 0.73, 1.9)
_COARSE_STEP = 0.01
# Errors of either sign can cancel in one projection by chance.
_PROJECTIONS = 3


def as_reals(arrays: Sequence[Any]) -> Any:
    parts = [widened(a).ravel().view(np.float64) for a in arrays if a is not None and moves(a)]
    return np.concatenate(parts) if parts else np.empty(0)


def from_reals(vector: Any, like: Sequence[Any]) -> list[Any]:
    arrays: list[Any] = []
    for array in like:
        if array is None or not moves(array):
            arrays.append(None)
            continue
        count, wide = (2, np.complex128) if np.iscomplexobj(array) else (1, np.float64)
        part, vector = vector[: count * array.size], vector[count * array.size :]
        arrays.append(part.view(wide).reshape(array.shape).astype(array.dtype))
    return arrays


def signed(random: Random, size: int) -> Any:
    """Of either sign, and never so small that a fault would hide behind one."""
    values = random.uniform(-0.5, 0.5, size)
    return values + np.copysign(0.5, values)


@dataclass(frozen=True)
class Slope:
    """The derivative of each output along one direction."""

    value: Any
    tolerance: Any
    usable: Any  # False at kinks and at values that are not finite.

    def excess(self, claimed: Any) -> Any:
        """How many tolerances away another derivative is."""
        with np.errstate(all="ignore"):
            ratio = np.abs(claimed - self.value) / self.tolerance
        return np.where(self.usable, np.nan_to_num(ratio, nan=np.inf, posinf=np.inf), 0)


@dataclass(frozen=True)
class Mismatch:
    """One element of a gradient, for a cotangent that is 1 or 1j at one element of an output."""

    output: int
    output_index: tuple[int, ...]
    cotangent: complex
    index: tuple[int, ...]
    claimed: complex
    numerical: complex


class NothingToCompare(AssertionError):
    def __init__(self) -> None:
        super().__init__(
            "every sampled point is a kink or is not finite; give the inputs a `domain`"
        )


class Probe:
    """A function around one point, with one of its inputs free to move."""

    def __init__(
        self, function: Mapped, point: Sequence[Any], place: int, precision: str | None = None
    ) -> None:
        self.function, self.point, self.place = function, list(point), place
        self.epsilon = epsilon(precision or "float64")
        self.outputs = function(point)
        self.start, self.centre = as_reals([point[place]]), as_reals(self.outputs)
        self.random = Random(place + 1)
        size = np.abs(self.start)
        # An exact zero is a cotangent that hides a point, and must go on hiding it.
        self.scale = np.where(size > 0, np.maximum(size, 0.1 * size.max(initial=0)), 0)
        self.direction = self.scale * signed(self.random, size.size)

    def _change(self, offset: Any) -> Any:
        moved = list(self.point)
        (moved[self.place],) = from_reals(self.start + offset, [self.point[self.place]])
        return as_reals(self.function(moved)) - self.centre

    def slope(self, direction: Any) -> Slope:
        step = self.epsilon ** (1 / 3)
        slope = self._slope(direction, step)
        # Smaller steps suit what oscillates fast.
        return slope if slope.usable.any() else self._slope(direction, step / 300)

    @np.errstate(all="ignore")
    def _slope(self, direction: Any, step: float) -> Slope:
        steps = step * np.array(_STEPS)[:, None]
        ahead = np.array([self._change(h * direction) for h in steps]) / steps
        behind = np.array([self._change(-h * direction) for h in steps]) / steps
        central, bend = (ahead - behind) / 2, (ahead + behind) / 2
        # Curvature shrinks in step with the step. What is left over is a kink.
        kink = np.abs(bend[0] - bend[1] * _STEPS[0] / _STEPS[1])
        doubt, size = np.ptp(central, axis=0) + kink, np.abs(central[1])
        resolution = max(1e-3, self.epsilon ** (1 / 3))
        resolved = np.sort(size[doubt < resolution * size])
        typical = resolved[resolved.size * 3 // 4] if resolved.size else 1.0
        accuracy = max(1e-6, self.epsilon ** (2 / 3))
        floor = 0.1 * accuracy * typical
        rounding = self.epsilon * np.abs(self.centre) / step
        tolerance = accuracy * size + floor + 4 * rounding + 4 * doubt
        usable = (doubt <= resolution * size + floor) & np.isfinite(tolerance)
        flat = usable & (size == 0)
        if flat.any() and resolved.size:
            # A sloping function can lose so many digits that it looks like a staircase up close.
            usable &= ~flat | (self._change(_COARSE_STEP * direction) == 0)
        return Slope(np.where(usable, central[1], 0), np.where(usable, tolerance, 1), usable)

    def checked_slope(self) -> Slope:
        slope = self.slope(self.direction)
        if not slope.usable.any():
            raise NothingToCompare
        return slope

    def _gradient(self, pullback: Mapped, cotangent: Any) -> Any:
        gradient = pullback(from_reals(cotangent, self.outputs))[self.place]
        return np.where(self.scale > 0, as_reals([gradient]), 0)

    @np.errstate(all="ignore")
    def compare(self, pullback: Mapped) -> Mismatch | None:
        """Tests random projections, and narrows one that disagrees down to a single element."""
        slope = self.checked_slope()
        # Weighted so that no output's error can hide behind another's size.
        weights = np.where(slope.usable, slope.tolerance[slope.usable].min() / slope.tolerance, 0)
        for _ in range(_PROJECTIONS):
            random = weights * signed(self.random, weights.size)
            cotangent = as_reals(from_reals(random, self.outputs))
            excess = partial(self._projected_excess, pullback, slope)
            if excess(cotangent) <= 1:
                continue
            at = _worst_element(cotangent, excess)
            if excess(cotangent * _unit(at, cotangent.size)) <= 1:
                raise AssertionError("the gradient is not linear in its cotangent")
            if found := self._locate(pullback, at):
                return found
            weights[at] = 0  # Moving all the inputs at once crossed a kink.
        return None

    def _projected_excess(self, pullback: Mapped, slope: Slope, cotangent: Any) -> float:
        terms = self._gradient(pullback, cotangent) * self.direction
        allowed = np.abs(cotangent) @ slope.tolerance + 4 * self.epsilon * np.abs(terms).sum()
        error = abs(terms.sum() - cotangent @ slope.value)
        return float(np.nan_to_num(error and error / allowed, nan=np.inf, posinf=np.inf))

    def _locate(self, pullback: Mapped, at: int) -> Mismatch | None:
        claimed = self._gradient(pullback, _unit(at, self.centre.size))

        def excess(direction: Any) -> float:
            change = (claimed * direction)[direction != 0].sum()
            return float(self.slope(direction).excess(change)[at])

        column = _worst_element(self.direction, excess)
        along = self.scale * _unit(column, self.start.size)
        if excess(along) <= 1:
            return None
        numerical = np.zeros_like(claimed)
        # A complex element is shown whole, though only one of its parts may be wrong.
        parts = {column, column ^ 1} if np.iscomplexobj(self.point[self.place]) else {column}
        for part in (part for part in parts if self.scale[part]):
            slope = self.slope(self.scale * _unit(part, self.start.size))
            numerical[part] = slope.value[at] / self.scale[part]
        return self._mismatch(at, column, claimed, numerical)

    def _mismatch(self, at: int, column: int, claimed: Any, numerical: Any) -> Mismatch:
        output, output_index, unit = _element(at, self.outputs)
        like = [self.point[self.place]]
        _, index, _ = _element(column, like)
        values = (from_reals(vector, like)[0][index].item() for vector in (claimed, numerical))
        return Mismatch(output, output_index, unit, index, *values)


def _worst_element(vector: Any, excess: Callable[[Any], float]) -> int:
    """Halves the elements that are not zero, again and again, keeping the worse half."""

    def excess_of(places: Any) -> float:
        part = np.zeros_like(vector)
        part[places] = vector[places]
        return excess(part)

    places = np.flatnonzero(vector)
    while places.size > 1:
        places = max(np.array_split(places, 2), key=excess_of)
    return int(places[0])


def _unit(at: int, size: int) -> Any:
    return (np.arange(size) == at).astype(np.float64)


def _element(at: int, arrays: Sequence[Any]) -> tuple[int, tuple[int, ...], complex]:
    """The array and index that a place in their vector of reals belongs to, and 1 or 1j."""
    marked = from_reals(_unit(at, as_reals(arrays).size), arrays)
    number = next(n for n, array in enumerate(marked) if array is not None and array.any())
    index = tuple(map(int, np.argwhere(marked[number])[0]))
    return number, index, widened(marked[number])[index].item()


def subscript(name: str, index: tuple[int, ...]) -> str:
    return f"{name}{list(index) or ''}"
