"""Compiled kernels on disk.

An entry is named by a digest of all that went into it, so it is never stale, and starts with a
digest of its contents, so a damaged one is compiled again.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path
from types import CodeType
from typing import Any

_DIGEST_SIZE = hashlib.sha256().digest_size


def cache_folder() -> Path:
    if chosen := os.environ.get("OPSMITH_CACHE_DIR"):
        return Path(chosen)
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get(variable) or os.path.expanduser(usual), "opsmith")


def code_outline(code: CodeType) -> tuple[Any, ...]:
    """What a function does, without its name or place, so that equal kernels are shared."""
    constants = (code_outline(c) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.co_argcount, code.co_code, code.co_names, tuple(constants)


def source_digest(*patterns: str) -> bytes:
    digest = hashlib.sha256()
    root = Path(__file__).parent
    for pattern in patterns:
        for path in sorted(root.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.digest()


# Read on import, so that it describes the code that this process runs.
_RUNTIME = source_digest("dtypes.py", "job.py", "scalar/*.py", "cpu/*.py")


@cache
def _toolchain() -> tuple[str, ...]:
    return sys.version, metadata.version("numba"), metadata.version("llvmlite")


def entry_name(*recipe: Any) -> str:
    return hashlib.sha256(_RUNTIME + repr((_toolchain(), recipe)).encode()).hexdigest()


def fetch(name: str, build: Callable[[], bytes]) -> bytes:
    """The entry's contents, built and stored if need be. Works without a writable folder."""
    path = cache_folder() / "kernels" / name
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:_DIGEST_SIZE] == hashlib.sha256(stored[_DIGEST_SIZE:]).digest():
            return stored[_DIGEST_SIZE:]
    contents = build()
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, hashlib.sha256(contents).digest() + contents)
    return contents


def write_atomically(path: Path, contents: bytes) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".opsmith-") as scratch:
        draft = Path(scratch, "draft")
        draft.write_bytes(contents)
        draft.replace(path)
