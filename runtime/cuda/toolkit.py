"""Imports what the `cuda` extra installs, when a device array first needs it."""

import importlib
from functools import cache
from typing import Any

import numpy as np


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"ops on CUDA arrays need {module}, which `pip install 'opsmith[cuda]'` provides"
        ) from error


@cache
def numba_cuda() -> Any:
    require("numba_cuda")
    if hasattr(np, "row_stack"):
        return require("numba.cuda")
    # numba-cuda 0.30 overloads this function on import, but NumPy 2.5 removed it.
    vars(np)["row_stack"] = lambda tup: np.vstack(tup)
    try:
        require("numba.cuda.np.arrayobj")
    finally:
        del vars(np)["row_stack"]
    return require("numba.cuda")
