"""What the site computes for a unary op's page: a plot, and its results at special values."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure as Canvas
from numpy.typing import NDArray

from opsmith.codegen.function import Function

Floats = NDArray[np.float64]

_SPECIAL = (-math.inf, -1.0, -0.0, 0.0, 1.0, math.inf, math.nan)
_DEFAULT_SPAN = (-4.0, 4.0)
# Even, so that no point lands on a jump at 0 and joins its two sides.
_POINTS = 1600
# How far past the body of a curve, in heights of that body, a peak counts as a pole.
_POLE = 4
# Mid-tones, which show on a light page and on a dark one.
_INK, _VALUE, _SLOPE = "#808791", "#3f7fdc", "#e8833a"
_STYLE: Any = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
    "axes.edgecolor": _INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.hashsalt": "opsmith",
}


@dataclass(frozen=True)
class Figure:
    file: str
    svg: str
    special_values: Sequence[Sequence[str]]  # Rows, each starting with its label.


def figure_for(function: Function, op: Any) -> Figure | None:
    """None unless the op maps each real number to a real number."""
    (entry, *others), definition = function.definition.inputs, function.definition
    if (
        others
        or entry.kind != "number"
        or function.has_axis
        or function.composite
        or len(function.outputs) > 1
        or "float" not in definition.families
        or any(attr.name not in function.defaults for attr in function.attrs)
    ):
        return None
    x = np.linspace(*_span(definition.domains.get(entry.name, _DEFAULT_SPAN)), _POINTS)
    try:
        curves = _curves(op, np.concatenate([x, _SPECIAL]))
    except ValueError:  # Its defaults break its own requirements.
        return None
    if curves[0].dtype != x.dtype:
        return None
    drawn, special = np.split(np.stack(curves), [x.size], axis=1)
    rows = zip((entry.name, "value", "slope"), (_SPECIAL, *special), strict=True)
    table = [[label, *(f"{number:.6g}" for number in numbers)] for label, numbers in rows]
    return Figure(f"{function.name}.svg", _plot(entry.name, x, *drawn), table)


def _span(domain: tuple[float, float]) -> tuple[float, float]:
    """A little more than the domain, which keeps clear of the poles and ends worth seeing."""
    low, high = domain
    if not math.isfinite(high - low):
        low = low if abs(low) < 1e300 else min(high, _DEFAULT_SPAN[1]) - 8
        high = high if abs(high) < 1e300 else low + 8
    margin = 0.05 * (high - low)
    return low - margin, high + margin


def _curves(op: Any, x: Floats) -> tuple[Floats, Floats]:
    value, pullback = op.vjp(x, borrow=True)
    (slope,) = pullback(np.ones_like(value))
    return value, np.full_like(x, np.nan) if slope is None else slope


def _plot(label: str, x: Floats, value: Floats, slope: Floats) -> str:
    with matplotlib.rc_context(_STYLE), np.errstate(all="ignore"):
        canvas = Canvas(figsize=(7.6, 2.5))
        canvas.subplots_adjust(0.07, 0.18, 0.99, 0.88)
        slope = np.where(np.isnan(value), np.nan, slope)
        curves = (("value", value, _VALUE), ("slope", slope, _SLOPE))
        for axes, (title, y, colour) in zip(canvas.subplots(1, 2), curves, strict=True):
            low, high = _limits(y)
            axes.plot(x, _broken_at_jumps(y, high - low), color=colour)
            axes.set(title=title, xlabel=label, ylim=(low, high))
            axes.grid(color=_INK, alpha=0.2)
        drawn = io.StringIO()
        canvas.savefig(drawn, format="svg", transparent=True, metadata={"Date": None})
    return drawn.getvalue()


def _limits(y: Floats) -> tuple[float, float]:
    """All of the curve, unless a pole would flatten the rest of it."""
    finite = y[np.abs(y) < 1e300]
    if not finite.size:
        return -1.0, 1.0
    lowest, low, high, highest = np.percentile(finite, [0, 4, 96, 100])
    body = high - low
    low = lowest if low - lowest < _POLE * body else low - body
    high = highest if highest - high < _POLE * body else high + body
    margin = 0.06 * (high - low) if high - low > 1e-9 * abs(high) else max(1.0, abs(high))
    return low - margin, high + margin


def _broken_at_jumps(y: Floats, height: float) -> Floats:
    steps = np.abs(np.diff(y, prepend=y[0]))
    neighbours = np.maximum(np.roll(steps, 1), np.roll(steps, -1))
    jumps = (steps > height) | ((steps > 0.02 * height) & (steps > 10 * neighbours))
    return np.where(jumps, np.nan, y)
