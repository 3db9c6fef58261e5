"""What the timed benchmarks share: their command line, checks of results, tables and charts."""

from __future__ import annotations

import argparse
import importlib.util
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks import suites
from benchmarks.workloads import Workload, relative_error

# By row, then by contender: seconds, or why there is no time.
Times = dict[str, dict[str, float | str]]

WRONG = "WRONG"
PEER_TOLERANCE = 1e-3  # peers accumulate in float32


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = suites.command_line(description)
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw a chart, as .png or .svg (needs matplotlib)")
    return parser


def installed(library: str) -> bool:
    return importlib.util.find_spec(library) is not None


def is_right(contender: str, workload: Workload, result: Any, expected: Any) -> bool:
    tolerance = workload.tolerance if contender.startswith("gufunc") or not workload.tolerance else PEER_TOLERANCE
    return relative_error(result, expected) <= tolerance


def ratios(times: Times, slower: Sequence[str], faster: str = "gufunc") -> dict[str, float]:
    """For each row that timed them, the best time of the contenders `slower` over that of `faster`."""
    timed = {name: {key: t for key, t in row.items() if isinstance(t, float)} for name, row in times.items()}
    return {
        name: min(row[key] for key in slower) / row[faster]
        for name, row in timed.items()
        if row.keys() >= {faster, *slower}
    }


def print_speedup(label: str, speedups: Mapping[str, float]) -> None:
    if speedups:
        mean, worst = statistics.geometric_mean(speedups.values()), min(speedups, key=speedups.__getitem__)
        print(f"gufunc is {mean:.2f} times as fast as {label} (geometric mean of {len(speedups)});", end=" ")
        print(f"least {speedups[worst]:.2f}, on {worst}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[float | str]]) -> None:
    """As Markdown, ready for the docs."""
    lines = [header, *([_cell(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    print()
    for first, *others in lines:
        print("|", " | ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]), "|")
    print(flush=True)


def _cell(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def print_times(title: str, times: Times, scale: float, extra: Mapping[str, Mapping[str, float]]) -> None:
    """A column for each contender, with its seconds times `scale`, and then the `extra` columns."""
    contenders = list(dict.fromkeys(contender for row in times.values() for contender in row))
    rows = []
    for name, row in times.items():
        cells = [row.get(contender, "-") for contender in contenders]
        scaled = [cell if isinstance(cell, str) else cell * scale for cell in cells]
        rows.append([name, *scaled, *(column.get(name, "-") for column in extra.values())])
    print_table([title, *contenders, *extra], rows)


def draw(path: Path, panels: Mapping[str, Times], baseline: Sequence[str], label: str) -> None:
    """A panel for each table, with a dot for each contender's speed relative to the best of `baseline`."""
    if not installed("matplotlib"):
        print("There is no chart: install matplotlib for one.")
        return
    from matplotlib.figure import Figure

    height = max(6.5, 0.25 * max(map(len, panels.values())))
    figure = Figure(figsize=(7.5 * len(panels), height), layout="constrained")
    for axes, (title, times) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items()):
        contenders = dict.fromkeys(contender for row in times.values() for contender in row)
        for contender, marker in zip(contenders, "osD^vP*X"):
            speeds = ratios(times, baseline, contender)
            size = 9 if contender == "gufunc" else 5
            axes.plot([speeds.get(name, math.nan) for name in times], list(times), marker, ms=size, label=contender)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=title, xlabel=label, xscale="log", ylim=(len(times), -1))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3, which="both")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=4, frameon=False)
    figure.savefig(path, dpi=90)
    print(f"The chart is in {path}.")
