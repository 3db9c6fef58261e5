"""Gives the loop over a sliding window the same bounds in every column, so that a tile's columns can run it together.

Near the ends of a row the window is cut short, and a guard then skips the steps that the source does not take.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from gufunc.analysis.accesses import accesses
from gufunc.analysis.bounds import collected, constant_slope, limit, margins, plain_stop, without_wrapping
from gufunc.analysis.extremes import conjuncts
from gufunc.ir import walk
from gufunc.ir.affine import Polynomial, minus, plus, polynomial
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import INDEX, Body, Expr, For, If, Op, Var
from gufunc.ir.ops import FALSE, TRUE, all_of, is_op, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.simplify import reduced

_LONGEST_UNCLIPPED = 64  # steps; a longer window is cut to what a short row can hold of it


class Window(NamedTuple):
    loop: For
    exact: Expr  # whether `loop` stands for the source's: the scalars in its bounds may be so large that they wrap


@compiler_pass(Dialect.PREPARED)
def even_window(inner: For, columns: For, facts: Facts) -> Window | None:
    """`inner` with a counter that slides with the column's. None if the window grows with the row, as a prefix does."""
    for shift in _shifts(inner, columns):
        ends = (polynomial(inner.start) - shift, "min"), (polynomial(plain_stop(inner)) - shift, "max")
        start, stop = (limit(end, columns, kind, by_ends=False) for end, kind in ends)
        if not start or not stop:
            continue
        if not facts.at_most(minus(stop, start), _LONGEST_UNCLIPPED):
            start, stop = (limit(end, columns, kind) for end, kind in ends)
        exact = without_wrapping([inner.counter, columns.counter, shift.expr], [columns, inner], facts)
        if exact and start and stop:
            even = replace(inner, start=reduced(start, facts), stop=reduced(stop, facts))
            return Window(_shifted(inner, even, shift, facts.inside(columns).inside(even)), exact)
    return None


def _shifts(inner: For, columns: For) -> Iterator[Polynomial]:
    """None, and then each that turns the index of a load into the column plus or minus the counter."""
    yield polynomial(0)
    changing = walk.assigned(columns.body) - {inner.counter}
    for access in accesses(inner.body):
        for index in access.element.index:
            slope = constant_slope(index, inner.counter)
            if slope in (1, -1) and not walk.variables(index) & changing:
                rest = polynomial(index).split(inner.counter)[1]
                moving = Polynomial.of(term for term in rest.terms if columns.counter in walk.variables(*term[0]))
                yield (polynomial(columns.counter) - moving) * slope


def _shifted(inner: For, even: For, shift: Polynomial, facts: Facts) -> For:
    old = {inner.counter: plus(inner.counter, shift)}
    body = collected(walk.substitute_all(inner.body, old), inner.counter) if shift.terms else inner.body
    needed = (plus(walk.substitute(margin.expr, old)) for margin in margins(inner))
    guard = all_of(*(op("ge", margin, 0) for margin in needed if not facts.nonnegative(margin)))
    return replace(even, body=(If(guard, body, line=inner.line),))


def edge_tests(inner: For, rows: For, columns: For, facts: Facts, exact: Expr) -> dict[Expr, Expr]:
    """The comparisons of indices that guard the work of `inner`, each with its outcome away from the row's ends.

    All are linear in the counters, and cannot wrap where `exact` holds.
    """
    loops = rows, columns, inner
    changing = walk.assigned(columns.body) - {inner.counter}

    def linear(test: Op) -> bool:
        if test.args[0].dtype != INDEX or walk.loads(test) or walk.variables(test) & changing:
            return False
        gap = polynomial(test.args[0]) - test.args[1]
        slopes = [constant_slope(gap, loop.counter) for loop in loops]
        needs = without_wrapping(test.args, loops, facts) if None not in slopes and any(slopes) else None
        return needs is not None and set(conjuncts(needs)) <= {TRUE, *conjuncts(exact)}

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
