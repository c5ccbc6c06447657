"""The code for CuPy and a real GPU, run under stand-ins for CuPy and the driver."""

import sys

import cuda_stand_ins
import numpy as np
import pytest
from gpu_report.agreement import assert_agrees, assert_same

from opsmith import ops
from opsmith.cuda import device, toolkit
from opsmith.testing import Device

X = np.arange(24, dtype="float32").reshape(6, 4) / 7


@pytest.fixture(scope="module")
def installed():
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield cuda_stand_ins.install(monkeypatch)


@pytest.fixture
def driver(installed):
    installed.driver.launches.clear()
    installed.driver.waits.clear()
    return installed.driver


@pytest.fixture
def cupy(installed):
    return installed.cupy


def test_cupy_arrays_give_cupy_arrays(cupy):
    on_gpu = Device(cupy.asarray, cupy.ndarray.get)
    assert_agrees(ops.divide, on_gpu, [X, X[0] + 1], {})
    assert_agrees(ops.rfft, on_gpu, [X], {})


def test_results_follow_the_inputs_memory_order(cupy):
    result = ops.negative(cupy.asarray(X).T)
    assert result.strides == X.T.strides
    assert_same(result.get(), -X.T)


def test_kernels_run_on_the_current_stream_and_nothing_waits(cupy, driver):
    x = cupy.asarray(X)
    ops.negative(x)
    with cupy.cuda.Stream():
        ops.negative(x)
    assert (driver.launches, driver.waits) == ([(0, 0), (0, 77)], [])


def test_only_checking_indices_waits(cupy, driver):
    x, indices = cupy.asarray(X), cupy.asarray([5, 0])
    with cupy.cuda.Stream():
        ops.gather(x, indices, check=False)
        assert not driver.waits
        assert_same(ops.gather(x, indices).get(), X[[5, 0]])
    assert driver.waits == [(0, 77)]


def test_kernels_run_on_the_arrays_device_whichever_is_current(cupy, driver):
    with cupy.cuda.Device(1):
        x = cupy.asarray(X)
    assert ops.negative(x).data.device_id == 1
    assert (driver.launches, driver.contexts) == ([(1, 0)], [0])
    with pytest.raises(ValueError, match=r"add: .* one device, but are on cuda:1 and cuda:0"):
        ops.add(x, cupy.asarray(X))


def test_a_failed_launch_raises(cupy, driver, monkeypatch):
    failure = cuda_stand_ins.real_driver.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS
    monkeypatch.setattr(driver, "status", failure)
    with pytest.raises(device.CudaError, match="CUDA_ERROR_ILLEGAL_ADDRESS"):
        ops.negative(cupy.asarray(X))
    assert driver.contexts == [0]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.raises(ImportError, match=r"pip install 'opsmith\[cuda\]'"):
        toolkit.numba_cuda.__wrapped__()
