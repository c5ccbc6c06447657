"""From files of YAML to definitions."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opsmith.codegen import arguments, examples, values, yaml_tree
from opsmith.codegen.errors import AlreadyReported, Location, Mistake, Report, suggestion
from opsmith.codegen.model import LIBRARIES, Definition
from opsmith.codegen.primitives import PRIMITIVES, Primitive
from opsmith.codegen.yaml_tree import Mapping, Scalar, Sequence, Tree
from opsmith.signature import Attr, Input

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
RESERVED = ("out", "wrt", "borrow")  # Every op takes these as arguments.
_RESERVED_OPS = r"_op_.*|_DIGESTS|_typing|_lazy_ops"  # In a package's `__init__`.
# A mistake in one of these leaves the op's meaning plain, so that it can be checked in full.
_INCIDENTAL = ("require", "internal", "doc", "examples", "see_also", "reference")
SEVERAL_OUTPUTS = "for several outputs, write lines of `name: formula` under `forward`"
MAX_ARGUMENTS = 100
MAX_FORMULAS = 1000
REFERENCE = r"(numpy|scipy)(\.[A-Za-z]\w*)+"


@dataclass(frozen=True, eq=False)
class Flawed(Definition):
    """What could be read of a definition, so that its formulas' mistakes are found as well."""

    unread: frozenset[str] = frozenset()  # The names whose declarations have mistakes.
    declares_more: bool = False  # Whether it may have names that could not be read at all.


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
    """By name, with None for an op of which nothing could be read."""
    definitions: dict[str, Definition | None] = {}
    places: dict[str, Location] = {}
    paths = list(paths)
    for path in paths:
        if not find_files([path]):
            report.add(Location(str(path)), "this folder has no .yaml or .yml file; name another")
    for key, tree in _entries(find_files(paths), report):
        name, definition = values.normal(key.text), None
        with report.collecting():
            definition = _Reader(key, report).read(tree)
        with report.collecting():
            values.name(key, "an op")
            if re.fullmatch(_RESERVED_OPS, name):
                raise Mistake(key.location, f"a package uses the name `{name}`; rename this op")
            if first := places.get(name.casefold()):
                why = "" if name in definitions else " (some systems' file names ignore case)"
                raise Mistake(
                    key.location,
                    f"duplicate op: `{name}` is already defined at {first}{why}; rename one",
                )
            places[name.casefold()], definitions[name] = key.location, definition
    return definitions


def _entries(files: Iterable[Path], report: Report) -> Iterator[tuple[Scalar, Tree]]:
    for path in files:
        documents: list[Tree] = []
        with report.collecting():
            documents = yaml_tree.read(path, report)
        for document in documents:
            entries: list[tuple[Scalar, Tree]] = []
            with report.collecting():
                entries = values.pairs(document, "a file of definitions", "op_name: definition")
            if misplaced := [k for k, _ in entries if k.text in ("inputs", "forward")][1:]:
                report.add(misplaced[0].location, "indent an op's keys under a line `op_name:`")
                entries = [(key, tree) for key, tree in entries if key.text not in KEYS]
            yield from entries


