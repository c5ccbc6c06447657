"""Reads the leaves of a definition: names, numbers, flags and lists, as authors type them."""

import keyword
import re
import unicodedata
from collections.abc import Collection
from typing import Any

from opsmith.codegen import yaml_tree
from opsmith.codegen.errors import AlreadyReported, Mistake, Report, nearest, suggestion
from opsmith.codegen.yaml_tree import Mapping, Scalar, Sequence, Tree, Unreadable

MAX_NAME_LENGTH = 100
_BOOLS = {"true": True, "false": False}
_YAML_SPECIALS = re.compile(r"^([+-]?)\.(inf|nan)$", re.IGNORECASE)


def text(tree: Tree, what: str) -> str:
    return scalar(tree, what).text


def _readable(tree: Tree) -> Scalar | Sequence | Mapping:
    if isinstance(tree, Unreadable):
        raise AlreadyReported
    return tree


def scalar(tree: Tree, what: str) -> Scalar:
    tree = _readable(tree)
    if not isinstance(tree, Scalar):
        raise Mistake(tree.location, f"{what} must be text; quote it if it holds `: ` or brackets")
    if tree.plain and not tree.text:
        raise Mistake(tree.location, f"{what} is missing; write it after the colon")
    return tree


def is_empty(tree: Tree) -> bool:
    return isinstance(tree, Scalar) and tree.is_null


def normal(word: str) -> str:
    """As Python reads a name, to which the micro sign and the Greek mu are the same."""
    return unicodedata.normalize("NFKC", word) if word.isidentifier() else word


def name(tree: Tree, what: str, written: str | None = None) -> str:
    word = normal(text(tree, what) if written is None else written)
    if keyword.iskeyword(word):
        raise Mistake(tree.location, f"`{word}` is a Python keyword; name {what} `{word}_`")
    if not word.isidentifier():
        advice = f"name {what} with letters, digits and `_`"
        if "," in word:
            advice = f"a list goes in brackets, as in `[{word}]`"
        raise yaml_tree.odd_space(tree.location) or Mistake(
            tree.location, f"`{word}` is not a Python identifier; {advice}"
        )
    if word.startswith("__"):
        raise Mistake(tree.location, f"Python keeps names that start with `__`; rename {what}")
    if len(word.encode()) > MAX_NAME_LENGTH:
        raise Mistake(tree.location, f"this name is over {MAX_NAME_LENGTH} bytes; shorten it")
    return word


def flag(tree: Tree, what: str) -> bool:
    value = _BOOLS.get(text(tree, what).lower())
    if value is None:
        raise Mistake(tree.location, f"{what} must be `true` or `false`")
    return value


def choice(tree: Tree, what: str, allowed: Collection[str]) -> str:
    word = text(tree, what)
    if word not in allowed:
        hint = suggestion(word, allowed, f"; use one of {', '.join(allowed)}")
        raise Mistake(tree.location, f"unknown {what} `{word}`{hint}")
    return word


def literal(tree: Tree) -> Any:
    """None, a bool, a number, text, or a nested list of these."""
    tree = _readable(tree)
    if isinstance(tree, Sequence):
        return [literal(item) for item in tree.items]
    if isinstance(tree, Mapping):
        raise Mistake(tree.location, "a value or a list belongs here, not a mapping")
    if tree.is_null:
        return None
    if tree.plain and tree.text.lower() in _BOOLS:
        return _BOOLS[tree.text.lower()]
    if tree.plain:
        for convert in (int, float, complex):
            try:
                number = convert(_YAML_SPECIALS.sub(r"\1\2", tree.text))
            except ValueError:
                continue
            if re.search(r"\d|inf|nan", tree.text, re.IGNORECASE):  # `j` alone is a word.
                return float(tree.text) if convert is int and abs(number) >= 1 << 64 else number
    return tree.text


def number(tree: Tree, what: str) -> float:
    value = literal(tree)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise Mistake(tree.location, f"{what} must be a number")
    return value


def numbers(tree: Tree, what: str, ragged: bool = False) -> Any:
    """A number or bool, or nested lists of them. Only the outermost may be `ragged`."""
    if isinstance(tree, Sequence):
        rows = [numbers(item, what) for item in tree.items]
        if not ragged and len(set(map(_shape, rows))) > 1:
            raise Mistake(tree.location, f"the rows of {what} differ in shape; make them equal")
        return rows
    value = literal(Scalar(tree.location, text(tree, what)))
    if not isinstance(value, int | float | complex):
        raise Mistake(tree.location, f"{what} must hold numbers, and `{value}` is not one")
    return value


def _shape(rows: Any) -> tuple[int, ...]:
    return (len(rows), *_shape(rows[0] if rows else 0)) if isinstance(rows, list) else ()


def items(tree: Tree, what: str) -> list[Tree]:
    """A list's items. One item may stand alone."""
    tree = _readable(tree)
    if isinstance(tree, Mapping):
        raise Mistake(tree.location, f"{what} must be a list, such as [a, b]")
    return tree.items if isinstance(tree, Sequence) else [] if tree.is_null else [tree]


def pairs(tree: Tree, what: str, line: str = "name: value") -> list[tuple[Scalar, Tree]]:
    tree = _readable(tree)
    if is_empty(tree):
        return []
    if not isinstance(tree, Mapping):
        raise Mistake(tree.location, f"{what} must be a mapping; write lines of `{line}`")
    return tree.items


def options(tree: Tree, what: str, known: Collection[str], report: Report) -> dict[str, Tree]:
    """A key that is plainly misspelt is reported, then read as it was meant."""
    given = pairs(tree, what)
    found = {normal(key.text): value for key, value in given if normal(key.text) in known}
    for key, value in given:
        if normal(key.text) in known:
            continue
        hint = suggestion(key.text, known, f"; use one of {', '.join(known)}")
        if meant := nearest(key.text, known, 0.75):
            found.setdefault(meant, value)
        elif yaml_tree.is_bare(value):
            hint = "; inside `{...}`, put a space after each colon, and quote text that has commas"
        mistake = yaml_tree.odd_space(key.location) or Mistake(
            key.location, f"unknown key `{key.text}` in {what}{hint}"
        )
        report.add(mistake.location, mistake.message)
    return found
