"""What the templates are given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from opsmith.codegen.function import Function
from opsmith.codegen.printer import Code
from opsmith.program import Write
from opsmith.signature import Signature


@dataclass(frozen=True)
class FunctionView:
    name: str
    parameters: Sequence[str]
    code: Code
    checks: Sequence[tuple[str, str]] = ()  # Each a condition and its message, as Python.
    reads: Sequence[str] = ()  # What the runtime passes for each parameter.


@dataclass(frozen=True)
class PassView:
    formula: FunctionView
    writes: Sequence[Write]
    per_row: bool
    reverse: bool | str
    when: str | None


@dataclass(frozen=True)
class ProgramView:
    name: str
    passes: Sequence[PassView]
    # What its one CUDA kernel can run: `jvp` is the forward and tangent programs.
    kernel_passes: Sequence[PassView]


@dataclass(frozen=True)
class HalvesView:
    """What differs where an output is a half. With no `programs`, only rules do."""

    programs: Mapping[str, ProgramView]
    saved: Sequence[str]
    rules: Mapping[str, FunctionView]


@dataclass(frozen=True)
class FusedView:
    name: str  # Of the instance, and a prefix that keeps one module's stretches apart.
    signature: Signature
    programs: Mapping[str, ProgramView]
    saved: Sequence[str]
    slopes: Mapping[str, Sequence[str]]
    settings: FunctionView | None
    rules: Mapping[str, FunctionView]
    predicate: bool
    halves: HalvesView | None

    @property
    def all_programs(self) -> list[ProgramView]:
        return [*self.programs.values(), *(self.halves.programs.values() if self.halves else ())]

    @property
    def functions(self) -> list[FunctionView]:
        """Those that run in Python."""
        rules = [*self.rules.values(), *(self.halves.rules.values() if self.halves else ())]
        return [*{view.name: view for view in (self.settings, *rules) if view}.values()]


@dataclass(frozen=True)
class CompositeView:
    signature: Signature
    forward: FunctionView
    rules: Mapping[str, FunctionView]
    library: bool
    widens: bool


@dataclass(frozen=True)
class OpView:
    function: Function
    fused: FusedView | None = None
    composite: CompositeView | None = None
    stretches: Sequence[FusedView] = field(default_factory=list)

    @property
    def signature(self) -> Signature:
        either = self.fused or self.composite
        assert either
        return either.signature
