"""Mistakes in definitions, each with its place in a file."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn

MAX_MISTAKES = 500
_SHOWN_COLUMNS = 160
_SHOWN_MESSAGE = 4000


@dataclass(frozen=True, order=True)
class Location:
    path: str
    line: int = 1
    column: int = 1
    text: str = ""  # The whole line.

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        start = max(0, self.column - _SHOWN_COLUMNS // 2) if len(self.text) > _SHOWN_COLUMNS else 0
        shown = "".join(c if c.isprintable() else " " for c in self.text[start:][:_SHOWN_COLUMNS])
        return f"    {shown}\n    {' ' * (self.column - 1 - start)}^" if shown.strip() else ""


class Mistake(Exception):
    def __init__(self, location: Location, message: str) -> None:
        super().__init__(location, message)
        self.location, self.message = location, message

    def __str__(self) -> str:
        # A message quotes its author, whose text may be huge, or hold a terminal's control codes.
        message = self.message[:_SHOWN_MESSAGE]
        shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in message)
        return f"{self.location}: {shown}\n{self.location.excerpt()}".rstrip()


class Unplaced(Exception):
    """A mistake found where no location is at hand. Whoever has one catches it."""


class AlreadyReported(Exception):
    """Abandons work that rests on a definition whose own mistake has been noted."""


class DefinitionError(ValueError):
    """Every mistake that one build found."""

    def __init__(self, mistakes: Iterable[Mistake]) -> None:
        unique = {str(mistake): mistake for mistake in mistakes}
        self.mistakes = sorted(unique.values(), key=lambda mistake: mistake.location)
        super().__init__("\n\n".join(map(str, self.mistakes)))


class UsageError(Exception):
    """A command that cannot be carried out as it was given."""


class Report:
    """Collects mistakes, so that one run shows them all."""

    def __init__(self) -> None:
        self.mistakes: list[Mistake] = []

    def add(self, location: Location, message: str) -> None:
        if len(self.mistakes) >= MAX_MISTAKES:
            self.stop(location, f"stopped here, after {MAX_MISTAKES} mistakes; mend those first")
        self.mistakes.append(Mistake(location, message))

    def stop(self, location: Location, message: str) -> NoReturn:
        """Ends the build, where looking for further mistakes could take very long."""
        raise DefinitionError([*self.mistakes, Mistake(location, message)])

    @contextmanager
    def collecting(self, location: Location | None = None) -> Iterator[None]:
        """Notes a mistake and carries on after the block."""
        try:
            yield
        except Mistake as mistake:
            self.add(mistake.location, mistake.message)
        except Unplaced as problem:
            if location is None:
                raise
            self.add(location, str(problem))
        except AlreadyReported:
            pass

    def raise_if_any(self) -> None:
        if self.mistakes:
            raise DefinitionError(self.mistakes)


def nearest(word: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    return next(iter(difflib.get_close_matches(word[:100], list(known), 1, likeness)), None)


def suggestion(word: str, known: Iterable[str], otherwise: str = "") -> str:
    match = nearest(word, known)
    return f"; did you mean `{match}`?" if match else otherwise
