"""Converts small counters and counts to floats by way of int32: before AVX-512, no vector converts an int64."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gufunc.ir import walk
from gufunc.ir.affine import polynomial
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import INDEX, Assign, Body, Expr, For, Op, Stmt, Var, While
from gufunc.ir.ops import cast
from gufunc.ir.passes import Dialect, compiler_pass

_NARROW = np.dtype(np.int32)
_LARGEST = int(np.iinfo(_NARROW).max)
_LONGEST = 2**28  # of the loops that are bounded at all


@compiler_pass(Dialect.MARKED)
def narrow_conversions(body: Body, written: Body, facts: Facts) -> Body:
    """`written` is the same code before its loops were marked, from which the ranges of its counts follow."""
    for count, most in _counts(written, facts).items():
        facts = facts.given(count, -most, most)
    return _converted(body, facts, set())


def _converted(body: Body, facts: Facts, moving: set[Var]) -> Body:
    def narrowed(value: Expr) -> Expr:
        match value:
            case Op("cast", (whole,), dtype) if whole.dtype == INDEX and dtype.kind == "f":
                if (
                    walk.variables(whole) & moving
                    and facts.at_most(whole, _LARGEST)
                    and facts.at_most(-_LARGEST, whole)
                ):
                    return cast(cast(whole, _NARROW), dtype)
        return value

    def converted(statement: Stmt) -> Stmt:
        statement = walk.with_operands(statement, lambda value: walk.rewrite(value, narrowed))
        if isinstance(statement, For):
            inside, changing = facts.inside(statement), walk.assigned((statement,))
            return walk.with_bodies(statement, lambda inner: _converted(inner, inside, changing))
        return walk.with_bodies(statement, lambda inner: _converted(inner, facts, moving))

    return tuple(map(converted, body))


def _counts(body: Body, facts: Facts) -> dict[Var, int]:
    """The greatest magnitude of each variable that is only ever set to constants and stepped by them."""
    totals: dict[Var, int] = {}
    unbounded: set[Var] = set()
    for assignment, repeats in _assignments(body, facts, 1):
        var, value = assignment.var, polynomial(assignment.value)
        step = (value - var).constant
        if value.constant is not None:
            totals[var] = totals.get(var, 0) + abs(value.constant)
        elif step is not None and repeats is not None:
            totals[var] = totals.get(var, 0) + abs(step) * repeats
        else:
            unbounded.add(var)
    return {var: most for var, most in totals.items() if var not in unbounded and most <= _LARGEST}


def _assignments(body: Body, facts: Facts, repeats: int | None) -> Iterator[tuple[Assign, int | None]]:
    """Those to int64 variables, each with how often it may run, if that is bounded."""
    for statement in body:
        if isinstance(statement, Assign) and statement.var.dtype == INDEX:
            yield statement, repeats
        elif isinstance(statement, For):
            trips = polynomial(statement.stop) - statement.start
            most = facts.ceiling(trips) or (_LONGEST if facts.at_most(trips, _LONGEST) else None)
            is_bounded = facts.never_wraps(statement.start) and facts.never_wraps(statement.stop)
            inner = repeats * max(most, 0) if repeats is not None and most is not None and is_bounded else None
            yield from _assignments(statement.body, facts.inside(statement), inner)
        else:
            for arm in walk.bodies(statement):
                yield from _assignments(arm, facts, None if isinstance(statement, While) else repeats)
