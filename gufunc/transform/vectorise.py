"""Runs a parallel loop on the CPU several iterations at a time, each with its own state of the loop's folds."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import TypeGuard

import numpy as np

from gufunc.analysis.accesses import accesses
from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, times
from gufunc.ir.nodes import Assign, Body, Const, Expr, Fold, For, If, Load, Op, Space, Stmt, Var
from gufunc.ir.ops import const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.contract import contract_widened
from gufunc.transform.interleave import interleave, lockstep_loops
from gufunc.transform.jam import Jam, can_jam
from gufunc.transform.lockstep import SIDE, is_straight
from gufunc.transform.memory import Memory, assign, put
from gufunc.transform.narrow import narrow_counts, narrow_indices
from gufunc.transform.steady import is_short, settled_body, steady_range
from gufunc.transform.tile import Nest

# Iterations at once, by the most that the loop may have. Several vectors hide the latency of an addition.
_LANES = (4, 1), (8, 4), (64, 8), (256, 16)
_MOST_LANES = 32
_MOST_JAMMED = 16  # around another loop, whose accumulators must stay in registers
_DEEPEST_PANEL = 256  # iterations of an inner loop whose loads are staged: a panel must stay in the first cache
_WIDENING = np.dtype(np.float32), np.dtype(np.float64)


@compiler_pass(Dialect.SCHEDULED)
def vectorise(body: Body, chosen: Collection[Var], panels: Mapping[Var, Nest], memory: Memory) -> Body:
    """Does so for the `chosen` loops, and for the columns of `panels`, which go by their rows' counters."""
    result: list[Stmt] = []
    for statement in body:
        if isinstance(statement, For) and statement.counter in panels:
            result += _by_panels(replace(statement, folds=None), panels[statement.counter], memory)
        elif isinstance(statement, For) and statement.counter in chosen and statement.folds is not None:
            result += _in_parts(replace(statement, folds=None), statement.folds, memory)
        else:
            with _inside(statement, memory):
                statement = walk.with_bodies(statement, lambda inner: vectorise(inner, chosen, panels, memory))
            result.append(replace(statement, folds=None) if isinstance(statement, For) else statement)
    return tuple(result)


@contextlib.contextmanager
def _inside(statement: Stmt, memory: Memory) -> Iterator[None]:
    """Meanwhile the range of a loop's counter is known, which bounds the loops that start or stop at it."""
    outside = memory.facts
    memory.facts = outside.inside(statement) if isinstance(statement, For) else outside
    yield
    memory.facts = outside


def has_panels(found: Nest, memory: Memory) -> bool:
    """Whether the nest has two maps, and an inner loop short enough to stage what a strip of columns loads in it."""
    depth = memory.facts.ceiling(minus(found.inner.stop, found.inner.start))
    fits = depth is not None and 0 < depth <= _DEEPEST_PANEL and _lanes(found.columns, memory) >= _MOST_JAMMED // 2
    return fits and not found.flat and bool(_panel_loads(found, memory))


def _panel_loads(found: Nest, memory: Memory) -> list[Expr]:
    """Those that adjacent columns do not already find side by side, or that a sum's products need widened."""
    used = _widened(found).body
    widened = {value.args[0]: value for value in walk.expressions(used) if _is_widening(value)}
    staged: list[Expr] = []
    for element in (stream.element for stream in found.shared if stream.certain):
        slope = memory.address(element).slope(found.columns.counter)
        if element in widened and found.columns.counter in walk.variables(element) and used != found.inner.body:
            staged.append(widened[element])
        if slope is None or slope.constant not in (0, 1):
            staged.append(element)
    return staged


def _widened(found: Nest) -> For:
    """The inner loop, in which a float32 product joins a float64 sum unrounded. That product is exact."""

    def unfused(value: Expr) -> Expr:
        match value:
            case Op("fma", (x, y, total)) if _is_widening(x) and _is_widening(y):
                return op("add", total, op("mul", x, y))
        return value

    inner = contract_widened(found.inner, found.sums, [stream.element for stream in found.shared])
    return replace(inner, body=walk.rewrite_expressions(inner.body, unfused))


def _is_widening(value: Expr) -> TypeGuard[Op]:
    return isinstance(value, Op) and value.name == "cast" and (value.args[0].dtype, value.dtype) == _WIDENING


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

    def __init__(self, loop: For, folds: tuple[Fold, ...], lanes: int, memory: Memory) -> None:
        self.loop = loop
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


