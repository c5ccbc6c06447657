"""What the generator says about an op's kernels: passes over memory, and what each touches.

Passes name what they read and write. For an input or output `x`, "x.grad" is its cotangent,
"x.dot" its tangent and "x.copy" a copy; all lie in the iteration space as `x` does. Other
names are settings, POSITION, or intermediates that one pass leaves for a later one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict

from opsmith.dtypes import HALVES
from opsmith.scalar.marker import Traced
from opsmith.signature import ArraySpec

POSITION = ".position"
FRAME = ".frame"

Reduce = Literal["sum", "prod", "max", "min"]
Kernel = Callable[..., Any]


@dataclass(frozen=True)
class Write:
    name: str
    # How terms combine, along the axis or by index. Gradients are summed without being told.
    reduce: Reduce | None = None
    needs: tuple[str, ...] | None = None  # The reads that it depends on, if not all.
    # A carry is a scan's state: read and written, and starting from `reduce`'s identity.
    carry: bool = False
    # A later pass can recompute this, so a backend keeps it only where there is room.
    optional: bool = False


@dataclass(frozen=True, eq=False)
class Pass:
    formula: Traced
    reads: tuple[str, ...]
    writes: tuple[Write, ...]
    cpu: Kernel
    cuda: Kernel | None = None  # Runs its whole program, and for a tangent the forward one too.
    per_row: bool = False  # Runs once a row, not once an element.
    reverse: bool | str = False  # Whether it walks the axis backwards, or the setting that says.
    # A bool of each row, left by an earlier pass. Where it is false, nothing uses what this one
    # writes, so a backend may skip it.
    when: str | None = None


Program = tuple[Pass, ...]


@dataclass(frozen=True)
class Rule:
    """One input's gradient in terms of whole-array ops, which can be differentiated again.

    Besides the names above it may read "x.spec", the shape and dtype alone, and FRAME.
    """

    function: Callable[..., Any]
    reads: tuple[str, ...]


def _no_settings(*_: Any) -> Mapping[str, Any]:
    return {}


class Halves(TypedDict, total=False):
    """What differs in `Kernels` if an output is a half, too coarse for a gradient to read."""

    backward: Program
    tangent: Program
    saved: tuple[str, ...]
    slopes: Mapping[str, tuple[str, ...]]
    rules: Mapping[str, Rule]


@dataclass(frozen=True, eq=False)
class Kernels:
    """All that a fused op can run."""

    forward: Program
    backward: Program = ()
    tangent: Program = ()
    # What `backward` and `tangent` read of the inputs and of what `forward` writes.
    saved: tuple[str, ...] = ()
    # For each input, what its gradient reads in their place if `forward` keeps its costly slopes.
    slopes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # From the axis's length and the attrs: checks them and works out what depends on them alone.
    settings: Callable[..., Mapping[str, Any]] = field(default=_no_settings)
    rules: Mapping[str, Rule] = field(default_factory=dict)
    predicate: bool = False  # Whether every output is a bool.
    halves: Halves | None = None

    def for_outputs(self, specs: Sequence[ArraySpec]) -> "Kernels":
        if self.halves and any(spec.dtype in HALVES for spec in specs):
            return replace(self, **self.halves)
        return self


def owner(name: str) -> str:
    """The input or output that a name such as "x.grad" belongs to."""
    return name.partition(".")[0]
