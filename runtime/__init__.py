"""Opsmith: differentiable array ops, compiled from a few lines of YAML."""

import importlib
from typing import TYPE_CHECKING, Any

from opsmith.undisturbed import undisturbed

if TYPE_CHECKING:
    from opsmith.autodiff import grad, value_and_grad
    from opsmith.codegen.loading import load
    from opsmith.cpu.allocation import release_memory
    from opsmith.cpu.threads import get_num_threads, set_num_threads

__all__ = [
    "get_num_threads",
    "grad",
    "load",
    "release_memory",
    "set_num_threads",
    "value_and_grad",
]

_MODULES = {
    "get_num_threads": "cpu.threads",
    "grad": "autodiff",
    "load": "codegen.loading",
    "release_memory": "cpu.allocation",
    "set_num_threads": "cpu.threads",
    "value_and_grad": "autodiff",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'opsmith' has no attribute {name!r}")
        with undisturbed():
            globals()[name] = getattr(importlib.import_module(f"opsmith.{_MODULES[name]}"), name)
        return globals()[name]
