"""Time the workloads, and row sums of every length, on a real GPU.

Each time is the median between CUDA events, after warm-up, with the L2 cache flushed before each call. The limit is a
device-to-device copy that moves as many bytes. Every result is checked. On the emulator the times mean nothing.
"""

from __future__ import annotations

import functools
import multiprocessing
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

import gufunc
from benchmarks import peers, report, suites
from benchmarks.suites import named
from benchmarks.workloads import Args, Workload

SECONDS = 280
SWEEP_POWER = {"full": 24, "small": 6}  # the sweep's arrays have 2**this elements
REPEATS = {"full": 15, "small": 1}
SECONDS_PER_TIMING = 0.3  # slow contenders get fewer repeats
# The most telling come first, since what is left at the deadline is dropped.
ROUNDS = [("gufunc", "copy", "numba", "cupy"), ("torch",), ("jax",), ("torch.compile",)]
LIBRARIES = {"torch": "torch", "torch.compile": "torch", "jax": "jax"}
ARRAY_PEERS = {"cupy", *LIBRARIES}  # they run a workload's array form, if it has one


def is_installed(contender: str) -> bool:
    return report.installed(LIBRARIES.get(contender, "cupy"))


def prepare(contender: str, workload: Workload, args: Args, expected: Any) -> Callable[[], Any]:
    """A call on data that is already on the device."""
    import cupy

    if contender == "copy":
        moved = sum(argument.nbytes for argument in args) + workload.output_bytes(expected)
        source, copy = cupy.zeros(moved // 2, np.uint8), cupy.empty(moved // 2, np.uint8)
        return lambda: copy.data.copy_from_device_async(source.data, source.nbytes)
    if contender in ("gufunc", "numba"):
        if contender == "numba":
            peers.repair_numba_cuda()
        ufunc = workload.build(__import__(contender).guvectorize, target="cuda")
        return functools.partial(ufunc, *(cupy.asarray(argument) if argument.ndim else argument for argument in args))
    if contender == "cupy":
        function, arrays = peers.array_form(cupy, workload, args)
        return functools.partial(function, *map(cupy.asarray, arrays))
    if contender == "jax":
        import jax

        if jax.default_backend() != "gpu":
            raise RuntimeError("JAX finds no GPU, and would be timed on the CPU")
        return peers.jax_call(workload, args)
    import torch

    function, arrays = peers.array_form(torch, workload, args)
    if contender == "torch.compile":
        torch.compiler.reset()  # the forms share one code object, which would reach the limit on recompiles
        function = torch.compile(function, dynamic=False)
    return functools.partial(function, *(torch.from_numpy(array).cuda() for array in arrays))


def median_seconds(call: Callable[[], Any], flush: Any, repeats: int, own_stream: bool) -> float:
    import cupy

    start, stop, times = cupy.cuda.Event(), cupy.cuda.Event(), []
    while len(times) < repeats and sum(times) < SECONDS_PER_TIMING:
        flush.max()  # a read: a write would leave dirty lines for the timed call to evict
        start.record()
        if own_stream:  # such a call waits for its result, so its time includes the host's dispatch
            start.synchronize()
        call()
        stop.record()
        stop.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, stop) / 1000)
    return statistics.median(times)


def cases(workloads: list[Workload], size: str) -> Iterator[tuple[str, str, Workload, Args, Any]]:
    for suite, members in suites.by_suite(workloads).items():
        for workload in members:
            args = workload.inputs(size)
            yield f"{suite} workload", workload.name, workload, args, workload.expected(args)
    row_sum, top = named("row_sum"), SWEEP_POWER[size]
    (values,) = row_sum.inputs((2**top,))
    for power in range(1, top + 1):
        args = (values.reshape(-1, 2**power),)
        yield "row sum of length", f"2**{power}", row_sum, args, row_sum.expected(args)


