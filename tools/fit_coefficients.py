"""Fits the scalar functions' coefficients and writes their two modules in runtime/scalar.

It takes about a minute.
"""

from collections.abc import Callable
from pathlib import Path

import mpmath as mp
from fitting import elementary, special
from fitting.fit import PRECISION, Fit, Tables

FOLDER = Path(__file__).parent.parent / "runtime" / "scalar"
MODULES: dict[str, Callable[[], Tables]] = {
    "coefficients.py": elementary.tables,
    "special_coefficients.py": special.tables,
}


def _spell_float(number: float) -> str:
    return repr(number).replace("e+", "e")


def source(module: str) -> str:
    """Python source for each `NAME = {dtype: numbers}`."""
    with mp.workprec(PRECISION):
        tables = MODULES[module]()
    lines = ['"""Written by tools/fit_coefficients.py: do not edit."""']
    for name, table in tables.items():
        first = next(iter(table.values()))
        kind = "float" if isinstance(first, Fit) else type(first[0]).__name__
        spell = "0x{:X}".format if kind == "int" else _spell_float
        lines += ["", f"{name}: dict[str, tuple[{kind}, ...]] = {{"]
        for dtype, entry in table.items():
            if isinstance(entry, Fit):
                lines.append(f"    # Within {entry.error:.2g} epsilons.")
            words = list(map(spell, entry.coefficients if isinstance(entry, Fit) else entry))
            if len(words) == 1:
                lines.append(f'    "{dtype}": ({words[0]},),')
            else:
                lines += [f'    "{dtype}": (', *(f"        {word}," for word in words), "    ),"]
        lines.append("}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for module in MODULES:
        (FOLDER / module).write_text(source(module))
