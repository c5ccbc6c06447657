"""Measures the errors of the standard elementwise ops' values and gradients against mpmath.

Prints Markdown tables, and exits with status 1 if an op is past its limit.
"""

import argparse
import sys
from collections.abc import Sequence

from accuracy_sweep import elementary, others, report
from accuracy_sweep.case import REAL, REAL_AND_COMPLEX, Case
from accuracy_sweep.libraries import PEERS
from accuracy_sweep.trial import Trial, Worst, worst_of_every_float32


class Sweep:
    """Prints each row as it is measured, and keeps the tables and Opsmith's own results."""

    def __init__(self, chosen: Sequence[str], samples: int, seed: int) -> None:
        self.chosen, self.samples, self.seed = chosen, samples, seed
        self.tables: list[list[str]] = []
        self.results: list[tuple[Case, str, Sequence[Worst]]] = []

    def sample(self) -> None:
        for case in self._table(elementary.CASES, "op", REAL_AND_COMPLEX):
            cells = [self._run(case, d) if d in case.dtypes else [] for d in REAL_AND_COMPLEX]
            self._print(report.row(case, cells))
        for dtype in REAL:
            for case in self._table(others.CASES, dtype, ["Opsmith", *PEERS]):
                self._print(report.row(case, self._run_beside_peers(case, dtype)))

    def exhaust(self) -> None:
        for case in self._table(elementary.CASES, "op", ["every float32"]):
            if case.in_float64:
                worst = worst_of_every_float32(case, case.in_float64)
                self._print(report.row(case, [self._keep(case, "float32", [worst])]))

    def _run(self, case: Case, dtype: str) -> Sequence[Worst]:
        count = self.samples if dtype in REAL else max(1, self.samples // 10)
        return self._keep(case, dtype, Trial(case, dtype, count, self.seed).worst())

    def _run_beside_peers(self, case: Case, dtype: str) -> list[Sequence[Worst]]:
        trial = Trial(case, dtype, self.samples, self.seed)
        return [self._keep(case, dtype, trial.worst()), *map(trial.worst, PEERS.values())]

    def _keep(self, case: Case, dtype: str, worsts: Sequence[Worst]) -> Sequence[Worst]:
        self.results.append((case, dtype, worsts))
        return worsts

    def _table(self, cases: Sequence[Case], title: str, columns: Sequence[str]) -> list[Case]:
        """Starts a table, if any of its cases is wanted, and returns those that are."""
        wanted = [case for case in cases if case.op in self.chosen or not self.chosen]
        if wanted:
            print()
            self.tables.append([])
            self._print(report.header(title, columns))
        return wanted

    def _print(self, line: str) -> None:
        self.tables[-1].append(line)
        print(line, flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="the ops to measure (default: all)")
    parser.add_argument(
        "--samples", type=int, default=2000, help="per real dtype; a complex one gets a tenth"
    )
    parser.add_argument("--seed", type=int, default=0)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--exhaustive", action="store_true", help="the value at every float32")
    mode.add_argument("--save", action="store_true", help="write the results into the docs")
    options = parser.parse_args()
    if options.exhaustive:
        known = {case.op for case in elementary.CASES if case.in_float64}
    else:
        known = {case.op for case in (*elementary.CASES, *others.CASES)}
    if unknown := set(options.ops) - known:
        parser.error(f"cannot measure {', '.join(sorted(unknown))}: try {', '.join(sorted(known))}")
    if options.save and options.ops:
        parser.error("--save writes whole tables, so it takes no ops")
    if options.samples < 1:
        parser.error("--samples must be at least 1")
    return options


def main() -> int:
    options = parse_options()
    sweep = Sweep(options.ops, options.samples, options.seed)
    if options.exhaustive:
        sweep.exhaust()
    else:
        sweep.sample()
    if options.save:
        report.save_tables(sweep.tables)
        report.save_figures(sweep.results)
    failures = [
        f"{case.label} in {dtype}: the {kind} is off by {worst.error:.3g} at {worst.inputs}, "
        f"and its limit is {worst.limit}"
        for case, dtype, worsts in sweep.results
        for kind, worst in zip(("value", "gradient"), worsts, strict=False)
        if not worst.passes
    ]
    print(*failures, sep="\n", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
