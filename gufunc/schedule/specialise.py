"""Gives each `settle(test)` its outcome at the sizes of one call, so that only the branch it picks is compiled."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from gufunc.ir import walk
from gufunc.ir.evaluate import EXACT, evaluate
from gufunc.ir.nodes import Assign, Body, Const, Expr, If, Kernel, Load, Op, Stmt, Var
from gufunc.ir.ops import is_op


def specialised(kernel: Kernel, sizes: Mapping[Var, int]) -> Kernel:
    """A kernel without `settle`, the same one for equal outcomes. A test of more than sizes stays a test."""
    if not _has_tests(kernel):
        return kernel
    counts = Counter(statement.var for statement in walk.statements(kernel.body) if isinstance(statement, Assign))
    changing = {var for var, count in counts.items() if count > 1}
    known = {var: Const(value, var.dtype) for var, value in sizes.items()}
    found = set(_outcomes(kernel.body, known, changing))
    places = Counter(test for test, _ in found)
    return _with_outcomes(kernel, frozenset(pair for pair in found if places[pair[0]] == 1))


@functools.lru_cache(maxsize=512)
def _has_tests(kernel: Kernel) -> bool:
    return any(is_op(value, "settle") for value in walk.expressions(kernel.body))


def _outcomes(body: Body, known: Mapping[Var, Const], changing: set[Var]) -> Iterator[tuple[Expr, Const | None]]:
    """A variable is known from its only assignment to the end of the body that holds it."""
    known = dict(known)
    for statement in body:
        parts = (part for operand in walk.operands(statement) for part in walk.subexpressions(operand))
        yield from ((part, _value(part, known)) for part in parts if is_op(part, "settle"))
        if isinstance(statement, Assign) and statement.var not in changing:
            if (value := _value(statement.value, known)) is not None:
                known[statement.var] = value
        for inner in _reached(statement, known):
            yield from _outcomes(inner, known, changing)


def _reached(statement: Stmt, known: Mapping[Var, Const]) -> tuple[Body, ...]:
    """The outcomes in a branch that is settled not to run must not tell two calls apart."""
    if isinstance(statement, If) and any(is_op(part, "settle") for part in walk.subexpressions(statement.test)):
        if (outcome := _value(statement.test, known)) is not None:
            return (statement.then if outcome.value else statement.orelse,)
    return walk.bodies(statement)


def _value(value: Expr, known: Mapping[Var, Const]) -> Const | None:
    value = walk.substitute(value, known)
    for part in walk.subexpressions(value):
        is_exact = not isinstance(part, Op) or part.name in EXACT
        if isinstance(part, Var | Load) or not is_exact or part.dtype.kind not in "biu":
            return None
    return Const(evaluate(value).item(), value.dtype)


@functools.lru_cache(maxsize=512)
def _with_outcomes(kernel: Kernel, outcomes: frozenset[tuple[Expr, Const | None]]) -> Kernel:
    settled = dict(outcomes)

    def decided(value: Expr) -> Expr:
        match value:
            case Op("settle", (test,)):
                return settled.get(value) or test
        return value

    return replace(kernel, body=walk.rewrite_expressions(kernel.body, decided))
