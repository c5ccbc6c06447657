"""The op under test, on one device, taking and giving flat lists of NumPy arrays."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from opsmith.signature import Signature
from opsmith.testing.differences import Mapped


@dataclass(frozen=True)
class Device:
    send: Callable[[Any], Any]
    fetch: Callable[[Any], Any]


@cache
def devices() -> dict[str, Device]:
    """Every generated test runs once on each: the CPU, and a GPU if CuPy has one to use."""
    found = {"cpu": Device(send=np.asarray, fetch=np.asarray)}
    if importlib.util.find_spec("cupy"):
        from opsmith.cuda.device import gpu_is_present

        if gpu_is_present():
            cupy = importlib.import_module("cupy")
            found["cuda"] = Device(send=cupy.asarray, fetch=cupy.ndarray.get)
    return found


@dataclass(frozen=True)
class Subject:
    op: Any
    device: Device

    @property
    def signature(self) -> Signature:
        signature: Signature = self.op.signature
        return signature

    def send(self, arrays: Sequence[Any]) -> list[Any]:
        return [None if array is None else self.device.send(array) for array in arrays]

    def fetch(self, arrays: Sequence[Any]) -> list[Any]:
        return [None if array is None else self.device.fetch(array) for array in arrays]

    def _outputs(self, result: Any) -> list[Any]:
        return [result] if self.signature.returns_one else list(result)

    def call(self, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> list[Any]:
        return self.fetch(self._outputs(self.op(*self.signature.group(self.send(inputs)), **attrs)))

    def vjp_on_device(
        self, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> tuple[list[Any], Mapped]:
        result, pullback = self.op.vjp(*self.signature.group(inputs), **attrs)
        return self._outputs(result), lambda cotangents: self.signature.flatten(
            pullback(self.op.pack(cotangents))
        )

    def vjp(self, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> tuple[list[Any], Mapped]:
        outputs, pullback = self.vjp_on_device(self.send(inputs), attrs)
        return self.fetch(outputs), lambda cotangents: self.fetch(pullback(self.send(cotangents)))

    def jvp(
        self, inputs: Sequence[Any], tangents: Sequence[Any], attrs: Mapping[str, Any]
    ) -> tuple[list[Any], list[Any]]:
        primals, tangents = (self.signature.group(self.send(v)) for v in (inputs, tangents))
        outputs, pushed = self.op.jvp(primals, tangents, **attrs)
        return self.fetch(self._outputs(outputs)), self.fetch(self._outputs(pushed))


def load(test_file: str, package: str, op: str, device: str) -> Subject:
    """From the package beside the test's folder, whatever else is installed under its name."""
    folder = Path(test_file).resolve().parents[1] / package
    return Subject(getattr(_import(folder / "__init__.py"), op), devices()[device])


def _import(path: Path) -> ModuleType:
    standard = importlib.util.find_spec("opsmith.ops")
    if standard and standard.origin and Path(standard.origin).resolve() == path:
        return importlib.import_module("opsmith.ops")
    name = f"{path.parent.name}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules[name] = module
    return sys.modules[name]
