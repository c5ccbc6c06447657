"""Devices that need no GPU: the simulator, and one that only compiles and assembles."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from cuda.pathfinder import find_nvidia_binary_utility
from gpu_report.agreement import MODES, usual_dtype
from numba.cuda.simulator.cudadrv.devicearray import FakeCUDAArray

from opsmith import ops
from opsmith.cuda import compiler
from opsmith.cuda.kinds import SimulatedArrays
from opsmith.cuda.simulator import Simulator
from opsmith.cuda.target import CudaTarget
from opsmith.cuda.teams import Limits
from opsmith.testing import Device
from opsmith.testing.coverage import EXHAUSTIVE

H100 = Limits(processors=132)
DTYPES = {
    "bool": ["bool"],
    "int": ["uint8", "int32", "int64"],
    "float": ["float16", "bfloat16", "float32", "float64"],
    "complex": ["complex64", "complex128"],
}
# Between them, these read, write, convert, reduce, scan, gather and scatter.
IN_EVERY_DTYPE = {
    *("divide", "floor_divide", "less", "tanh", "sum", "max", "cumsum", "gather"),
    *("unsorted_segment_sum", "unsorted_segment_prod", "unsorted_segment_min"),
}


def fetch(array):
    assert isinstance(array, FakeCUDAArray), f"a {type(array).__name__} is not on the device"
    return array._ary


SIMULATED = Device(send=FakeCUDAArray, fetch=fetch)


def arrays_on(device):
    """A class of array for a simulator of one's own."""

    class Array(FakeCUDAArray):
        def __getitem__(self, key):
            return Array(self._ary[key])

    Array.array_kind = SimulatedArrays(Array, device)
    return Device(send=Array, fetch=fetch)


class Recorder(Simulator):
    """Keeps each launch that is planned. Unless it `runs` them, results mean nothing."""

    def __init__(self, *limits, runs=True):
        super().__init__(*limits)
        self.launches, self.runs, self.arrays = [], runs, arrays_on(self)

    def starter(self, launch):
        self.launches.append(launch)
        return super().starter(launch) if self.runs else lambda *_: None

    def download(self, address, size, stream):
        return super().download(address, size, stream) if self.runs else bytes(size)


def aligned(array, offset=0):
    """A copy that starts `offset` elements after a multiple of 16 bytes."""
    memory = np.empty(array.nbytes + 16 + offset * array.itemsize, np.uint8)
    start = -memory.ctypes.data % 16 + offset * array.itemsize
    copy = np.ndarray(array.shape, array.dtype, memory, start)
    copy[...] = array
    return copy


@dataclass(frozen=True)
class Assembled:
    target: CudaTarget
    ptx: str
    local_bytes: int  # Of stack and of spills.

    @property
    def float64_instructions(self):
        return set(re.findall(r"^\s*(?:@\S+\s+)?([a-z]\w*)(?:\.\w+)*\.f64\b", self.ptx, re.M))


@cache
def assembled(passes, target):
    ptx = compiler.to_ptx(passes, target, (9, 0))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [find_nvidia_binary_utility("ptxas"), "-arch=sm_90", "-v", "kernel.ptx"]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    sizes = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", run.stderr)
    assert len(sizes) >= 3, run.stderr
    return Assembled(target, ptx, sum(map(int, sizes)))


def kernels_for(call):
    """Every kernel that `call(device)` would launch on an H100."""
    recorder = Recorder(H100, runs=False)
    call(recorder.arrays)
    return [assembled(launch.passes, launch.target) for launch in recorder.launches]


def op_dtype_modes():
    """Each op in full in its usual dtype. A sweep adds the rest; else a sample of ops has them."""
    chosen = []
    for name in ops.__all__:
        op = getattr(ops, name)
        for dtype in (d for family in op.signature.families for d in DTYPES[family]):
            if dtype == usual_dtype(op) or EXHAUSTIVE:
                chosen.append(pytest.param(name, dtype, MODES, id=f"{name}-{dtype}"))
            elif name in IN_EVERY_DTYPE:
                chosen.append(pytest.param(name, dtype, ["vjp"], id=f"{name}-{dtype}"))
    return chosen
