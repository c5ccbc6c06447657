"""Reads YAML as a tree of located text. The loader decides what is a number or a name."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from opsmith.codegen.errors import Location, Mistake, Report

MAX_FILE_BYTES = 2 << 20
MAX_DEPTH = 40
MAX_NODES = 200_000  # Counting each use of an alias in full.

_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")
_BEFORE_CONTENT = re.compile(r"([&!]\S*\s+)*([|>].*|[\"'])?")
_OP_HEADING = re.compile(r"\w+ *:(\s|$)")
_ODD_SPACE = re.compile(r" *(\t)|[^#]*?([^\S \t]|[\u200b\ufeff])")
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# Reading starts again after a syntax error, and may go over the rest of the file each time.
_MAX_SYNTAX_ERRORS = 10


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
        for number in range(first, len(self.source.lines)):
            line = self.source.lines[number]
            for column in range(start, len(line)):
                if not line[column].isspace():
                    if remaining == 0:
                        return self.source.at(number, column)
                    remaining -= 1
            start = 0
        return self.location


@dataclass(frozen=True)
class Unreadable:
    """Stands for a value whose YAML has a mistake, which has been reported."""

    location: Location


@dataclass(frozen=True)
class Sequence:
    location: Location
    items: list[Tree] = field(default_factory=list)


@dataclass(frozen=True)
class Mapping:
    location: Location
    items: list[tuple[Scalar, Tree]] = field(default_factory=list)


Tree = Scalar | Sequence | Mapping | Unreadable


def read(path: Path, report: Report) -> list[Tree]:
    """One tree for each document in the file."""
    source = Source(str(path), [])
    try:
        with path.open("rb") as file:
            contents = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Mistake(source.at(0, 0), f"cannot read the file: {error.strerror}") from None
    if len(contents) > MAX_FILE_BYTES:
        raise Mistake(source.at(0, 0), f"the file is over {MAX_FILE_BYTES} bytes; split it")
    if contents.startswith(_WIDE_MARKS) or b"\0" in contents[:2]:
        raise Mistake(source.at(0, 0), "this file is in UTF-16 or UTF-32; save it as UTF-8")
    text = re.sub("\r\n?", "\n", contents.decode("utf-8-sig", "surrogateescape"))
    source.lines.extend(_LINE_BREAK.split(text))
    if bad := yaml.reader.Reader.NON_PRINTABLE.search(text):
        before, code = _LINE_BREAK.split(text[: bad.start()]), ord(bad[0])
        raise Mistake(
            source.at(len(before) - 1, len(before[-1])),
            f"byte 0x{code & 0xFF:X} is not UTF-8 text; save the file as UTF-8"
            if 0xDC80 <= code <= 0xDCFF
            else f"YAML does not allow the character U+{code:04X}; remove it",
        )
    return _Builder(source, report).build(text)


def odd_space(location: Location) -> Mistake | None:
    """The likely cause of a line's mistake: a tab, or a space copied from a web page."""
    found = _ODD_SPACE.match(location.text)
    if not found:
        return None
    character = "a tab" if found[1] else f"the invisible character U+{ord(found[2]):04X}"
    place = Location(location.path, location.line, found.end(), location.text)
    return Mistake(place, f"YAML does not allow {character} here; use plain spaces")


