"""Keeps the bins of a group-by in shared memory while a team runs its loop, and then merges them into their storage."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gufunc.analysis.algebra import neutral
from gufunc.ir import walk
from gufunc.ir.affine import plus, times
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Assign, Atomic, Bins, Body, Const, Copy, Expr, Fold, For, If, Load, Space, Stmt, Var
from gufunc.ir.ops import cast, const, op
from gufunc.transform.memory import WARP, WIDEST, Inapplicable, Memory, assign, put, unrolled, volume
from gufunc.transform.team import Team

_ATOMIC_BYTES = 40 * 1024  # for all of a team's atomic bins, of the 48 KB that a block may declare
_SMALL_BYTES = 1024  # a set of this size always gets room
_MOST_OVERFLOW = 4  # with more bins than this many times the room, too few updates would land there
_CELLS_PER_LANE = 8  # to clear and merge, up to which few bins get more copies


def atomic_layout(bins: Bins, lanes: int, facts: Facts, taken: int = 0) -> tuple[int, int]:
    """How many of the bins lie in shared memory, and in how many copies, if `taken` bytes of it are in use."""
    count, room = facts.ceiling(bins.count), max(_ATOMIC_BYTES - taken, _SMALL_BYTES) // bins.word.itemsize
    if lanes == 1 or not count or count > _MOST_OVERFLOW * room:
        return 0, 1
    copies = max(1, min(lanes, WARP, min(_CELLS_PER_LANE * lanes, room) // count))
    return min(count, room), 1 << copies.bit_length() - 1


def untouched(bins: Bins) -> Const:
    """What the word of an atomic bin starts from."""
    assert bins.atomic
    limits = {"min": np.iinfo(bins.word).max, "max": np.iinfo(bins.word).min}
    return const(limits[bins.atomic], bins.word) if bins.atomic in limits else neutral(bins.atomic, bins.word)


def word_into_bin(fold: Fold, bins: Bins, total: Expr) -> Stmt:
    """Merges the word `total` into the storage of bin `bins.counter`, which is left alone if nothing reached it."""
    place = bins.storage[0]
    assert bins.atomic and isinstance(place, Load)
    merge: Body = (Atomic(place.buffer, place.index, cast(total, place.dtype), bins.atomic),)
    if not bins.atomic_storage:
        merge = into_bin(fold, bins, (Assign(fold.other[0], cast(total, place.dtype)), *fold.combine))
    return If(op("ne", total, untouched(bins)), merge)


def in_shared_memory(fold: Fold, body: Body, team: Team, memory: Memory) -> tuple[Body, Body, Body]:
    """What `team` runs before a loop with the bins of `fold`, the loop's new body, and what it runs afterwards."""
    assert fold.bins
    kept = (_AtomicBins if fold.bins.atomic else _PrivateBins)(fold, fold.bins, team, memory)
    return kept.clear(), kept.redirect(body), kept.merge()


def bin_seeds(fold: Fold, bins: Bins) -> list[Expr]:
    """What a piece's bin `bins.counter` starts from."""
    return [walk.substitute(seed, dict(zip(fold.state, bins.storage))) for seed in fold.seed]


def into_bin(fold: Fold, bins: Bins, merging: Body) -> Body:
    """Runs `merging` on the state of bin `bins.counter`."""
    stores = tuple(put(place, var) for place, var in zip(bins.storage, fold.state) if isinstance(place, Load))
    if fold.inexact and fold.state[0].dtype.kind == "f":
        # A NaN stays one, and must keep its bits if nothing was added to it.
        return (If(op("not", op("isnan", bins.storage[0])), (*assign(fold.state, bins.storage), *merging, *stores)),)
    return *assign(fold.state, bins.storage), *merging, *stores


