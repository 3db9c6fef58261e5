"""Has the compiler write out loops of a few iterations. One whose bounds vary gets constant ones, and a guard."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from gufunc.analysis.intervals import interval
from gufunc.ir import walk
from gufunc.ir.affine import plus, times
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Assign, Body, Const, For, If, Stmt
from gufunc.ir.ops import all_of, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import Memory, unrolled

_MOST_TRIPS = 64

Ranges = Mapping[int, range]  # what `counter_range` gives for some loops, by their identity


def counter_range(loop: For, facts: Facts) -> range | None:
    """From the least start to the largest stop, if that is short."""
    if not isinstance(loop.step, Const):
        return None
    first, end = interval(loop.start, facts).least, interval(loop.stop, facts).most
    return range(first, end, loop.step.value) if loop.unroll or end - first <= _MOST_TRIPS * loop.step.value else None


def within(loop: For, values: range, facts: Facts) -> Facts:
    return facts.given(loop.counter, values.start, max(values.start, values.stop - 1))


def nodes(body: Body, ranges: Ranges) -> int:
    """Of its expressions, once the loops of `ranges` are written out as well as those that are marked."""
    total = 0
    for statement in body:
        values = ranges.get(id(statement))
        if isinstance(statement, For) and statement.unroll:
            values = counter_range(statement, Facts())
        total += sum(nodes(inner, ranges) for inner in walk.bodies(statement)) * (1 if values is None else len(values))
        total += sum(1 for value in walk.operands(statement) for _ in walk.subexpressions(value))
    return total


def written_out(loop: For, values: range, memory: Memory) -> Body:
    """With a step of 1, the counter is a constant in each copy."""
    if loop.unroll or not values:
        return (loop,) if values else ()
    before_stop = op("lt", loop.counter, loop.stop)
    if values.step == 1:
        guarded = If(all_of(op("ge", loop.counter, loop.start), before_stop), loop.body)
        return (replace(loop, start=const(values.start), stop=const(values.stop), body=(guarded,), unroll=True),)
    trip = memory.fresh("trip")
    each = Assign(loop.counter, plus(loop.start, times(trip, values.step))), If(before_stop, loop.body)
    return (unrolled(trip, len(values), each),)


@compiler_pass(Dialect.SCHEDULED)
def unroll_nests(body: Body, most_nodes: int, memory: Memory) -> Body:
    """Writes out each nest that has only short loops and then no more than `most_nodes`."""

    def rewritten(statement: Stmt, ranges: Ranges) -> Body:
        if not ranges and isinstance(statement, For):
            found = _whole_nest((statement,), memory.facts)
            ranges = found if found and nodes((statement,), found) <= most_nodes else {}
        values = ranges.get(id(statement))
        new = walk.with_bodies(statement, lambda inner: sum((rewritten(each, ranges) for each in inner), ()))
        return written_out(new, values, memory) if isinstance(new, For) and values is not None else (new,)

    return sum((rewritten(statement, {}) for statement in body), ())


def _whole_nest(body: Body, facts: Facts) -> dict[int, range] | None:
    """None if a `For` is not short."""
    found: dict[int, range] = {}
    for statement in body:
        known = facts
        if isinstance(statement, For):
            if (values := counter_range(statement, facts)) is None:
                return None
            found[id(statement)], known = values, within(statement, values, facts)
        for inner in walk.bodies(statement):
            if (deeper := _whole_nest(inner, known)) is None:
                return None
            found |= deeper
    return found
