"""Reads YAML as a tree of located text. The loader decides what is a number or a name."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from opsmith.codegen.errors import Location, Mistake, Report

MAX_FILE_BYTES = 2 << 20
MAX_DEPTH = 40
MAX_NODES = 500_000  # Counting each use of an alias in full.

_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")
_BEFORE_CONTENT = re.compile(r"([&!]\S*\s+)*([|>].*|[\"'])?")


@dataclass(frozen=True)
class Source:
    path: str
    lines: list[str]

    def at(self, line: int, column: int) -> Location:
        text = self.lines[line] if line < len(self.lines) else ""
        return Location(self.path, line + 1, column + 1, text)


@dataclass(frozen=True)
class Scalar:
    location: Location
    text: str
    plain: bool = True  # Written without quotes.
    source: Source | None = field(default=None, repr=False, compare=False)

    @property
    def is_null(self) -> bool:
        return self.plain and self.text in ("", "~", "null", "Null", "NULL", "None")

    def locate(self, offset: int) -> Location:
        """Where a character of the text is in the file, however its lines were folded."""
        if self.source is None:
            return self.location
        remaining = sum(not character.isspace() for character in self.text[:offset])
        first = self.location.line - 1
        prefix = _BEFORE_CONTENT.match(self.location.text, self.location.column - 1)
        start = prefix.end() if prefix else 0
        for number, line in enumerate(self.source.lines[first:], first):
            for column in range(start, len(line)):
                if not line[column].isspace():
                    if remaining == 0:
                        return self.source.at(number, column)
                    remaining -= 1
            start = 0
        return self.location


@dataclass(frozen=True)
class Sequence:
    location: Location
    items: list[Tree] = field(default_factory=list)


@dataclass(frozen=True)
class Mapping:
    location: Location
    items: list[tuple[Scalar, Tree]] = field(default_factory=list)


Tree = Scalar | Sequence | Mapping


def read(path: Path, report: Report) -> list[Tree]:
    """One tree for each document in the file."""
    source = Source(str(path), [])
    try:
        with path.open("rb") as file:
            contents = file.read(MAX_FILE_BYTES + 1)
        if len(contents) > MAX_FILE_BYTES:
            raise Mistake(source.at(0, 0), f"the file is over {MAX_FILE_BYTES} bytes; split it")
        text = re.sub("\r\n?", "\n", contents.decode("utf-8-sig"))
    except OSError as error:
        raise Mistake(source.at(0, 0), f"cannot read the file: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = contents.count(b"\n", 0, error.start)
        raise Mistake(source.at(line, 0), "this is not UTF-8 text; save it as UTF-8") from None
    source.lines.extend(_LINE_BREAK.split(text))
    if bad := yaml.reader.Reader.NON_PRINTABLE.search(text):
        before = _LINE_BREAK.split(text[: bad.start()])
        raise Mistake(
            source.at(len(before) - 1, len(before[-1])),
            f"character U+{ord(bad[0]):04X} is not allowed; remove it, or save the file as UTF-8",
        )
    try:
        return _Builder(source, report).build(text)
    except yaml.MarkedYAMLError as error:
        raise _syntax_mistake(source, error) from None


def _syntax_mistake(source: Source, error: yaml.MarkedYAMLError) -> Mistake:
    mark = error.problem_mark
    location = source.at(mark.line, mark.column) if mark else source.at(0, 0)
    indentation = location.text[: len(location.text) - len(location.text.lstrip())]
    if "\t" in indentation:
        return Mistake(location, "YAML does not allow a tab here; indent with spaces")
    advice = "check the indentation, and quote text that holds `: ` or starts with punctuation"
    return Mistake(location, f"this is not valid YAML ({error.problem}); {advice}")


@dataclass
class _Open:
    """A collection whose end has not been read yet."""

    location: Location
    anchor: str | None
    nodes_before: int
    children: list[Tree] = field(default_factory=list)
    height: int = 0


class _Builder:
    def __init__(self, source: Source, report: Report) -> None:
        self.source, self.report = source, report
        self.anchors: dict[str, tuple[Tree, int, int]] = {}
        self.stack = [_Open(source.at(0, 0), None, 0)]
        self.nodes = 0

    def build(self, text: str) -> list[Tree]:
        for event in yaml.parse(text, yaml.CSafeLoader):
            location = self.source.at(event.start_mark.line, event.start_mark.column)
            if isinstance(event, yaml.CollectionStartEvent):
                self.stack.append(_Open(location, event.anchor, self.nodes))
                self._check(location, 0)
            elif isinstance(event, yaml.CollectionEndEvent):
                done = self.stack.pop()
                is_mapping = isinstance(event, yaml.MappingEndEvent)
                tree = self._mapping(done) if is_mapping else Sequence(done.location, done.children)
                self._add(tree, done.anchor, done.nodes_before, 1, done.height + 1)
            elif isinstance(event, yaml.ScalarEvent):
                scalar = Scalar(location, event.value, not event.style, self.source)
                self._add(scalar, event.anchor, self.nodes, 1 + len(event.value) // 64, 0)
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in self.anchors:
                    raise Mistake(
                        location, f"no finished anchor `&{event.anchor}` comes before this"
                    )
                aliased, size, height = self.anchors[event.anchor]
                self._add(aliased, None, self.nodes, size, height, location)
        return self.stack[0].children

    def _add(
        self,
        tree: Tree,
        anchor: str | None,
        nodes_before: int,
        size: int,
        height: int,
        location: Location | None = None,
    ) -> None:
        self.nodes += size
        self._check(location or tree.location, height)
        if anchor:
            self.anchors[anchor] = tree, self.nodes - nodes_before, height
        self.stack[-1].children.append(tree)
        self.stack[-1].height = max(self.stack[-1].height, height)

    def _check(self, location: Location, height: int) -> None:
        if len(self.stack) + height > MAX_DEPTH:
            raise Mistake(location, f"this nests more than {MAX_DEPTH} levels deep")
        if self.nodes > MAX_NODES:
            raise Mistake(
                location, f"the file, with its aliases expanded, passes {MAX_NODES} values"
            )

    def _mapping(self, done: _Open) -> Mapping:
        own: dict[str, tuple[Scalar, Tree]] = {}
        merged: dict[str, tuple[Scalar, Tree]] = {}
        for key, value in zip(done.children[::2], done.children[1::2], strict=True):
            if not isinstance(key, Scalar):
                raise Mistake(key.location, "a key must be plain text; put it in quotes")
            if key.plain and key.text == "<<":
                for base in value.items if isinstance(value, Sequence) else [value]:
                    if not isinstance(base, Mapping):
                        raise Mistake(key.location, "`<<` merges mappings only")
                    merged |= {k.text: (k, v) for k, v in base.items if k.text not in merged}
            elif _cut_at_comma(key, value):
                raise Mistake(
                    (key if isinstance(value, Scalar) and value.is_null else value).location,
                    "inside `{...}` YAML splits this formula at its commas; "
                    "put it in quotes, or on a line of its own",
                )
            elif key.text in own:
                first = own[key.text][0].location.line
                self.report.add(
                    key.location, f"`{key.text}` is already on line {first}; remove one"
                )
            else:
                own[key.text] = key, value
        return Mapping(done.location, list((merged | own).values()))


def _cut_at_comma(key: Scalar, value: Tree) -> bool:
    """Whether this looks like the `0)` that is left of `{x: where(c, g, 0)}`."""
    bare = isinstance(value, Scalar) and value.plain and not value.text
    return bare and key.plain and key.text.count(")") > key.text.count("(")