class _PrivateBins:
    """A copy of every bin for each lane, merged in a fixed order."""

    def __init__(self, fold: Fold, bins: Bins, team: Team, memory: Memory) -> None:
        room = memory.facts.ceiling(bins.count)
        if room is None or not 1 < team.lanes <= WARP:
            raise Inapplicable("private bins need part of a warp, and a bounded number of them")
        self.fold, self.bins, self.team, self.memory = fold, bins, team, memory
        self.tiles = [memory.allocate(var.name, var.dtype, Space.SHARED, room, team.lanes + 1) for var in fold.state]

    def _cells(self, lane: Expr) -> list[Load]:
        return [self.memory.element(tile, self.bins.counter, lane) for tile in self.tiles]

    def clear(self) -> Body:
        fill = tuple(map(put, self._cells(self.team.lane), bin_seeds(self.fold, self.bins)))
        return (For(self.bins.counter, const(0), self.bins.count, fill),)

    def redirect(self, body: Body) -> Body:
        tiles = dict(zip(self.bins.buffers, self.tiles))
        return walk.redirect(
            body, lambda e: Load(tiles[e.buffer], (*e.index, self.team.lane), e.dtype) if e.buffer in tiles else e
        )

    def merge(self) -> Body:
        lane, team = self.memory.fresh("lane"), self.team
        lanes: Stmt = For(
            lane, const(0), const(team.lanes), (*assign(self.fold.other, self._cells(lane)), *self.fold.combine)
        )
        each = For(
            self.bins.counter, team.lane, self.bins.count, into_bin(self.fold, self.bins, (lanes,)), const(team.lanes)
        )
        return *team.barrier(), each, *team.barrier()


class _AtomicBins:
    """One set of integer bins for the team. Those past its `room` are updated in their storage.

    Atomics on one word take turns, so few bins get several copies, side by side in different banks.
    """

    def __init__(self, fold: Fold, bins: Bins, team: Team, memory: Memory) -> None:
        shared = [buffer for buffer in memory.buffers.values() if buffer.space == Space.SHARED]
        taken = sum((volume(buffer.shape).constant or 0) * buffer.dtype.itemsize for buffer in shared)
        self.fold, self.bins, self.team, self.memory = fold, bins, team, memory
        self.room, self.copies = atomic_layout(bins, team.lanes, memory.facts, taken if bins.atomic_storage else 0)
        self.overflows = not self.room or not memory.facts.at_most(bins.count, self.room)
        if self.overflows and not bins.atomic_storage:
            raise Inapplicable("bins whose storage takes no atomics must all fit in shared memory")
        self.kept = op("min", bins.count, self.room)
        self.cells = memory.allocate(bins.buffers[0], bins.word, Space.SHARED, self.room * self.copies)

    def _cell(self, number: Expr, copy: Expr) -> Load:
        return self.memory.element(self.cells, plus(times(number, self.copies), op("imod", copy, self.copies)))

    def clear(self) -> Body:
        if not self.room:
            return ()
        cell, team = self.memory.fresh("cell"), self.team
        fill = put(self.memory.element(self.cells, cell), untouched(self.bins))
        return For(cell, team.lane, times(self.kept, self.copies), (fill,), const(team.lanes)), *team.barrier()

    def redirect(self, body: Body) -> Body:
        def update(statement: Stmt) -> Body:
            if not isinstance(statement, Atomic) or statement.buffer not in self.bins.buffers:
                return (statement,)
            number = self.memory.fresh("bin")
            locate = Assign(number, statement.index[0], line=statement.line)
            near = _moved(statement, self._cell(number, self.team.lane))
            if not self.overflows:
                return locate, near
            far = _moved(statement, walk.substitute(self.bins.storage[0], {self.bins.counter: number}))
            return locate, If(op("lt", number, self.room), (near,), (far,)) if self.room else far

        return walk.rewrite_statements(body, update)

    def merge(self) -> Body:
        if not self.room:
            return ()
        number, team, total = self.bins.counter, self.team, self.memory.fresh("total", self.bins.word)
        each = *self._gather(number, total), word_into_bin(self.fold, self.bins, total)
        return *team.barrier(), For(number, team.lane, self.kept, each, const(team.lanes)), *team.barrier()

    def _gather(self, number: Expr, total: Var) -> Body:
        """Joins the copies of one bin, in wide loads. Each lane starts at another copy, and so in another bank."""
        if self.copies == 1:
            return (Assign(total, self._cell(number, const(0))),)
        assert self.bins.atomic
        memory, width = self.memory, min(self.copies, WIDEST // total.dtype.itemsize)
        step, part = memory.fresh("step"), memory.fresh("part")
        fetched = memory.allocate("copies", total.dtype, Space.PRIVATE, width)
        first = self._cell(number, times(plus(step, self.team.lane), width))
        join = Assign(total, op(self.bins.atomic, total, memory.element(fetched, part)))
        some = Copy(fetched, (const(0),), first.buffer, first.index, width), unrolled(part, width, (join,))
        return Assign(total, untouched(self.bins)), unrolled(step, self.copies // width, some)


def _moved(atomic: Atomic, place: Expr) -> Atomic:
    assert isinstance(place, Load)
    return replace(atomic, buffer=place.buffer, index=place.index, value=cast(atomic.value, place.dtype))
