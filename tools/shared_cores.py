"""Measures how two busy processes share the same cores: speed beside each other, and stalls.

Run it on an idle machine: `python tools/shared_cores.py`.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from opsmith import ops

STALL_SECONDS = 1e-3


def call_times(size: int, seconds: float, start: Any) -> list[float]:
    x = np.linspace(-3, 3, size, dtype=np.float32)
    ops.tanh(x)
    start.wait()
    moments = [time.perf_counter()]
    while moments[-1] - moments[0] < seconds:
        ops.tanh(x)
        moments.append(time.perf_counter())
    return list(np.diff(moments))


def measure(processes: int, size: int, seconds: float) -> list[list[float]]:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(processes, context) as pool:
        start = manager.Barrier(processes)
        runs = [pool.submit(call_times, size, seconds, start) for _ in range(processes)]
        return [run.result() for run in runs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1 << 16, 1 << 20])
    parser.add_argument("--seconds", type=float, default=3)
    arguments = parser.parse_args()
    print("| float32 `tanh` | process | speed | median, µs | 99.9%, µs | calls 1 ms late |")
    print("| --- | --- | --- | --- | --- | --- |")
    for size in arguments.sizes:
        runs = [*measure(1, size, arguments.seconds), *measure(2, size, arguments.seconds)]
        for name, times in zip(("alone", "first of two", "second of two"), runs, strict=True):
            median, tail = np.quantile(times, [0.5, 0.999])
            late = np.mean(np.greater(times, median + STALL_SECONDS))
            print(
                f"| {size:,} | {name} | {np.mean(runs[0]) / np.mean(times):.0%} "
                f"| {median * 1e6:.0f} | {tail * 1e6:.0f} | {late:.2%} |"
            )


if __name__ == "__main__":
    main()
