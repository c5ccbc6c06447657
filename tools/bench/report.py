"""Turns timings into ratios: the fastest peer's time over Opsmith's, so above 1 is a win."""

import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from cases import SIZES
from tables import replace_sections, table

MODES = {"value": "value", "gradients": "with gradients, borrowed", "owned": "with gradients"}
HEADING = f"{'':44}" + "".join(f"{title:>36}" for title in MODES.values())
Row = dict[str, Any]


def fastest_peer(row: Row, mode: str) -> tuple[float, str]:
    key = "gradients" if mode == "owned" else mode
    peers = [(t[key], name) for name, t in row["times"].items() if name != "opsmith" and key in t]
    return min(peers, default=(float("nan"), "-"))


def ratio(row: Row, mode: str) -> float:
    return fastest_peer(row, mode)[0] / row["times"].get("opsmith", {}).get(mode, float("nan"))


def line(row: Row) -> str:
    cells = [
        f"{row['times'].get('opsmith', {}).get(mode, 0) * 1e6:10.1f} us {ratio(row, mode):6.2f}x "
        f"{fastest_peer(row, mode)[1]:14}"
        for mode in MODES
    ]
    return f"{row['case']:40}{row['size']:>4}" + "".join(cells)


def _mean(rows: Iterable[Row], mode: str) -> str:
    ratios = [value for row in rows if (value := ratio(row, mode)) > 0]
    return f"{statistics.geometric_mean(ratios):.2f}" if ratios else "-"


def summary(results: dict[str, Any]) -> str:
    rows = results["rows"]
    groups = {"all cases": rows}
    for key in ("family", "size"):
        for value in dict.fromkeys(row[key] for row in rows):
            groups[value] = [row for row in rows if row[key] == value]
    means = [[name, *(_mean(group, mode) for mode in MODES)] for name, group in groups.items()]
    figures = [[name, f"{value:.2f}"] for name, value in results.get("overheads", {}).items()]
    tables = table(["geometric mean", *MODES.values()], means), table(["", "measured"], figures)
    return "\n".join(tables)


def _details(results: dict[str, Any]) -> str:
    limit = results["overheads"]["copy bandwidth, GB/s"] * 1e9
    cases = []
    for case in dict.fromkeys(row["case"] for row in results["rows"]):
        rows = [row for row in results["rows"] if row["case"] == case]
        cells = [" / ".join(f"{ratio(row, mode):.1f}" for row in rows) for mode in MODES]
        own = rows[-1]["times"]["opsmith"]
        share = f"{own['bytes'] / own['value'] / limit:.0%}"
        cases.append([case, *cells, fastest_peer(rows[-1], "gradients")[1], share])
    heading = [f"case, at {' / '.join(SIZES)}", *MODES.values(), "fastest peer", "bandwidth"]
    return table(heading, cases)


def _plot(rows: Sequence[Row], path: Path) -> None:
    from matplotlib import pyplot

    cases = list(dict.fromkeys(row["case"] for row in rows))
    figure, panels = pyplot.subplots(1, len(MODES), figsize=(11, 11), sharey=True, sharex=True)
    for panel, (mode, title) in zip(panels, MODES.items(), strict=True):
        for size, marker in zip(SIZES, "os^", strict=True):
            chosen = [row for row in rows if row["size"] == size]
            places = [cases.index(row["case"]) for row in chosen]
            panel.scatter(
                [ratio(row, mode) for row in chosen], places, 16, marker=marker, label=size
            )
        panel.axvline(1, color="black", linewidth=1)
        panel.set(xscale="log", title=title, xlabel="speed over the fastest peer")
        panel.set_xticks([0.5, 1, 2, 4, 8, 16], ["0.5", "1", "2", "4", "8", "16"])
        panel.grid(alpha=0.3)
    panels[0].set_yticks(range(len(cases)), cases, fontsize=8)
    panels[0].set_ylim(len(cases), -1)
    panels[-1].legend(title="elements", loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(path, dpi=90, bbox_inches="tight")


def publish(results: dict[str, Any], page: Path) -> None:
    replace_sections(page, {"summary": summary(results), "cases": _details(results)})
    _plot(results["rows"], page.with_suffix(".png"))
