"""Runs a loop with running values across the lanes of a team.

A round has three steps, and lanes are on adjacent elements whenever they touch global memory. Each iteration's own
effect on the state goes to a cell of a shared tile. Each lane then turns a run of cells into the states that their
iterations start from. Last, the body runs as written, from those states. Scans that read other running values repeat
the first two steps, once those values are in their cells.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from gufunc.analysis.liveness import computing
from gufunc.ir import walk
from gufunc.ir.affine import plus, times
from gufunc.ir.nodes import Assign, Body, Expr, Fold, If, Load, Space, Stmt, Var
from gufunc.ir.ops import TRUE, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import WARP, Inapplicable, assign, put, unrolled
from gufunc.transform.split import Split


@compiler_pass(Dialect.SCHEDULED)
def scan(split: Split, levels: Sequence[Scan], body: Body) -> Body:
    """The whole loop of `split`. Each of `levels` may read the running values of those before it."""
    if split.team.lanes > WARP:
        raise Inapplicable("a scan runs within one warp")
    barrier = split.team.barrier()
    resumes = split.is_last_round() if _only_totals(split) else TRUE
    one_round: list[Stmt] = []
    resume: Body = ()
    for level in levels:
        prefixes = If(resumes if level is levels[-1] else TRUE, level.prefixes())
        one_round += level.effects(resume), *barrier, *level.totals(), prefixes, *barrier
        resume += level.resume()
    noted = (statement for level in levels for statement in level.after_iteration())
    one_round.append(If(resumes, (split.iterations((*resume, *body, *noted)),)))
    before = (statement for level in levels for statement in level.begin())
    after = (statement for level in levels for statement in level.finish())
    return *before, *split.rounds(tuple(one_round)), *after


def _only_totals(split: Split) -> bool:
    """Whether the loop yields just its final state, so that only the last iteration needs one to start from."""
    return all(fold.scan for fold in split.loop.folds or ()) and not walk.written(split.loop.body)


class Scan:
    """The folds of one level, and the tiles in which their states are scanned."""

    def __init__(self, split: Split, folds: list[Fold], body: Body) -> None:
        self.split, self.team, self.memory, self.run = split, split.team, split.memory, split.steps
        self.folds, self.body = folds, body
        self.state = [var for fold in folds for var in fold.state]
        self.other = [var for fold in folds for var in fold.other]
        self.combine = tuple(statement for fold in folds for statement in fold.combine)
        self.limit = tuple(statement for fold in folds for statement in fold.limit)
        self.seed, self.carry, self.below = (self.copies(role) for role in ("seed", "carry", "below"))
        self.tiles = {
            var: self.memory.allocate(var.name, var.dtype, Space.SHARED, self.team.lanes * (self.run | 1))
            for var in self.state
        }

    def copies(self, role: str) -> list[Var]:
        return [self.memory.fresh(f"{var.name}.{role}", var.dtype) for var in self.state]

    def trial(self, wanted: Collection[Var]) -> Body:
        """The code that leads to `wanted`, on temporaries of its own: the body's may outlive the loop."""
        code = computing(self.body, wanted)
        scanned = {var for fold in self.split.loop.folds or () if fold.scan for var in fold.state}
        temporaries = {s.var for s in walk.statements(code) if isinstance(s, Assign)} - scanned
        return walk.rename(code, {var: Var(f"{var.name}.trial", var.dtype) for var in temporaries})

    def begin(self) -> Body:
        seeds = (value for fold in self.folds for value in fold.seed)
        return *assign(self.seed, seeds), *assign(self.carry, self.state)

    def after_iteration(self) -> Body:
        return ()

    def finish(self) -> Body:
        """Gives every lane the final state."""
        return assign(self.state, self.carry)

    def effects(self, resume: Body) -> Stmt:
        """Leaves in each cell what its iteration makes of the seed. `resume` gives it the earlier levels' values."""
        return self.split.effects((*resume, *self.trial(self.state)), assign(self.state, self.seed), self.keep())

    def keep(self) -> Body:
        return tuple(put(cell, var) for var, cell in self._cells(self._own_cell()).items())

    def resume(self) -> Body:
        """After `prefixes`, gives an iteration the state that it starts from."""
        cells = self._running_cells(self._own_cell())
        return assign(cells, cells.values())

    def totals(self) -> Body:
        """Leaves in `below` the state before each lane's run of cells, and moves the carry past the round."""
        team, state, carry, below = self.team, self.state, self.carry, self.below
        k, level = self.memory.fresh("cell"), self.memory.fresh("level")
        first = times(team.lane, self.run | 1)
        total_of_run = (
            *assign(state, self.effect_in(first)),
            unrolled(k, self.run - 1, (*assign(self.other, self.effect_in(plus(first, k, 1))), *self.combine)),
            *self.limit,
        )
        across_lanes = (
            *self.absorb_carry(),
            unrolled(level, team.lanes.bit_length() - 1, self.double(op("shl", 1, level))),
            *self.from_lane("shuffle_up", below, const(1)),
            team.by_first(assign(below, carry)),
            *self.from_lane("shuffle_from", carry, plus(team.leader, team.lanes - 1)),
        )
        return *total_of_run, *across_lanes

    def absorb_carry(self) -> Body:
        return (self.team.by_first(self._following(self.carry)),)

    def double(self, distance: Expr) -> Body:
        """Each lane's state covers `distance` runs, and takes in as many before them."""
        join = If(op("ge", self.team.lane, distance), (*self._following(self.below), *self.limit))
        return *self.from_lane("shuffle_up", self.below, distance), join

    def _following(self, earlier: list[Var]) -> Body:
        return *assign(self.other, self.state), *assign(self.state, earlier), *self.combine

    def prefixes(self) -> Body:
        """Replaces each cell by the state before it."""
        k = self.memory.fresh("cell")
        place = plus(times(self.team.lane, self.run | 1), k)
        leave = (put(cell, var) for var, cell in self._running_cells(place).items())
        each_cell = *assign(self.other, self.effect_in(place)), *leave, *self.combine
        return *assign(self.state, self.below), unrolled(k, self.run, each_cell)

    def effect_in(self, cell: Expr) -> list[Expr]:
        """What `effects` left there, for each variable of the state."""
        return list(self._cells(cell).values())

    def from_lane(self, how: str, targets: list[Var], lane: Expr) -> Body:
        return self.team.receive(how, targets, self.state, lane)

    def _own_cell(self) -> Expr:
        """Iteration k of the round has cell k, plus one for each run before it: an odd pitch has no bank conflicts."""
        lane, lanes, step, run = self.team.lane, self.team.lanes, self.split.step, self.run
        if lanes >= run:
            runs = plus(op("idiv", lane, run), times(step, lanes // run))
        else:
            runs = op("idiv", step, run // lanes)
        return plus(lane, times(step, lanes), times(runs, (run | 1) - run))

    def _cells(self, place: Expr) -> dict[Var, Load]:
        return {var: self.memory.element(tile, place) for var, tile in self.tiles.items()}

    def _running_cells(self, place: Expr) -> dict[Var, Load]:
        """Those that an iteration needs. A running gain matters only to a piece's total."""
        unused = () if _only_totals(self.split) else [gain for fold in self.folds for gain in fold.gains]
        return {var: cell for var, cell in self._cells(place).items() if var not in unused}
