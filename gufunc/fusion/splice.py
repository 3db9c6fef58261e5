"""Copies a kernel's code into another kernel, under new names, with its loads and stores sent elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace

from gufunc.ir import ops, walk
from gufunc.ir.nodes import Assign, Body, Effect, Exit, Expr, For, If, Load, Op, Raise, Select, Sort, Stmt, Store, Var

ROW = "row"  # the label of the block that a raise leaves


@dataclass
class Scope:
    """The statements of one body, and the values that they or those around them have computed."""

    statements: list[Stmt] = field(default_factory=list)
    known: dict[Hashable, Expr] = field(default_factory=dict)

    def inner(self) -> Scope:
        return Scope([], dict(self.known))


# Gives the element at an index, and may add statements to the scope. That of a written buffer is a load or a variable.
Element = Callable[[tuple[Expr, ...], Scope], Expr]


@dataclass(frozen=True)
class Splice:
    fresh: Callable[[str], str]
    buffers: Mapping[str, Element]
    variables: Mapping[Var, Expr]
    changing: frozenset[Expr] = frozenset()  # the new variables that statements assign

    def owning(self, body: Body) -> Splice:
        """With new names for the variables that `body` assigns."""
        new = {var: Var(self.fresh(var.name), var.dtype) for var in walk.in_order(walk.assigned(body))}
        changing = {new[statement.var] for statement in walk.statements(body) if isinstance(statement, Assign)}
        return replace(self, variables={**self.variables, **new}, changing=self.changing | changing)

    def emit(self, body: Body, scope: Scope) -> None:
        for statement in body:
            self._statement(statement, scope)
            if isinstance(statement, Effect) and isinstance(statement.action, Raise):
                # Later clusters must not run on what the failed one left unwritten.
                scope.statements.append(Exit(ROW, line=statement.line))
                return

    def _statement(self, statement: Stmt, scope: Scope) -> None:
        statement = walk.with_operands(statement, lambda value: self.expression(value, scope))
        statement = walk.with_bodies(statement, lambda body: self._body(body, scope.inner()))
        match statement:
            case Assign():
                statement = replace(statement, var=self._renamed(statement.var))
            case For():
                statement = replace(statement, counter=self._renamed(statement.counter))
            case Store():
                place = self.buffers[statement.buffer](statement.index, scope)
                statement = replace(put(place, statement.value), line=statement.line)
            case Sort(keys, _, order):
                statement = replace(statement, keys=self._scratch(keys), order=order and self._scratch(order))
            case Select(keys, _, _, picked):
                statement = replace(statement, keys=self._scratch(keys), picked=self._scratch(picked))
        scope.statements.append(statement)

    def _scratch(self, name: str) -> str:
        """The new name of one of the kernel's own vectors."""
        assert isinstance(first := self.buffers[name]((ops.const(0),), Scope()), Load)
        return first.buffer

    def _renamed(self, var: Var) -> Var:
        assert isinstance(new := self.variables[var], Var)
        return new

    def _body(self, body: Body, scope: Scope) -> Body:
        self.emit(body, scope)
        return tuple(scope.statements)

    def expression(self, value: Expr, scope: Scope) -> Expr:
        match value:
            case Var():
                return self.variables[value]
            case Load():
                index = tuple(self.expression(each, scope) for each in value.index)
                lasts = not walk.loads(*index) and self.changing.isdisjoint(walk.variables(*index))
                return self.buffers[value.buffer](index, scope if lasts else Scope(scope.statements, dict(scope.known)))
            case Op() if value.name in ops.LAZY:
                return self._guarded(value, scope)
            case Op():
                return replace(value, args=tuple(self.expression(each, scope) for each in value.args))
        return value

    def _guarded(self, value: Op, scope: Scope) -> Expr:
        """The statements behind a load must stay under its guard, which may be what keeps it within bounds."""
        test, first, second = self.expression(value.args[0], scope), scope.inner(), scope.inner()
        arms = {"and": (value.args[1], ops.FALSE), "or": (ops.TRUE, value.args[1]), "select": value.args[1:]}
        then, orelse = map(self.expression, arms[value.name], (first, second))
        if not first.statements and not second.statements:
            kept = {"and": (then,), "or": (orelse,), "select": (then, orelse)}
            return replace(value, args=(test, *kept[value.name]))
        chosen = Var(self.fresh("chosen"), value.dtype)
        bodies = (*first.statements, Assign(chosen, then)), (*second.statements, Assign(chosen, orelse))
        scope.statements.append(If(test, *bodies))
        return chosen


def put(place: Expr, value: Expr) -> Assign | Store:
    if isinstance(place, Var):
        return Assign(place, value)
    assert isinstance(place, Load)
    return Store(place.buffer, place.index, value)
