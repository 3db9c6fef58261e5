"""Gives each lane its own state of a loop's folds, and combines the states: plain folds, scans and bins."""

from __future__ import annotations

from collections.abc import Collection

from gufunc.ir import walk
from gufunc.ir.nodes import Bins, Body, Expr, Fold, For, If, Load, Space, Stmt, Var
from gufunc.ir.ops import const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import WARP, Inapplicable, Memory, assign, put
from gufunc.transform.scan import scan
from gufunc.transform.scan_shortcuts import cheapest_scan
from gufunc.transform.split import Split
from gufunc.transform.team import Team


@compiler_pass(Dialect.SCHEDULED)
def partial(split: Split, live: Collection[Var]) -> Body:
    """The whole loop of `split`. Afterwards every lane has the final state of each fold that is `live`."""
    team, memory, body = split.team, split.memory, split.loop.body
    folds = split.loop.folds or ()
    plain = [fold for fold in folds if not fold.scan and not fold.bins]
    scans = [fold for fold in folds if fold.scan and team.lanes > 1]
    before: Body = (If(op("ne", team.lane, 0), sum((assign(fold.state, fold.seed) for fold in plain), ())),)
    after = team.merge(plain, memory)
    for fold in folds:
        if fold.bins:
            private = _PrivateBins(fold, fold.bins, team, memory)
            before, body, after = (*before, *private.clear()), private.redirect(body), (*after, *private.merge())
    levels = [cheapest_scan(split, level, body, live) for level in by_level(scans)]
    loop = scan(split, levels, body) if levels else split.rounds((split.iterations(body),))
    return *before, *loop, *after


def by_level(scans: Collection[Fold]) -> list[list[Fold]]:
    return [[fold for fold in scans if fold.level == level] for level in sorted({fold.level for fold in scans})]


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
    """A copy of every bin for each lane, in shared memory."""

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
