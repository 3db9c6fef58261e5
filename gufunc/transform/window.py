"""Gives the loop over a sliding window the same bounds in every column, so that a tile's columns can run it together.

Near the ends of a row the window is cut short, and a guard then skips the steps that the source does not take.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from gufunc.analysis.accesses import accesses
from gufunc.analysis.bounds import (
    MODEST,
    collected,
    constant_slope,
    is_hosted,
    limit,
    margins,
    plain_stop,
    without_wrapping,
)
from gufunc.ir import walk
from gufunc.ir.affine import Polynomial, minus, plus, polynomial
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import INDEX, Body, Expr, For, If, Load, Op, Var
from gufunc.ir.ops import FALSE, TRUE, all_of, is_op, op, unwidened
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.simplify import reduced

_LONGEST_UNCLIPPED = 64  # steps; a longer window is cut to what a short row can hold of it


class Window(NamedTuple):
    loop: For
    exact: Expr  # whether `loop` stands for the source's, which assumes that scalars are neither negative nor huge
    certain: frozenset[Load]  # the loads of `loop` that the source makes at each of its steps


@compiler_pass(Dialect.PREPARED)
def even_window(inner: For, columns: For, facts: Facts) -> Window | None:
    """`inner` with a counter that slides with the column's. None if the window grows with the row, as a prefix does."""
    usual = all_of(*(op("and", op("ge", w, 0), op("le", w, MODEST)) for w in _scalars(inner, columns)))
    facts = facts.assuming(usual, True)
    inner = _reduced_loop(inner, facts.inside(columns))
    if columns.counter not in walk.variables(inner.start, inner.stop):
        return Window(inner, usual, certain_loads(inner.body))
    for shift in _shifts(inner, columns):
        slid = replace(inner, start=minus(inner.start, shift), stop=minus(plain_stop(inner), shift))
        even = _hull(slid, columns, facts)
        exact = without_wrapping([inner.counter, columns.counter, shift.expr], [columns, inner], facts)
        if even and exact:
            body = collected(
                walk.substitute_all(inner.body, {inner.counter: plus(inner.counter, shift)}), inner.counter
            )
            inside = facts.inside(columns).inside(even)
            guard = all_of(*(op("ge", margin.expr, 0) for margin in margins(slid) if not inside.nonnegative(margin)))
            guarded = replace(even, body=(If(guard, body, line=inner.line),))
            return Window(guarded, all_of(usual, exact), certain_loads(body))
    return None


def certain_loads(body: Body) -> frozenset[Load]:
    return frozenset(access.element for access in accesses(body) if access.certain)


def _scalars(inner: For, columns: For) -> list[Expr]:
    """The integers other than sizes and counters that the bounds read, such as the length of a window."""
    parts = (part for loop in (columns, inner) for bound in walk.operands(loop) for part in walk.subexpressions(bound))
    leaves = (part for part in parts if part.dtype == INDEX and isinstance(unwidened(part), Var))
    return [leaf for leaf in dict.fromkeys(leaves) if leaf != columns.counter and not is_hosted(leaf)]


def _reduced_loop(loop: For, facts: Facts) -> For:
    """Without the wraps and the clamps of slices that `facts` show to be idle."""
    loop = replace(loop, start=reduced(loop.start, facts), stop=reduced(loop.stop, facts))
    inside = facts.inside(loop)
    body = walk.rewrite_statements(loop.body, lambda s: (walk.with_operands(s, lambda e: reduced(e, inside)),))
    return replace(loop, body=body)


def _shifts(inner: For, columns: For) -> Iterator[Polynomial]:
    """Each that turns the index of a load into the column plus or minus the counter, and then none."""
    changing = walk.assigned(columns.body) - {inner.counter}
    for access in accesses(inner.body):
        for index in access.element.index:
            slope = constant_slope(index, inner.counter)
            if slope in (1, -1) and not walk.variables(index) & changing:
                rest = polynomial(index).split(inner.counter)[1]
                moving = Polynomial.of(term for term in rest.terms if columns.counter in walk.variables(*term[0]))
                yield (polynomial(columns.counter) - moving) * slope
    yield polynomial(0)


def _hull(inner: For, columns: For, facts: Facts) -> For | None:
    """`inner` over all the steps that any column takes."""
    ends = (inner.start, "min"), (inner.stop, "max")
    start, stop = (limit(end, columns, kind, by_ends=False) for end, kind in ends)
    if start and stop and not facts.at_most(minus(stop, start), _LONGEST_UNCLIPPED):
        start, stop = (limit(end, columns, kind) for end, kind in ends)
    return replace(inner, start=reduced(start, facts), stop=reduced(stop, facts)) if start and stop else None


def edge_tests(inner: For, rows: For, columns: For, facts: Facts) -> dict[Expr, Expr]:
    """The comparisons of indices that guard the work of `inner`, each with its outcome away from the row's ends.

    All are linear in the counters, and cannot wrap.
    """
    loops = rows, columns, inner
    changing = walk.assigned(columns.body) - {inner.counter}

    def linear(test: Op) -> bool:
        if test.args[0].dtype != INDEX or walk.loads(test) or walk.variables(test) & changing:
            return False
        gap = polynomial(test.args[0]) - test.args[1]
        slopes = [constant_slope(gap, loop.counter) for loop in loops]
        return None not in slopes and any(slopes) and without_wrapping(test.args, loops, facts) == TRUE

    implied = (pair for test, holds in _guards(inner.body) for pair in _implied(test, holds))
    return {test: TRUE if holds else FALSE for test, holds in implied if linear(test)}


def holds_throughout(test: Expr, outcome: Expr, spans: Mapping[Var, tuple[Expr, Expr]]) -> Expr:
    """Whether an edge test has its `outcome` for all counters in their `spans`: one corner of the box decides."""
    assert isinstance(test, Op)
    gap = polynomial(test.args[0]) - test.args[1]
    needs_large = (test.name in ("gt", "ge")) == (outcome == TRUE)
    rising = {counter: (constant_slope(gap, counter) or 0) > 0 for counter in spans}
    worst = {counter: first if rising[counter] == needs_large else last for counter, (first, last) in spans.items()}
    there = walk.substitute(test, worst)
    return there if outcome == TRUE else op("not", there)


def _guards(body: Body) -> Iterator[tuple[Expr, bool]]:
    """Each test, with the outcome that leads to more loads."""
    for statement in walk.statements(body):
        if isinstance(statement, If):
            yield statement.test, len(list(accesses(statement.then))) >= len(list(accesses(statement.orelse)))
    for value in walk.expressions(body):
        if isinstance(value, Op) and value.name == "select":
            yield value.args[0], len(walk.loads(value.args[1])) >= len(walk.loads(value.args[2]))


def _implied(test: Expr, holds: bool) -> Iterator[tuple[Op, bool]]:
    if not isinstance(test, Op):
        return
    if test.name == "not":
        yield from _implied(test.args[0], not holds)
    elif test.name == ("and" if holds else "or"):
        for part in test.args:
            yield from _implied(part, holds)
    elif is_op(test, "lt", "le", "gt", "ge"):
        yield test, holds
