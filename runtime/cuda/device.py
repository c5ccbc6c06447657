"""A GPU, through CUDA's driver. Like CuPy, Numba and PyTorch, this uses its primary context."""

import ctypes
from array import array
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, Protocol, TypeVar

from opsmith.cuda import compiler, toolkit
from opsmith.cuda.stage import Launch
from opsmith.cuda.teams import Limits

Result = TypeVar("Result")
# Takes a stream's handle, the slots' contents, and the arrays that those point into.
Start = Callable[[int, Sequence[int], Sequence[Any]], None]

_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 0  # The driver's CU_LAUNCH_PARAM_* markers.


class Device(Hashable, Protocol):
    name: str
    limits: Limits

    def within(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Calls `function` with this device current."""

    def starter(self, launch: Launch) -> Start: ...

    def download(self, address: int, size: int, stream: int) -> bytes:
        """Waits for the stream."""


class CudaError(RuntimeError):
    pass


def _checked(outcome: tuple[Any, ...]) -> Any:
    if outcome[0]:
        raise CudaError(f"the CUDA driver reported {outcome[0].name}")
    return outcome[-1]


@cache
def driver() -> Any:
    bindings = toolkit.require("cuda.bindings.driver")
    try:
        _checked(bindings.cuInit(0))
    except Exception as error:  # Its class varies with the bindings' version.
        raise CudaError(f"ops on CUDA arrays need an NVIDIA GPU and driver: {error}") from error
    return bindings


class Gpu:
    def __init__(self, number: int) -> None:
        self.name, self._driver = f"cuda:{number}", driver()
        self._device = _checked(self._driver.cuDeviceGet(number))
        self._context = _checked(self._driver.cuDevicePrimaryCtxRetain(self._device))
        self._context_handle = int(self._context)
        self.capability = (
            self._attribute("COMPUTE_CAPABILITY_MAJOR"),
            self._attribute("COMPUTE_CAPABILITY_MINOR"),
        )
        resident = self._attribute("MAX_THREADS_PER_MULTIPROCESSOR") // Limits.block
        self.limits = Limits(self._attribute("MULTIPROCESSOR_COUNT"), resident=resident)
        self._functions: dict[Any, Any] = {}

    def _attribute(self, name: str) -> int:
        attribute = getattr(self._driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_checked(self._driver.cuDeviceGetAttribute(attribute, self._device)))

    def within(self, function: Callable[..., Result], *arguments: Any) -> Result:
        if int(self._driver.cuCtxGetCurrent()[1]) == self._context_handle:
            return function(*arguments)
        _checked(self._driver.cuCtxPushCurrent(self._context))
        try:
            return function(*arguments)
        finally:
            self._driver.cuCtxPopCurrent()

    def _function(self, launch: Launch) -> Any:
        key = launch.passes, launch.target
        if key not in self._functions:
            code = compiler.machine_code(*key, self.capability)
            module = _checked(self._driver.cuModuleLoadData(code))
            found = self._driver.cuModuleGetFunction(module, compiler.SYMBOL.encode())
            self._functions[key] = _checked(found)
        return self._functions[key]

    def starter(self, launch: Launch) -> Start:
        shape = self._function(launch), *launch.grid, 1, launch.target.block, 1, 1, 0
        count, start = len(launch.words), self._driver.cuLaunchKernel
        # The parameters, their size in bytes, and the list that points the driver at both.
        record = array("q", [value for value, _ in launch.words])
        record.extend([8 * count, _BUFFER_POINTER, 0, _BUFFER_SIZE, 0, _END])
        moved = [(n, slot) for n, (_, slot) in enumerate(launch.words) if slot is not None]

        def run(stream: int, slots: Sequence[int], arrays: Sequence[Any]) -> None:
            words = record[:]
            for place, slot in moved:
                words[place] += slots[slot]
            words[-4] = address = words.buffer_info()[0]
            words[-2] = address + 8 * count
            _checked(start(*shape, stream, 0, address + 8 * count + 8))

        return run

    def download(self, address: int, size: int, stream: int) -> bytes:
        host = ctypes.create_string_buffer(size)
        _checked(self._driver.cuMemcpyDtoHAsync(ctypes.addressof(host), address, size, stream))
        _checked(self._driver.cuStreamSynchronize(stream))
        return host.raw


@cache
def gpu(number: int) -> Gpu:
    return Gpu(number)


def gpu_holding(address: int) -> Gpu:
    attribute = driver().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return gpu(int(_checked(driver().cuPointerGetAttribute(attribute, address))))


def current_gpu() -> Gpu:
    failed, device = driver().cuCtxGetDevice()
    return gpu(0 if failed else int(device))


def gpu_is_present() -> bool:
    try:
        return bool(_checked(driver().cuDeviceGetCount()))
    except (ImportError, CudaError):
        return False
