"""The costs around the kernels, and the machine's limit."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import scipy.fft
from engine import seconds_per_call

import opsmith
from opsmith import ops

_TIMED = "from time import time; import numpy as np; start = time(); {}; print(time() - start)"
_FIRST_CALL = "from opsmith import ops; ops.tanh(np.ones(9))"
_NEW_OP = "import opsmith; opsmith.load('new.yaml').bump(np.ones(9))"


def copy_bandwidth() -> float:
    """Bytes read and written a second, between arrays that exist already, on all threads."""
    threads = opsmith.get_num_threads()
    source = np.ones((threads, 10_000_000 // threads), np.float32)
    destination = np.ones_like(source)
    with ThreadPoolExecutor(threads) as pool:
        seconds = seconds_per_call(lambda: list(pool.map(np.copyto, destination, source)), 0.5)
    return 2 * source.nbytes / seconds


def _in_new_process(code: str, folder: str) -> float:
    environment = os.environ | {"OPSMITH_CACHE_DIR": folder}
    command = [sys.executable, "-c", _TIMED.format(code)]
    return float(subprocess.check_output(command, env=environment, cwd=folder))


def _ratio(ours: Callable[[], object], theirs: Callable[[], object]) -> float:
    """They take turns, so that a slow spell falls on both."""
    turns = (seconds_per_call(ours, 0.03) / seconds_per_call(theirs, 0.03) for _ in range(7))
    return statistics.median(turns)


def measure() -> dict[str, float]:
    random = np.random.default_rng(0)
    small, signals = random.random(16, np.float32), random.random((512, 4000), np.float32)
    matrices, threads = random.random((8, 300, 300)), opsmith.get_num_threads()
    long, lengths = np.ones(1500), itertools.cycle(range(2, 1500))
    figures = {
        "copy bandwidth, GB/s": copy_bandwidth() / 1e9,
        "16-element `exp`, over NumPy's time": _ratio(
            lambda: ops.exp(small), lambda: np.exp(small)
        ),
        "16-element `add`, over NumPy's time": _ratio(
            lambda: ops.add(small, small), lambda: np.add(small, small)
        ),
        "first `add` at a new shape, microseconds": 1e6
        * seconds_per_call(lambda: ops.add(long[: next(lengths)], 1.0), 0.3),
        "`rfft` of 512 x 4000, over SciPy's time": _ratio(
            lambda: ops.rfft(signals), lambda: scipy.fft.rfft(signals, workers=threads)
        ),
        "`eigh` of 8 x 300 x 300, over NumPy's time": _ratio(
            lambda: ops.eigh(matrices), lambda: np.linalg.eigh(matrices)
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "new.yaml").write_text("bump: {inputs: [x], forward: x * exp(-x * x)}")
        for label, code in (
            ("`import numba`, s", "import numba"),
            ("`from opsmith import ops`, s", "from opsmith import ops"),
            ("import and first call, empty cache, s", _FIRST_CALL),
            ("import and first call, warm cache, s", _FIRST_CALL),
            ("from a new YAML op to its first result, s", _NEW_OP),
        ):
            figures[label] = _in_new_process(code, folder)
    return figures
