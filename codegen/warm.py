"""`opsmith warm`: fills the kernel cache by calling each op as a program would."""

import importlib
import multiprocessing
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from tqdm import tqdm

from opsmith import dtypes, get_num_threads
from opsmith.cache import cache_folder
from opsmith.codegen.errors import UsageError, suggestion
from opsmith.codegen.loading import load
from opsmith.codegen.typical import NoTypicalCall, typical_call

# Starting another process costs about as much as compiling this many ops.
_OPS_A_PROCESS = 4


def find_package(name: str) -> ModuleType:
    """From an import name, a generated package's folder, or definitions."""
    path = Path(name)
    if (path / "__init__.py").is_file():
        sys.path.insert(0, str(path.resolve().parent))
        name = path.resolve().name
    elif path.exists():
        return load(path)
    else:
        sys.path.append(os.getcwd())
    try:
        package = importlib.import_module(name)
    except (ImportError, TypeError, ValueError) as error:
        raise UsageError(f"cannot import `{name}`: {error}") from None
    if "_DIGESTS" not in vars(package):
        raise UsageError(f"`{name}` is not a package that `opsmith generate` wrote")
    return package


def warm(package: ModuleType, names: Sequence[str], kinds: Sequence[str], size: int) -> list[str]:
    """Returns why each op that could not be called was left cold."""
    for name in names:
        if name not in package.__all__:
            raise UsageError(f"unknown op `{name}`{suggestion(name, package.__all__)}")
    kernels = cache_folder() / "kernels"
    kernels.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not os.access(kernels, os.W_OK):
        raise UsageError(f"{kernels} cannot be written; set OPSMITH_CACHE_DIR to a folder that can")
    ops = [getattr(package, name) for name in names or package.__all__]
    processes = min(get_num_threads(), len(ops) // _OPS_A_PROCESS + 1)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        outcomes = pool.map(partial(_warm_op, kinds=kinds, size=size), ops)
        return list(filter(None, tqdm(outcomes, "Compiling", len(ops), unit="op")))


def _warm_op(op: Any, kinds: Sequence[str], size: int) -> str | None:
    families = op.signature.families
    for dtype in [kind for kind in kinds if dtypes.FAMILY[kind] in families] or _own(families):
        try:
            call = typical_call(op, dtype, size)
        except NoTypicalCall as problem:
            return str(problem)
        call.gradients()
        call.gradients(borrow=True)  # As PyTorch and JAX call it.
    return None


def _own(families: Sequence[str]) -> list[str]:
    """The usual dtype of an op that takes no floats."""
    return [] if "float" in families else [dtypes.promote_weak(None, families[-1])]
