"""Reads a definition's examples."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opsmith.codegen import values
from opsmith.codegen.arguments import checked
from opsmith.codegen.errors import Mistake, Report
from opsmith.codegen.model import Example
from opsmith.codegen.primitives import PRIMITIVES, Primitive
from opsmith.codegen.yaml_tree import Tree
from opsmith.signature import Attr, Input


@dataclass(frozen=True)
class Reader:
    op: str
    inputs: Sequence[Input]
    attrs: Sequence[Attr]
    defaults: Container[str]
    outputs: Mapping[str, str]  # Each with the name of its cotangent.

    def read(self, tree: Tree, report: Report) -> Example:
        attrs = {attr.name: attr for attr in self.attrs}
        inputs = [entry.name for entry in self.inputs]
        if "axis" in attrs and "keepdims" not in inputs:
            attrs.setdefault("keepdims", Attr("keepdims", "bool"))
        # The op's own names come first: it may have an input named `grad`.
        own = [*inputs, *attrs, *self.outputs]
        cotangents = {key: name for name, key in self.outputs.items() if key not in own}
        given = values.options(tree, "an example", [*own, *cotangents, "gradient"], report)
        required = [entry.name for entry in self.inputs if entry.default is None]
        required += [attr.name for attr in self.attrs if attr.name not in self.defaults]
        if missing := [name for name in required if name not in given]:
            raise Mistake(tree.location, f"this example needs a value for `{missing[0]}`; add one")
        slopes = {}
        if "gradient" in given and "gradient" not in own:
            slopes = values.options(given["gradient"], "an example's `gradient`", inputs, report)
        lists = {entry.name for entry in self.inputs if entry.variadic}
        if PRIMITIVES.get(self.op, Primitive()).variadic:
            lists |= {*self.outputs, *cotangents}

        def arrays(trees: dict[str, Tree], names: Iterable[str]) -> dict[str, Any]:
            return {
                name: values.numbers(trees[name], f"`{name}`", ragged=name in lists)
                for name in names
                if name in trees
            }

        return Example(
            arrays(given, inputs),
            {name: checked(self.op, attrs[name], given[name]) for name in attrs if name in given},
            arrays(given, self.outputs),
            arrays(slopes, slopes),
            {cotangents[name]: value for name, value in arrays(given, cotangents).items()},
            location=tree.location,
        )
