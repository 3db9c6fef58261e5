"""Takes several rows through their serial loops at once, in vectors, and through all else one after another."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from gufunc.ir import walk
from gufunc.ir.nodes import BOOL, Assign, Body, For, If, Space, Stmt, Var
from gufunc.ir.ops import all_of, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.jam import Jam, is_uniform, varying_in
from gufunc.transform.lockstep import BLOCK_STEPS, in_lockstep, suits_lockstep
from gufunc.transform.memory import Memory, put
from gufunc.transform.steady import Steady, is_short, steady_range

_MOST_VOTES = 3  # branches, one inside another, around a loop: each adds a copy of it for lanes that disagree


class Lockstep(Jam):
    """Lanes move only into the `serial` and the `staged` loops, and what is around them. The latter run in vectors.

    A branch on the `votes`, which are buffers with an outcome for each lane, is one that all lanes take together.
    """

    def __init__(
        self, jam: Jam, staged: Collection[Var], serial: Collection[Var] = (), votes: Collection[str] = ()
    ) -> None:
        super().__init__(jam.lanes, jam.room, jam.enter, jam.memory)
        self.arrays, self.staged, self.entered, self.votes = jam.arrays, staged, {*serial, *staged}, votes

    def _is_together(self, statement: Stmt, changing: set[Var]) -> bool:
        if isinstance(statement, Assign):
            return super()._is_together(statement, changing)
        is_vote = isinstance(statement, If) and any(load.buffer in self.votes for load in walk.loads(statement.test))
        holds_one = any(loop.counter in self.entered for loop in walk.loops((statement,)))
        return holds_one and (is_vote or is_uniform(statement, changing))

    def _together(self, statement: Stmt, changing: set[Var], own: set[Var]) -> Body:
        if isinstance(statement, For) and statement.counter in self.staged:
            return in_lockstep(statement, self, own)
        return super()._together(statement, changing, own)


@compiler_pass(Dialect.SCHEDULED)
def interleave(body: Body, jam: Jam, serial: Collection[Var], kept: Collection[Var] = ()) -> Body:
    """As `jam.run`, but the lanes move only into the `serial` loops."""
    staging = _Staging(jam, serial, varying_in(body))
    body = staging.run(body, _MOST_VOTES)
    return Lockstep(jam, staging.staged, serial, staging.votes).run(body, kept, staging.common)


def lockstep_loops(body: Body, serial: Collection[Var], memory: Memory, entered: Collection[Var] = ()) -> list[Var]:
    """Those of the `serial` loops that `interleave` would run in vectors, for lanes that differ in `entered`."""
    varying = varying_in(body)

    def within(part: Body, most_votes: int) -> Iterator[Var]:
        for statement in part:
            uniform = is_uniform(statement, {*varying, *entered})
            if uniform and isinstance(statement, For) and statement.counter in serial:
                if _steady(statement, varying, entered, memory):
                    yield statement.counter
            if uniform or (isinstance(statement, If) and most_votes):
                for arm in walk.bodies(statement):
                    yield from within(arm, most_votes - (not uniform))

    return list(within(body, _MOST_VOTES))


def _steady(loop: For, varying: set[Var], entered: Collection[Var], memory: Memory) -> Steady | None:
    """The loop's steady range, if that suits lockstep."""
    if any(walk.loops(loop.body)) or is_short(loop, memory, BLOCK_STEPS - 1):
        return None
    steady = steady_range(loop, memory, ahead=True, varying={*varying, *entered})
    return steady if suits_lockstep(steady, varying) else None


class _Staging:
    """Splits each loop that suits lockstep at its steady range, and lets the lanes vote on the branches around it."""

    def __init__(self, jam: Jam, serial: Collection[Var], varying: set[Var]) -> None:
        self.jam, self.memory, self.serial, self.varying = jam, jam.memory, serial, varying
        self.entered = walk.assigned(jam.enter)
        self.staged: list[Var] = []  # the counters of the steady ranges
        self.common: set[Var] = set()  # their bounds
        self.votes: list[str] = []

    def run(self, body: Body, most_votes: int) -> Body:
        return tuple(new for statement in body for new in self._statement(statement, most_votes))

    def _statement(self, statement: Stmt, most_votes: int) -> Body:
        if is_uniform(statement, self.varying | self.entered):
            if isinstance(statement, For) and statement.counter in self.serial:
                if steady := _steady(statement, self.varying, self.entered, self.memory):
                    return self._split(steady)
            return (walk.with_bodies(statement, lambda inner: self.run(inner, most_votes)),)
        if isinstance(statement, If) and most_votes:
            for arm, test in (statement.then, statement.test), (statement.orelse, op("not", statement.test)):
                found = len(self.staged)
                together = self.run(arm, most_votes - 1)
                if len(self.staged) > found:
                    return self._vote(statement, If(test, together))
        return (statement,)

    def _split(self, steady: Steady) -> Body:
        step, end = self.memory.fresh(steady.loop.counter.name), steady.whole(BLOCK_STEPS)
        self.staged.append(step)
        self.common |= walk.assigned(steady.setup)
        middle = For(steady.loop.counter, steady.start, end, steady.body)
        return steady.around(walk.rename((middle,), {steady.loop.counter: step}), end, self.memory)

    def _vote(self, branch: If, unanimous: If) -> Body:
        """Lanes that do not all take the arm with the loop run the branch one after another."""
        votes = self.memory.allocate("votes", BOOL, Space.PRIVATE, self.jam.room)
        self.votes.append(votes)
        agreed = all_of(*(self.memory.element(votes, const(lane)) for lane in range(self.jam.room)))
        vote = put(self.memory.element(votes, self.jam.lanes.counter), unanimous.test)
        return vote, If(agreed, unanimous.then, (branch,))
