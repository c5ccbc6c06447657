"""Reads the options of an op's inputs and attrs."""

import re
from typing import Any

from opsmith import dtypes
from opsmith.codegen import values
from opsmith.codegen.errors import Location, Mistake, Unplaced
from opsmith.codegen.yaml_tree import Scalar, Sequence, Tree
from opsmith.signature import Attr, Input, Signature


def input_of(name: str, key: Scalar, given: dict[str, Tree]) -> Input:
    fields: dict[str, Any] = {
        option: values.flag(given[option], f"`{option}`")
        for option in ("differentiable", "variadic")
        if option in given
    }
    for layout in ("per_row", "along_axis"):
        if layout in given and values.flag(given[layout], f"`{layout}`"):
            if "layout" in fields or "shape" in given:
                raise Mistake(key.location, "choose one of `per_row`, `along_axis` and `shape`")
            fields["layout"] = layout
    if isinstance(dtype := given.get("dtype"), Scalar) and dtype.text not in dtypes.FAMILIES:
        values.choice(dtype, "dtype", ["index", *dtypes.FAMILIES])
    if isinstance(dtype, Scalar) and dtype.text in ("bool", "index"):
        fields["kind"] = dtype.text
    elif dtype:
        fields["families"] = families_of(dtype)
    if "default" in given:
        fields["default"] = _input_default(given["default"], fields)
    if "shape" in given:
        fields["shape"] = _shape(given["shape"])
    return Input(name, **fields)


def _input_default(tree: Tree, fields: dict[str, Any]) -> float:
    flag = values.literal(tree)
    default = int(flag) if isinstance(flag, bool) else values.number(tree, "an input's default")
    if fields.get("variadic"):
        raise Mistake(tree.location, "a variadic input is a list; remove its default")
    if fields.get("kind") == "index" and not isinstance(default, int):
        raise Mistake(tree.location, "the default of an index must be an integer")
    return default


def _shape(tree: Tree) -> tuple[str | int, ...]:
    shape: list[str | int] = []
    for item in values.items(tree, "`shape`"):
        word = values.text(item, "a dimension")
        if word == "...":
            if word in shape:
                raise Mistake(item.location, "a shape can have only one `...`; name the rest")
            shape.append(word)
        else:
            is_size = re.fullmatch(r"[0-9]{1,9}", word)
            shape.append(int(word) if is_size else values.name(item, "a dimension"))
    return tuple(shape)


def domain_of(tree: Tree) -> tuple[float, float]:
    ends = [values.number(end, "a bound") for end in values.items(tree, "`domain`")]
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise Mistake(tree.location, "`domain` must be [low, high], with low below high")
    return ends[0], ends[1]


def families_of(tree: Tree) -> tuple[str, ...]:
    given = [values.choice(i, "dtype", dtypes.FAMILIES) for i in values.items(tree, "`dtypes`")]
    if not given:
        raise Mistake(tree.location, f"list at least one of {', '.join(dtypes.FAMILIES)}")
    return tuple(family for family in dtypes.FAMILIES if family in given)


def attr_of(name: str, tree: Tree, given: dict[str, Tree]) -> Attr:
    kind: Any
    if isinstance(listed := given.get("type"), Sequence):
        kind = tuple(values.text(item, "a choice") for item in listed.items)
        if not kind:
            raise Mistake(listed.location, "list at least one allowed string")
    elif listed:
        kind = values.text(listed, "`type`")
    else:
        default = values.literal(given["default"]) if "default" in given else None
        kind = _inferred_type(name, default, tree.location)
    if name == "axis" and kind not in ("int", "ints"):
        raise Mistake(tree.location, "`axis` must be of type int or ints")
    is_null = "default" in given and _attr_value(kind, given["default"]) is None
    return Attr(name, kind, optional=is_null or (name, kind) == ("axis", "ints"))


def _inferred_type(name: str, default: Any, location: Location) -> str:
    if isinstance(default, list) and any(isinstance(item, float) for item in default):
        raise Mistake(location, "a list attr holds integers; give each float an attr of its own")
    if name == "axis" or isinstance(default, list):
        return "ints"
    if isinstance(default, str):
        if default not in dtypes.FAMILY:
            raise Mistake(
                location,
                f"`{default}` is not a number; for text, list the choices: "
                f"`{{type: [{default}, ...], default: {default}}}`",
            )
        return "dtype"
    if default is None:
        raise Mistake(location, f"`{name}` needs a default, or a type such as `{{type: float}}`")
    # A setting written as 2 should still take 2.5.
    return "bool" if isinstance(default, bool) else "float"


def _attr_value(kind: str | tuple[str, ...], tree: Tree) -> Any:
    """A listed choice is text, even one such as `true`, `None` or `2`."""
    is_choice = isinstance(kind, tuple) and isinstance(tree, Scalar) and tree.text in kind
    return values.text(tree, "a choice") if is_choice else values.literal(tree)


def checked(op: str, attr: Attr, tree: Tree) -> Any:
    try:
        return checked_attr(op, attr, _attr_value(attr.type, tree))
    except Unplaced as problem:
        raise Mistake(tree.location, str(problem)) from None


def checked_attr(op: str, attr: Attr, value: object) -> Any:
    try:
        return Signature(op, (), (attr,)).check_attrs([value])[0]
    except (TypeError, ValueError) as error:
        raise Unplaced(str(error)) from None
