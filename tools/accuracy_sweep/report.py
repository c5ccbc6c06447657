"""The sweep's results as Markdown tables, and as the figures that the ops' pages show."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from accuracy_sweep.case import Case
from accuracy_sweep.trial import Worst

ROOT = Path(__file__).parents[2]
PAGE, FIGURES = ROOT / "docs" / "accuracy.md", ROOT / "opdefs" / "accuracy.json"


def rounded_up(error: float) -> float:
    return math.ceil(error * 10) / 10


def header(title: str, columns: Sequence[str]) -> str:
    return f"| {title} | {' | '.join(columns)} |\n|{' --- |' * (len(columns) + 1)}"


def row(case: Case, cells: Sequence[Sequence[Worst]]) -> str:
    texts = (" / ".join(_figure(worst.error) for worst in cell) for cell in cells)
    return f"| `{case.label}` | {' | '.join(texts)} |"


def _figure(error: float) -> str:
    return f"{rounded_up(error):.1f}" if error < 100 else f"{error:.0f}" if error < 1e5 else ">1e5"


def save_tables(tables: Sequence[Sequence[str]]) -> None:
    """Each table replaces the one on the page that has the same header."""
    text = PAGE.read_text()
    for lines in tables:
        text, count = re.subn(rf"{re.escape(lines[0])}\n(\|.*\n)*", "\n".join(lines) + "\n", text)
        if count != 1:
            raise ValueError(f"{PAGE} must have one table that starts with\n{lines[0]}")
    PAGE.write_text(text)


def save_figures(results: Sequence[tuple[Case, str, Sequence[Worst]]]) -> None:
    errors: dict[str, dict[str, list[float]]] = {}
    figures: dict[str, list[Mapping[str, Any]]] = {}
    for case, dtype, worsts in results:
        if case.label not in errors:
            errors[case.label] = {}
            entry = {"attrs": case.attrs, "errors": errors[case.label]}
            figures.setdefault(case.op, []).append(entry)
        errors[case.label][dtype] = [rounded_up(worst.error) for worst in worsts]
    lines = (f"  {json.dumps(op)}: {json.dumps(figures[op])}" for op in sorted(figures))
    FIGURES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
