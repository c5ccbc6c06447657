"""Hands out names that collide with nothing already taken."""

import keyword
from collections import Counter
from collections.abc import Iterable


class Namer:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = {*taken, *keyword.kwlist}
        self._tried: Counter[str] = Counter()

    def fresh(self, hint: str) -> str:
        name = hint
        while name in self.taken:
            self._tried[hint] += 1
            name = f"{hint}_{self._tried[hint] + 1}"
        self.taken.add(name)
        return name
