"""Two cheaper forms of a scan, for iterations that find all their inputs in registers."""

from __future__ import annotations

from gufunc.analysis.linear import uniform_gains
from gufunc.analysis.liveness import computing
from gufunc.ir.affine import minus, plus
from gufunc.ir.nodes import Assign, Body, Break, Expr, Fold, If, Stmt, Var, While
from gufunc.ir.ops import op
from gufunc.transform.memory import assign
from gufunc.transform.scan import Scan
from gufunc.transform.split import Split


def cheapest_scan(split: Split, folds: list[Fold], body: Body) -> Scan:
    state = [var for fold in folds for var in fold.state]
    if not split.is_staged(computing(body, state)):
        return Scan(split, folds, body)
    gains = [gain for gain in uniform_gains(split.loop) if gain in state]
    return UniformGainScan(split, folds, body, gains) if gains else UnguardedScan(split, folds, body)


class UnguardedScan(Scan):
    """Iterations past the end run too, on what the registers hold. Their effects reach only the carry.

    So the final state is taken from the lane that runs the last iteration.
    """

    def __init__(self, split: Split, folds: list[Fold], body: Body) -> None:
        super().__init__(split, folds, body)
        self.latest = self.copies("latest")

    def begin(self) -> Body:
        return *assign(self.latest, self.state), *super().begin()

    def after_iteration(self) -> Body:
        return assign(self.latest, self.state)

    def finish(self) -> Body:
        last = op("imod", op("max", minus(self.split.loop.stop, plus(self.split.origin, 1)), 0), self.team.lanes)
        leader = self.memory.fresh("leader")
        receive = self.team.receive("shuffle_from", self.state, self.latest, plus(leader, last))
        return Assign(leader, self.team.leader), *receive

    def effects(self, resume: Body) -> Stmt:
        return self.split.effects((*resume, *self.trial(self.state)), self.idle(), self.keep(), past_end=True)

    def idle(self) -> Body:
        """The effect of a cell before the loop's start."""
        return assign(self.state, self.seed)


class UniformGainScan(UnguardedScan):
    """Every iteration scales the state alike. So gains are powers of one, which need neither cells nor shuffles."""

    def __init__(self, split: Split, folds: list[Fold], body: Body, gains: list[Var]) -> None:
        super().__init__(split, folds, body)
        self.gains = gains
        self.each, self.first_gains = self._gain_copies(), self._gain_copies()  # of an iteration; before the loop
        self.tiles = {var: tile for var, tile in self.tiles.items() if var not in gains}
        # Cells before the start would scale the incoming state too, so it enters in the last of them.
        self.incoming = self.copies("incoming") if split.origin != split.loop.start else None

    def _gain_copies(self) -> list[Var]:
        return [self.memory.fresh(gain.name, gain.dtype) for gain in self.gains]

    def _product(self, earlier: list[Var], later: list[Var]) -> Body:
        """Leaves in the gains those of two pieces together."""
        others = [self.other[self.state.index(gain)] for gain in self.gains]
        return *assign(others, later), *assign(self.gains, earlier), *computing(self.combine + self.limit, self.gains)

    def begin(self) -> Body:
        deferred: Body = ()
        if self.incoming:
            starts_late = op("gt", self.split.loop.start, self.split.origin)
            deferred = *assign(self.incoming, self.state), If(starts_late, assign(self.carry, self.seed))
        one_iteration = *assign(self.state, self.seed), *self.trial(self.gains), *assign(self.each, self.gains)
        return *assign(self.first_gains, self.gains), *super().begin(), *deferred, *one_iteration

    def idle(self) -> Body:
        if not self.incoming:
            return super().idle()
        is_last = op("eq", self.split.first, minus(self.split.loop.start, 1))
        return *super().idle(), If(is_last, assign(self.state, self.incoming))

    def effect_in(self, cell: Expr) -> list[Expr]:
        stored, uniform = iter(super().effect_in(cell)), dict(zip(self.gains, self.each))
        return [uniform.get(var) or next(stored) for var in self.state]

    def absorb_carry(self) -> Body:
        kept = self._gain_copies()
        return *assign(kept, self.gains), *super().absorb_carry(), *assign(self.gains, kept)

    def double(self, distance: Expr) -> Body:
        """A lane that applies its gain again has covered `distance` runs, so all lanes can square theirs."""
        kept = self._gain_copies()
        return *assign(kept, self.gains), *super().double(distance), *self._product(kept, kept)

    def finish(self) -> Body:
        """The gain of the whole loop is found by squaring."""
        loop, left = self.split.loop, self.memory.fresh("left")
        total, power = self.first_gains, self._gain_copies()
        step = (
            If(op("le", left, 0), (Break(),)),
            If(op("eq", op("imod", left, 2), 1), (*self._product(total, power), *assign(total, self.gains))),
            *self._product(power, power),
            *assign(power, self.gains),
            Assign(left, op("idiv", left, 2)),
        )
        squaring = *assign(power, self.each), Assign(left, minus(loop.stop, loop.start)), While(step)
        return *super().finish(), *squaring, *assign(self.gains, total)
