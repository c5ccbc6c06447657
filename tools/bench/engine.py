"""One engine's process: it times the cases that it is sent, and sleeps in between."""

import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from cases import CASES, SIZES, Draw

WARM_UP_SECONDS = 0.02
SAMPLE_SECONDS = 0.002
MIN_SAMPLES = 5


def seconds_per_call(call: Callable[[], Any], budget: float) -> float:
    """The median. Results are dropped at once, so allocating and freeing them is timed too."""
    call()
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < min(budget, WARM_UP_SECONDS) or not count:
        call()
        count += 1
    batch = max(1, int(SAMPLE_SECONDS * count / (time.perf_counter() - start)))
    samples: list[float] = []
    end = time.perf_counter() + budget
    while len(samples) < (MIN_SAMPLES if budget else 1) or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        samples.append((time.perf_counter() - start) / batch)
    return statistics.median(samples)


def main(name: str) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Whatever a library prints must stay out of the replies.
    module, _, form = name.partition(":")
    engine = importlib.import_module(f"on_{module}")
    print("ready", file=replies)
    for line in sys.stdin:
        number, size, budget = json.loads(line)
        case = CASES[number]
        draw = Draw(case.dtype, SIZES[size])
        arrays, attrs = case.arguments(draw)
        calls, result = engine.prepare(case.op, arrays, attrs, draw.signed, form)
        reply = {mode: seconds_per_call(call, budget) for mode, call in calls.items()}
        if calls:
            values = np.asarray(result)
            sample = values.flat[:: 1 + values.size // 10_007]
            finite = np.abs(sample.astype(np.complex128)[np.isfinite(sample)])
            # Empty segments hold a dtype's extreme in one library and an infinity in another.
            reply["checksum"] = float(finite[finite < 1e30].sum())
            reply["bytes"] = sum(array.nbytes for array in (*arrays, values))
        del calls, result
        print(json.dumps(reply), file=replies)


if __name__ == "__main__":
    main(sys.argv[1])
