"""The standard ops' measured errors, which `make accuracy` saves beside their definitions."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

from opsmith.codegen.function import Function, standard_folder
from opsmith.codegen.printer import source


@cache
def _measurements() -> Any:
    return json.loads((standard_folder() / "accuracy.json").read_text())


def rows_for(function: Function) -> list[Sequence[str]]:
    """Each holds what was measured, and the largest errors of the value and of the gradient."""
    if function.library.parent:
        return []
    rows: list[Sequence[str]] = []
    for case in _measurements().get(function.name, ()):
        attrs = [f"`{name}={source(value)}`" for name, value in case["attrs"].items()]
        for dtype, errors in case["errors"].items():
            unit = "epsilons" if dtype.startswith("complex") else "ULP"
            rows.append([", ".join([dtype, *attrs]), *(f"{error} {unit}" for error in errors)])
    return rows
