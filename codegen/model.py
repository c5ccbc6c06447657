"""A definition as its author wrote it: checked for form, with its formulas still text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from opsmith.codegen.errors import Location
from opsmith.codegen.yaml_tree import Scalar
from opsmith.signature import Attr, Input
from opsmith.testing import cases

LIBRARIES = ("tensorflow", "tfjs", "torch", "jax", "numpy")


@dataclass(frozen=True)
class Example(cases.Example):
    location: Location = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class Definition:
    name: str
    location: Location
    inputs: tuple[Input, ...]
    attrs: tuple[Attr, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)  # Of the attrs that have one.
    domains: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    families: tuple[str, ...] = ("float",)
    lets: tuple[tuple[tuple[str, ...], Scalar], ...] = ()
    forward: Mapping[str, Scalar] = field(default_factory=dict)  # Empty for a primitive.
    gradient: Mapping[str, Scalar] = field(default_factory=dict)
    require: tuple[tuple[Scalar, str], ...] = ()
    surrogate: str | None = None
    primitive: bool = False
    internal: bool = False  # A helper: generated and tested, but neither exported nor documented.
    doc: str = ""
    examples: tuple[Example, ...] = ()
    see_also: Mapping[str, str] = field(default_factory=dict)
    reference: str | None = None
