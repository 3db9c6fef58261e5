"""LLVM for the loop that runs tasks of unknown cost for a while, with an eye on the clock."""

from __future__ import annotations

import sys
from collections.abc import Callable

from llvmlite import ir
from numba.core import cgutils

from gufunc.backend.values import I32, I64, call

SLICE_NANOSECONDS = 500_000  # about as long as a task of known cost takes
# The tasks between two readings of the clock should take this many times as long as a reading does.
READINGS = 32
FEWEST_NANOSECONDS, MOST_NANOSECONDS = 1_000, 50_000
GROWTH = 16


def run_for_a_while(
    builder: ir.IRBuilder, first: ir.Value, stop: ir.Value, run: Callable[[ir.Value, ir.Value], ir.Value], metered: bool
) -> ir.Value:
    """`run(task, span)` emits the code of up to `span` tasks, and gives the next task, as this function does.

    Code that is `metered` stops by itself where cheap rows give way to costly ones, so it may be given long spans.
    """

    def least(a: ir.Value, b: ir.Value) -> ir.Value:
        return builder.select(builder.icmp_signed("<", a, b), a, b)

    def most(a: ir.Value, b: ir.Value) -> ir.Value:
        return builder.select(builder.icmp_signed(">", a, b), a, b)

    start, wanted = _now(builder), I64(MOST_NANOSECONDS)
    if not metered:
        reading = builder.sub(_now(builder), start)
        wanted = least(wanted, most(builder.mul(reading, I64(READINGS)), I64(FEWEST_NANOSECONDS)))
    task, span, before = (cgutils.alloca_once_value(builder, value) for value in (first, I64(1), start))
    work, measure, end = map(builder.append_basic_block, ("work", "measure", "end"))
    builder.cbranch(builder.icmp_signed("<", first, stop), work, end)

    builder.position_at_end(work)
    begun = builder.load(task)
    builder.store(run(begun, least(builder.load(span), builder.sub(stop, begun))), task)
    count = builder.sub(builder.load(task), begun)
    builder.cbranch(builder.icmp_signed("<", builder.load(task), stop), measure, end)

    builder.position_at_end(measure)
    now = _now(builder)
    taken = most(builder.sub(now, builder.load(before)), builder.udiv(wanted, I64(GROWTH)))
    builder.store(most(builder.udiv(builder.mul(count, wanted), taken), I64(1)), span)
    builder.store(now, before)
    builder.cbranch(builder.icmp_signed("<", builder.sub(now, start), I64(SLICE_NANOSECONDS)), work, end)

    builder.position_at_end(end)
    return builder.load(task)


def _now(builder: ir.IRBuilder) -> ir.Value:
    """`time.perf_counter_ns()`, without the GIL."""
    if sys.version_info < (3, 13):
        return call(builder, "_PyTime_GetPerfCounter", I64, [])
    result = cgutils.alloca_once(builder, I64)
    call(builder, "PyTime_PerfCounterRaw", I32, [result])
    return builder.load(result)
