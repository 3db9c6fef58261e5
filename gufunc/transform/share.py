"""Has a team run one row: parallel loops are dealt out, one lane does each other store, and barriers order the two."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from gufunc.analysis.accesses import Access, accesses
from gufunc.analysis.flow import sites
from gufunc.analysis.liveness import Liveness
from gufunc.ir import walk
from gufunc.ir.affine import polynomial
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Body, Effect, For, If, Ordering, Stmt, Store, While
from gufunc.ir.ops import const
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import Memory
from gufunc.transform.order_team import in_team
from gufunc.transform.partial import partial
from gufunc.transform.split import Split
from gufunc.transform.streams import origin, widest
from gufunc.transform.team import Team

_FIRST_LANE = "first"


class _Touch(NamedTuple):
    buffer: str
    writes: bool
    owner: Hashable | None  # equal owners reach an element from the same lane; None is any lane

    def clashes(self, other: _Touch) -> bool:
        same_lane = self.owner is not None and self.owner == other.owner
        return self.buffer == other.buffer and (self.writes or other.writes) and not same_lane


@compiler_pass(Dialect.SCHEDULED)
def share(body: Body, team: Team, held: Mapping[str, str], memory: Memory) -> Body:
    return _Sharing(body, team, held, memory).run(body, memory.facts)


def is_parallel(statement: Stmt) -> bool:
    return isinstance(statement, For) and statement.folds is not None


class _Sharing:
    def __init__(self, body: Body, team: Team, held: Mapping[str, str], memory: Memory) -> None:
        self.team, self.held, self.memory = team, held, memory
        self.liveness = Liveness(body)
        self.pending: set[_Touch] = set()  # since the last barrier
        self.widths = {
            id(loop): widest(loop, memory, site.facts)
            for site in sites(body, memory.facts)
            if isinstance(loop := site.statement, For) and is_parallel(loop)
        }
        if held:  # an element stays in one lane from loop to loop
            self.widths = dict.fromkeys(self.widths, min(self.widths.values()))

    def run(self, body: Body, facts: Facts) -> Body:
        result: list[Stmt] = []
        for statement in body:
            if isinstance(statement, For) and is_parallel(statement):
                result += self._wait_for(self._touches(statement))
                split = Split(statement, self.team, self.widths[id(statement)], self.held, self.memory, facts)
                result += partial(split)
            elif isinstance(statement, Ordering):
                result += *self._wait_for(self._touches(statement)), *in_team(statement, self.team, self.memory)
            elif self._needs_owner(statement):
                result += self._wait_for(self._touches(statement))
                changed = walk.in_order(walk.assigned((statement,)) & self.liveness.after(statement))
                result += self.team.by_first((statement,)), *self.team.broadcast(changed, self.memory)
            else:
                result += self._in_every_lane(statement, facts)
        return tuple(result)

    def _needs_owner(self, statement: Stmt) -> bool:
        inside = list(walk.statements((statement,)))
        acts = any(isinstance(inner, Store | Effect) for inner in inside)
        is_shared = any(is_parallel(inner) or isinstance(inner, Ordering) for inner in inside)
        return self.team.lanes > 1 and acts and not isinstance(statement, If) and not is_shared

    def _in_every_lane(self, statement: Stmt, facts: Facts) -> Body:
        wait = self._wait_for({_Touch(load.buffer, False, None) for load in walk.loads(*walk.operands(statement))})
        if isinstance(statement, For | While):
            inner = facts.inside(statement) if isinstance(statement, For) else facts
            if not walk.written((statement,)) and not any(map(is_parallel, walk.statements((statement,)))):
                return *wait, *self._wait_for(self._touches(statement)), statement
            self.pending |= self._touches(statement)  # what the iteration before may have left
            entry = set(self.pending)
            statement = walk.with_bodies(statement, lambda body: self.run(body, inner))
            self.pending = entry
        elif isinstance(statement, If):
            entry, left = self.pending, set[_Touch]()

            def arm(body: Body) -> Body:
                self.pending = set(entry)
                body = self.run(body, facts)
                left.update(self.pending)
                return body

            statement, self.pending = walk.with_bodies(statement, arm), left
        return *wait, statement

    def _wait_for(self, touches: set[_Touch]) -> Body:
        touches = {touch for touch in touches if self.memory.is_global(touch.buffer)}
        if any(new.clashes(old) for new in touches for old in self.pending):
            self.pending = touches
            return self.team.barrier()
        self.pending = self.pending | touches
        return ()

    def _touches(self, statement: Stmt) -> set[_Touch]:
        bounds = {_Touch(load.buffer, False, None) for load in walk.loads(*walk.operands(statement))}
        if isinstance(statement, For) and is_parallel(statement):
            bounds |= {_Touch(name, True, None) for name in walk.binned((statement,))}
            return bounds | {_Touch(a.buffer, a.writes, self._lane(a, statement)) for a in accesses(statement.body)}
        if isinstance(statement, Ordering):
            return bounds | {_Touch(name, True, None) for name in walk.ordered(statement)}
        if self._needs_owner(statement):
            return {_Touch(access.buffer, access.writes, _FIRST_LANE) for access in accesses((statement,))}
        return bounds.union(*(self._touches(inner) for body in walk.bodies(statement) for inner in body))

    def _lane(self, access: Access, loop: For) -> Hashable | None:
        """One index that is the counter plus a constant tells which lane reaches an element."""
        if origin(loop.start, self.memory.facts) == const(0):
            for dimension, index in enumerate(access.element.index):
                if (shift := (polynomial(index) - loop.counter).constant) is not None:
                    return dimension, shift, self.widths[id(loop)]
        return None
