"""The threads that share a row, and how they exchange values."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gufunc.analysis.folds import any_of
from gufunc.ir.affine import minus
from gufunc.ir.nodes import INDEX, Assign, Barrier, Body, Expr, Fold, If, Space, Stmt, Var
from gufunc.ir.ops import THREAD, cast, const, op
from gufunc.transform.memory import WARP, Memory, put, unrolled

TEAM_INDEX = Var("team.index", INDEX)  # the team's number in its block
_MASK = Var("team.mask", INDEX)
_WORD = np.dtype(np.int32)  # what a shuffle moves with no conversion
WHOLE_WARP = const(2**WARP - 1)


@dataclass(frozen=True)
class Team:
    """A power of two of adjacent threads. Up to a warp they wait only for each other; more have a block to themselves.

    All lanes run the row's scalar code alike and so take the same branches, whatever other teams do.
    """

    lanes: int

    @property
    def lane(self) -> Expr:
        return self._lane if self.lanes > 1 else const(0)

    @property
    def _lane(self) -> Var:
        return Var(f"lane.of.{self.lanes}", INDEX)

    @property
    def mask(self) -> Expr:
        return _MASK if self.lanes < WARP else WHOLE_WARP

    @property
    def leader(self) -> Expr:
        """Where lane 0 sits in its warp."""
        return minus(op("imod", THREAD, WARP), self.lane) if self.lanes < WARP else const(0)

    def prologue(self) -> Body:
        return (
            Assign(self._lane, op("imod", THREAD, self.lanes)),
            Assign(TEAM_INDEX, op("idiv", THREAD, self.lanes) if self.lanes <= WARP else const(0)),
            Assign(_MASK, op("shl", 2 ** min(self.lanes, WARP) - 1, self.leader)),
        )

    def declare_ranges(self, memory: Memory) -> None:
        memory.facts = memory.facts.given(self._lane, 0, self.lanes - 1).given(TEAM_INDEX, 0)

    def barrier(self) -> Body:
        return () if self.lanes == 1 else (Barrier(self.mask if self.lanes <= WARP else None),)

    def by_first(self, body: Body) -> Stmt:
        return If(op("eq", self.lane, 0), body)

    def receive(self, how: str, targets: Iterable[Var], sources: Iterable[Var], lane: Expr) -> Body:
        return tuple(Assign(target, op(how, source, lane, self.mask)) for target, source in zip(targets, sources))

    def broadcast(self, values: list[Var], memory: Memory) -> Body:
        """Gives every lane the first lane's `values`."""
        if self.lanes <= WARP:
            return self.receive("shuffle_from", values, values, self.leader)
        return self._through_block(values, op("eq", self.lane, 0), const(0), const(0), memory) if values else ()

    def merge(self, folds: list[Fold], memory: Memory) -> Body:
        """Combines the lanes' states in a fixed tree, and leaves the result in all of them."""
        if not folds or self.lanes == 1:
            return ()
        body = self._butterfly(folds, min(self.lanes, WARP), memory)
        if self.lanes <= WARP:
            return body
        warps, state = self.lanes // WARP, [var for fold in folds for var in fold.state]
        leads, warp = op("eq", op("imod", self.lane, WARP), 0), op("idiv", self.lane, WARP)
        exchange = self._through_block(state, leads, warp, op("imod", self.lane, warps), memory)
        return *body, *exchange, *self._butterfly(folds, warps, memory)

    def any(self, test: Expr, memory: Memory) -> tuple[Body, Expr]:
        """Code that finds whether `test` holds in some lane, and the answer, which every lane then has."""
        anyone = memory.fresh("anyone", _WORD)
        vote = Assign(anyone, cast(test, _WORD)), *self.merge([any_of(anyone)], memory)
        return vote, op("ne", anyone, const(0, _WORD))

    def _butterfly(self, folds: list[Fold], lanes: int, memory: Memory) -> Body:
        level = memory.fresh("level")
        steps = [(*self.receive("shuffle_xor", f.other, f.state, op("shl", 1, level)), *f.combine) for f in folds]
        return (unrolled(level, lanes.bit_length() - 1, sum(steps, ())),)

    def _through_block(self, values: list[Var], sends: Expr, to: Expr, source: Expr, memory: Memory) -> Body:
        boxes = {var: memory.allocate(var.name, var.dtype, Space.SHARED, self.lanes // WARP) for var in values}
        return (
            If(sends, tuple(put(memory.element(box, to), var) for var, box in boxes.items())),
            *self.barrier(),
            *(Assign(var, memory.element(box, source)) for var, box in boxes.items()),
            *self.barrier(),
        )
