"""Times Opsmith beside its peers, one process an engine, taking turns case by case."""

import argparse
import importlib.util
import json
import math
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import overheads
import report
from cases import CASES, SIZES

ENGINES = {
    "opsmith": "opsmith",
    "numpy": "numpy",
    "torch": "torch:eager",
    "torch.compile": "torch:compile",
    "jax.jit": "jax",
    "tensorflow": "tensorflow:eager",
    "tf.function": "tensorflow:function",
}
# For the last engine's threads to stop spinning.
SETTLE_SECONDS = 0.02


def start(module: str) -> Any:
    command = [sys.executable, str(Path(__file__).with_name("engine.py")), module]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def ask(name: str, process: Any, *request: Any) -> Any:
    time.sleep(SETTLE_SECONDS)
    print(json.dumps(request), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline() or sys.exit(f"{name} stopped at {request}"))


def measure(options: argparse.Namespace) -> list[dict[str, Any]]:
    processes = {
        name: start(ENGINES[name])
        for name in options.engines
        if importlib.util.find_spec(ENGINES[name].partition(":")[0])
    }
    for process in processes.values():
        process.stdout.readline()  # Nothing is timed while another engine is still starting.
    rows = []
    for number, case in enumerate(CASES):
        for size in options.sizes if re.search(options.only, f"{case.family} {case.name}") else ():
            replies = {n: ask(n, p, number, size, options.seconds) for n, p in processes.items()}
            replies = {name: reply for name, reply in replies.items() if reply}
            sums = {name: reply["checksum"] for name, reply in replies.items()}
            if not math.isclose(
                min(sums.values(), default=0), max(sums.values(), default=0), rel_tol=0.02
            ):
                sys.exit(f"the engines disagree on {case.name}: {sums}")
            rows.append({"family": case.family, "case": case.name, "size": size, "times": replies})
            print(report.line(rows[-1]), flush=True)
    for process in processes.values():
        process.stdin.close()
        process.wait()
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for cases' families and names")
    parser.add_argument("--sizes", nargs="+", default=list(SIZES), choices=SIZES)
    parser.add_argument("--engines", nargs="+", default=list(ENGINES), choices=ENGINES)
    parser.add_argument("--seconds", type=float, default=0.06, help="to spend on each timing")
    parser.add_argument("--save", type=Path, default=Path("build/bench.json"))
    parser.add_argument("--publish", type=Path, help="a docs page whose tables to replace")
    options = parser.parse_args()
    print(report.HEADING)
    results: dict[str, Any] = {"rows": measure(options)}
    if not options.only:
        results["overheads"] = overheads.measure()
    options.save.parent.mkdir(parents=True, exist_ok=True)
    options.save.write_text(json.dumps(results))
    print(f"\n{report.summary(results)}")
    if options.publish:
        report.publish(results, options.publish)


main()