def _syntax_mistake(source: Source, error: yaml.MarkedYAMLError, first_line: int) -> Mistake:
    location, opening = (
        source.at(first_line + mark.line, mark.column) if mark else source.at(first_line, 0)
        for mark in (error.problem_mark, error.context_mark)
    )
    context = error.context or ""
    advice = "check the indentation, and quote text that holds `: ` or starts with punctuation"
    if location.text.startswith("```"):
        advice = "remove this Markdown code fence"
    if "flow" in context:
        advice = "close each bracket, and inside `{...}` or `[...]` quote a formula with commas"
    if any(part in context for part in ("flow mapping", "flow seq", "quoted", "simple key")):
        location = location if location.line == opening.line else opening
    problem = " ".join(filter(None, [context and f"{context},", error.problem]))
    return odd_space(location) or Mistake(location, f"this is not valid YAML ({problem}); {advice}")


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
        self.anchors: dict[str | None, tuple[Tree, int, int]] = {}
        self.stack = [_Open(source.at(0, 0), None, 0)]
        self.nodes = 0

    def build(self, text: str) -> list[Tree]:
        lines, start = self.source.lines, 0
        for _ in range(_MAX_SYNTAX_ERRORS):
            try:
                self._read_events(text, start)
                break
            except yaml.MarkedYAMLError as error:
                mistake = _syntax_mistake(self.source, error, start)
                self.report.add(mistake.location, mistake.message)
            # The ops further down still have their own mistakes reported.
            read = max(start + 1, self._abandon_op(mistake.location))
            start = next((n for n in range(read, len(lines)) if _OP_HEADING.match(lines[n])), 0)
            if not start:
                break
            text = "\n".join(lines[start:])
        return self.stack[0].children

    def _abandon_op(self, error: Location) -> int:
        """Keeps the ops before the one with a syntax error. Returns the last line that is spent."""
        root, document, *inside = [*self.stack, _Open(error, None, 0)]
        self.stack, children = [root], document.children
        if not children or not all(isinstance(key, Scalar) for key in children[::2]):
            return error.line
        if len(children) % 2 == 0 and len(inside) == 1:  # Its end may be a stray line's doing.
            children.pop()
        children += [Unreadable(error)] * (len(children) % 2)
        root.children.append(self._mapping(document))
        return children[-2].location.line

    def _read_events(self, text: str, first_line: int) -> None:
        for event in yaml.parse(text, yaml.CSafeLoader):
            assert event.start_mark
            location = self.source.at(first_line + event.start_mark.line, event.start_mark.column)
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
                    self.report.add(
                        location,
                        f"no finished anchor `&{event.anchor}` comes before this; "
                        "define one, or quote text that starts with `*`",
                    )
                aliased, size, height = self.anchors.get(event.anchor, (Unreadable(location), 1, 0))
                self._add(aliased, None, self.nodes, size, height, location)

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
            raise Mistake(location, f"this nests more than {MAX_DEPTH} levels deep; flatten it")
        if self.nodes > MAX_NODES:
            raise Mistake(
                location,
                f"with its aliases expanded, the file passes {MAX_NODES} values; split it",
            )

    def _mapping(self, done: _Open) -> Mapping | Unreadable:
        own: dict[str, tuple[Scalar, Tree]] = {}
        merged: dict[str, tuple[Scalar, Tree]] = {}
        pairs = list(zip(done.children[::2], done.children[1::2], strict=True))
        if any(is_bare(value) and _is_unbalanced(key) for key, value in pairs):
            self.report.add(
                next(filter(_is_unbalanced, done.children)).location,
                "inside `{...}` YAML splits this formula at its commas; "
                "put it in quotes, or on a line of its own",
            )
            return Unreadable(done.location)
        for key, value in pairs:
            if not isinstance(key, Scalar):
                self.report.add(key.location, "a key must be plain text; put it in quotes")
                return Unreadable(done.location)
            if key.plain and key.text == "<<":
                for base in value.items if isinstance(value, Sequence) else [value]:
                    if isinstance(base, Mapping):
                        merged |= {k.text: (k, v) for k, v in base.items if k.text not in merged}
                        continue
                    if not isinstance(base, Unreadable):
                        self.report.add(key.location, "`<<` merges mappings only; give it one")
                    return Unreadable(done.location)
            elif key.text in own:
                first = own[key.text][0].location.line
                self.report.add(
                    key.location,
                    f"duplicate `{key.text}`: it is already on line {first}; remove one",
                )
            else:
                own[key.text] = key, value
        return Mapping(done.location, list((merged | own).values()))


def is_bare(value: Tree) -> bool:
    return isinstance(value, Scalar) and value.plain and not value.text


def _is_unbalanced(tree: Tree) -> bool:
    """As `where(c` and `0)` are, which YAML makes of `{x: where(c, g, 0)}`."""
    return isinstance(tree, Scalar) and tree.plain and tree.text.count(")") != tree.text.count("(")
