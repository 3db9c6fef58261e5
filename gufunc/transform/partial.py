"""Gives each lane its own state of a loop's folds, and combines the states: plain folds, scans and bins."""

from __future__ import annotations

from collections.abc import Iterable

from gufunc.analysis.liveness import computing
from gufunc.ir import walk
from gufunc.ir.affine import plus, polynomial, times
from gufunc.ir.nodes import Assign, Bins, Body, Expr, Fold, For, If, Load, Space, Stmt, Var
from gufunc.ir.ops import const, op
from gufunc.transform.memory import WARP, Inapplicable, Memory, put, unrolled
from gufunc.transform.split import Split
from gufunc.transform.team import Team


def assign(targets: Iterable[Var], values: Iterable[Expr]) -> Body:
    return tuple(Assign(target, value) for target, value in zip(targets, values, strict=True))


def partial(split: Split) -> Body:
    """The whole loop of `split`. Afterwards every lane has the final state of each fold."""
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
    loop = _scan(split, _together(scans), body) if scans else (split.rounds((split.iterations(body),)),)
    return *before, *loop, *after


def _together(folds: list[Fold]) -> Fold:
    state, seed, other, combine = (
        sum((getattr(f, part) for f in folds), ()) for part in ("state", "seed", "other", "combine")
    )
    return Fold("scan", state, seed, other, combine)


def _scan(split: Split, fold: Fold, body: Body) -> Body:
    """Three phases to a round, with lanes on adjacent elements whenever they touch global memory.

    Each iteration's own effect on the state goes to a shared tile. Each lane then turns a run of the tile into the
    states that its iterations start from. Last, the body runs as written, from those states.
    """
    team, memory, run = split.team, split.memory, split.steps
    if team.lanes > WARP:
        raise Inapplicable("a scan runs within one warp")
    pitch = run | 1  # odd, against bank conflicts
    tiles = [memory.allocate(var.name, var.dtype, Space.SHARED, team.lanes * pitch) for var in fold.state]
    seed, carry = ([memory.fresh(f"{var.name}.{role}", var.dtype) for var in fold.state] for role in ("seed", "carry"))
    # Iteration k of the round has cell k, plus the padding of the runs before it.
    runs = op("idiv", team.lane, run) if team.lanes >= run else None
    place = plus(team.lane, times(split.step, team.lanes))
    runs_before = plus(runs, times(split.step, team.lanes // run)) if runs else op("idiv", place, run)
    mine = [memory.element(tile, polynomial(runs_before) * (pitch - run) + place) for tile in tiles]
    effects = split.iterations(
        computing(body, fold.state), assign(fold.state, seed), tuple(map(put, mine, fold.state)), stores=False
    )
    one_round = (
        effects,
        *team.barrier(),
        *_prefixes(fold, tiles, run, carry, team, memory),
        *team.barrier(),
        split.iterations((*assign(fold.state, mine), *body)),
    )
    return *assign(seed, fold.seed), *assign(carry, fold.state), split.rounds(one_round), *assign(fold.state, carry)


def _prefixes(fold: Fold, tiles: list[str], run: int, carry: list[Var], team: Team, memory: Memory) -> Body:
    """Replaces each cell by the state before it, and moves `carry` past the round."""
    state, other, lane = fold.state, fold.other, team.lane
    k, level = memory.fresh("cell"), memory.fresh("level")
    below, distance = [memory.fresh(f"{var.name}.below", var.dtype) for var in state], op("shl", 1, level)

    def cells(at: Expr) -> list[Load]:
        return [memory.element(tile, polynomial(lane) * (run | 1) + at) for tile in tiles]

    def following(earlier: list[Var]) -> Body:
        return *assign(other, state), *assign(state, earlier), *fold.combine

    join = *team.receive("shuffle_up", below, state, distance), If(op("ge", lane, distance), following(below))
    return (
        *assign(state, cells(const(0))),
        unrolled(k, run - 1, (*assign(other, cells(plus(k, 1))), *fold.combine)),
        team.by_first(following(carry)),
        unrolled(level, team.lanes.bit_length() - 1, join),
        *team.receive("shuffle_up", below, state, const(1)),
        team.by_first(assign(below, carry)),
        *team.receive("shuffle_from", carry, state, plus(team.leader, team.lanes - 1)),
        *assign(state, below),
        unrolled(k, run, (*assign(other, cells(k)), *map(put, cells(k), state), *fold.combine)),
    )


def bin_seeds(fold: Fold, bins: Bins) -> list[Expr]:
    """What a piece's bin `bins.counter` starts from."""
    return [walk.substitute(seed, dict(zip(fold.state, bins.homes))) for seed in fold.seed]


def into_bin(fold: Fold, bins: Bins, merging: Body) -> Body:
    """Runs `merging` on the state of bin `bins.counter`."""
    stores = tuple(put(home, var) for home, var in zip(bins.homes, fold.state) if isinstance(home, Load))
    if fold.kind in ("sum", "product") and fold.state[0].dtype.kind == "f":
        # A NaN stays one, and must keep its bits if nothing was added to it.
        return (If(op("not", op("isnan", bins.homes[0])), (*assign(fold.state, bins.homes), *merging, *stores)),)
    return *assign(fold.state, bins.homes), *merging, *stores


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
