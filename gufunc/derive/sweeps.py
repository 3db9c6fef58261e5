"""Reverse mode's two sweeps over structured code.

The forward sweep copies the variables that each statement reads, and adjoints read only those copies. Inside a loop
the copies would be overwritten, so the adjoint of an iteration first replays that iteration, on variables of its own.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gufunc.analysis.liveness import exposed
from gufunc.derive.activity import Activity
from gufunc.derive.checkpoints import rewinding
from gufunc.derive.cotangents import Cotangents, added_terms
from gufunc.derive.primal import Primal, element, place_of, put
from gufunc.derive.tapes import Tapes
from gufunc.derive.trips import Counting, Trips
from gufunc.derive.values import Values
from gufunc.ir import walk
from gufunc.ir.affine import polynomial
from gufunc.ir.nodes import BOOL, Assign, Body, Expr, For, If, Load, Stmt, Store, Var, While

Names = dict[Var, Var]


class Sweeps(NamedTuple):
    forward: Body
    backward: Body = ()


@dataclass(frozen=True)
class _Run:
    """The first run of the primal, or a replay, with the variables that stand for the primal's in it."""

    is_replay: bool = False
    names: Names = field(default_factory=dict)


class Sweeper:
    """`seeded` names the outputs whose cotangents are given."""

    def __init__(self, primal: Primal, activity: Activity, cotangents: Cotangents, seeded: Collection[str]) -> None:
        self.primal, self.activity, self.cotangents, self.seeded = primal, activity, cotangents, seeded
        counting = Counting(primal, activity)
        self.body, self.trips = counting.body, counting.trips
        self.tapes = Tapes(primal, self.body, self.trips)
        self._changing = walk.assigned(self.body)
        self._doubtful: dict[int, set[Var]] = {}  # for each loop, the variables that an iteration may leave unused

    def whole(self) -> Sweeps:
        return self._sequence(self.body, _Run())

    def _sequence(self, body: Body, run: _Run) -> Sweeps:
        steps = [self._statement(statement, run) for statement in reversed(body)]
        forward = tuple(code for step in reversed(steps) for code in step.forward)
        return Sweeps(forward, tuple(code for step in steps for code in step.backward))

    def _statement(self, statement: Stmt, run: _Run) -> Sweeps:
        if self.activity.changes(statement):
            match statement:
                case Assign() | Store():
                    return self._write(statement, run)
                case If():
                    return self._branch(statement, run)
                case For() | While():
                    return self._loop(statement, run)
        return Sweeps(self._running(statement, run))

    def _write(self, statement: Assign | Store, run: _Run) -> Sweeps:
        copies, copying = self._copies(walk.variables(*walk.operands(statement)), statement, run)
        values = Values(self.primal, lambda value: walk.substitute(self.tapes.replayed(statement, value), copies))
        adjoint = self.cotangents.adjoint(statement, values, isinstance(statement, Store) and self._lasts(statement))
        return Sweeps((*copying, *self._running(statement, run)), adjoint)

    def _lasts(self, store: Store) -> bool:
        """Whether what it stores surely counts towards a result."""
        later = self.tapes.precedence.after(self.tapes.precedence.store(store), writes=True)
        return store.buffer in self.seeded and all(
            isinstance(site.statement, Store) and added_terms(site.statement) for site in later
        )

    def _branch(self, branch: If, run: _Run) -> Sweeps:
        test, before = self.primal.variable("taken", BOOL), self.cotangents.uses
        copies, copying = self._copies(exposed((branch,)) if run.is_replay else (), branch, run)
        forward, backward = [], []
        for arm in branch.then, branch.orelse:
            self.cotangents.uses = dict(before)
            if run.is_replay:  # values that one branch left for another would seem to be carried by the loop
                starting, inner = self._replay_of(arm, copies)
                sweeps = Sweeps((), (*starting, *self._both(arm, inner)))
            else:
                sweeps = self._sequence(arm, run)
            forward.append(sweeps.forward)
            backward.append((sweeps.backward, self.cotangents.uses))
        if run.is_replay:
            outcome = walk.substitute(self.tapes.replayed(branch, branch.test), run.names)
            code = *copying, Assign(test, outcome), *self._running(branch, run)
        else:
            code = Assign(test, branch.test), If(test, *forward, line=branch.line)
        return Sweeps(code, (replace(self.cotangents.join(test, backward), line=branch.line),))

    def _loop(self, loop: For | While, run: _Run) -> Sweeps:
        """Where the order of its adjoints does not matter, they run in the loop's own order and need no tape."""
        trips, in_order = self.trips[id(loop)], self._is_unordered(loop)
        copies, copying = self._copies(exposed(trips.body) - {trips.number}, loop, run, trips.number)
        start, stop, step = (self.primal.variable(stem) for stem in ("start", "stop", "step"))
        bounds = self._renamed((Assign(start, trips.start), Assign(stop, trips.stop)), run.names)
        copies[trips.number] = number = self.primal.variable(trips.number.name)
        starting, inner = self._replay_of(trips.body, copies)
        state = walk.in_order(exposed(trips.body) & walk.assigned(trips.body))
        recording: Body = ()
        restoring: Body = ()
        if not in_order and trips.most and trips.index:
            tapes = (self.primal.declare(f"{var.name}_tape", var.dtype, (trips.most,)) for var in state)
            places = [element(tape, (trips.index,)) for tape in tapes]
            recording = tuple(map(put, places, state))
            restoring = walk.rename(tuple(map(put, state, places)), inner.names)
        elif not in_order:
            first, restoring = self._rewinding(trips, state, start, inner)
            starting += first
        zeros, iteration = self._iteration(loop, inner)
        numbering = Assign(number, step if in_order else (polynomial(start) + stop - step - 1).wrapping)
        backward = For(step, start, stop, (numbering, *restoring, *iteration), line=loop.line)
        return Sweeps((*copying, *self._running(loop, run, recording), *bounds), (*starting, *zeros, backward))

    def _rewinding(self, trips: Trips, state: list[Var], start: Expr, run: _Run) -> tuple[Body, Body]:
        def advance(number: Var) -> Body:
            return self._renamed(self.tapes.replay(trips.body), run.names | {trips.number: number})

        return rewinding(self.primal, [run.names[var] for var in state], start, run.names[trips.number], advance)

    def _iteration(self, loop: For | While, run: _Run) -> tuple[Body, Body]:
        """The zeros that the backward loop starts from, and its body. Cotangents of temporaries stay inside that."""
        body, cotangents = self.trips[id(loop)].body, self.cotangents
        after, doubtful = dict(cotangents.uses), self._doubtful.setdefault(id(loop), set())
        read = {var: False for var in exposed(body) if self.activity.has(var)}
        while True:
            cotangents.uses = dict(after)
            zeros = cotangents.settle(top := read | after | dict.fromkeys(doubtful & after.keys(), False))
            code = self._both(body, run)
            lost = {var for var, is_used in top.items() if is_used and not cotangents.uses.get(var)}
            if not lost:
                return zeros, (*code, *cotangents.settle(top))
            doubtful |= lost

    def _is_unordered(self, loop: For | While) -> bool:
        """Whether derivatives pass from one iteration to another only through sums that nothing else in it reads."""
        body = self.trips[id(loop)].body
        writes = [each for each in walk.statements(body) if isinstance(each, Assign | Store)]
        terms = [(place_of(each), added_terms(each), each.value) for each in writes if self.activity.changes(each)]
        read = {name for _, added, value in terms for name in self.activity.sources(added or value)}
        lasting = exposed(body) | self.cotangents.uses.keys()
        for place in {place for place, added, _ in terms if not added or _name(place) in read}:
            if place in lasting if isinstance(place, Var) else self.tapes.precedence.meet_across(loop, place.buffer):
                return False
        return True

    def _both(self, body: Body, run: _Run) -> Body:
        forward, backward = self._sequence(body, run)
        return *forward, *backward

    def _replay_of(self, body: Body, copies: Names) -> tuple[Body, _Run]:
        """`copies` hold the values that `body` starts from."""
        own = {var: self.primal.variable(var.name, var.dtype) for var in walk.in_order(walk.assigned(body))}
        return tuple(Assign(own[var], copy) for var, copy in copies.items() if var in own), _Run(True, copies | own)

    def _copies(self, read: Iterable[Var], statement: Stmt, run: _Run, *skipped: Var) -> tuple[Names, Body]:
        changing = {*read, *self.tapes.indices(statement)}.difference(skipped) & self._changing
        copies = {var: self.primal.variable(var.name, var.dtype) for var in walk.in_order(changing)}
        return copies, tuple(Assign(copy, run.names.get(var, var)) for var, copy in copies.items())

    def _running(self, statement: Stmt, run: _Run, recording: Body = ()) -> Body:
        """The statement in this run. Each iteration of a loop begins with `recording`."""
        code = self.tapes.replay((statement,)) if run.is_replay else self.tapes.first_run((statement,))
        loops = (replace(each, body=recording + each.body) if isinstance(each, For) else each for each in code)
        return self._renamed(tuple(loops), run.names)

    def _renamed(self, code: Body, names: Names) -> Body:
        return walk.rename(code, names | {each.counter: self.primal.variable("i") for each in walk.loops(code)})


def _name(place: Var | Load) -> str:
    return place.name if isinstance(place, Var) else place.buffer
