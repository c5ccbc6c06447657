"""Finite differences that know their own error, and the comparison of a pullback with them.

Arrays are treated as vectors of reals, a complex number being two. In those terms the conjugate
convention is the plain transpose of the Jacobian.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith.testing.cases import epsilon, moves, widened

# Both kinds take and give flat lists of arrays, with None where there is no derivative.
Mapped = Callable[[Sequence[Any]], Sequence[Any]]

# In irregular ratios, so that rounding cannot make the estimates agree by accident.
_STEPS = (0.31, 0.73, 1.9)
_COARSE_STEP = 0.01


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


def signed(random: np.random.Generator, size: int) -> Any:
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
        self.random = np.random.default_rng(place + 1)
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
        """Tests one random projection, and looks at single elements only if that disagrees."""
        slope = self.checked_slope()
        # Weighted so that no output's error can hide behind another's size.
        weights = np.where(slope.usable, 1 / slope.tolerance, 0)
        cotangent = weights / weights.max() * signed(self.random, weights.size)
        cotangent = as_reals(from_reals(cotangent, self.outputs))
        terms = self._gradient(pullback, cotangent) * self.direction
        allowed = np.abs(cotangent) @ slope.tolerance + 4 * self.epsilon * np.abs(terms).sum()
        if abs(terms.sum() - cotangent @ slope.value) <= allowed < np.inf:
            return None
        claimed = np.zeros(self.centre.size)
        for at in np.flatnonzero(slope.usable):
            claimed[at] = self._row(pullback, at) @ self.direction
        if found := self._locate(pullback, slope.excess(claimed)):
            return found
        if not abs(terms.sum() - cotangent @ claimed) <= allowed:
            raise AssertionError("the gradient is not linear in its cotangent")
        return None

    def _row(self, pullback: Mapped, at: int) -> Any:
        return self._gradient(pullback, _unit(at, self.centre.size))

    def _locate(self, pullback: Mapped, excess: Any) -> Mismatch | None:
        for at in np.argsort(-excess, kind="stable")[: min(3, np.count_nonzero(excess > 1))]:
            gradient, worst = self._row(pullback, at), np.zeros(self.start.size)
            numerical = gradient.copy()
            for column in np.flatnonzero(self.scale):
                scale = self.scale[column]
                single = self.slope(scale * _unit(column, self.start.size))
                numerical[column] = single.value[at] / scale
                worst[column] = single.excess(gradient[column] * scale)[at]
            if worst.max() > 1:
                return self._mismatch(at, int(worst.argmax()), gradient, numerical)
        return None

    def _mismatch(self, at: int, column: int, claimed: Any, numerical: Any) -> Mismatch:
        output, output_index, unit = _element(at, self.outputs)
        like = [self.point[self.place]]
        _, index, _ = _element(column, like)
        values = (from_reals(vector, like)[0][index].item() for vector in (claimed, numerical))
        return Mismatch(output, output_index, unit, index, *values)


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
