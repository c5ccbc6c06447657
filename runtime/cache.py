"""Compiled kernels on disk.

An entry is named by a digest of all that went into it, so it is never stale, and starts with a
digest of its contents, so a damaged one is compiled again. Once the cache passes its size limit,
the entries that were used longest ago go.
"""

import contextlib
import hashlib
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path
from types import CodeType
from typing import Any

from opsmith.environment import count_from

MAX_BYTES = count_from("OPSMITH_CACHE_BYTES", 128 << 20)

_DIGEST_SIZE = hashlib.sha256().digest_size
_DRAFT = ".opsmith-"
# The cache may have been pointed at a folder that holds other things, which must stay.
_OURS = {
    "kernels": re.compile(rf"[0-9a-f]{{64}}|{re.escape(_DRAFT)}\w+"),
    "packages": re.compile(r"[0-9a-f]{16}"),
}
# What this process may store before it measures the cache again.
_room = 0


def cache_folder() -> Path:
    if chosen := os.environ.get("OPSMITH_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    # With no home "~" stays as it is. Nothing can be stored under the null device.
    bases = os.environ.get(variable, ""), os.path.expanduser(usual)
    return Path(next(filter(os.path.isabs, bases), os.devnull), "opsmith")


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


KERNEL_SOURCES = ("dtypes.py", "job.py", "scalar/*.py", "cpu/*.py")
# Read on import, so that it describes the code that this process runs.
_RUNTIME = source_digest(*KERNEL_SOURCES)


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
            with contextlib.suppress(OSError):
                os.utime(path)
            return stored[_DIGEST_SIZE:]
    contents = build()
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, hashlib.sha256(contents).digest() + contents)
        _account_for(_DIGEST_SIZE + len(contents))
    return contents


def _account_for(size: int) -> None:
    global _room
    _room -= size
    if _room < 0:
        _room = MAX_BYTES // 8
        _shrink_to(MAX_BYTES - _room)


def _shrink_to(limit: int) -> None:
    entries = []
    for kind, ours in _OURS.items():
        for path in (cache_folder() / kind).glob("*"):
            with contextlib.suppress(OSError):  # Another process may be removing it too.
                if ours.fullmatch(path.name):
                    files = path.rglob("*") if path.is_dir() else [path]
                    size = sum(file.stat().st_size for file in files)
                    entries.append((path.stat().st_mtime_ns, size, path))
    for _, size, path in sorted(entries, reverse=True):
        limit -= size
        if limit < 0:
            with contextlib.suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def remove_abandoned_drafts(folder: Path) -> None:
    """A process that is killed while it writes leaves one. A live one is only moments old."""
    for scratch in folder.glob(f"{_DRAFT}????????"):
        with contextlib.suppress(OSError):
            if time.time() - scratch.stat().st_mtime > 60:
                (scratch / "draft").unlink(missing_ok=True)
                scratch.rmdir()


def write_atomically(path: Path, contents: bytes) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=_DRAFT) as scratch:
        draft = Path(scratch, "draft")
        draft.write_bytes(contents)
        draft.replace(path)
