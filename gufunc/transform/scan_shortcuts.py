"""Two cheaper forms of a scan, for a state that nothing reads after the loop."""

from __future__ import annotations

from collections.abc import Collection

from gufunc.analysis.liveness import computing, exposed
from gufunc.ir import walk
from gufunc.ir.affine import minus
from gufunc.ir.nodes import Assign, Body, Const, Expr, Fold, If, Stmt, Var
from gufunc.ir.ops import op
from gufunc.transform.memory import assign
from gufunc.transform.scan import Scan
from gufunc.transform.split import Split


def cheapest_scan(split: Split, folds: list[Fold], body: Body, live: Collection[Var]) -> Scan:
    """`live` holds the variables that matter after the loop."""
    state = [var for fold in folds for var in fold.state]
    known_start = split.origin == split.loop.start or isinstance(split.loop.start, Const)
    if any(var in live for var in state) or not known_start or not split.is_staged(computing(body, state)):
        return Scan(split, folds, body)
    gains = [gain for fold in folds if _has_uniform_gains(fold, split, body) for gain in fold.gains]
    return UniformGainScan(split, folds, body, gains) if gains else UnguardedScan(split, folds, body)


def _has_uniform_gains(fold: Fold, split: Split, body: Body) -> bool:
    code = computing(body, fold.gains)
    varying = {split.loop.counter, *walk.assigned(body)} - set(fold.gains)
    return not walk.read(code) and not exposed(code) & varying


class UnguardedScan(Scan):
    """Iterations past the end run too, on what the registers hold. Their effects reach only the final state."""

    def effects(self, resume: Body) -> Stmt:
        return self.split.effects((*resume, *self.trial(self.state)), self.idle(), self.keep(), past_end=True)

    def idle(self) -> Body:
        """The effect of a cell before the loop's start."""
        return assign(self.state, self.seed)


class UniformGainScan(UnguardedScan):
    """Every iteration scales the state alike. So the gains are found once, and need neither cells nor shuffles."""

    def __init__(self, split: Split, folds: list[Fold], body: Body, gains: list[Var]) -> None:
        super().__init__(split, folds, body)
        self.uniform = {gain: self.memory.fresh(gain.name, gain.dtype) for gain in gains}
        self.tiles = {var: tile for var, tile in self.tiles.items() if var not in self.uniform}
        # Cells before the start would scale the incoming state too, so it enters in the last of them.
        self.incoming = self.copies("incoming") if split.origin != split.loop.start else None

    def begin(self) -> Body:
        deferred = (*assign(self.incoming, self.state), *assign(self.carry, self.seed)) if self.incoming else ()
        gains = *assign(self.state, self.seed), *self.trial(self.uniform), *assign(self.uniform.values(), self.uniform)
        return *super().begin(), *deferred, *gains

    def idle(self) -> Body:
        if not self.incoming:
            return super().idle()
        is_last = op("eq", self.split.first, minus(self.split.loop.start, 1))
        return *super().idle(), If(is_last, assign(self.state, self.incoming))

    def effect_in(self, cell: Expr) -> list[Expr]:
        stored = iter(super().effect_in(cell))
        return [self.uniform.get(var) or next(stored) for var in self.state]

    def from_lane(self, how: str, targets: list[Var], lane: Expr) -> Body:
        """A lane that will apply a gain again has scanned as many cells as its source, so it keeps its own."""
        moves = zip(targets, self.state, super().from_lane(how, targets, lane))
        return tuple(Assign(target, var) if var in self.uniform else move for target, var, move in moves)
