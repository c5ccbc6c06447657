"""A JSON Schema for files of definitions, with which editors complete and check them.

Which keys and words exist comes from the loader's tables, so the two cannot drift apart. The
loader alone checks formulas, and whatever relates one key to another.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from opsmith import dtypes
from opsmith.codegen import loader
from opsmith.codegen.model import LIBRARIES

Schema = dict[str, Any]

_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_FLAG: Schema = {"type": "boolean"}
# YAML parsers take `inf`, and some take `1e-6`, for text.
_NUMBER: Schema = {"type": ["number", "string"], "pattern": r"^[-+]?(\.?[iInN][a-zA-Z]+|[\d.].*)$"}
_NAME: Schema = {"type": "string", "pattern": r"^[^\s\d][^\s,.-]*$"}
_ARGUMENT: Schema = _NAME | {"not": {"enum": list(loader.RESERVED)}}


def _either(*options: Schema) -> Schema:
    return {"anyOf": list(options)}


def _one_or_more(item: Schema) -> Schema:
    return _either(item, {"type": "array", "items": item})


def _mapping(values: Schema, keys: Schema | None = None) -> Schema:
    names = {"propertyNames": keys} if keys else {}
    return {"type": ["object", "null"], **names, "additionalProperties": values}


def _options(keys: Iterable[str], known: Mapping[str, tuple[Schema, str]]) -> Schema:
    properties = {key: {"description": known[key][1], **known[key][0]} for key in keys}
    return {"type": ["object", "null"], "properties": properties, "additionalProperties": False}


_FAMILIES = _one_or_more({"enum": list(dtypes.FAMILIES)})
_INPUT = {
    "dtype": (
        _either({"const": "index"}, _FAMILIES),
        "`bool`, `index`, or a list as in `dtypes`.",
    ),
    "domain": (
        {"type": "array", "items": _NUMBER, "minItems": 2, "maxItems": 2},
        "[low, high]: where tests sample. Never a check at run time.",
    ),
    "default": (_NUMBER, "Used when the input is left out, or is None."),
    "differentiable": (_FLAG, "`false` gives the input no gradient."),
    "variadic": (_FLAG, "Whether the input is a list of arrays."),
    "shape": (
        _one_or_more({"type": ["string", "integer"]}),
        "Names, sizes and at most one `...`. Names must agree across inputs.",
    ),
    "per_row": (_FLAG, "Whether the input is given without the axis, as a label is."),
    "along_axis": (_FLAG, "Whether the input, if 1-d, lies along the axis."),
}
_ATTR = {
    "type": (
        _either({"enum": list(loader.ATTR_TYPES)}, {"type": "array", "items": _TEXT}),
        "A type, or a list of the allowed strings.",
    ),
    "default": ({}, "`null` permits None."),
}


def _definition() -> Schema:
    named_inputs = _mapping(_options(loader.INPUT_KEYS, _INPUT), _ARGUMENT) | {"type": "object"}
    attr = _either({"not": {"type": "object"}}, _options(loader.ATTR_KEYS, _ATTR))
    libraries = {name: (_TEXT, f"The op's name in {name}.") for name in LIBRARIES}
    known = {
        "inputs": (
            _one_or_more(_either(_ARGUMENT, named_inputs)),
            "The arrays that the op takes: a list of names, or names mapped to options.",
        ),
        "attrs": (
            _mapping(attr, _ARGUMENT),
            "Settings, each mapped to its default, or to a `type` and perhaps a `default`.",
        ),
        "dtypes": (_FAMILIES, "The kinds of number that the op computes in. `float` by default."),
        "let": (_mapping(_TEXT), "Named intermediates, in order."),
        "forward": (
            _either(_TEXT, _mapping(_TEXT, _NAME) | {"type": "object", "minProperties": 1}),
            "A formula, or the outputs' names mapped to formulas.",
        ),
        "gradient": (
            _mapping(_TEXT, _NAME),
            "Inputs mapped to vector-Jacobian products in terms of `grad`. The rest are derived.",
        ),
        "surrogate": (_TEXT, "Why the gradient is, on purpose, not the derivative."),
        "primitive": (_FLAG, "In place of `forward`, for an op that each backend implements."),
        "require": (_mapping(_TEXT), "Conditions on attrs, each mapped to its error's message."),
        "internal": (_FLAG, "Whether this is a helper, neither exported nor given a docs page."),
        "doc": (_either(_TEXT, {"type": "null"}), "Plain text, with `code` in backticks."),
        "examples": (
            _one_or_more({"type": ["object", "null"]}),
            "Inputs and attrs, with the outputs and `gradient` that they give. Shown, and tested.",
        ),
        "see_also": (_options(LIBRARIES, libraries), "The op's names in other libraries."),
        "reference": (
            {"type": "string", "pattern": f"^{loader.REFERENCE}$"},
            "A NumPy or SciPy function that the generated test compares with.",
        ),
    }
    return _options(loader.KEYS, known) | {
        "type": "object",
        "required": ["inputs"],
        "anyOf": [{"required": ["forward"]}, {"required": ["primitive"]}],
    }


def schema_text() -> str:
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Opsmith op definitions",
        **_mapping(_definition(), _NAME),
    }
    return json.dumps(schema, indent=2) + "\n"
