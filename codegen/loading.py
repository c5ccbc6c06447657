"""`opsmith.load`: from definitions to an imported package, in one call."""

import contextlib
import os
import threading
from pathlib import Path, PurePosixPath
from types import ModuleType

from opsmith import portable
from opsmith.codegen import build, output
from opsmith.codegen.errors import UsageError
from opsmith.undisturbed import undisturbed

# Builds share the standard library's parsed ops.
_lock = threading.Lock()


def load(path: str | os.PathLike[str], *more: str | os.PathLike[str]) -> ModuleType:
    """The package of the ops defined in these YAML files or folders.

    Loading again after an edit returns a new package, and leaves the old one working. A copy,
    with its docs and tests, goes into the user's cache folder if that can be written.
    Raises a `ValueError` that lists every mistake in the definitions.
    """
    name = portable.FOLDER_NAME
    with undisturbed(), _lock:
        files = build.generate([Path(given).expanduser() for given in (path, *more)], name)
    package = portable.import_package(
        {
            PurePosixPath(relative).name: output.stamped(relative, text, name)
            for relative, text in files.items()
            if relative.startswith(f"{name}/") and relative.endswith(".py")
        }
    )
    with contextlib.suppress(OSError, UsageError):
        output.apply(output.plan(files, portable.folder_of(package.__name__), name))
    return package
