"""A fold over all pairs of two loops, in a rectangle or a triangle: a warp takes a square tile of them.

What each side of the tile loads is staged once. The lanes form a grid of 4 by 8, which wastes little on a diagonal.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from gufunc.analysis.bounds import constant_slope
from gufunc.analysis.pairs import Pairs
from gufunc.ir import walk
from gufunc.ir.affine import Polynomial, ceil_div, minus, plus, times
from gufunc.ir.nodes import Assign, Body, Expr, Fold, For, If, Load, Op, Space, Stmt, Var
from gufunc.ir.ops import TRUE, all_of, const, inside, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import WARP, Memory, assign, put, unrolled
from gufunc.transform.simplify import reduced
from gufunc.transform.team import Team

SIDE = 128  # of a tile
_STEP_LANES, _CELL_LANES = 4, 8  # along the side that a lane steps through, and the one that it keeps in registers
_MOST_UNROLLED = 24  # expression nodes of a pair, if all pairs of a tile are to be written out
_MOST_UNROLLED_BYTES = 16  # that such a pair loads: both sides are then held, in some 96 registers
_TEAM = Team(WARP)


@compiler_pass(Dialect.SCHEDULED)
def in_pair_tiles(found: Pairs, memory: Memory) -> tuple[Body, For | None]:
    """The marked code that replaces the outer loop, for a team of one warp, and its loop over tiles if it has one."""
    verdict = found.verdict
    assert verdict.parallel
    singles = (replace(verdict.parallel, body=found.singles),) if found.singles else ()
    if all(memory.facts.at_most(loop.stop, SIDE) for loop in (found.outer, found.inner)):
        return (*verdict.before, *singles, *_Tile(found, const(0), const(0), memory).only(), *verdict.after), None
    setup, tiles = _over_tiles(found, memory)
    return (*verdict.before, *singles, *setup, tiles, *verdict.after), tiles


def _over_tiles(found: Pairs, memory: Memory) -> tuple[Body, For]:
    number, top, left = memory.fresh("tile"), memory.fresh("top"), memory.fresh("left")
    memory.facts = memory.facts.given(top, 0, multiple=SIDE).given(left, 0, multiple=SIDE)
    down, across = (ceil_div(op("max", loop.stop, 1), SIDE) for loop in (found.outer, found.inner))
    band, folds = op("idiv", number, across), found.verdict.folds
    corner = Assign(top, times(band, SIDE)), Assign(left, times(minus(number, times(band, across)), SIDE))
    setup: Body = ()
    tile = _Tile(found, top, left, memory)
    work = tile.one_of_many()
    if found.ordered:
        setup, work = _from_seeds(work, folds, memory)
    return setup, For(number, const(0), times(down, across), (*corner, If(tile.has_pairs(), work)), folds=folds)


def _from_seeds(work: Body, folds: tuple[Fold, ...], memory: Memory) -> tuple[Body, Body]:
    """A later tile may hold earlier pairs, so each is a piece of its own, and is then combined with the others."""
    state, other = [var for fold in folds for var in fold.state], [var for fold in folds for var in fold.other]
    seeds, totals = ([memory.fresh(var.name, var.dtype) for var in state] for _ in range(2))
    combine = (statement for fold in folds for statement in fold.combine)
    piece = *assign(totals, state), *assign(state, seeds), *work
    setup = assign(seeds, (seed for fold in folds for seed in fold.seed))
    return setup, (*piece, *assign(other, state), *assign(state, totals), *combine)


class _Side(NamedTuple):
    loop: For
    corner: Expr
    lanes: int
    lane: Expr
    step: Var
    steps: int

    @property
    def offset(self) -> Expr:
        return plus(times(self.step, self.lanes), self.lane)

    @property
    def first(self) -> Expr:
        return plus(self.corner, self.lane)

    def enter(self) -> Assign:
        return Assign(self.loop.counter, plus(self.corner, self.offset))


class _Tile:
    def __init__(self, found: Pairs, top: Expr, left: Expr, memory: Memory) -> None:
        self.found, self.memory, self.lane = found, memory, memory.fresh("lane")
        self.corners = {found.outer.counter: top, found.inner.counter: left}
        stepped, held = found.outer, found.inner
        if not found.ordered and self._edges(held) > self._edges(stepped):  # a step's edge is tested once for all cells
            stepped, held = held, stepped
        self.stepped = self._side(stepped, _STEP_LANES, op("idiv", self.lane, _CELL_LANES))
        self.held = self._side(held, _CELL_LANES, op("imod", self.lane, _CELL_LANES))
        self.panels: dict[tuple[Expr, Expr], str] = {}  # by the element at `self.place`, and the corner
        self.place = memory.fresh("place")

    def only(self) -> Body:
        """All of the pairs. With every step written out, the cells beyond a diagonal drop out."""
        small = sum(1 for _ in walk.expressions(self.found.body)) <= _MOST_UNROLLED
        light = sum(element.dtype.itemsize for element in self.found.staged) <= _MOST_UNROLLED_BYTES
        return self._staging(self._steps(self.found.margins, unroll=small and light))

    def one_of_many(self) -> Body:
        full = self._all_hold(everywhere=True)
        return self._staging((If(full, self._steps(()), self._steps(self.found.margins)),))

    def has_pairs(self) -> Expr:
        return self._all_hold(everywhere=False)

    def _edges(self, loop: For) -> int:
        """How many margins bound this counter alone from above."""
        own = (m for m in self.found.margins if walk.variables(m.expr) & self.corners.keys() == {loop.counter})
        return sum(constant_slope(margin, loop.counter) == -1 for margin in own)

    def _side(self, loop: For, lanes: int, lane: Expr) -> _Side:
        length = min(SIDE, self.memory.facts.ceiling(loop.stop) or SIDE)
        return _Side(loop, self.corners[loop.counter], lanes, lane, self.memory.fresh("step"), -(-length // lanes))

    def _all_hold(self, everywhere: bool) -> Expr:
        spans = {counter: (corner, SIDE) for counter, corner in self.corners.items()}
        return all_of(*(_holds(margin, spans, everywhere) for margin in self.found.margins))

    def _panel(self, element: Load) -> str:
        """Both sides share one where they load the same elements."""
        counter = self.found.staged[element]
        key = walk.substitute(element, {counter: self.place}), self.corners[counter]
        if key not in self.panels:
            self.panels[key] = self.memory.allocate(element.buffer, element.dtype, Space.SHARED, SIDE)
        return self.panels[key]

    def _staging(self, work: Body) -> Body:
        lanes = For(self.lane, const(0), const(WARP), work, folds=self.found.verdict.folds)
        fills = (self._fill(element, corner, panel) for (element, corner), panel in self.panels.items())
        return *_TEAM.barrier(), *fills, *_TEAM.barrier(), lanes

    def _fill(self, element: Expr, corner: Expr, panel: str) -> Stmt:
        assert isinstance(element, Load)
        facts, sides = self.memory.facts, (self.found.outer, self.found.inner)
        stops = [loop.stop for loop in sides if self.corners[loop.counter] == corner]
        stop = reduced(op("min", op("max", stops[0], stops[-1]), plus(corner, SIDE)), facts)
        loop = For(self.place, corner, stop, (), folds=())
        exists = reduced(inside(self.memory.buffers[element.buffer].shape, element.index), facts.inside(loop))
        copy = put(self.memory.element(panel, minus(self.place, corner)), element)
        return replace(loop, body=(copy,) if exists == TRUE else (If(exists, (copy,)),))

    def _steps(self, margins: tuple[Polynomial, ...], unroll: bool = False) -> Body:
        stepped, held = self.stepped, self.held
        before, each_step, places = self._reads(unroll)
        step_tests, cell_tests, reached = [], [], []
        for margin in margins:
            # Each test compares a register with what is a constant once the loops are unrolled.
            room, sides = self.memory.fresh("room"), {side.loop.counter: side for side in (stepped, held)}
            before.append(Assign(room, plus(walk.substitute(margin.expr, {k: s.first for k, s in sides.items()}))))
            by_step, by_cell = (times(s.step, -s.lanes * (constant_slope(margin, k) or 0)) for k, s in sides.items())
            if by_cell == const(0):
                step_tests.append(op("ge", room, by_step))
            elif unroll and walk.variables(margin.expr) <= sides.keys():
                spans = {counter: (times(side.step, side.lanes), side.lanes) for counter, side in sides.items()}
                reached.append(_holds(margin, spans, everywhere=False))
                cell_tests.append(op("or", _holds(margin, spans, True), op("ge", room, plus(by_step, by_cell))))
            else:
                cell_tests.append(op("ge", minus(room, by_step), by_cell))
        pair = _branchless(walk.redirect(self.found.body, lambda element: places.get(element, element)))
        cells = unrolled(held.step, held.steps, (held.enter(), If(all_of(*reached), (If(all_of(*cell_tests), pair),))))
        step = stepped.enter(), If(all_of(*step_tests), (*each_step, cells))
        return *before, For(stepped.step, const(0), const(stepped.steps), step, unroll=unroll)

    def _reads(self, both_sides: bool) -> tuple[list[Stmt], list[Stmt], dict[Load, Expr]]:
        """What a lane reads from the panels before its steps and at each, and where a pair then finds each load."""
        memory, places = self.memory, dict[Load, Expr]()
        before, each_step = list[Stmt](), list[Stmt]()
        for element, counter in self.found.staged.items():
            side = self.held if counter == self.held.loop.counter else self.stepped
            staged = memory.element(self._panel(element), side.offset)
            if side is self.held or both_sides:
                cell = memory.element(memory.allocate("held", element.dtype, Space.PRIVATE, side.steps), side.step)
                before.append(unrolled(side.step, side.steps, (put(cell, staged),)))
                places[element] = cell
            else:
                places[element] = value = memory.fresh(element.buffer, element.dtype)
                each_step.append(Assign(value, staged))
        return before, each_step, places


def _holds(margin: Polynomial, spans: Mapping[Var, tuple[Expr, int]], everywhere: bool) -> Expr:
    """Whether `margin` is at least 0 everywhere in a box, or else anywhere. A span is a start and a length."""
    rising = {counter: (constant_slope(margin, counter) or 0) > 0 for counter in spans}
    ends = {k: plus(start, 0 if rising[k] == everywhere else length - 1) for k, (start, length) in spans.items()}
    return op("ge", plus(walk.substitute(margin.expr, ends)), 0)


def _branchless(body: Body) -> Body:
    """Turns each branch that only chooses a variable's value into a selection, since lanes would part at it."""

    def selection(statement: Stmt) -> Body:
        match statement:
            case If(test, (Assign(var, then),), ()):
                return (Assign(var, _selected(test, var, then, var)),)
            case If(test, (Assign(var, then),), (Assign(other, orelse),)) if var == other:
                return (Assign(var, _selected(test, var, then, orelse)),)
        return (statement,)

    return walk.rewrite_statements(body, selection)


def _selected(test: Expr, var: Var, then: Expr, orelse: Expr) -> Expr:
    """A count takes one addition, of the selected step."""
    first, second = (_added(var, value) for value in (then, orelse))
    if var.dtype.kind in "iu" and first and second:
        return op("add", var, op("select", test, first, second))
    return op("select", test, then, orelse)


def _added(var: Var, value: Expr) -> Expr | None:
    match value:
        case Op("add" | "sub" as name, (start, step)) if start == var:
            return step if name == "add" else op("neg", step)
    return const(0, var.dtype) if value == var else None
