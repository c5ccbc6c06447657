"""The standard ops, for the runtime's own use, without importing them until they are needed."""

import importlib
from typing import Any


class _Ops:
    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = getattr(importlib.import_module("opsmith.ops"), name)
        return vars(self)[name]


ops: Any = _Ops()
