"""Hands the checks and timings to workers, stops them in time, and prints what they found."""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from importlib import metadata
from typing import Any

from bench.cases import CASES
from gpu_report import checks, timing

from opsmith import ops
from opsmith.cuda import toolkit
from opsmith.cuda.device import CudaError, current_gpu

Jobs = Mapping[str, Callable[[], Any]]

CHECKS_SHARE = 0.45  # Of the time allowed.
MAX_WORKERS = 12
# In order of interest, since time may run out.
TIMED = (
    *("exp", "multiply", "swiglu", "divide", "snake", "softmax", "layer_norm", "rms_norm"),
    *("unsorted_segment_sum", "neighbour_sum", "segment_sum", "sum", "cumsum", "gelu", "tanh"),
)
COLUMNS = (
    *("opsmith value", "cupy value", "torch value", "compiled value"),
    *("opsmith gradients", "torch gradients", "compiled gradients"),
)


def outcomes(jobs: Jobs, workers: int, deadline: float) -> Iterator[tuple[str, Any]]:
    """Each job's result, or its exception. A fault on the GPU ruins only its worker's jobs."""
    with multiprocessing.get_context("spawn").Pool(workers) as pool:
        pending = {name: pool.apply_async(job) for name, job in jobs.items()}
        for name, outcome in pending.items():
            try:
                yield name, outcome.get(max(0, deadline - time.monotonic()))
            except multiprocessing.TimeoutError:
                yield name, TimeoutError("not finished in the time allowed")
            except Exception as error:
                yield name, error


def check_jobs(only: Sequence[str]) -> Jobs:
    jobs: dict[str, Any] = {} if only else {check.__name__: check for check in checks.OTHERS}
    names = only or ops.__all__
    for number, case in enumerate(CASES):
        if case.op in names and case.op in ops.__all__:
            jobs[f"large {case.name}"] = partial(checks.large, number)
    return jobs | {name: partial(checks.samples, name) for name in names if name in ops.__all__}


def timing_jobs(only: Sequence[str], size: int) -> Jobs:
    jobs = {"copy": partial(timing.copy_bandwidth, size), "small": partial(timing.small_calls)}
    for op in only or TIMED:
        for number, case in enumerate(CASES):
            # Copying to the device would close a strided array's gaps.
            if case.op == op and "complex" not in case.dtype and case.note != "strided":
                jobs[case.name] = partial(timing.case_times, number, size)
    return jobs


def print_checks(found: Iterator[tuple[str, Any]]) -> int:
    print("\n## Checks against the CPU\n")
    count = failures = 0
    for name, outcome in found:
        count += 1
        if isinstance(outcome, Exception):
            failures += 1
            print(f"- {name}: {_described(outcome)}", flush=True)
    print(f"{count - failures} of {count} passed.")
    return failures


def print_timings(found: Iterator[tuple[str, Any]]) -> int:
    print("\n## Microseconds a call\n")
    print("Gradients include the value. `compiled` is `torch.compile`.\n")
    header = ["case", *COLUMNS, "value's share of copy bandwidth", "gradients: eager / Opsmith"]
    print(_row([*header, "compiled / Opsmith"]) + "\n" + _row(["---"] * (len(header) + 1)))
    notes, bandwidth, failures = [], float("nan"), 0
    for name, outcome in found:
        if isinstance(outcome, Exception):
            failures += not isinstance(outcome, TimeoutError)
            notes.append(f"{name}: {_described(outcome)}")
        elif name == "copy":
            bandwidth = outcome
            notes.append(f"A copy on the device reads and writes {bandwidth / 1e9:.0f} GB/s.")
        elif name == "small":
            notes += [f"`exp` of 16 elements, {who}: {1e6 * t:.1f}" for who, t in outcome.items()]
        else:
            cells = [f"{1e6 * outcome[c]:.0f}" if c in outcome else "" for c in COLUMNS]
            share = outcome["bytes"] / outcome["opsmith value"] / bandwidth
            ratios = (outcome[c] / outcome["opsmith gradients"] for c in COLUMNS[-2:])
            print(_row([name, *cells, f"{share:.0%}", *map("{:.2f}".format, ratios)]), flush=True)
    print("", *(f"- {note}" for note in notes), sep="\n")
    return failures


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"


def run(only: Sequence[str], seconds: float, size: int) -> int:
    """The exit status: 1 if a check failed or was not reached, or a timing failed."""
    start = time.monotonic()
    if unknown := set(only) - {*ops.__all__, *(case.op for case in CASES)}:
        print(f"gpu_report: no op is called {', '.join(sorted(unknown))}", file=sys.stderr)
        return 2
    try:
        gpu, cupy = current_gpu(), toolkit.require("cupy")
    except (CudaError, ImportError) as error:
        print(f"gpu_report: {error}", file=sys.stderr)
        return 2
    name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    versions = [f"{p} {metadata.version(p)}" for p in ("numpy", "numba", "numba-cuda", "torch")]
    print(f"# Opsmith on {name}, sm_{''.join(map(str, gpu.capability))}\n")
    print(f"{', '.join(versions)}, cupy {cupy.__version__}; timed arrays of {size:,} elements.")
    workers = min(MAX_WORKERS, os.cpu_count() or 1)
    failures = print_checks(outcomes(check_jobs(only), workers, start + CHECKS_SHARE * seconds))
    failures += print_timings(outcomes(timing_jobs(only, size), 1, start + seconds))
    print(f"\nThis took {time.monotonic() - start:.0f} s.")
    return int(failures > 0)
