"""Time sorts and selections on one CPU thread, beside numba.guvectorize and NumPy.

The first table has the best of interleaved calls on random rows, whose results are checked. The second has the time
of gufunc on rows in other orders, relative to that.
"""

from __future__ import annotations

import argparse
import functools
import os
import sys
import time
import timeit
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np

import gufunc
from benchmarks import report
from benchmarks.everyday import Everyday
from benchmarks.suites import named
from benchmarks.workloads import Args, Shape, Workload

ROUNDS = {"full": 5, "small": 1}
EVERYDAY = ("median", "nan_quantile", "ensemble_score", "ranks")

PATTERNS: dict[str, Callable[[np.ndarray], np.ndarray]] = {  # of the positions in a row
    "sorted": lambda i: i,
    "reversed": lambda i: i[::-1],
    "constant": np.ones_like,
    "two-valued": lambda i: np.random.default_rng(0).permutation(i) % 2,
    "organ pipe": lambda i: np.minimum(i, i[::-1]),
}


def theil_sen(y, out):
    n = len(y)
    slopes = np.empty(n * (n - 1) // 2)
    count = 0
    for i in range(n):
        for j in range(i + 1, n):
            slopes[count] = (y[j] - y[i]) / (j - i)
            count += 1
    out[0] = np.median(slopes)


def rolling_median(x, window, out):
    for i in range(len(x)):
        out[i] = np.median(x[max(0, i - window + 1) : i + 1])


def sort(x, out):
    out[:] = np.sort(x)


def _workload(kernel: Callable[..., None], layout: str, signature: str, shape: Shape, *extra: Any) -> Workload:
    def inputs(rng: np.random.Generator, shape: Shape) -> Args:
        return (rng.standard_normal(shape), *extra)

    sizes = {"full": shape, "small": (shape[0] // 32, shape[1])}
    return Everyday(kernel.__name__, kernel, layout, signature, inputs, sizes)


WORKLOADS = [
    *map(named, EVERYDAY),
    named("median_long"),
    _workload(theil_sen, "(n)->()", "void(f8[:], f8[:])", (2048, 40)),
    _workload(rolling_median, "(n),()->(n)", "void(f8[:], i8, f8[:])", (256, 1000), 7),
    _workload(sort, "(n)->(n)", "void(f8[:], f8[:])", (1024, 1000)),
]
IN_NUMPY = {"median": np.median, "median_long": np.median, "sort": np.sort}


def best_seconds(calls: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, float | str]:
    """Of this thread's own time, which other work on the machine disturbs least."""
    timers = {name: timeit.Timer(call, timer=time.thread_time) for name, call in calls.items()}
    times = [{name: timer.timeit(1) for name, timer in timers.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) for name in calls}


def time_workload(workload: Workload, size: str) -> dict[str, float | str]:
    """On random rows for each contender, and on each pattern for gufunc."""
    (rows, *others), ours = workload.inputs(size), workload.build(gufunc.guvectorize, target="cpu")
    numbas = workload.build(numba.guvectorize, target="cpu")
    calls = {"gufunc": functools.partial(ours, rows, *others), "numba": functools.partial(numbas, rows, *others)}
    if workload.name in IN_NUMPY:
        calls["numpy"] = functools.partial(IN_NUMPY[workload.name], rows, axis=-1)
    for name, pattern in PATTERNS.items():
        patterned = np.tile(pattern(np.arange(rows.shape[-1])).astype(rows.dtype), (len(rows), 1))
        calls[name] = functools.partial(ours, patterned, *others)
    wrong = {} if report.is_right("gufunc", workload, calls["gufunc"](), calls["numba"]()) else {"gufunc": report.WRONG}
    return best_seconds(calls, ROUNDS[size]) | wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="NAME", help=", ".join(each.name for each in WORKLOADS))
    parser.add_argument("--size", default="full", choices=ROUNDS)
    options = parser.parse_args()
    if unknown := set(options.workloads) - {each.name for each in WORKLOADS}:
        parser.error(f"no workload is called {min(unknown)!r}")
    os.environ["GUFUNC_NUM_THREADS"] = "1"
    chosen = [each for each in WORKLOADS if each.name in options.workloads or not options.workloads]
    times = {each.name: time_workload(each, options.size) for each in chosen}

    random = {name: {key: t for key, t in row.items() if key not in PATTERNS} for name, row in times.items()}
    speedups = report.ratios(times, ["numba"])
    report.print_times("one thread (ms)", random, 1e3, {"numba / gufunc": speedups})
    report.print_speedup("Numba on the everyday rows", {name: speedups[name] for name in EVERYDAY if name in speedups})
    relative = {pattern: report.ratios(times, [pattern]) for pattern in PATTERNS}
    report.print_times("relative to random rows", {name: {} for name in times}, 1, relative)
    return int(any(row["gufunc"] == report.WRONG for row in times.values()))


if __name__ == "__main__":
    sys.exit(main())
