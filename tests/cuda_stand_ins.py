"""Stand-ins for CUDA's driver and for CuPy, under which the code for a real GPU can run.

The driver decodes each launch's parameters as the real one documents them, and runs the kernel
in the simulator. CuPy's arrays keep their data in NumPy's.
"""

import contextlib
import ctypes
import sys
import weakref
from dataclasses import replace
from functools import cache
from types import ModuleType, SimpleNamespace

import numpy as np
from cuda.bindings import driver as real_driver
from cuda_devices import aligned

from opsmith.cuda import choice, compiler, device, kinds
from opsmith.cuda.simulator import Simulator
from opsmith.cuda.stage import Launch

SUCCESS = real_driver.CUresult.CUDA_SUCCESS
FIRST_CONTEXT = 100


def _words(address, count):
    return list((ctypes.c_int64 * count).from_address(address))


class Driver:
    CUdevice_attribute = real_driver.CUdevice_attribute

    def __init__(self):
        self.contexts, self.kernels, self.memory = [0], [], weakref.WeakValueDictionary()
        self.launches, self.waits = [], []  # The device and stream of each.
        self.status = SUCCESS

    @property
    def current(self):
        return max(self.contexts[-1] - FIRST_CONTEXT, 0)

    def machine_code(self, passes, target, capability):
        self.kernels.append((passes, target))
        return len(self.kernels) - 1

    def cuDeviceGet(self, number):
        return SUCCESS, number

    def cuDevicePrimaryCtxRetain(self, number):
        return SUCCESS, FIRST_CONTEXT + number

    def cuDeviceGetAttribute(self, attribute, number):
        values = {"MAJOR": 9, "MINOR": 0, "MULTIPROCESSOR": 2048, "COUNT": 2}
        return SUCCESS, values[attribute.name.rpartition("_")[2]]

    def cuCtxGetCurrent(self):
        return SUCCESS, self.contexts[-1]

    def cuCtxGetDevice(self):
        return SUCCESS, self.current

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)
        return (SUCCESS,)

    def cuCtxPopCurrent(self):
        return SUCCESS, self.contexts.pop()

    def cuModuleLoadData(self, code):
        return SUCCESS, (self.contexts[-1], code)

    def cuModuleGetFunction(self, module, name):
        return SUCCESS, module

    def cuLaunchKernel(self, function, x, y, z, bx, by, bz, shared, stream, parameters, extra):
        (context, code), (pointer_marker, pointer, size_marker, size, end) = (
            function,
            _words(extra, 5),
        )
        passes, target = self.kernels[code]
        assert context == self.contexts[-1] >= FIRST_CONTEXT
        assert (z, bx, by, bz, shared, parameters) == (1, target.block, 1, 1, 0, 0)
        assert pointer_marker == real_driver.CU_LAUNCH_PARAM_BUFFER_POINTER
        assert size_marker == real_driver.CU_LAUNCH_PARAM_BUFFER_SIZE
        assert end == real_driver.CU_LAUNCH_PARAM_END
        assert _words(size, 1) == [8 * len(target.words)]
        words = tuple((word, None) for word in _words(pointer, len(target.words)))
        self.launches.append((self.current, stream))
        start = Simulator().starter(Launch(passes, target, (x, y), words))
        start(stream, [], list(self.memory.values()))
        return (self.status,)

    def cuMemcpyDtoHAsync(self, host, address, size, stream):
        ctypes.memmove(host, address, size)
        return (SUCCESS,)

    def cuStreamSynchronize(self, stream):
        self.waits.append((self.current, stream))
        return (SUCCESS,)


def make_cupy(driver):
    cupy, streams = ModuleType("cupy"), [SimpleNamespace(ptr=0)]

    class ndarray:
        __module__ = "cupy"

        def __init__(self, shape, dtype, memory=None, strides=None):
            if memory is None:
                self._hold(aligned(np.empty(shape, dtype)))
            else:
                self._hold(np.ndarray(shape, dtype, memory, 0, strides))

        def _hold(self, data):
            self._ary, driver.memory[id(self)] = data, self
            self.data = SimpleNamespace(ptr=data.ctypes.data, device_id=driver.current)

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            return on_device(getattr(self._ary, name))

        def __getitem__(self, key):
            return on_device(self._ary[key])

        def __setitem__(self, key, value):
            self._ary[key] = on_host(value)

        def __array__(self, *_, **__):
            raise TypeError("a CuPy array does not become a NumPy array implicitly")

        def get(self):
            return self._ary.copy()

    def on_host(value):
        if isinstance(value, list | tuple):
            return type(value)(map(on_host, value))
        return value._ary if isinstance(value, ndarray) else value

    def on_device(value):
        if isinstance(value, np.ndarray | np.generic):
            array = object.__new__(ndarray)
            array._hold(np.asarray(value))
            return array
        if isinstance(value, tuple):
            return tuple(map(on_device, value))
        if isinstance(value, ModuleType):
            return SimpleNamespace(**{n: on_device(getattr(value, n)) for n in value.__all__})
        if callable(value) and not isinstance(value, type):
            return lambda *given, **named: on_device(value(*on_host(given), **named))
        return value

    for name in ("radd", "sub", "mul", "truediv", "neg", "eq", "abs"):
        method = f"__{name}__"
        setattr(ndarray, method, on_device(getattr(np.ndarray, method)))

    @contextlib.contextmanager
    def entered(stack, value):
        stack.append(value)
        yield
        stack.pop()

    cupy.__getattr__ = lambda name: on_device(getattr(np, name))
    cupy.ndarray, cupy.on_device = ndarray, on_device
    cupy.asarray = lambda x: x if isinstance(x, ndarray) else on_device(aligned(np.asarray(x)))
    cupy.cuda = SimpleNamespace(
        alloc=lambda size: aligned(np.empty(size, np.uint8)),
        get_current_stream=lambda: streams[-1],
        Stream=lambda non_blocking=False: entered(streams, SimpleNamespace(ptr=77)),
        Device=lambda number: entered(driver.contexts, FIRST_CONTEXT + number),
        runtime=SimpleNamespace(
            deviceSynchronize=lambda: None, getDeviceProperties=lambda _: {"name": b"a stand-in"}
        ),
    )
    return cupy


def install(monkeypatch):
    driver = Driver()
    cupy, gpu = make_cupy(driver), cache(lambda number: _small(device.Gpu(number)))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(choice.CUPY, "cupy", cupy, raising=False)
    monkeypatch.setattr(device, "driver", lambda: driver)
    monkeypatch.setattr(compiler, "machine_code", driver.machine_code)
    for module in (device, kinds):
        monkeypatch.setattr(module, "gpu", gpu)
    return SimpleNamespace(driver=driver, cupy=cupy)


def _small(gpu):
    """Real blocks are slow to simulate."""
    gpu.limits = replace(gpu.limits, warp=4, block=8, resident=2)
    return gpu
