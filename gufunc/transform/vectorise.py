"""Runs a parallel loop on the CPU several iterations at a time, each with its own state of the loop's folds."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, times
from gufunc.ir.nodes import Assign, Body, Const, Fold, For, If, Load, Space, Stmt, Var
from gufunc.ir.ops import const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.jam import Jam
from gufunc.transform.memory import Memory, assign, put
from gufunc.transform.narrow import narrow_indices
from gufunc.transform.tile import Nest

# Iterations at once, by the most that the loop may have. Several vectors hide the latency of an addition.
_LANES = (4, 1), (8, 4), (64, 8), (256, 16)
_MOST_LANES = 32
_MOST_JAMMED = 16  # around another loop, whose accumulators must stay in registers
_DEEPEST_PANEL = 256  # iterations of an inner loop whose loads are staged: a panel must stay in the first cache


@compiler_pass(Dialect.SCHEDULED)
def vectorise(body: Body, chosen: Collection[Var], panels: Mapping[Var, Nest], memory: Memory) -> Body:
    """Does so for the `chosen` loops, and for the columns of `panels`, which go by their rows' counters."""
    result: list[Stmt] = []
    for statement in body:
        if isinstance(statement, For) and statement.counter in panels:
            result += _by_panels(replace(statement, folds=None), panels[statement.counter], memory)
        elif isinstance(statement, For) and statement.counter in chosen and statement.folds is not None:
            result += _in_lanes(replace(statement, folds=None), statement.folds, memory)
        else:
            statement = walk.with_bodies(statement, lambda inner: vectorise(inner, chosen, panels, memory))
            result.append(replace(statement, folds=None) if isinstance(statement, For) else statement)
    return tuple(result)


def has_panels(found: Nest, memory: Memory) -> bool:
    """Whether the nest has two maps, and an inner loop short enough to stage what a strip of columns loads in it."""
    depth = memory.facts.ceiling(minus(found.inner.stop, found.inner.start))
    fits = depth is not None and 0 < depth <= _DEEPEST_PANEL and _lanes(found.columns, memory) >= _MOST_JAMMED // 2
    return fits and not found.flat and bool(_panel_loads(found, memory))


def _panel_loads(found: Nest, memory: Memory) -> list[Load]:
    """Those that adjacent columns do not already find side by side."""
    slopes = {s.element: memory.address(s.element).slope(found.columns.counter) for s in found.shared if s.certain}
    return [element for element, slope in slopes.items() if slope is None or slope.constant not in (0, 1)]


def _lanes(loop: For, memory: Memory) -> int:
    trips = minus(loop.stop, loop.start)
    length = memory.facts.ceiling(trips)
    if any(walk.loops(loop.body)):
        if length is None:
            return _MOST_JAMMED
        fitting = length if isinstance(trips, Const) else length - 1  # a size is only known to exceed half its ceiling
        return min(_MOST_JAMMED, 1 << max(1, fitting).bit_length() - 1)
    return next((lanes for most, lanes in _LANES if length is not None and length <= most), _MOST_LANES)


class _Strips:
    """A loop as whole strips of `jam.room` iterations, and the rest.

    Where an iteration can run twice to the same effect, the last strip overlaps the one before it and leaves no rest.
    """

    def __init__(self, loop: For, folds: tuple[Fold, ...], memory: Memory) -> None:
        self.loop, lanes = loop, _lanes(loop, memory)
        repeatable = all(fold.idempotent for fold in folds)
        self.overlaps = repeatable and not walk.read(loop.body) & walk.written(loop.body)
        self.step = memory.fresh("strip")
        self.first, lane, self.end = memory.fresh("first"), memory.fresh("lane"), memory.fresh("end")
        enter = Assign(loop.counter, plus(self.first, lane))
        self.jam = Jam(For(lane, const(0), const(lanes), ()), lanes, (enter,), memory)
        self.rest = replace(loop, start=self.end)

    def each(self, body: Body) -> Body:
        start, stop, lanes = self.loop.start, self.loop.stop, self.jam.room
        if self.overlaps:
            end = Assign(self.end, op("select", op("ge", minus(stop, start), lanes), stop, start))
            first = Assign(self.first, op("min", self.step, minus(stop, lanes)))
            return end, For(self.step, start, self.end, (first, *body), const(lanes))
        whole = times(op("idiv", op("max", minus(stop, start), 0), lanes), lanes)
        return Assign(self.end, plus(start, whole)), For(self.first, start, self.end, body, const(lanes))


def _in_lanes(loop: For, folds: tuple[Fold, ...], memory: Memory) -> Body:
    strips = _Strips(loop, folds, memory)
    jam, state = strips.jam, [var for fold in folds for var in fold.state]
    if jam.room == 1 or not (folds or any(walk.loops(loop.body))):  # LLVM vectorises a plain map by itself
        return (loop,)
    incoming = {var: memory.fresh(f"{var.name}.incoming", var.dtype) for var in state}
    seeds = tuple(put(jam.cell(var), seed) for fold in folds for var, seed in zip(fold.state, fold.seed))
    narrowed = narrow_indices(loop, state, strips.first, jam)
    return (
        *assign(incoming.values(), state),
        replace(jam.lanes, body=(*seeds, *narrowed.seeds)),
        *strips.each(jam.run(narrowed.body, (*state, *narrowed.offsets))),
        replace(jam.lanes, body=narrowed.recovery),
        *_merged(folds, jam, incoming),
        strips.rest,
    )


def _by_panels(rows: For, found: Nest, memory: Memory) -> Body:
    """Strips of columns go outermost. What a strip loads is staged once, side by side, for all the rows."""
    strips, inner = _Strips(found.columns, (), memory), found.inner
    jam, depth = strips.jam, memory.facts.ceiling(minus(inner.stop, inner.start)) or 0
    cells = {
        element: memory.element(
            memory.allocate(element.buffer, element.dtype, Space.PRIVATE, depth, jam.room),
            minus(inner.counter, inner.start),
            jam.lanes.counter,
        )
        for element in _panel_loads(found, memory)
    }
    fill = jam.run((replace(inner, body=tuple(put(cell, element) for element, cell in cells.items())),))
    staged = replace(inner, body=walk.redirect(inner.body, lambda element: cells.get(element, element)))
    strip = *fill, replace(rows, body=jam.run((*found.before, staged, *found.after)))
    return (If(op("lt", rows.start, rows.stop), (*strips.each(strip), replace(rows, body=(strips.rest,)))),)


def _merged(folds: tuple[Fold, ...], jam: Jam, incoming: Mapping[Var, Var]) -> Body:
    """Halves the lanes until one is left, and joins that to the incoming state."""
    state, other = [var for fold in folds for var in fold.state], [var for fold in folds for var in fold.other]
    combine, lane = tuple(statement for fold in folds for statement in fold.combine), jam.lanes.counter
    steps = []
    for level in range(1, jam.room.bit_length()):
        half = jam.room >> level
        loads = *assign(state, map(jam.cell, state)), *assign(other, (jam.cell(var, plus(lane, half)) for var in state))
        steps.append(For(lane, const(0), const(half), (*loads, *combine, *(put(jam.cell(var), var) for var in state))))
    return (
        *steps,
        *assign(other, (jam.cell(var, const(0)) for var in state)),
        *assign(state, incoming.values()),
        *combine,
    )
