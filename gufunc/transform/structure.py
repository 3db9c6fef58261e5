"""Turns `Block` and `Exit` into branches, flags and `Break`, so that a loop's end is the only place to jump to."""

from __future__ import annotations

from dataclasses import dataclass, replace

from gufunc.ir.nodes import BOOL, Assign, Block, Body, Break, Exit, For, If, Stmt, Var, While
from gufunc.ir.ops import FALSE, TRUE, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.ir.walk import rewrite_statements, statements, with_bodies

_MOST_NESTED = 8  # exits in a row that may each indent what follows; Python allows 100 levels


@compiler_pass(Dialect.PREPARED)
def structure(body: Body) -> Body:
    def remove(statement: Stmt) -> Body:
        if not isinstance(statement, Block):
            return (statement,)
        exits = _Exits(Exit(statement.label), Var(f"{statement.label}.left", BOOL))
        return Assign(exits.taken, FALSE), *exits.skipping(statement.body)

    return rewrite_statements(body, remove)


@dataclass(frozen=True)
class _Exits:
    """The exits from one block."""

    exit: Exit
    taken: Var

    def skipping(self, body: Body) -> Body:
        """For a body outside the block's loops: what follows an exit is skipped."""
        places = [k for k, statement in enumerate(body) if self._possible(statement)]
        if not places:
            return body
        if len(places) > _MOST_NESTED:
            pieces = (body[a + 1 : b + 1] for a, b in zip([-1, *places], [*places, len(body)]))
            return tuple(If(op("not", self.taken), self.skipping(piece)) for piece in pieces)
        before, first, rest = body[: places[0]], body[places[0]], body[places[0] + 1 :]
        if isinstance(first, Exit):
            return *before, Assign(self.taken, TRUE, line=first.line)
        if isinstance(first, If) and self._certain(first.then):
            first, rest = replace(first, orelse=first.orelse + rest), ()
        elif isinstance(first, If) and self._certain(first.orelse):
            first, rest = replace(first, then=first.then + rest), ()
        first = with_bodies(first, self.skipping if isinstance(first, If) else self._breaking)
        return *before, first, If(op("not", self.taken), self.skipping(rest))

    def _breaking(self, body: Body) -> Body:
        """For a body inside a loop: an exit breaks out of each loop in turn."""
        result: list[Stmt] = []
        for statement in body:
            if statement == self.exit:
                return *result, Assign(self.taken, TRUE, line=statement.line), Break(line=statement.line)
            inner = with_bodies(statement, self._breaking)
            if isinstance(statement, For | While) and self._possible(statement):
                # The flag is clear already. Saying so shows that the outer loop does not carry it.
                result += Assign(self.taken, FALSE), inner, If(self.taken, (Break(line=statement.line),))
            else:
                result.append(inner)
        return tuple(result)

    def _possible(self, statement: Stmt) -> bool:
        return self.exit in statements((statement,))

    def _certain(self, body: Body) -> bool:
        return any(
            s == self.exit or (isinstance(s, If) and self._certain(s.then) and self._certain(s.orelse)) for s in body
        )
