"""Calls leak nothing, and recycled buffers are bounded and never shared."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest
from robustness.processes import run

import opsmith
from opsmith import ops
from opsmith.cpu import allocation, jit, memo

LARGE = allocation.RECYCLED_FROM


def blocks_in_use():
    gc.collect()
    return sys.getallocatedblocks()


def refused(x):
    with pytest.raises(ValueError, match="shapes"):
        ops.add(x, x[1:])


@pytest.mark.parametrize(
    ("call", "count"),
    [
        (lambda x: ops.negative(x), 1_000_000),
        (lambda x: ops.negative(x, out=x), 20_000),
        (lambda x: ops.add(x, 1.5), 20_000),
        (lambda x: ops.sum(x, axis=(0,)), 20_000),
        (lambda x: ops.square.vjp(x)[1](x), 20_000),
        (lambda x: ops.square.jvp((x,), (x,)), 20_000),
        (opsmith.grad(lambda x: ops.sum(ops.square(x))), 2000),
        (refused, 2000),
    ],
)
def test_repeated_calls_leak_nothing(call, count):
    x = np.ones(5)
    for _ in range(100):
        call(x)
    before, references = blocks_in_use(), sys.getrefcount(x)
    for _ in range(count):
        call(x)
    assert blocks_in_use() - before < 200
    assert sys.getrefcount(x) == references


@pytest.mark.parametrize(
    "call",
    [
        lambda n: ops.square.vjp(np.ones(2 + n))[1](np.ones(2 + n)),
        lambda n: ops.step(np.ones(3), alpha=n / 7),
        lambda n: ops.unsorted_segment_sum(np.ones(3), [0, 1, 1], 2 + n),
    ],
)
def test_ever_new_shapes_and_attrs_leak_nothing(call, monkeypatch):
    monkeypatch.setattr(memo, "MAX_ENTRIES", 1)
    for number in range(300):  # Enough to fill the cache of plans' constants.
        call(number)
    before, kernels = blocks_in_use(), len(jit._loaded)
    for number in range(300, 800):
        call(number)
    assert blocks_in_use() - before < 200
    assert len(jit._loaded) == kernels


@pytest.mark.parametrize(
    "hold",
    [
        lambda y: y,
        lambda y: y[::2][1:].view(np.int64),
        lambda y: np.broadcast_to(y, (2, y.size)),
        lambda y: np.lib.stride_tricks.sliding_window_view(y, 2),
        memoryview,
        np.from_dlpack,
        np.ctypeslib.as_ctypes,
    ],
)
def test_a_buffer_is_recycled_only_once_nothing_sees_it(hold):
    opsmith.release_memory()
    x = np.ones(LARGE)
    held = hold(result := ops.negative(x))
    address = result.ctypes.data
    del result
    assert ops.negative(x).ctypes.data != address
    del held
    gc.collect()
    results = ops.negative(x), ops.negative(x)
    assert address in [result.ctypes.data for result in results]


def test_what_a_pullback_keeps_is_not_recycled():
    x = np.arange(float(LARGE))
    pullback = ops.square.vjp(x)[1]
    others = [ops.negative(x) for _ in range(4)]
    np.testing.assert_array_equal(pullback(others[0])[0], -2 * x * x)


def test_the_pool_is_bounded_and_can_be_released(monkeypatch):
    monkeypatch.setattr(allocation, "MAX_BYTES", 40 * LARGE)
    x = np.ones(2 * LARGE)
    ops.negative(x)
    opsmith.release_memory()
    tracemalloc.start()
    try:
        results = [ops.negative(x[:size]) for size in range(LARGE, 2 * LARGE, LARGE // 20)]
        del results
        kept = tracemalloc.get_traced_memory()[0]
        opsmith.release_memory()
        left = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 8 * LARGE < kept - left <= allocation.MAX_BYTES
    assert left < 4 * LARGE


@pytest.mark.skipif(sys.platform != "linux", reason="lays out the address space as Linux fills it")
def test_kernels_load_when_the_free_pages_are_gigabytes_apart():
    """As they are between large arrays."""
    run("""
    import mmap
    from ctypes import CDLL, c_int, c_size_t, c_void_p
    ops.negative(np.ones(3)), ops.exp
    system = CDLL(None)
    system.mmap.restype = c_void_p
    system.mmap.argtypes = [c_void_p, c_size_t, c_int, c_int, c_int, c_size_t]
    system.munmap.argtypes = [c_void_p, c_size_t]
    reserve = lambda size: system.mmap(None, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, 0)
    start = reserve(64 << 32)
    while reserve(mmap.PAGESIZE) > start:
        pass
    for number in range(64):
        system.munmap(start + (number << 32), mmap.PAGESIZE)
    assert ops.exp(np.zeros(3)).tolist() == [1, 1, 1]
    """)
