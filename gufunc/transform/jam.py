"""Moves a loop of independent iterations inside the loops of its body, so that a CPU runs several of them at once.

What is left innermost is a short loop over private arrays, which LLVM turns into vector instructions.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection
from dataclasses import replace

from gufunc.analysis.liveness import exposed
from gufunc.ir import walk
from gufunc.ir.nodes import Assign, Body, Expr, For, If, Load, Space, Stmt, Var, While
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import Memory, assign, put


def is_uniform(statement: Stmt, changing: Collection[Var]) -> bool:
    """Whether `statement` is a loop or a branch that runs alike whatever `changing` holds."""
    if not isinstance(statement, For | If) or (isinstance(statement, For) and walk.breaks(statement.body)):
        return False
    heads = walk.operands(statement)
    return not walk.loads(*heads) and not any(var in changing for var in walk.variables(*heads))


def can_jam(body: Body, counter: Var) -> bool:
    """Whether the loop over `counter` can move inside every loop of `body`."""
    changing = varying_in(body) | {counter}

    def open_(part: Body) -> bool:
        rest = tuple(statement for statement in part if not is_uniform(statement, changing))
        closed = any(isinstance(statement, For | While) for statement in walk.statements(rest))
        return not closed and all(open_(inner) for statement in part for inner in walk.bodies(statement))

    return open_(body)


def varying_in(body: Body) -> set[Var]:
    """The variables that may differ between lanes that each run `body`."""
    return {statement.var for statement in walk.statements(body) if isinstance(statement, Assign)}


class Jam:
    """`lanes` is an empty loop of at most `room` iterations, and `enter` starts each of them."""

    def __init__(self, lanes: For, room: int, enter: Body, memory: Memory) -> None:
        self.lanes, self.room, self.enter, self.memory = lanes, room, enter, memory
        self.arrays: dict[Var, str] = {}

    def cell(self, var: Var, lane: Expr | None = None) -> Load:
        if var not in self.arrays:
            self.arrays[var] = self.memory.allocate(var.name, var.dtype, Space.PRIVATE, self.room)
        return Load(self.arrays[var], (lane or self.lanes.counter,), var.dtype)

    @compiler_pass(Dialect.SCHEDULED)
    def run(self, body: Body, kept: Collection[Var] = (), common: Collection[Var] = ()) -> Body:
        """`body` for all lanes. Each has its own copy of a variable that is `kept`, or that crosses an inner loop.

        The `common` variables have one value for all lanes, and are assigned only in statements that all run together.
        """
        varying = varying_in(body) - set(common)
        changing = varying | walk.assigned(self.enter) | {self.lanes.counter}
        own = {*kept, *(varying & self._crossing(body, changing))}
        return self._jammed(body, changing, own)

    def each_lane(self, piece: Body, own: Collection[Var]) -> For:
        """The loop that runs `piece` for each lane, on that lane's copies of `own`."""
        saved = walk.in_order(var for var in varying_in(piece) if var in own)
        save = tuple(put(self.cell(var), var) for var in saved)
        restored = walk.in_order(var for var in exposed((*piece, *save)) if var in own)
        return replace(self.lanes, body=(*self.enter, *assign(restored, map(self.cell, restored)), *piece, *save))

    def _is_together(self, statement: Stmt, changing: set[Var]) -> bool:
        """Whether the lanes run the statement itself once for all, and move inside its bodies."""
        return statement.var not in changing if isinstance(statement, Assign) else is_uniform(statement, changing)

    def _together(self, statement: Stmt, changing: set[Var], own: set[Var]) -> Body:
        return (walk.with_bodies(statement, lambda inner: self._jammed(inner, changing, own)),)

    def _pieces(self, body: Body, changing: set[Var]) -> list[Stmt | Body]:
        """The statements that lanes run together, and the runs of others between them."""
        pieces: list[Stmt | Body] = []
        for together, group in itertools.groupby(body, lambda statement: self._is_together(statement, changing)):
            pieces += group if together else [tuple(group)]
        return pieces

    def _crossing(self, body: Body, changing: set[Var]) -> set[Var]:
        found: set[Var] = set()
        for piece in self._pieces(body, changing):
            if isinstance(piece, tuple):
                found |= exposed(piece)
            else:
                found.update(*(self._crossing(inner, changing) for inner in walk.bodies(piece)))
        return found

    def _jammed(self, body: Body, changing: set[Var], own: set[Var]) -> Body:
        result: list[Stmt] = []
        for piece in self._pieces(body, changing):
            result += (
                (self.each_lane(piece, own),) if isinstance(piece, tuple) else self._together(piece, changing, own)
            )
        return tuple(result)
