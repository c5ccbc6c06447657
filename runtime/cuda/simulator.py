"""Runs CUDA kernels on the host, for the device arrays of Numba's simulator.

The kernels are the ones that a GPU gets, compiled for the CPU around the calls in `machine`.
Every access to global memory must be aligned and lie in one of the launch's arrays. The device
is tiny, so that small arrays take the paths that large ones take on a GPU.
"""

import ctypes
import itertools
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from numpy.lib.array_utils import byte_bounds

from opsmith.cpu import jit
from opsmith.cuda import compiler
from opsmith.cuda.device import CudaError, Result, Start
from opsmith.cuda.machine import SHARED_BYTES_A_THREAD
from opsmith.cuda.stage import Launch
from opsmith.cuda.target import CudaTarget
from opsmith.cuda.teams import Limits
from opsmith.program import Pass

TINY = Limits(processors=2, warp=4, block=8, resident=2)
_running = threading.local()


class _Block:
    """Only one thread runs at a time: the first that is not waiting, for as long as it can.

    That lets threads drift as far apart as a GPU would allow, and repeats exactly.
    """

    def __init__(self, target: CudaTarget, registers: Sequence[int], spans: Sequence[Any]) -> None:
        self.target, self.registers, self.spans = target, registers, spans
        self.shared = (ctypes.c_int8 * (target.block * SHARED_BYTES_A_THREAD))()
        self.sink = (ctypes.c_int64 * 8)()
        self.faults: list[str] = []
        self.offered = [0] * target.block
        self.gathered = [self.offered] * target.block
        self.waits: list[range | None] = [None] * target.block  # For which threads.
        self.live = list(range(target.block))
        self.turns = [threading.Semaphore(0) for _ in self.live]

    def run(self, kernel: Callable[[], Any]) -> None:
        def thread(number: int) -> None:
            _running.block, _running.number = self, number
            self.turns[number].acquire()
            kernel()
            self.live.remove(number)
            self._hand_on()

        self.turns[0].release()
        if self.target.team == 1:  # Then no thread waits for another.
            for number in range(self.target.block):
                thread(number)
            return
        threads = [threading.Thread(target=thread, args=(n,), daemon=True) for n in self.live]
        for each in threads:
            each.start()
        for each in threads:
            each.join()

    def _hand_on(self) -> None:
        ready = [number for number in self.live if self.waits[number] is None]
        if self.live and not ready:
            self.faults.append("some threads never reached a barrier or shuffle")
            self.waits, ready = [None] * self.target.block, self.live
        if ready:
            self.turns[ready[0]].release()

    def meet(self, number: int, size: int) -> None:
        group = self.waits[number] = range(number - number % size, number - number % size + size)
        if all(self.waits[other] == group for other in group):
            offered = list(self.offered)
            for other in group:
                self.waits[other], self.gathered[other] = None, offered
        self._hand_on()
        self.turns[number].acquire()


def _register(block: _Block, number: int, which: int) -> int:
    return (number, *block.registers)[which]


def _checked(block: _Block, number: int, address: int, size: int) -> int:
    inside = any(low <= address <= high - size for low, high in block.spans)
    if inside and not address % size:
        return address
    problem = "misaligned" if inside else "out of bounds"
    block.faults.append(f"thread {number}'s access of {size} bytes is {problem}")
    return ctypes.addressof(block.sink) // 16 * 16 + 16


def _shared(block: _Block, number: int, offset: int) -> int:
    if not 0 <= offset < len(block.shared):
        block.faults.append(f"thread {number}'s access to shared memory is out of bounds")
    return ctypes.addressof(block.shared) + offset % len(block.shared)


def _sync_block(block: _Block, number: int) -> None:
    block.meet(number, block.target.block)


def _sync_warp(block: _Block, number: int) -> None:
    block.meet(number, block.target.warp)


def _shuffle(block: _Block, number: int, bits: int, source: int) -> int:
    warp, block.offered[number] = block.target.warp, bits
    block.meet(number, warp)
    return block.gathered[number][number - number % warp + source % warp]


@cache
def _imports() -> dict[str, int]:
    def address(function: Callable[..., int | None]) -> int:
        words = [ctypes.c_int64] * (function.__code__.co_argcount - 2)
        callback = ctypes.CFUNCTYPE(ctypes.c_int64, *words)(
            lambda *arguments: function(_running.block, _running.number, *arguments) or 0
        )
        return ctypes.cast(jit.immortal(callback), ctypes.c_void_p).value or 0

    functions = _register, _checked, _shared, _sync_block, _sync_warp, _shuffle
    return {f"opsmith_simulated{function.__name__}": address(function) for function in functions}


@cache
def _compiled(passes: tuple[Pass, ...], target: CudaTarget) -> Callable[[int], int]:
    kernel = {"kernel": compiler.kernel_of(passes)}
    loaded = jit.load(kernel, replace(target, simulated=True), compiler.recipe(passes), _imports())
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(loaded["kernel"])


class Simulator:
    """See `opsmith.cuda.device.Device`."""

    name = "the CUDA simulator"

    def __init__(self, limits: Limits = TINY) -> None:
        self.limits = limits

    def within(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return function(*arguments)

    def starter(self, launch: Launch) -> Start:
        kernel, (blocks, parts) = _compiled(launch.passes, launch.target), launch.grid

        def run(stream: int, slots: Sequence[int], arrays: Sequence[Any]) -> None:
            values = [value + (0 if slot is None else slots[slot]) for value, slot in launch.words]
            words = (ctypes.c_int64 * len(values))(*values)
            spans = [byte_bounds(array._ary) for array in arrays if array.size]
            for x, y in itertools.product(range(blocks), range(parts)):
                block = _Block(launch.target, (x, blocks, y), spans)
                block.run(lambda: kernel(ctypes.addressof(words)))
                if block.faults:
                    raise CudaError(f"in simulated block ({x}, {y}), {block.faults[0]}")

        return run

    def download(self, address: int, size: int, stream: int) -> bytes:
        return ctypes.string_at(address, size)
