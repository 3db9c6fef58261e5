"""Moves a loop of independent iterations inside the loops of its body, so that a CPU runs several of them at once.

What is left innermost is a short loop over private arrays, which LLVM turns into vector instructions.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from dataclasses import replace

from gufunc.analysis.liveness import exposed
from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, times
from gufunc.ir.nodes import Assign, Body, Expr, Fold, For, Load, Space, Stmt, Var, While
from gufunc.ir.ops import const, op
from gufunc.transform.memory import Memory, assign, put

# Iterations at once, by the most that the loop may have. Several vectors hide the latency of an addition.
_LANES = (4, 1), (8, 4), (64, 8), (256, 16)
_MOST_LANES = 32
_MOST_JAMMED = 16  # around another loop, whose accumulators must stay in registers


def is_uniform(statement: Stmt, changing: Collection[Var]) -> bool:
    """Whether `statement` is a loop that runs alike whatever `changing` holds."""
    if not isinstance(statement, For) or walk.breaks(statement.body):
        return False
    return not any(var in changing for var in walk.variables(statement.start, statement.stop))


def can_jam(body: Body, counter: Var) -> bool:
    """Whether the loop over `counter` can move inside every loop of `body`."""
    changing = _varying(body) | {counter}

    def open_(part: Body) -> bool:
        rest = tuple(statement for statement in part if not is_uniform(statement, changing))
        closed = any(isinstance(statement, For | While) for statement in walk.statements(rest))
        return not closed and all(open_(s.body) for s in part if isinstance(s, For))

    return open_(body)


def _varying(body: Body) -> set[Var]:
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

    def run(self, body: Body, kept: Collection[Var] = ()) -> Body:
        """`body` for all lanes. Each has its own copy of a variable that is `kept`, or that crosses an inner loop."""
        changing = _varying(body) | walk.assigned(self.enter) | {self.lanes.counter}
        own = {*kept, *(_varying(body) & self._crossing(body, changing))}
        return self._jammed(body, changing, own)

    def _pieces(self, body: Body, changing: set[Var]) -> list[For | Body]:
        pieces: list[For | Body] = []
        for uniform, group in itertools.groupby(body, lambda statement: is_uniform(statement, changing)):
            pieces += [loop for loop in group if isinstance(loop, For)] if uniform else [tuple(group)]
        return pieces

    def _crossing(self, body: Body, changing: set[Var]) -> set[Var]:
        pieces = self._pieces(body, changing)
        return set().union(*(self._crossing(p.body, changing) if isinstance(p, For) else exposed(p) for p in pieces))

    def _jammed(self, body: Body, changing: set[Var], own: set[Var]) -> Body:
        result = []
        for piece in self._pieces(body, changing):
            if isinstance(piece, For):
                result.append(replace(piece, body=self._jammed(piece.body, changing, own)))
                continue
            saved = walk.in_order(_varying(piece) & own)
            save = tuple(put(self.cell(var), var) for var in saved)
            restored = walk.in_order(exposed((*piece, *save)) & own)
            result.append(
                replace(self.lanes, body=(*self.enter, *assign(restored, map(self.cell, restored)), *piece, *save))
            )
        return tuple(result)


def vectorise(body: Body, chosen: Collection[Var], memory: Memory) -> Body:
    """Runs each `chosen` parallel loop several iterations at a time, and every other loop as it stands."""

    def change(statement: Stmt) -> Body:
        if not isinstance(statement, For) or statement.folds is None:
            return (statement,)
        serial = replace(statement, folds=None)
        nested = any(isinstance(inner, For) for inner in statement.body)
        length = memory.facts.ceiling(minus(statement.stop, statement.start))
        lanes = next((lanes for most, lanes in _LANES if length is not None and length <= most), _MOST_LANES)
        if nested:
            lanes = min(_MOST_JAMMED, 1 << max(1, length or _MOST_JAMMED).bit_length() - 1)
        # LLVM vectorises a plain map by itself.
        if statement.counter not in chosen or lanes == 1 or not (statement.folds or nested):
            return (serial,)
        return _in_lanes(serial, statement.folds, lanes, memory)

    return walk.rewrite_statements(body, change)


def _in_lanes(loop: For, folds: tuple[Fold, ...], lanes: int, memory: Memory) -> Body:
    first, lane, end = memory.fresh("first"), memory.fresh("lane"), memory.fresh("end")
    jam = Jam(For(lane, const(0), const(lanes), ()), lanes, (Assign(loop.counter, plus(first, lane)),), memory)
    state = [var for fold in folds for var in fold.state]
    incoming = {var: memory.fresh(f"{var.name}.incoming", var.dtype) for var in state}
    seeds = tuple(put(jam.cell(var), seed) for fold in folds for var, seed in zip(fold.state, fold.seed))
    whole = times(op("idiv", op("max", minus(loop.stop, loop.start), 0), lanes), lanes)
    return (
        Assign(end, plus(loop.start, whole)),
        *assign(incoming.values(), state),
        replace(jam.lanes, body=seeds),
        For(first, loop.start, end, jam.run(loop.body, state), const(lanes)),
        *_merged(folds, jam, incoming),
        replace(loop, start=end),
    )


def _merged(folds: tuple[Fold, ...], jam: Jam, incoming: Mapping[Var, Var]) -> Body:
    """Halves the lanes until one is left, and joins that to the incoming state."""
    state, other = [var for fold in folds for var in fold.state], [var for fold in folds for var in fold.other]
    combine, lane = tuple(statement for fold in folds for statement in fold.combine), jam.lanes.counter
    steps = []
    for level in range(1, jam.room.bit_length()):
        half = jam.room >> level
        loads = *assign(state, map(jam.cell, state)), *assign(other, (jam.cell(var, plus(lane, half)) for var in state))
        steps.append(For(lane, const(0), const(half), (*loads, *combine, *(put(jam.cell(var), var) for var in state))))
    return (
        *steps,
        *assign(other, (jam.cell(var, const(0)) for var in state)),
        *assign(state, incoming.values()),
        *combine,
    )
