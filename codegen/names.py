"""Hands out names that collide with nothing already taken."""

import itertools
import keyword
from collections.abc import Iterable


class Namer:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = {*taken, *keyword.kwlist}

    def fresh(self, hint: str) -> str:
        numbered = (f"{hint}_{number}" for number in itertools.count(2))
        name = next(n for n in itertools.chain([hint], numbered) if n not in self.taken)
        self.taken.add(name)
        return name