class _Reader:
    def __init__(self, key: Scalar, report: Report) -> None:
        self.name, self.location, self.report = values.normal(key.text), key.location, report
        self.names: dict[str, Location] = {}
        self.inputs: list[Input] = []
        self.attrs: list[Attr] = []
        self.fields: dict[str, Any] = {"defaults": {}, "domains": {}}
        self.unread: set[str] = set()
        self.failures = 0

    def read(self, tree: Tree) -> Definition:
        before = len(self.report.mistakes)
        given = values.options(tree, f"the definition of `{self.name}`", KEYS, self.report)
        has_unknown_keys, failed = len(self.report.mistakes) > before, set[str]()
        for key in KEYS:  # In this order, since later keys refer to what earlier ones declare.
            failures = self.failures
            if key in given and not (key == "examples" and failed - set(_INCIDENTAL)):
                with self._attempt(key):
                    getattr(self, f"_{key}")(given[key])
            failed |= {key} if self.failures > failures else set()
        problems = self._whole_op_problems(given)
        if not (has_unknown_keys and {"inputs", "forward"} - set(given)):
            for problem in problems:
                self.report.add(self.location, problem)
        parts = self.name, self.location, tuple(self.inputs), tuple(self.attrs)
        if not problems and failed <= set(_INCIDENTAL):
            return Definition(*parts, **self.fields)
        declares_more = "inputs" not in given or bool(self.unread & {"inputs", "attrs", "let"})
        unread = frozenset(self.unread)
        return Flawed(*parts, **self.fields, unread=unread, declares_more=declares_more)

    def _whole_op_problems(self, given: dict[str, Tree]) -> list[str]:
        primitive = self.fields.get("primitive", False)
        problems = {
            f"`{self.name}` has no `inputs`; add, say, `inputs: [x]`": "inputs" not in given,
            f"`{self.name}` has no `forward`; add its formula": not (
                primitive or "forward" in given
            ),
            "`primitive` goes in place of `forward`; remove one": primitive and "forward" in given,
            f"an op can have at most {MAX_ARGUMENTS} inputs and attrs; split this one": (
                len(self.inputs) + len(self.attrs) > MAX_ARGUMENTS
            ),
            f"an op can have at most {MAX_FORMULAS} `let`s and outputs; split this one": (
                len(self.names) - len(self.inputs) - len(self.attrs) > MAX_FORMULAS
            ),
            "only one input can be variadic; join the lists": (
                sum(entry.variadic for entry in self.inputs) > 1
            ),
        }
        return [problem for problem, applies in problems.items() if applies]

    @contextmanager
    def _attempt(self, *names: str) -> Iterator[None]:
        """Notes a mistake, and that what `names` mean is then unknown."""
        with self.report.collecting():
            try:
                yield
            except (Mistake, AlreadyReported):
                self.failures += 1
                self.unread.update(names)
                raise

    def _declare(self, tree: Tree, what: str, written: str | None = None) -> str:
        name = values.name(tree, what, written)
        if name in self.names:
            line = self.names[name].line
            raise Mistake(
                tree.location,
                f"duplicate `{name}`: it is already named on line {line}; "
                f"give {what} another name, such as `new_{name}`",
            )
        self.names[name] = tree.location
        return name

    def _declare_argument(self, tree: Tree, what: str) -> str:
        name = self._declare(tree, what)
        if name in RESERVED:
            raise Mistake(
                tree.location, f"`{name}` is reserved, as every op uses it; name {what} `{name}_`"
            )
        return name

    def _each(self, tree: Tree, what: str, line: str, read: Callable[[Scalar, Tree], None]) -> None:
        for key, value in values.pairs(tree, what, line):
            with self._attempt(*_names_in(key)):
                read(key, value)

    def _inputs(self, tree: Tree) -> None:
        items = [tree] if isinstance(tree, Mapping) else values.items(tree, "`inputs`")
        if all(isinstance(item, Mapping) and not item.items for item in items):
            raise Mistake(tree.location, "an op needs at least one input; add, say, `[x]`")
        for item in items:
            if isinstance(item, Mapping):
                self._each(item, "`inputs`", "name: options", self._input)
                continue
            with self._attempt(*_names_in(values.scalar(item, "an input"))):
                self.inputs.append(Input(self._declare_argument(item, "an input")))

    def _input(self, key: Scalar, tree: Tree) -> None:
        name = self._declare_argument(key, "an input")
        given = values.options(tree, f"the options of `{name}`", INPUT_KEYS, self.report)
        self.inputs.append(arguments.input_of(name, key, given))
        if "domain" in given:
            self.fields["domains"][name] = arguments.domain_of(given["domain"])

    def _dtypes(self, tree: Tree) -> None:
        self.fields["families"] = arguments.families_of(tree)

    def _attrs(self, tree: Tree) -> None:
        self._each(tree, "`attrs`", "name: default", self._attr)

    def _attr(self, key: Scalar, tree: Tree) -> None:
        name, given = self._declare_argument(key, "an attr"), {"default": tree}
        if isinstance(tree, Mapping):
            given = values.options(tree, f"the options of `{name}`", ATTR_KEYS, self.report)
        kind = given.get("type")
        if kind and not isinstance(kind, Sequence):
            values.choice(kind, "type", ATTR_TYPES)
        attr = arguments.attr_of(name, tree, given)
        self.attrs.append(attr)
        if "default" in given:
            self.fields["defaults"][name] = arguments.checked(self.name, attr, given["default"])

    def _let(self, tree: Tree) -> None:
        def read(key: Scalar, formula: Tree) -> None:
            # `_` takes an output that is not wanted, as often as needed.
            names = tuple(
                n if n == "_" else self._declare(key, "a `let`", n) for n in _names_in(key)
            )
            lets.append((names, values.scalar(formula, "a formula")))

        lets: list[tuple[tuple[str, ...], Scalar]] = []
        self._each(tree, "`let`", "name: formula", read)
        self.fields["lets"] = tuple(lets)

    def _forward(self, tree: Tree) -> None:
        def read(key: Scalar, tree: Tree) -> None:
            name, formula = values.normal(key.text), values.scalar(tree, "a formula")
            # An output may carry the name of the `let` that it returns.
            if name != "out" and not (name in lets and values.normal(formula.text) == name):
                self._declare(key, "an output")
            forward[name] = formula

        lets = {name for names, _ in self.fields.get("lets", ()) for name in names}
        forward = self.fields["forward"] = {}
        if isinstance(tree, Sequence):
            raise Mistake(tree.location, f"`forward` is a list; {SEVERAL_OUTPUTS}")
        if not isinstance(tree, Mapping):
            forward["out"] = values.scalar(tree, "`forward`")
        elif not tree.items:
            raise Mistake(tree.location, "`forward` needs at least one formula")
        else:
            self._each(tree, "`forward`", "name: formula", read)

    def _gradient(self, tree: Tree) -> None:
        def read(key: Scalar, formula: Tree) -> None:
            name = values.normal(key.text)
            if name not in inputs:
                if name in unread or "inputs" in unread or not self.names:
                    raise AlreadyReported
                hint = suggestion(name, inputs, f"; only inputs get gradients: {', '.join(inputs)}")
                raise Mistake(key.location, f"`{name}` is not an input{hint}")
            if inputs[name].kind != "number" or not inputs[name].differentiable:
                raise Mistake(key.location, f"`{name}` gets no gradient; remove this formula")
            gradient[name] = values.scalar(formula, "a gradient's formula")

        inputs, unread = {entry.name: entry for entry in self.inputs}, set(self.unread)
        gradient = self.fields["gradient"] = {}
        self._each(tree, "`gradient`", f"{next(iter(inputs), 'x')}: formula", read)
        self.unread = unread  # The keys here declare nothing.
        if gradient:
            self._check_cotangent_names()

    def _check_cotangent_names(self) -> None:
        outputs = self._output_names()
        for output in outputs:
            if (name := grad_name(output, outputs)) in self.names:
                raise Mistake(
                    self.names[name],
                    f"in this op's `gradient` formulas, `{name}` is the cotangent of `{output}`; "
                    "give this another name",
                )
        forward = self.fields.get("forward", {})
        if "out" in forward and "out" in self.names and forward["out"].text != "out":
            raise Mistake(
                self.names["out"],
                "in this op's `gradient` formulas, `out` is the result; give this another name",
            )

    def _output_names(self) -> tuple[str, ...]:
        primitive = PRIMITIVES.get(self.name, Primitive())
        return tuple(self.fields.get("forward") or primitive.outputs)

    def _surrogate(self, tree: Tree) -> None:
        self.fields["surrogate"] = values.text(tree, "the reason for a surrogate gradient")

    def _primitive(self, tree: Tree) -> None:
        self.fields["primitive"] = values.flag(tree, "`primitive`")

    def _internal(self, tree: Tree) -> None:
        self.fields["internal"] = values.flag(tree, "`internal`")

    def _require(self, tree: Tree) -> None:
        pairs = values.pairs(tree, "`require`", "condition: message")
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
        outputs = {name: grad_name(name, self._output_names()) for name in self._output_names()}
        reader = examples.Reader(
            self.name, self.inputs, self.attrs, self.fields["defaults"], outputs
        )
        found = []
        for item in [tree] if isinstance(tree, Mapping) else values.items(tree, "`examples`"):
            with self.report.collecting():
                found.append(reader.read(item, self.report))
        self.fields["examples"] = tuple(found)


def grad_name(output: str, outputs: list[str] | tuple[str, ...]) -> str:
    """What formulas call an output's cotangent."""
    return "grad" if len(outputs) == 1 else f"grad_{output}"


def _names_in(key: Scalar) -> list[str]:
    return [values.normal(word.strip()) for word in key.text.split(",")]
