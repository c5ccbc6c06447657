"""Starts the driver's worker threads, and bounds how many take part."""

import ctypes
import os
import sys
import threading
from numbers import Integral

import numpy as np

from opsmith.cpu import driver, entry, jit
from opsmith.environment import count_from


def _available() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, count_from("NUMBA_NUM_THREADS", cores or 1))


# Work is cut into chunks for this many threads, whatever `set_num_threads` says, so that
# results do not depend on it.
MAX_THREADS = _available()

_pool = jit.immortal(np.zeros(driver.WORKERS + MAX_THREADS * driver.WORKER_SIZE, np.int64))
POOL_ADDRESS: int = _pool.ctypes.data
_wanted = MAX_THREADS
_started = 1
_lock = threading.Lock()

_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_take_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_start_thread = ctypes.PYFUNCTYPE(ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyThread_start_new_thread", ctypes.pythonapi)
)
if sys.platform == "win32":
    _give_way = ctypes.windll.kernel32.SwitchToThread
else:
    _give_way = ctypes.CDLL(None).sched_yield


def get_num_threads() -> int:
    """How many threads CPU kernels may use."""
    return _wanted


def set_num_threads(count: int) -> None:
    """Lets CPU kernels use `count` threads, or as many as there are cores if that is fewer."""
    global _wanted
    if not isinstance(count, Integral):
        raise TypeError(f"the number of threads must be an integer, not {count!r}")
    if count < 1:
        raise ValueError(f"the number of threads must be at least 1, not {count}")
    _wanted = min(int(count), MAX_THREADS)
    if _pool[driver.THREADS]:
        start_workers()


def start_workers() -> None:
    """The workers are native threads, unknown to Python, and sleep when there is no work."""
    global _started
    work = entry.addresses()["opsmith_work"]
    with _lock:
        _pool[driver.YIELD] = ctypes.cast(_give_way, ctypes.c_void_p).value
        wanted = _wanted
        while _started < wanted:
            # Counted first: after a Ctrl-C a worker may be missing, which is harmless, but no
            # two may share a number, and with it their scratch.
            number, _started = _started, _started + 1
            worker = _pool[driver.WORKERS + number * driver.WORKER_SIZE :]
            lock = _allocate_lock()
            _take_lock(lock, 1)
            worker[[driver.OWN_POOL, driver.NUMBER, driver.LOCK]] = POOL_ADDRESS, number, lock
            _start_thread(work, worker.ctypes.data)
        _pool[driver.THREADS] = wanted


def find_openmp(library: str) -> bool:
    """Lets plans borrow the OpenMP team of a loaded library. False if it has none to lend."""
    symbols = ctypes.CDLL(library)
    if not hasattr(symbols, "GOMP_parallel"):  # LLVM's and Intel's runtimes have it too.
        return False
    functions = symbols.omp_get_max_threads, symbols.omp_get_thread_num, symbols.GOMP_parallel
    _pool[[driver.TEAM_SIZE, driver.TEAM_NUMBER, driver.START_TEAM, driver.JOIN_TEAM]] = [
        *(ctypes.cast(function, ctypes.c_void_p).value for function in functions),
        entry.addresses()["opsmith_join_team"],
    ]
    return True


def _forget_workers() -> None:
    """A forked child has no workers; plans that it inherits run alone until it makes a new one."""
    global _started, _lock
    # Starting the parent's OpenMP team would hang, but its size still says whether to run alone.
    team_size = _pool[driver.TEAM_SIZE]
    _pool[:] = 0
    _pool[driver.TEAM_SIZE] = team_size
    _started, _lock = 1, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
