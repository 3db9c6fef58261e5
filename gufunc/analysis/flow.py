"""Where the values that a loop carries from one iteration to the next flow within its body."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from gufunc.ir import walk
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Assign, Body, Expr, For, If, Op, Stmt, Store, Var, While
from gufunc.ir.ops import LAZY


@dataclass(frozen=True)
class Site:
    """A statement, with what decides whether and how often it runs."""

    statement: Stmt
    controls: tuple[Expr, ...]
    parent: Stmt | None
    facts: Facts


def sites(body: Body, facts: Facts, controls: tuple[Expr, ...] = (), parent: Stmt | None = None) -> Iterator[Site]:
    for statement in body:
        yield Site(statement, controls, parent, facts)
        inner = (*controls, *walk.operands(statement))
        if isinstance(statement, If):
            for arm, holds in (statement.then, True), (statement.orelse, False):
                yield from sites(arm, facts.assuming(statement.test, holds, arm), inner, statement)
        elif isinstance(statement, For | While):
            known = facts.inside(statement) if isinstance(statement, For) else facts
            yield from sites(statement.body, known, (*inner, *_exit_tests(statement.body)), statement)


def _exit_tests(body: Body) -> Iterator[Expr]:
    for statement in body:
        if isinstance(statement, If) and walk.breaks((statement,)):
            yield statement.test
            yield from _exit_tests(statement.then + statement.orelse)


class Flow:
    """Which of the `carried` variables reach each expression, through temporaries, buffers and branches."""

    def __init__(self, body: Body, carried: set[Var], facts: Facts) -> None:
        self.sites = list(sites(body, facts))
        self._assignments: dict[Var, list[Site]] = {}
        for site in self.sites:
            if isinstance(site.statement, Assign):
                self._assignments.setdefault(site.statement.var, []).append(site)
        self._inputs: dict[Var, set[Var]] = {}
        self._reach: dict[Var | str, set[Var]] = {var: {var} for var in carried}
        changed = True
        while changed:
            changed = False
            for site in self.sites:
                holder = _holder(site.statement)
                if holder is not None and holder not in carried:
                    new = self.into(site) - self._reach.setdefault(holder, set())
                    self._reach[holder] |= new
                    changed = changed or bool(new)

    def of(self, *values: Expr) -> set[Var]:
        holders: list[Var | str] = [*walk.variables(*values), *(load.buffer for load in walk.loads(*values))]
        return set().union(*(self._reach.get(holder, ()) for holder in holders))

    def into(self, site: Site) -> set[Var]:
        return self.of(*site.controls, *walk.operands(site.statement))

    def assignments(self, var: Var) -> list[Site]:
        return list(self._assignments.get(var, ()))

    def sources(self, carried: Iterable[Var]) -> set[Var]:
        """The carried variables whose values reach those of `carried`, in this iteration or a later one."""
        found: set[Var] = set()
        pending = list(carried)
        while pending:
            new = self._inputs_of(pending.pop()) - found
            found |= new
            pending += new
        return found

    def _inputs_of(self, var: Var) -> set[Var]:
        if var not in self._inputs:
            self._inputs[var] = set().union(*map(self.into, self.assignments(var)))
        return self._inputs[var]

    def cycle(self, var: Var) -> list[Var]:
        """`var` and the variables that both reach it and are reached by it."""
        upstream, found, pending = self.sources([var]), {var}, [var]
        while pending:
            reached = pending.pop()
            new = {other for other in upstream - found if reached in self._inputs_of(other)}
            found |= new
            pending += new
        return walk.in_order(found)

    def feeding(self, state: Collection[Var]) -> list[Site]:
        """The assignments to `state`, and to the temporaries through which it reaches its own next value."""
        found, pending = set(state), list(state)
        while pending:
            for site in self.assignments(pending.pop()):
                read = walk.variables(*site.controls, *walk.operands(site.statement))
                new = {var for var in read - found if not self.of(var).isdisjoint(state)}
                found |= new
                pending += new
        return [site for site in self.sites if isinstance(site.statement, Assign) and site.statement.var in found]

    def steering(self, site: Site) -> set[Var]:
        """The carried variables that decide which elements a statement touches, or how long it runs."""
        statement = site.statement
        values = walk.operands(statement)
        if isinstance(statement, For | While):
            return self.into(site) | self.of(*_exit_tests(statement.body))
        if not walk.loads(*values) and not isinstance(statement, Store):
            return set()
        parts = [part for value in values for part in walk.subexpressions(value)]
        lazy = [
            part.args[0] for part in parts if isinstance(part, Op) and part.name in LAZY and walk.loads(*part.args[1:])
        ]
        indices = [index for load in walk.loads(*values) for index in load.index]
        return self.of(*site.controls, *lazy, *indices, *(statement.index if isinstance(statement, Store) else ()))


def _holder(statement: Stmt) -> Var | str | None:
    if isinstance(statement, Assign):
        return statement.var
    if isinstance(statement, For):
        return statement.counter
    return statement.buffer if isinstance(statement, Store) else None
