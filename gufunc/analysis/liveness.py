"""Which variables still matter at each point of a body that has no `Block` left, and which code does not."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from gufunc.ir.nodes import Assign, Barrier, Body, Break, Copy, Effect, For, If, Ordering, Stmt, Store, Var, While
from gufunc.ir.walk import assigned, operands, rewrite_statements, statements, variables

Live = frozenset[Var]


class Liveness:
    """`body` without its dead code, and the variables that are live `before` it and around each of its statements."""

    def __init__(self, body: Body, after: Iterable[Var] = ()) -> None:
        self._after: dict[int, Live] = {}
        self._solved: dict[int, tuple[Live, Live, Live]] = {}  # for a loop's body: `top`, `after` and the answer
        self._source = body  # keeps the keys of `_after` alive
        self.body, self.before = self._sweep(body, frozenset(after), frozenset())

    def after(self, statement: Stmt) -> Live:
        """What is live after this very statement of the body as it was given."""
        return self._after[id(statement)]

    def _sweep(self, body: Body, live: Live, at_break: Live) -> tuple[Body, Live]:
        kept: list[Stmt] = []
        for statement in reversed(body):
            self._after[id(statement)] = live | self._after.get(id(statement), frozenset())
            new, live = self._step(statement, live, at_break)
            if new:
                kept.append(new)
                live |= variables(*operands(new))
        return tuple(reversed(kept)), live

    def _step(self, statement: Stmt, live: Live, at_break: Live) -> tuple[Stmt | None, Live]:
        match statement:
            case Assign():
                needed = statement.var in live and statement.value != statement.var
                return (statement, live - {statement.var}) if needed else (None, live)
            case Break():
                return statement, at_break
            case If():
                then, live_then = self._sweep(statement.then, live, at_break)
                orelse, live_else = self._sweep(statement.orelse, live, at_break)
                return replace(statement, then=then, orelse=orelse) if then or orelse else None, live_then | live_else
            case For():
                for fold in statement.folds or ():
                    live |= variables(fold.bins.count, *fold.bins.storage) if fold.bins else set(fold.state)
                    live |= (variables(*fold.seed) | exposed(fold.combine)) - {*fold.other, *fold.state}
                body, top = self._repeat(statement.body, live, live)
                return (
                    (replace(statement, body=body), top - {statement.counter}) if _matters(body, live) else (None, live)
                )
            case While():
                body, top = self._repeat(statement.body, frozenset(), live)
                return (replace(statement, body=body), top) if _matters(body, live) else (None, live)
        return statement, live

    def _repeat(self, body: Body, top: Live, after: Live) -> tuple[Body, Live]:
        """Goes on from an earlier answer to a smaller question, or each loop of a nest would double the work."""
        question, solved = (top, after), self._solved.get(id(body))
        if solved and solved[0] <= top and solved[1] <= after:
            top |= solved[2]
        while True:
            kept, live = self._sweep(body, top, after)
            if live <= top:
                self._solved[id(body)] = *question, top
                return kept, top
            top |= live


def _matters(body: Body, live: Live) -> bool:
    """Whether a loop does more than find its own end."""
    acts = any(isinstance(statement, Store | Effect | Copy | Barrier | Ordering) for statement in statements(body))
    return acts or not live.isdisjoint(assigned(body))


def computing(body: Body, wanted: Iterable[Var]) -> Body:
    """Just the statements of `body` that lead to the values of `wanted`, with no stores or effects."""
    pure = rewrite_statements(body, lambda each: () if isinstance(each, Store | Effect | Ordering) else (each,))
    return Liveness(pure, wanted).body


def exposed(body: Body) -> set[Var]:
    """The variables that `body` may read before it assigns them."""
    return _exposed(body, set())


def _exposed(body: Body, defined: set[Var]) -> set[Var]:
    found: set[Var] = set()
    for statement in body:
        found |= variables(*operands(statement)) - defined
        match statement:
            case Assign():
                defined.add(statement.var)
            case If():
                then, orelse = set(defined), set(defined)
                found |= _exposed(statement.then, then) | _exposed(statement.orelse, orelse)
                defined |= then & orelse
            case For():
                found |= _exposed(statement.body, defined | {statement.counter})
            case While():
                found |= _exposed(statement.body, set(defined))
    return found
