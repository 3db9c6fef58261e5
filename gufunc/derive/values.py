"""Names the parts of an expression, so that partial derivatives can repeat them."""

from __future__ import annotations

from collections.abc import Callable

from gufunc.derive.primal import Primal
from gufunc.ir.nodes import Assign, Const, Expr, Op, Stmt, Var
from gufunc.ir.ops import LAZY


class Values:
    """`translate` says how the derivative's code spells an expression of the primal. Statements collect in `code`."""

    def __init__(self, primal: Primal, translate: Callable[[Expr], Expr] = lambda value: value) -> None:
        self.primal, self.translate = primal, translate
        self.code: list[Stmt] = []
        self._known: dict[Expr, Expr] = {}

    def of(self, value: Expr) -> Expr:
        if value not in self._known:
            is_eager = isinstance(value, Op) and value.name not in LAZY
            self._known[value] = self.named(self.operation(value) if is_eager else self.translate(value))
        return self._known[value]

    def operation(self, value: Expr) -> Op:
        """`value`, on named arguments."""
        assert isinstance(value, Op)
        return Op(value.name, tuple(map(self.of, value.args)), value.dtype)

    def named(self, value: Expr, stem: str = "t") -> Expr:
        if isinstance(value, Const | Var):
            return value
        self.code.append(Assign(var := self.primal.variable(stem, value.dtype), value))
        return var

    def branch(self) -> Values:
        """For code that runs under a test, whose values are unknown outside."""
        inner = Values(self.primal, self.translate)
        inner._known = dict(self._known)
        return inner
