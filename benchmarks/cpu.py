"""Time the CPU target beside numba.guvectorize and NumPy, and JAX and numbagg where they are installed.

workloads  the best of interleaved calls, each of which allocates its output; every result is checked.
           gufunc runs on all threads against the better of Numba's targets, and on one against its cpu target
call       the cost of a call on a (4, 8) array
start      a new process's time to its first result, with an empty disk cache, and the best of three with a warm one
scaling    time and extra memory at ten times the size (the memory is read from Linux's /proc)
compiles   one kernel on many shapes with an empty cache, and a kernel at ten times the length
random     the Monte Carlo example, with a seed for each row
spectra    a power spectrum of each row, beside NumPy
functions  exp, log and the other vectorised functions, in a row sum and in loops that stay scalar
jitted     a numba.njit loop that calls a gufunc, or reduce, on each short row
gradients  vjp of the textbook workloads, beside the kernel itself and jax.jit of the array form's gradient

Everyday workloads are timed beside Numba alone, and only in the first part.
"""

from __future__ import annotations

import functools
import math
import os
import re
import subprocess
import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import llvmlite.binding as llvm
import numba
import numpy as np

import gufunc
from benchmarks import compiles, everyday, gradients, mathematics, monte_carlo, peers, report, spectra, suites
from benchmarks.suites import named
from benchmarks.workloads import Args, Shape, Workload

ROUNDS = {"full": 7, "small": 2}
WARM_STARTS = {"full": 3, "small": 1}
NUMBA = ["numba cpu", "numba parallel"]
PARTS = ("workloads", "call", "start", "scaling", "compiles", "random", "spectra", "functions", "jitted", "gradients")
ONE_THREAD = "gufunc, 1 thread"
BEYOND_AVX2 = ("avx512", "avx10", "amx", "evex")  # what the names of those features start with

# Imports count, since gufunc defers Numba's until the first call.
FIRST_CALL = """
import time
from benchmarks.suites import named
workload = named({name!r})
args = workload.inputs({size!r})
start = time.perf_counter()
from {library} import guvectorize
workload.build(guvectorize, target="cpu", cache=True)(*args)
print(time.perf_counter() - start)
"""


def best_seconds(calls: Mapping[str, Callable[[], Any]], rounds: int, number: int = 1) -> dict[str, float]:
    """Interleaved, so that a busy spell of the machine slows all alike."""
    best = dict.fromkeys(calls, math.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            best[name] = min(best[name], timeit.timeit(call, number=number) / number)
    return best


def contenders(workload: Workload, args: Args) -> dict[str, Callable[[], Any]]:
    calls = {"gufunc": functools.partial(workload.build(gufunc.guvectorize, target="cpu"), *args)}
    calls[ONE_THREAD] = functools.partial(workload.build(gufunc.guvectorize, target="cpu"), *args)
    with mock.patch.dict(os.environ, GUFUNC_NUM_THREADS="1"):  # a ufunc reads it at its first call on such arrays
        calls[ONE_THREAD]()
    for name in NUMBA:
        calls[name] = functools.partial(workload.build(numba.guvectorize, target=name.split()[1]), *args)
    if not peers.has_array_form(workload):
        return calls
    function, arrays = peers.array_form(np, workload, args)
    calls["numpy"] = functools.partial(function, *arrays)
    if report.installed("jax"):
        calls["jax"] = peers.jax_call(workload, args)
    if report.installed("numbagg") and (call := peers.numbagg_call(workload, args)):
        calls["numbagg"] = call
    return calls


def time_suite(suite: str, workloads: list[Workload], size: str) -> report.Times:
    times: report.Times = {}
    for workload in workloads:
        args = workload.inputs(size)
        calls, expected = contenders(workload, args), workload.expected(args)
        right = {name: call for name, call in calls.items() if report.is_right(name, workload, call(), expected)}
        times[workload.name] = {**dict.fromkeys(calls, report.WRONG), **best_seconds(right, ROUNDS[size])}
    speedups, alone = report.ratios(times, NUMBA), report.ratios(times, NUMBA[:1], ONE_THREAD)
    report.print_times(f"{suite} workload (ms)", times, 1e3, {"best Numba / gufunc": speedups, "on 1 thread": alone})
    sorting = {workload.name for workload in workloads if workload.kernel in everyday.ORDER_STATISTICS}
    for label, ratios in ("the better of Numba's targets", speedups), ("Numba's cpu target on one thread", alone):
        report.print_speedup(label, ratios)
        if sorting:
            others = {name: ratio for name, ratio in ratios.items() if name not in sorting}
            report.print_speedup(f"{label}, without the order statistics", others)
    for peer in ("numpy", "jax", "numbagg"):
        report.print_speedup(peer, report.ratios(times, [peer]))
    return times


def time_workloads(chosen: Mapping[str, list[Workload]], size: str, chart: Path | None) -> bool:
    """Returns whether all of gufunc's results are right."""
    tables = {f"CPU, {suite}": time_suite(suite, workloads, size) for suite, workloads in chosen.items()}
    if chart:
        report.draw(chart, tables, NUMBA, "speed relative to the better of Numba's cpu and parallel targets")
    rows = [row for times in tables.values() for row in times.values()]
    return all(report.WRONG not in (row["gufunc"], row[ONE_THREAD]) for row in rows)


def time_small_call() -> None:
    row_sum = named("row_sum")
    (x,) = row_sum.inputs((4, 8))
    ufuncs = {library.__name__: row_sum.build(library.guvectorize, target="cpu") for library in (gufunc, numba)}
    calls = {name: functools.partial(ufunc, x) for name, ufunc in ufuncs.items()}
    times: report.Times = {"row sum of (4, 8)": {**best_seconds(calls, rounds=20, number=1000)}}
    report.print_times("call (µs)", times, 1e6, {"gufunc / numba": report.ratios(times, ["gufunc"], "numba")})


def time_starts(workloads: list[Workload], size: str) -> None:
    times: report.Times = {workload.name: {} for workload in workloads}
    for name, row in times.items():
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"GUFUNC_CACHE_DIR": cache, "NUMBA_CACHE_DIR": cache}
            for state in ("cold", *WARM_STARTS[size] * ["warm"]):
                for library in ("gufunc", "numba"):
                    command = [sys.executable, "-c", FIRST_CALL.format(name=name, size=size, library=library)]
                    seconds, column = float(subprocess.check_output(command, env=environment)), f"{library} {state}"
                    row[column] = min(seconds, float(row.get(column, math.inf)))
    extra = {
        f"{state} ratio": report.ratios(times, [f"gufunc {state}"], f"numba {state}") for state in ("cold", "warm")
    }
    report.print_times("start (s)", times, 1, extra)


