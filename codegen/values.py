"""Reads the leaves of a definition: names, numbers, flags and lists, as authors type them."""

import keyword
import re
import unicodedata
from collections.abc import Collection
from typing import Any

from opsmith.codegen.errors import Mistake, Report, suggestion
from opsmith.codegen.yaml_tree import Mapping, Scalar, Sequence, Tree

MAX_NAME_LENGTH = 100
_BOOLS = {"true": True, "false": False}
_YAML_SPECIALS = re.compile(r"^([+-]?)\.(inf|nan)$", re.IGNORECASE)


def text(tree: Tree, what: str) -> str:
    return scalar(tree, what).text


def scalar(tree: Tree, what: str) -> Scalar:
    if not isinstance(tree, Scalar):
        raise Mistake(tree.location, f"{what} must be text; quote it if it holds `: ` or brackets")
    if tree.plain and not tree.text:
        raise Mistake(tree.location, f"{what} is missing")
    return tree


def is_empty(tree: Tree) -> bool:
    return isinstance(tree, Scalar) and tree.is_null


def name(tree: Tree, what: str, written: str | None = None) -> str:
    word = text(tree, what) if written is None else written
    if keyword.iskeyword(word):
        raise Mistake(tree.location, f"`{word}` is a Python keyword; name {what} `{word}_`")
    if not word.isidentifier() or unicodedata.normalize("NFKC", word) != word:
        raise Mistake(
            tree.location,
            f"`{word}` is not a Python identifier; name {what} with letters, digits and `_`",
        )
    if word.startswith("_") or len(word.encode()) > MAX_NAME_LENGTH:
        raise Mistake(
            tree.location, f"{what} must start with a letter and fit {MAX_NAME_LENGTH} bytes"
        )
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


def numbers(tree: Tree, what: str) -> Any:
    """A number or bool, or nested lists of them."""
    if isinstance(tree, Sequence):
        return [numbers(item, what) for item in tree.items]
    value = literal(Scalar(tree.location, text(tree, what)))
    if not isinstance(value, int | float | complex):
        raise Mistake(tree.location, f"{what} must hold numbers, and `{value}` is not one")
    return value


def items(tree: Tree, what: str) -> list[Tree]:
    """A list's items. One item may stand alone."""
    if isinstance(tree, Mapping):
        raise Mistake(tree.location, f"{what} must be a list, such as [a, b]")
    return tree.items if isinstance(tree, Sequence) else [] if tree.is_null else [tree]


def pairs(tree: Tree, what: str) -> list[tuple[Scalar, Tree]]:
    if is_empty(tree):
        return []
    if not isinstance(tree, Mapping):
        raise Mistake(tree.location, f"{what} must be a mapping: lines of `name: value`")
    return tree.items


def options(tree: Tree, what: str, known: Collection[str], report: Report) -> dict[str, Tree]:
    found = {}
    for key, value in pairs(tree, what):
        with report.collecting():
            found[choice(key, "key", known)] = value
    return found
