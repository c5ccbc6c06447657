"""Generated packages that are imported from memory, and so can travel inside a pickle."""

import hashlib
import importlib
import importlib.abc
import importlib.util
import json
import sys
import zlib
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from opsmith.cache import cache_folder

# What such a package is called in its copy on disk.
FOLDER_NAME = "loaded"
_PREFIX = "opsmith_loaded_"


class Package(ModuleType):
    """Pickles as its source code, where any other module would pickle as its name."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _install, (self.__name__, _importer.bundles[self.__name__])


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    def __init__(self) -> None:
        self.bundles: dict[str, bytes] = {}
        self.paths: dict[str, str] = {}  # By module.
        self.sources: dict[str, bytes] = {}  # By path.

    def find_spec(self, fullname: str, *_: Any, **__: Any) -> ModuleSpec | None:
        return importlib.util.spec_from_loader(fullname, self) if fullname in self.paths else None

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return None if spec.parent != spec.name else Package(spec.name)

    def get_filename(self, fullname: str) -> str:
        return self.paths[fullname]

    def get_data(self, path: str) -> bytes:
        return self.sources[path]


_importer = _Importer()


def folder_of(name: str) -> Path:
    """Where tracebacks say that the package is. Nothing is ever imported from there."""
    return cache_folder() / "packages" / name.removeprefix(_PREFIX)


def import_package(sources: Mapping[str, str]) -> ModuleType:
    """From each module's text, by its file's name. Other sources make another package."""
    text = json.dumps(sources, sort_keys=True).encode()
    return _install(_PREFIX + hashlib.sha256(text).hexdigest()[:16], zlib.compress(text))


def _install(name: str, bundle: bytes) -> ModuleType:
    if name not in _importer.bundles:
        for file, source in json.loads(zlib.decompress(bundle)).items():
            path = folder_of(name) / FOLDER_NAME / file
            _importer.sources[str(path)] = source.encode()
            _importer.paths[f"{name}.{path.stem}".removesuffix(".__init__")] = str(path)
        if _importer not in sys.meta_path:
            sys.meta_path.insert(0, _importer)
        _importer.bundles[name] = bundle
    return importlib.import_module(name)


def carrier_of(module: str) -> Package | None:
    """What a pickle must hold for `module` to be importable wherever it is unpickled."""
    package = sys.modules.get(module.partition(".")[0])
    return package if isinstance(package, Package) else None
