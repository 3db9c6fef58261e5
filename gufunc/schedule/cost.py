"""Estimates a row's instructions at the sizes of one call, and so picks the loops that lanes share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from gufunc.analysis.accesses import by_buffer
from gufunc.analysis.bounds import host_guess
from gufunc.ir import walk
from gufunc.ir.affine import polynomial
from gufunc.ir.evaluate import evaluate
from gufunc.ir.nodes import (
    INDEX,
    Assign,
    Body,
    Call,
    Expr,
    Fold,
    For,
    If,
    Load,
    Op,
    Ordering,
    Sort,
    Space,
    Stmt,
    Store,
    Var,
    While,
)
from gufunc.properties import cached_property
from gufunc.schedule.geometry import Machine
from gufunc.schedule.order_cost import network_cost, team_cost
from gufunc.schedule.prepare import PreparedKernel
from gufunc.transform.bins import atomic_layout
from gufunc.transform.cut import outside_orderings
from gufunc.transform.jam import can_jam
from gufunc.transform.memory import WARP, Memory, volume
from gufunc.transform.order_network import fits_registers
from gufunc.transform.parallelise import nest
from gufunc.transform.stage import LONGEST_WHOLE
from gufunc.transform.steady import settled_body
from gufunc.transform.vectorise import turned_loops

# In instructions. These rank schedules, and are no timings.
_STATEMENT = 2
_SCATTERED = {True: 32, False: 8}  # an access whose lanes each touch a cache line of their own, on CUDA and on the CPU
_STAGED = 4  # one that passes through a shared tile
_MERGE = {True: 30, False: 8}  # combining a fold's lanes
_SCAN = 12  # for each variable of a scan, in each iteration
_BIN = 6  # clearing a bin and merging it
_JOINED = 10  # recovering the counters of a collapsed nest
_UNKNOWN_TRIPS = 32
_COMPARISON = {True: 64, False: 3}  # with its share of the moves; on CUDA, lanes branch apart and scatter
_TURNED = 1.5  # times the cost of a body on the CPU, where its elements are transposed for the lanes
_WINDOWS = 8  # the fewest that a loop must be as long as, since those at its ends run without vectors
_SELECTION = 3  # comparisons for each key


@dataclass(frozen=True)
class Estimate:
    cost: float = 0  # of one thread
    depths: Mapping[Var, int] = field(default_factory=dict)  # as `parallelise` takes them
    trips: Mapping[Var, int] = field(default_factory=dict)  # of each of those
    waiting: float = 0  # the loops that no lanes share, as `Estimator.alone` counts them

    def __add__(self, other: Estimate) -> Estimate:
        depths, trips = {**self.depths, **other.depths}, {**self.trips, **other.trips}
        return Estimate(self.cost + other.cost, depths, trips, self.waiting + other.waiting)

    def times(self, factor: float) -> Estimate:
        return Estimate(self.cost * factor, self.depths, self.trips, self.waiting * factor)


class Estimator:
    def __init__(self, kernel: PreparedKernel, memory: Memory, values: Mapping[str, int], machine: Machine) -> None:
        self.kernel, self.memory, self.machine = kernel, memory, machine
        self._estimates: dict[tuple[int, bool], Estimate] = {}
        self._values = dict(values)

    @cached_property
    def unstaged(self) -> set[str]:
        """The matrices that are too large for a thread for each row to stage.

        They do not count beside a scratch matrix, as in a solver: the work is there, and threads interleave it.
        """
        used = [self.kernel.buffers[name] for name in by_buffer(self.kernel.body)]
        large = [b for b in used if len(b.shape) > 1 and (self.value(volume(b.shape).expr) or 0) > LONGEST_WHOLE]
        if any(buffer.space == Space.SCRATCH for buffer in large):
            return set()
        return {buffer.name for buffer in large if self.memory.views[buffer.name].apart}

    def alone(self, body: Body | None = None) -> float:
        """The cost of a row, or of part of it, to one thread whose neighbours have the next rows."""
        return self._serial(self.kernel.body if body is None else body, None)

    def shared(self, lanes: int, outermost: bool = False) -> Estimate:
        """The cheapest way for `lanes` to share a row. With `outermost`, outer loops win whatever they cost."""
        if (lanes, outermost) not in self._estimates:
            self._estimates[lanes, outermost] = self._body(self.kernel.body, lanes, self.machine.cuda, outermost)
        return self._estimates[lanes, outermost]

    def trips(self, loop: For) -> int:
        """Also puts the loop's counter in the middle of its range, for the loops inside it."""
        start, count = self.value(loop.start), self.value((polynomial(loop.stop) - loop.start).expr)
        trips = max(count, 0) if count is not None else max(_UNKNOWN_TRIPS, self._guess(loop.stop))
        if count is None and start is not None and (end := self._ceiling(loop.stop)) is not None:
            trips = min(trips, max(end - start, 0))
        self._values[loop.counter.name] = (start or 0) + trips // 2
        return trips

    def keys(self, ordering: Ordering) -> int:
        """A count from the data is taken to fill its buffer, but in a loop to be short, as a moving window is."""
        count = self.value(ordering.count)
        if count is None:
            count = self.value(self.kernel.buffers[ordering.keys].shape[0]) or _UNKNOWN_TRIPS
            count = count if ordering in outside_orderings(self.kernel.body) else min(count, _UNKNOWN_TRIPS)
        return max(count, 0)

    def ordering(self, statement: Ordering, lanes: int = 1) -> float:
        """The cost of a sort or a selection to each of `lanes`."""
        count = self.keys(statement)
        if self.machine.cuda and lanes > 1:
            return team_cost(statement, count, lanes, self.memory)
        if self.machine.cuda and fits_registers(statement, self.memory):
            return network_cost(statement, count, self.memory)
        comparisons = count.bit_length() if isinstance(statement, Sort) else _SELECTION
        return count * comparisons * _COMPARISON[self.machine.cuda]

    def knows(self, statement: Stmt) -> bool:
        """Whether the estimate of the statement itself is more than a guess. Ask about outer loops first."""
        if isinstance(statement, For):
            self.trips(statement)
            return self.value((polynomial(statement.stop) - statement.start).expr) is not None
        return not isinstance(statement, While) and not isinstance(getattr(statement, "action", None), Call)

    def value(self, expression: Expr) -> int | None:
        known = all(var.name in self._values for var in walk.variables(expression)) and not walk.loads(expression)
        return int(evaluate(expression, self._values)) if known else None

    def _guess(self, bound: Expr) -> int:
        """With each variable at its first value, as a search's result is at the end of its range, or else at 0."""
        return self.value(walk.substitute(bound, self._first_values)) or self.value(host_guess(bound)) or 0

    def _ceiling(self, bound: Expr) -> int | None:
        """Of a minimum, or of a variable that only minima change after its first value, as a search's result."""
        if isinstance(bound, Op) and bound.name == "min":
            return min((end for end in map(self._ceiling, bound.args) if end is not None), default=None)
        values = [s.value for s in walk.statements(self.kernel.body) if isinstance(s, Assign) and s.var == bound]
        only_falls = all(isinstance(value, Op) and value.name == "min" and bound in value.args for value in values[1:])
        return self.value(values[0] if values and only_falls else bound)

    @cached_property
    def _first_values(self) -> dict[Var, Expr]:
        found: dict[Var, Expr] = {}
        for statement in walk.statements(self.kernel.body):
            if isinstance(statement, Assign) and statement.var.dtype == INDEX:
                found.setdefault(statement.var, statement.value)
        return found

    def _body(self, body: Body, lanes: int, top: bool, outermost: bool) -> Estimate:
        estimate = Estimate()
        for statement in _expected(body):
            if isinstance(statement, For):
                part = self._loop(statement, lanes, top, outermost)
            elif isinstance(statement, Ordering):
                part = Estimate(
                    self.ordering(statement, lanes), waiting=0 if self.machine.cuda else self.ordering(statement)
                )
            else:
                still_top = top and isinstance(statement, If)
                inner = (self._body(arm, lanes, still_top, outermost) for arm in walk.bodies(statement))
                part = sum(inner, Estimate(self._arithmetic(statement) + len(_elements(statement))))
                part = part.times(_UNKNOWN_TRIPS if isinstance(statement, While) else 1)
            if isinstance(statement, For | While) and not part.depths:
                part = replace(part, waiting=self.alone((statement,)))
            estimate += part
        return estimate

    def _arithmetic(self, statement: Stmt) -> int:
        """A CPU overlaps arithmetic with the accesses that bound it."""
        if not self.machine.cuda:
            return _STATEMENT
        return _STATEMENT + sum(map(_operations, walk.operands(statement)))

    def _loop(self, loop: For, lanes: int, top: bool, outermost: bool) -> Estimate:
        trips = self.trips(loop)
        serial = self._body(loop.body, lanes, False, outermost).times(trips)
        folds = self.kernel.verdicts[loop.counter].folds
        if not self.fits(folds, lanes):
            return serial
        options, trips = [], 1
        loops = nest(loop, self.kernel.verdicts)
        if not self.machine.cuda:
            loops = loops[:1] if can_jam(loop.body, loop.counter) or self._slides_windows(loop) else []
        for depth, inner in enumerate(loops, 1):
            trips *= self.trips(inner)
            each = self._serial(inner.body, inner.counter) * (1 + levels(folds) / 2) + _JOINED * (depth - 1)
            if not self.machine.cuda and turned_loops(loop, self.memory):
                each = min(each, self._serial(loop.body, None) * _TURNED)
            each += _SCAN * sum(len(fold.state) - len(fold.gains) for fold in folds if fold.scan)
            cost = math.ceil(trips / lanes) * each + self._merging(folds, lanes)
            if not self.machine.cuda and trips < 2 * lanes and any(len(fold.state) > 1 for fold in folds):
                continue  # merging the lanes of an argmax takes longer than so short a loop
            options.append(Estimate(cost, {loop.counter: depth}, {loop.counter: trips}))
        if options and top and outermost:
            return options[-1]
        if not (options and top) or serial.depths:
            options.append(serial)
        return min(options, key=lambda option: option.cost)

    def _merging(self, folds: tuple[Fold, ...], lanes: int) -> float:
        return _MERGE[self.machine.cuda] * len(folds) + _BIN * self.bins(folds, lanes)

    def _slides_windows(self, loop: For) -> bool:
        """Whether its inner loops are short, and run alike in all its iterations but the first and the last few."""
        trips = self.trips(loop)
        are_short = all(self.trips(inner) * _WINDOWS <= trips for inner in walk.loops(loop.body))
        return are_short and can_jam(settled_body(loop, self.memory), loop.counter)

    def fits(self, folds: tuple[Fold, ...], lanes: int) -> bool:
        """Whether `lanes` can share a loop with these folds."""
        if not self.machine.cuda:  # it has other ways with these loops
            return not any(fold.scan or fold.bins or fold.stops for fold in folds)
        if not any(fold.scan or fold.bins for fold in folds):
            return True
        folds = tuple(fold for fold in folds if fold.scan or (fold.bins and not fold.bins.atomic))
        if folds and lanes > WARP:
            return False
        rooms = {fold: self.memory.facts.ceiling(fold.bins.count) for fold in folds if fold.bins}
        size = sum((room or 0) * (lanes + 1) * var.dtype.itemsize for fold, room in rooms.items() for var in fold.state)
        return not rooms or (lanes > 1 and None not in rooms.values() and size <= self.machine.shared_bytes)

    def bins(self, folds: tuple[Fold, ...], lanes: int) -> float:
        """How many cells of bins each of `lanes` clears and merges."""
        cells = 0.0
        for bins in (fold.bins for fold in folds if fold.bins):
            count = self.value(bins.count) or 0
            room, copies = atomic_layout(bins, lanes, self.memory.facts) if bins.atomic else (count, lanes)
            cells += min(count, room) * copies / lanes
        return cells

    def _serial(self, body: Body, across: Var | None) -> float:
        return sum(self._statement(statement, across) for statement in _expected(body))

    def _statement(self, statement: Stmt, across: Var | None) -> float:
        if isinstance(statement, Ordering):
            return self.ordering(statement)
        repeats = (
            self.trips(statement)
            if isinstance(statement, For)
            else _UNKNOWN_TRIPS
            if isinstance(statement, While)
            else 1
        )
        inside = sum(self._serial(body, across) for body in walk.bodies(statement))
        accesses = sum(self._access(element, across) for element in _elements(statement))
        return self._arithmetic(statement) + accesses + repeats * inside

    def _access(self, element: Load, across: Var | None) -> float:
        scattered = _SCATTERED[self.machine.cuda]
        if across is None:
            if not self.machine.cuda or not self.memory.views[element.buffer].apart:
                return 1
            return scattered if element.buffer in self.unstaged or self._is_beyond_a_tile(element) else _STAGED
        slope = self.memory.address(element).slope(across)
        return 1 if slope is None or slope.constant in (-1, 0, 1) else scattered

    def _is_beyond_a_tile(self, element: Load) -> bool:
        """An index from the data may lie anywhere in its row, and only a short row is staged whole."""
        count = self.value(volume(self.memory.buffers[element.buffer].shape).expr) or 0
        return bool(walk.loads(*element.index)) and count > LONGEST_WHOLE


def levels(folds: Iterable[Fold]) -> int:
    """Of scans. Each runs a part of the body once more, and costs a long row another pass."""
    return max((fold.level + 1 for fold in folds if fold.scan), default=0)


def _expected(body: Body) -> Body:
    return tuple(statement for statement in body if not (isinstance(statement, For | While) and statement.rare))


def _operations(value: Expr) -> int:
    """Without those of indices, which mostly become offsets."""
    return 1 + sum(map(_operations, value.args)) if isinstance(value, Op) else 0


def _elements(statement: Stmt) -> list[Load]:
    return walk.loads(*walk.operands(statement)) + ([walk.target(statement)] if isinstance(statement, Store) else [])