def measure_all(names: list[str], size: str, results: Connection) -> None:
    """Send (table, row, contender, seconds or a word) for each measurement."""
    import cupy

    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    warnings.filterwarnings("ignore", "Grid size")
    device = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
    print(device["name"].decode(), flush=True)
    flush = cupy.zeros(device["l2CacheSize"] if size == "full" else 1024, np.float32)  # four times the cache
    all_cases = list(cases([named(name) for name in names], size))
    for contenders in ROUNDS:
        for table, row, workload, args, expected in all_cases:
            for contender in contenders:
                if not is_installed(contender) or (contender in ARRAY_PEERS and not peers.has_array_form(workload)):
                    continue
                outcome: float | str
                try:
                    call = prepare(contender, workload, args, expected)
                    result = call()
                    if contender == "copy" or report.is_right(contender, workload, peers.to_host(result), expected):
                        outcome = median_seconds(call, flush, REPEATS[size], own_stream=contender == "jax")
                    else:
                        outcome = report.WRONG
                except Exception as error:
                    outcome, reason = "failed", str(error).strip().partition("\n")[0][:100]
                    print(f"{contender} on {row}: {type(error).__name__}: {reason}", flush=True)
                results.send((table, row, contender, outcome))


def collect(workloads: list[Workload], size: str, seconds: float) -> dict[str, report.Times]:
    """Measure in a child process, because nothing else can cut a peer's compiler short."""
    context, deadline = multiprocessing.get_context("spawn"), time.monotonic() + seconds
    receiver, sender = context.Pipe(duplex=False)
    names = [workload.name for workload in workloads]  # a workload may hold a lambda, which cannot be pickled
    child = context.Process(target=measure_all, args=(names, size, sender))
    child.start()
    sender.close()
    tables: dict[str, report.Times] = {}
    try:
        while receiver.poll(max(0, deadline - time.monotonic())):
            table, row, contender, outcome = receiver.recv()
            tables.setdefault(table, {}).setdefault(row, {})[contender] = outcome
        print(f"Stopped after {seconds:g} seconds. For the cells marked -, name fewer workloads or raise --seconds.")
    except EOFError:
        pass
    finally:
        child.kill()
        child.join()
    return tables


def verdict(tables: dict[str, report.Times], wanted: int, loops_only: int = 0) -> tuple[str, bool]:
    """The last line, which names each installed peer that lacks times, and whether gufunc was always right.

    `loops_only` of the `wanted` rows have no array form.
    """
    rows = [row for times in tables.values() for row in times.values()]
    installed = [contender for contenders in ROUNDS for contender in contenders if is_installed(contender)]
    timed = {contender: sum(isinstance(row.get(contender), float) for row in rows) for contender in installed}
    right = timed.pop("gufunc")
    line = f"{right} of {wanted} results of gufunc are right"
    possible = {peer: wanted - loops_only * (peer in ARRAY_PEERS) for peer in timed}
    if partly := [f"{peer} has {n} of {possible[peer]} times" for peer, n in timed.items() if 0 < n < possible[peer]]:
        line += f"; {', '.join(partly)}"
    if never := [peer for peer, count in timed.items() if not count]:
        line += f"; installed, but NEVER RAN: {', '.join(never)}"
    return line, right == wanted


def main() -> int:
    parser = report.command_line(__doc__)
    parser.add_argument("--seconds", type=float, default=SECONDS, help="stop then, and report what was measured")
    options = parser.parse_args()
    if not gufunc.supports_cuda():
        parser.error("this needs an NVIDIA GPU and the cuda12 or cuda13 extra; without them, run benchmarks.cpu")
    workloads = [workload for suite in suites.chosen(options).values() for workload in suite]
    tables = collect(workloads, options.size, options.seconds)
    for title, times in tables.items():
        shares = {name: 100 * share for name, share in report.ratios(times, ["copy"]).items()}
        report.print_times(f"{title} (µs)", times, 1e6, {"% of copy": shares})
        for peer in (peer for contenders in ROUNDS for peer in contenders if peer != "gufunc"):
            report.print_speedup(peer, report.ratios(times, [peer]))
    if options.chart and tables:
        report.draw(options.chart, tables, ["copy"], "share of copy bandwidth")
    loops_only = sum(not peers.has_array_form(workload) for workload in workloads)
    line, all_right = verdict(tables, len(workloads) + SWEEP_POWER[options.size], loops_only)
    print(line)
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