def tenfold(workload: Workload, size: str) -> Shape:
    """Ten times the rows. A lone row grows tenfold in length, and a lone product becomes ten."""
    first, *rest = workload.shape(size)
    if workload.name == "matmul_256":
        return (10, first, *rest)
    return (1, 10 * rest[0]) if first == 1 else (10 * first, *rest)


def extra_megabytes(call: Callable[[], np.ndarray]) -> float | str:
    """How far a call raises the process's peak memory, beyond its result."""
    if sys.platform != "linux":
        return "-"

    def peak() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, result = peak(), call()
    return round(max(0, peak() - before - result.nbytes) / 1e6, 1)


def measure_scaling(workloads: list[Workload], size: str) -> None:
    rows = []
    for workload in workloads:
        ufunc = workload.build(gufunc.guvectorize, target="cpu")
        shapes = {"1": workload.shape(size), "10": tenfold(workload, size)}
        calls = {scale: functools.partial(ufunc, *workload.inputs(shape)) for scale, shape in shapes.items()}
        once, ten = best_seconds(calls, ROUNDS[size]).values()
        rows.append([workload.name, 1e3 * once, 1e3 * ten, ten / once, *map(extra_megabytes, calls.values())])
    report.print_table(["scaling", "ms", "ms at 10x", "ratio", "extra MB", "extra MB at 10x"], rows)


def run_with_avx2_alone() -> int:
    """Runs this command again in a process where Numba and gufunc compile for no wider vectors."""
    features = llvm.get_host_cpu_features()
    if not features.get("avx2"):
        sys.exit("--avx2 needs a processor that has AVX2")
    features.update({name: False for name in features if name.startswith(BEYOND_AVX2)})
    command = [sys.executable, "-m", "benchmarks.cpu", *(word for word in sys.argv[1:] if word != "--avx2")]
    return subprocess.call(command, env=os.environ | {"NUMBA_CPU_FEATURES": features.flatten()})


def main() -> int:
    parser = report.command_line(__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="run only this part (repeatable)")
    parser.add_argument("--avx2", action="store_true", help="have Numba and gufunc use no AVX-512; others still may")
    parser.allow_abbrev = False
    options = parser.parse_args()
    if options.avx2:
        return run_with_avx2_alone()
    parts, chosen = options.part or PARTS, suites.chosen(options)
    os.environ["JAX_PLATFORMS"] = "cpu"
    warnings.simplefilter("ignore", RuntimeWarning)  # nanmean has a row of NaN
    right = "workloads" not in parts or time_workloads(chosen, options.size, options.chart)
    if "call" in parts:
        time_small_call()
    if "start" in parts and "textbook" in chosen:
        time_starts(chosen["textbook"], options.size)
    if "scaling" in parts and "textbook" in chosen:
        measure_scaling(chosen["textbook"], options.size)
    if "compiles" in parts:
        compiles.measure(options.size)
    if "random" in parts:
        right &= monte_carlo.measure(options.size, functools.partial(best_seconds, rounds=ROUNDS[options.size]))
    if "spectra" in parts:
        right &= spectra.measure(options.size, functools.partial(best_seconds, rounds=ROUNDS[options.size]))
    if "functions" in parts and (options.part or not options.workloads):
        mathematics.time_functions(best_seconds, options.size)
    if "jitted" in parts and (options.part or not options.workloads):
        mathematics.time_jitted_calls(best_seconds, options.size)
    if "gradients" in parts and "textbook" in chosen:
        timer = functools.partial(best_seconds, rounds=ROUNDS[options.size])
        right &= gradients.measure(chosen["textbook"], options.size, timer)
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
