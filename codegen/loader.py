"""From files of YAML to definitions."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from opsmith import dtypes
from opsmith.codegen import values, yaml_tree
from opsmith.codegen.errors import Location, Mistake, Report, suggestion
from opsmith.codegen.model import LIBRARIES, Definition, Example
from opsmith.codegen.primitives import PRIMITIVES
from opsmith.codegen.yaml_tree import Mapping, Scalar, Sequence, Tree
from opsmith.signature import Attr, Input, Signature

KEYS = (
    *("inputs", "attrs", "dtypes", "let", "forward", "gradient", "surrogate", "primitive"),
    *("require", "internal", "doc", "examples", "see_also", "reference"),
)
INPUT_KEYS = (
    *("dtype", "domain", "default", "differentiable", "variadic", "shape"),
    *("per_row", "along_axis"),
)
ATTR_KEYS = ("type", "default")
ATTR_TYPES = ("float", "int", "ints", "bool", "dtype")
# Formulas give these a meaning, and the wrappers take the rest as arguments.
RESERVED = ("out", "grad", "gradient", "wrt", "borrow", "primals", "tangents")
MAX_ARGUMENTS = 100
REFERENCE = r"(numpy|scipy)(\.[A-Za-z]\w*)+"


def find_files(paths: Iterable[Path]) -> list[Path]:
    """The given files, and the YAML files under the given folders, less hidden ones."""
    files: dict[Path, Path] = {}
    for path in paths:
        found = [
            file
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in (".yaml", ".yml")
            and file.is_file()
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
        ]
        for file in found if path.is_dir() else [path]:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def load(paths: Iterable[Path], report: Report) -> dict[str, Definition | None]:
    """By name, with None for an op whose definition has a mistake."""
    definitions: dict[str, Definition | None] = {}
    places: dict[str, Location] = {}
    for path in find_files(paths):
        with report.collecting():
            for document in yaml_tree.read(path, report):
                for key, tree in values.pairs(document, "a file of definitions"):
                    with report.collecting():
                        name = values.name(key, "an op")
                        # Names that differ in case alone would share a file on some systems.
                        if first := places.get(name.casefold()):
                            raise Mistake(key.location, f"`{name}` is already defined at {first}")
                        places[name.casefold()], definitions[name] = key.location, None
                        definitions[name] = _Reader(key, report).read(tree)
    return definitions


class _Reader:
    def __init__(self, key: Scalar, report: Report) -> None:
        self.key, self.report = key, report
        self.names: dict[str, Location] = {}
        self.inputs: list[Input] = []
        self.attrs: list[Attr] = []
        self.fields: dict[str, Any] = {"defaults": {}, "domains": {}}

    def read(self, tree: Tree) -> Definition | None:
        before = len(self.report.mistakes)
        given = values.options(tree, f"the definition of `{self.key.text}`", KEYS, self.report)
        misspelt = len(self.report.mistakes) > before
        for key in KEYS:  # In this order, since later keys refer to what earlier ones declare.
            if key in given:
                with self.report.collecting():
                    getattr(self, f"_{key}")(given[key])
        if len(self.report.mistakes) == before or not misspelt:
            self._check_complete(given)
        if len(self.report.mistakes) > before and not (misspelt and self.fields.get("forward")):
            return None
        inputs, attrs = tuple(self.inputs), tuple(self.attrs)
        return Definition(self.key.text, self.key.location, inputs, attrs, **self.fields)

    def _check_complete(self, given: dict[str, Tree]) -> None:
        name, location = self.key.text, self.key.location
        if "inputs" not in given:
            self.report.add(location, f"`{name}` has no `inputs`; add, say, `inputs: [x]`")
        if ("forward" in given) == self.fields.get("primitive", False):
            self.report.add(location, f"`{name}` needs a `forward` formula, unless it is primitive")
        if len(self.inputs) + len(self.attrs) > MAX_ARGUMENTS:
            self.report.add(location, f"an op can have at most {MAX_ARGUMENTS} inputs and attrs")
        if sum(entry.variadic for entry in self.inputs) > 1:
            self.report.add(location, "only one input can be variadic")

    def _declare(self, tree: Tree, what: str, written: str | None = None) -> str:
        name = values.name(tree, what, written)
        if name in RESERVED:
            raise Mistake(tree.location, f"`{name}` is reserved; give {what} another name")
        if name in self.names:
            raise Mistake(
                tree.location, f"`{name}` is already named on line {self.names[name].line}"
            )
        self.names[name] = tree.location
        return name

    def _each(self, tree: Tree, what: str, read: Callable[[Scalar, Tree], None]) -> None:
        for key, value in values.pairs(tree, what):
            with self.report.collecting():
                read(key, value)

    def _inputs(self, tree: Tree) -> None:
        for item in tree.items if isinstance(tree, Sequence) else [tree]:
            if isinstance(item, Mapping):
                self._each(item, "`inputs`", self._input)
            else:
                with self.report.collecting():
                    self.inputs.append(Input(self._declare(item, "an input")))
        if not self.names and not self.report.mistakes:
            raise Mistake(tree.location, "an op needs at least one input")

    def _input(self, key: Scalar, tree: Tree) -> None:
        name = self._declare(key, "an input")
        given = values.options(tree, f"the options of `{name}`", INPUT_KEYS, self.report)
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
        if isinstance(dtype := given.get("dtype"), Scalar) and dtype.text in ("bool", "index"):
            fields["kind"] = dtype.text
        elif dtype:
            fields["families"] = self._families(dtype)
        if "default" in given:
            fields["default"] = values.number(given["default"], "an input's default")
        if "shape" in given:
            fields["shape"] = self._shape(given["shape"])
        self.inputs.append(Input(name, **fields))
        if domain := given.get("domain"):
            ends = [values.number(end, "a bound") for end in values.items(domain, "`domain`")]
            if len(ends) != 2 or not ends[0] < ends[1]:
                raise Mistake(domain.location, "`domain` must be [low, high], with low below high")
            self.fields["domains"][name] = tuple(ends)

    def _shape(self, tree: Tree) -> tuple[str | int, ...]:
        shape: list[str | int] = []
        for item in values.items(tree, "`shape`"):
            word = values.text(item, "a dimension")
            if word == "..." and word not in shape:
                shape.append(word)
            else:
                is_size = re.fullmatch(r"[0-9]{1,9}", word)
                shape.append(int(word) if is_size else values.name(item, "a dimension"))
        return tuple(shape)

    def _families(self, tree: Tree) -> tuple[str, ...]:
        given = [values.choice(i, "dtype", dtypes.FAMILIES) for i in values.items(tree, "`dtypes`")]
        if not given:
            raise Mistake(tree.location, f"list at least one of {', '.join(dtypes.FAMILIES)}")
        return tuple(family for family in dtypes.FAMILIES if family in given)

    def _dtypes(self, tree: Tree) -> None:
        self.fields["families"] = self._families(tree)

    def _attrs(self, tree: Tree) -> None:
        self._each(tree, "`attrs`", self._attr)

    def _attr(self, key: Scalar, tree: Tree) -> None:
        name = self._declare(key, "an attr")
        given = {"default": tree}
        if isinstance(tree, Mapping):
            given = values.options(tree, f"`{name}`", ATTR_KEYS, self.report)
        default = values.literal(given["default"]) if "default" in given else None
        kind: Any
        if isinstance(given.get("type"), Sequence):
            kind = tuple(values.text(i, "a choice") for i in values.items(given["type"], "`type`"))
            default = default if default is None else values.text(given["default"], "the default")
        elif "type" in given:
            kind = values.choice(given["type"], "type", ATTR_TYPES)
        else:
            kind = _inferred_type(name, default, tree.location)
        attr = Attr(name, kind, optional="default" in given and default is None)
        if name == "axis" and kind not in ("int", "ints"):
            raise Mistake(tree.location, "`axis` must be of type int or ints")
        if name == "axis" and kind == "ints":
            attr = Attr(name, kind, optional=True)
        self.attrs.append(attr)
        if "default" in given:
            self.fields["defaults"][name] = self._checked(attr, default, given["default"].location)

    def _checked(self, attr: Attr, value: Any, location: Location) -> Any:
        try:
            return Signature(self.key.text, (), (attr,)).check_attrs([value])[0]
        except (TypeError, ValueError) as error:
            raise Mistake(location, str(error)) from None

    def _let(self, tree: Tree) -> None:
        lets = []
        for key, formula in values.pairs(tree, "`let`"):
            names = [self._declare(key, "a `let`", word.strip()) for word in key.text.split(",")]
            lets.append((tuple(names), values.scalar(formula, "a formula")))
        self.fields["lets"] = tuple(lets)

    def _forward(self, tree: Tree) -> None:
        if not isinstance(tree, Mapping):
            self.fields["forward"] = {"out": values.scalar(tree, "`forward`")}
            return
        if not tree.items:
            raise Mistake(tree.location, "`forward` needs at least one formula")
        forward = {}
        for key, formula in tree.items:
            # An output may carry the name of the `let` that it returns.
            returns_let = values.text(formula, "a formula") == key.text and any(
                key.text in names for names, _ in self.fields.get("lets", ())
            )
            name = key.text if returns_let or key.text == "out" else self._declare(key, "an output")
            forward[name] = values.scalar(formula, "a formula")
        self.fields["forward"] = forward

    def _gradient(self, tree: Tree) -> None:
        self.fields["gradient"] = {}

        def read(key: Scalar, formula: Tree) -> None:
            entry = self._find_input(key)
            if entry.kind != "number" or not entry.differentiable:
                raise Mistake(key.location, f"`{key.text}` gets no gradient; remove this formula")
            self.fields["gradient"][key.text] = values.scalar(formula, "a gradient's formula")

        self._each(tree, "`gradient`", read)

    def _find_input(self, key: Scalar) -> Input:
        inputs = {entry.name: entry for entry in self.inputs}
        if key.text not in inputs:
            raise Mistake(
                key.location, f"`{key.text}` is not an input{suggestion(key.text, inputs)}"
            )
        return inputs[key.text]

    def _surrogate(self, tree: Tree) -> None:
        self.fields["surrogate"] = values.text(tree, "the reason for a surrogate gradient")

    def _primitive(self, tree: Tree) -> None:
        self.fields["primitive"] = values.flag(tree, "`primitive`")

    def _internal(self, tree: Tree) -> None:
        self.fields["internal"] = values.flag(tree, "`internal`")

    def _require(self, tree: Tree) -> None:
        pairs = values.pairs(tree, "`require`")
        self.fields["require"] = tuple((key, values.text(text, "a message")) for key, text in pairs)

    def _doc(self, tree: Tree) -> None:
        self.fields["doc"] = "" if values.is_empty(tree) else values.text(tree, "`doc`").strip()

    def _see_also(self, tree: Tree) -> None:
        given = values.options(tree, "`see_also`", LIBRARIES, self.report)
        self.fields["see_also"] = {key: values.text(name, "a name") for key, name in given.items()}

    def _reference(self, tree: Tree) -> None:
        name = values.text(tree, "`reference`")
        if not re.fullmatch(REFERENCE, name, re.ASCII):
            raise Mistake(
                tree.location, "`reference` must be like `numpy.exp` or `scipy.special.erf`"
            )
        self.fields["reference"] = name

    def _examples(self, tree: Tree) -> None:
        examples = []
        for item in [tree] if isinstance(tree, Mapping) else values.items(tree, "`examples`"):
            with self.report.collecting():
                examples.append(self._example(item))
        self.fields["examples"] = tuple(examples)

    def _example(self, tree: Tree) -> Example:
        outputs = list(self.fields.get("forward") or _primitive_outputs(self.key.text))
        cotangents = {grad_name(name, outputs): name for name in outputs}
        attrs = {attr.name: attr for attr in self.attrs}
        if "axis" in attrs:
            attrs.setdefault("keepdims", Attr("keepdims", "bool"))
        inputs = [entry.name for entry in self.inputs]
        known = [*inputs, *attrs, *outputs, *cotangents, "gradient"]
        given = values.options(tree, "an example", known, self.report)
        required = [entry.name for entry in self.inputs if entry.default is None]
        required += [attr.name for attr in self.attrs if attr.name not in self.fields["defaults"]]
        if missing := [name for name in required if name not in given]:
            raise Mistake(tree.location, f"this example needs a value for `{missing[0]}`")

        def arrays(names: Iterable[str]) -> dict[str, Any]:
            return {
                name: values.numbers(given[name], f"`{name}`") for name in names if name in given
            }

        slopes = values.pairs(given["gradient"], "`gradient`") if "gradient" in given else []
        return Example(
            arrays(inputs),
            {
                name: self._checked(attr, values.literal(given[name]), given[name].location)
                for name, attr in attrs.items()
                if name in given
            },
            arrays(outputs),
            {self._find_input(key).name: values.numbers(v, "a gradient") for key, v in slopes},
            {cotangents[name]: value for name, value in arrays(cotangents).items()},
            location=tree.location,
        )


def grad_name(output: str, outputs: list[str] | tuple[str, ...]) -> str:
    """What formulas call an output's cotangent."""
    return "grad" if len(outputs) == 1 else f"grad_{output}"


def _primitive_outputs(name: str) -> tuple[str, ...]:
    return tuple(PRIMITIVES[name].outputs) if name in PRIMITIVES else ("out",)


def _inferred_type(name: str, default: Any, location: Location) -> str:
    if name == "axis" or isinstance(default, list):
        return "ints"
    if isinstance(default, str):
        if default not in dtypes.FAMILY:
            raise Mistake(
                location, f"list the choices: `{{type: [{default}, ...], default: {default}}}`"
            )
        return "dtype"
    if default is None:
        raise Mistake(location, f"`{name}` needs a default, or a type such as `{{type: float}}`")
    # A setting written as 2 should still take 2.5.
    return "bool" if isinstance(default, bool) else "float"