def _in_parts(loop: For, folds: tuple[Fold, ...], memory: Memory) -> Body:
    """Away from the ends of its range, a loop has no tests of its counter, and its windows have one length."""
    lanes = _lanes(loop, memory)

    def in_lanes(part: For) -> Body:
        return _in_lanes(part, folds, lanes, memory) if can_jam(part.body, part.counter) else (part,)

    if settled_body(loop, memory) == loop.body:
        return _in_lanes(loop, folds, lanes, memory)
    steady = steady_range(loop, memory)
    return steady.around(in_lanes(steady.in_range), steady.stop, memory, in_lanes)


def turned_loops(loop: For, memory: Memory) -> list[Var]:
    """The inner loops that go along an array while `loop` goes across it, and whose elements can be transposed."""

    def slope(element: Load, counter: Var) -> int | None:
        found = memory.address(element).slope(counter)
        return None if found is None else found.constant

    def crosses(inner: For) -> bool:
        elements = (access.element for access in accesses(inner.body))
        return any(slope(e, inner.counter) in (-1, 1) and slope(e, loop.counter) not in (-1, 0, 1) for e in elements)

    crossing = [
        inner.counter for inner in walk.loops(loop.body) if crosses(inner) and not is_short(inner, memory, SIDE)
    ]
    if not crossing or _lanes(loop, memory) < SIDE or any(any(walk.loops(each.body)) for each in walk.loops(loop.body)):
        return []
    return lockstep_loops(loop.body, crossing, memory, [loop.counter])


def _in_lanes(loop: For, folds: tuple[Fold, ...], lanes: int, memory: Memory) -> Body:
    strips = _Strips(loop, folds, lanes, memory)
    jam, state = strips.jam, [var for fold in folds for var in fold.state]
    if jam.room == 1 or not (folds or any(walk.loops(loop.body))):  # LLVM vectorises a plain map by itself
        return (loop,)
    incoming = {var: memory.fresh(f"{var.name}.incoming", var.dtype) for var in state}
    seeds = tuple(put(jam.cell(var), seed) for fold in folds for var, seed in zip(fold.state, fold.seed))
    counts = narrow_counts(loop, folds, jam)
    indices = narrow_indices(replace(loop, body=counts.body), state, strips.first, jam)
    kept = *state, *counts.variables, *indices.variables
    if lanes >= SIDE and turned_loops(loop, memory):
        strip = interleave(indices.body, jam, [inner.counter for inner in walk.loops(loop.body)], kept)
    else:
        strip = jam.run(indices.body, kept)
    end, each_strip = strips.each(strip)
    code: Body = (
        *assign(incoming.values(), state),
        replace(jam.lanes, body=(*seeds, *counts.seeds, *indices.seeds)),
        end,
        each_strip,
        replace(jam.lanes, body=(*counts.recovery, *indices.recovery)),
        *_merged(folds, jam, incoming),
    )
    if folds and not memory.facts.at_most(lanes, minus(loop.stop, loop.start)):  # it may have no strip to merge
        code = end, If(op("lt", loop.start, strips.end), tuple(each for each in code if each is not end))
    return *walk.rewrite_statements(code, lambda statement: (_kept_whole(statement, jam.lanes.counter),)), strips.rest


def _kept_whole(statement: Stmt, lane: Var) -> Stmt:
    """LLVM makes vectors of a loop's branches, but not once it has written the loop out."""
    if not isinstance(statement, For) or statement.counter != lane or not is_straight(statement.body):
        return statement
    branches = any(isinstance(each, If) for each in statement.body)
    return replace(statement, vector=True) if branches and statement.stop not in (const(1), const(2)) else statement


def _by_panels(rows: For, found: Nest, memory: Memory) -> Body:
    """Strips of columns go outermost. What a strip loads is staged once, side by side, for all the rows."""
    strips, inner = _Strips(found.columns, (), _lanes(found.columns, memory), memory), _widened(found)
    jam, depth = strips.jam, memory.facts.ceiling(minus(inner.stop, inner.start)) or 0
    staged, fills = inner, list[Stmt]()
    for value in _panel_loads(found, memory):  # a widened element comes before the element itself
        if value in walk.expressions(staged.body):
            panel = memory.allocate(walk.loads(value)[0].buffer, value.dtype, Space.PRIVATE, depth, jam.room)
            cell = memory.element(panel, minus(inner.counter, inner.start), jam.lanes.counter)
            fills.append(put(cell, value))
            staged = replace(staged, body=walk.rewrite_expressions(staged.body, lambda e: cell if e == value else e))
    fill = jam.run((replace(inner, body=tuple(fills)),))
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
