"""Splits deep expressions into statements, since Python's parser takes at most 200 nested parentheses."""

from __future__ import annotations

import itertools

from gufunc.ir import ops, walk
from gufunc.ir.nodes import Assign, Body, Expr, If, Load, Op, Stmt, Var

MOST_LEVELS = 40  # each is printed with up to three parentheses


def unnest(body: Body, most_levels: int = MOST_LEVELS) -> Body:
    return walk.rewrite_statements(body, _Unnester(most_levels).statement)


class _Unnester:
    def __init__(self, most_levels: int) -> None:
        self.most_levels = most_levels
        self.numbers = itertools.count()
        self.heights: dict[int, tuple[Expr, int]] = {}  # by identity, with the expression to keep it alive

    def statement(self, statement: Stmt) -> Body:
        before: list[Stmt] = []
        shallow = walk.with_operands(statement, lambda value: self._shallow(value, before))
        return *before, shallow

    def _shallow(self, value: Expr, before: list[Stmt]) -> Expr:
        """What stands for `value`, once the statements that this adds to `before` have run."""
        if self._height(value) <= self.most_levels:
            return value
        if isinstance(value, Load):
            return Load(value.buffer, tuple(self._argument(each, before) for each in value.index), value.dtype)
        if isinstance(value, Op) and value.name not in ops.LAZY:
            return Op(value.name, tuple(self._argument(each, before) for each in value.args), value.dtype)
        return self._argument(value, before)

    def _argument(self, value: Expr, before: list[Stmt]) -> Expr:
        if self._height(value) < self.most_levels:
            return value
        temporary = Var(f"unnested.{next(self.numbers)}", value.dtype)
        before += self._assignment(temporary, value)
        return temporary

    def _assignment(self, temporary: Var, value: Expr) -> Body:
        """A conditional expression becomes a branch, so that nothing is computed that Python would skip."""
        before: list[Stmt] = []
        if not isinstance(value, Op) or value.name not in ops.LAZY or self._height(value) <= self.most_levels:
            shallow = self._shallow(value, before)
            return *before, Assign(temporary, shallow)
        first, *rest = value.args
        arms = [self._assignment(temporary, each) for each in rest]
        if value.name == "select":
            test = self._shallow(first, before)
            return *before, If(test, *arms)
        undecided = temporary if value.name == "and" else ops.op("not", temporary)
        return *self._assignment(temporary, first), If(undecided, *arms)

    def _height(self, value: Expr) -> int:
        if id(value) not in self.heights:
            parts = value.args if isinstance(value, Op) else value.index if isinstance(value, Load) else ()
            self.heights[id(value)] = value, max([1 + self._height(part) for part in parts], default=0)
        return self.heights[id(value)][1]
