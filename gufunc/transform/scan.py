"""Runs a loop with running values across the lanes of a team.

A round has three phases, and lanes are on adjacent elements whenever they touch global memory. Each iteration's own
effect on the state goes to a cell of a shared tile. Each lane then turns a run of cells into the states that their
iterations start from. Last, the body runs as written, from those states.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from gufunc.analysis.liveness import computing
from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, polynomial, times
from gufunc.ir.nodes import Assign, Body, Const, Expr, Fold, If, Load, Space, Var
from gufunc.ir.ops import const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import WARP, Inapplicable, assign, put, unrolled
from gufunc.transform.split import Split


@compiler_pass(Dialect.SCHEDULED)
def scan(split: Split, folds: list[Fold], body: Body, live: Collection[Var]) -> Body:
    """`live` holds the variables that matter after the loop."""
    if split.team.lanes > WARP:
        raise Inapplicable("a scan runs within one warp")
    return _Scan(split, folds, body, live).loop()


class _Scan:
    def __init__(self, split: Split, folds: list[Fold], body: Body, live: Collection[Var]) -> None:
        self.split, self.team, self.memory, self.body, self.run = split, split.team, split.memory, body, split.steps
        self.state = [var for fold in folds for var in fold.state]
        self.seeds = [value for fold in folds for value in fold.seed]
        self.other = [var for fold in folds for var in fold.other]
        self.combine = tuple(statement for fold in folds for statement in fold.combine)
        self.effect = self._trial(self.state)
        # Cells past the end only reach the final state. If nothing reads that, they may hold anything.
        self.speculates = not any(var in live for var in self.state) and split.is_staged(self.effect)
        self.speculates &= split.origin == split.loop.start or isinstance(split.loop.start, Const)
        gains = (fold.state[1] for fold in folds if fold.kind == "linear recurrence" and self.speculates)
        self.fixed = {gain: self.memory.fresh(gain.name, gain.dtype) for gain in gains if self._is_fixed(gain)}
        self.tiles = {
            var: self.memory.allocate(var.name, var.dtype, Space.SHARED, self.team.lanes * (self.run | 1))
            for var in self.state
            if var not in self.fixed
        }
        self.seed, self.carry, self.below = (self._copies(role) for role in ("seed", "carry", "below"))

    def _copies(self, role: str) -> list[Var]:
        return [self.memory.fresh(f"{var.name}.{role}", var.dtype) for var in self.state]

    def _trial(self, wanted: Collection[Var]) -> Body:
        """The code that leads to `wanted`, on temporaries of its own: the body's may outlive the loop."""
        code = computing(self.body, wanted)
        temporaries = {s.var for s in walk.statements(code) if isinstance(s, Assign)} - set(self.state)
        own = {var: Var(f"{var.name}.trial", var.dtype) for var in temporaries}
        return walk.rewrite_statements(
            walk.substitute_all(code, own),
            lambda s: (replace(s, var=own.get(s.var, s.var)) if isinstance(s, Assign) else s,),
        )

    def _is_fixed(self, gain: Var) -> bool:
        """Whether every iteration scales the state alike, so that its gain needs neither cells nor shuffles."""
        code = computing(self.body, [gain])
        return not walk.read(code) and self.split.loop.counter not in walk.expressions(code)

    def loop(self) -> Body:
        split, team, state = self.split, self.team, self.state
        before = *assign(self.seed, self.seeds), *assign(self.carry, state)
        empty = assign(state, self.seed)
        if self.fixed and split.origin != split.loop.start:
            # Fixed gains would scale the incoming state through the cells before the start, so it enters in the last.
            incoming = self._copies("incoming")
            before += *assign(incoming, state), *assign(self.carry, self.seed)
            empty += (If(op("eq", split.first, minus(split.loop.start, 1)), assign(state, incoming)),)
        if self.fixed:
            before += (
                *assign(state, self.seed),
                *self._trial(self.fixed),
                *assign(self.fixed.values(), self.fixed),
            )
        mine = self._cells(self._own_cell())
        effects = split.effects(
            self.effect, empty, tuple(put(cell, var) for var, cell in mine.items()), self.speculates
        )
        resumed = split.iterations((*assign(mine, mine.values()), *self.body))
        one_round = effects, *team.barrier(), *self._prefixes(), *team.barrier(), resumed
        return *before, split.rounds(one_round), *assign(state, self.carry)

    def _own_cell(self) -> Expr:
        """Iteration k of the round has cell k, plus one for each run before it: an odd pitch has no bank conflicts."""
        lane, lanes, step, run = self.team.lane, self.team.lanes, self.split.step, self.run
        place = plus(lane, times(step, lanes))
        runs = (
            plus(op("idiv", lane, run), times(step, lanes // run)) if lanes >= run else op("idiv", step, run // lanes)
        )
        return plus(place, times(runs, (run | 1) - run))

    def _cells(self, place: Expr) -> dict[Var, Load]:
        return {var: self.memory.element(tile, place) for var, tile in self.tiles.items()}

    def _prefixes(self) -> Body:
        """Replaces each cell by the state before it, and moves the carry past the round."""
        team, state, other, below, carry = self.team, self.state, self.other, self.below, self.carry
        k, level = self.memory.fresh("cell"), self.memory.fresh("level")
        distance, first = op("shl", 1, level), polynomial(team.lane) * (self.run | 1)

        def values(at: Expr) -> list[Expr]:
            cells: dict[Var, Expr] = {**self._cells(plus(first, at)), **self.fixed}
            return [cells[var] for var in state]

        def from_lane(how: str, targets: list[Var], lane: Expr) -> Body:
            moves = zip(targets, state, team.receive(how, targets, state, lane))
            return tuple(Assign(target, var) if var in self.fixed else move for target, var, move in moves)

        def following(earlier: list[Var]) -> Body:
            return *assign(other, state), *assign(state, earlier), *self.combine

        join = *from_lane("shuffle_up", below, distance), If(op("ge", team.lane, distance), following(below))
        leave = tuple(put(cell, var) for var, cell in self._cells(plus(first, k)).items())
        return (
            *assign(state, values(const(0))),
            unrolled(k, self.run - 1, (*assign(other, values(plus(k, 1))), *self.combine)),
            team.by_first(following(carry)),
            unrolled(level, team.lanes.bit_length() - 1, join),
            *from_lane("shuffle_up", below, const(1)),
            team.by_first(assign(below, carry)),
            *from_lane("shuffle_from", carry, plus(team.leader, team.lanes - 1)),
            *assign(state, below),
            unrolled(k, self.run, (*assign(other, values(k)), *leave, *self.combine)),
        )
