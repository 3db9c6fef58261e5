"""Turns tests of a counter into bounds: a `while` that counts into a `For`, and a `break` into an earlier stop."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gufunc.analysis.accesses import accesses
from gufunc.analysis.evolution import always_breaks, in_first_values, strides, values_after
from gufunc.ir import walk
from gufunc.ir.affine import Polynomial, polynomial
from gufunc.ir.nodes import BOOL, INDEX, Assign, Body, Break, Expr, For, If, Op, Stmt, Var, While
from gufunc.ir.ops import FALSE, TRUE, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.context import Context, duplicate, wrapping


@compiler_pass(Dialect.PREPARED)
def count_while(loop: While, counter: Var, context: Context) -> Body | None:
    """The `For` keeps every exit, and the `while` takes over where it ends. So the bound need only be a good guess."""
    trips = _trips(loop.body, context)
    if trips is None:
        return None
    left = Var(f"{counter.name}.left", BOOL)
    bound = Var(f"{counter.name}.trips", INDEX)
    body = walk.rewrite_breaks(loop.body, lambda exit: (Assign(left, TRUE), exit))
    counting = For(counter, const(0), bound, body, line=loop.line)
    rest = replace(loop, body=duplicate(loop.body, f"{counter.name}.rest"), rare=True)
    return Assign(left, FALSE), Assign(bound, trips), counting, If(op("not", left), (rest,))


@compiler_pass(Dialect.PREPARED)
def clip_stop(loop: For, context: Context) -> Body | None:
    """For a body that begins as `if k > i: break` does."""
    match loop.body:
        case (If(Op("lt" | "le" | "gt" | "ge", sides) as test, (Break(),), orelse), *rest) if sides[0].dtype == INDEX:
            (margin,) = _margins(test, False)
        case _:
            return None
    stop, facts = wrapping(margin + loop.counter + 1), context.facts.inside(loop)
    if walk.loads(*sides) or walk.variables(stop) & walk.assigned((loop,)):
        return None
    if not all(map(facts.never_wraps, (stop, *sides))):
        return None
    return (replace(loop, stop=op("min", loop.stop, stop), body=(*orelse, *rest)),)


def _trips(body: Body, context: Context) -> Expr | None:
    """How often the loop can go round: until a test of its counters ends it, or else until it runs off an array."""
    changing, stored = walk.assigned(body), walk.written(body)
    steps = {var: stride.constant for var, stride in strides(body, changing).items() if stride.constant}
    for find in _tested_margins, _array_margins:
        for position, statement in enumerate(body):
            values = values_after(body[:position], stored)
            for margin in find(statement, context):
                first = in_first_values(wrapping(margin), values, stored)
                if first and (fall := _fall(polynomial(first), steps, changing)):
                    whole = wrapping(polynomial(first) + fall)
                    return whole if fall == 1 else op("floordiv", whole, fall)
    return None


def _fall(margin: Polynomial, steps: dict[Var, int], changing: set[Var]) -> int | None:
    """What each iteration takes off `margin`, if that is a positive constant."""
    fall = 0
    for var in walk.variables(*margin.atoms) & changing:
        slope = margin.slope(var)
        if var not in steps or slope is None or slope.constant is None:
            return None
        fall -= slope.constant * steps[var]
    return fall if fall > 0 and not walk.loads(*margin.atoms) else None


def _tested_margins(statement: Stmt, context: Context) -> Iterator[Polynomial]:
    """Integers that an exit keeps from being negative in the iterations that go on."""
    if isinstance(statement, If):
        for arm, goes_on in (statement.then, False), (statement.orelse, True):
            if always_breaks(arm):
                yield from _margins(statement.test, goes_on)


def _margins(test: Expr, holds: bool) -> Iterator[Polynomial]:
    match test:
        case Op("not", (inner,)):
            yield from _margins(inner, not holds)
        case Op(name, args) if name in (("and", "bitand") if holds else ("or", "bitor")):
            for arg in args:
                yield from _margins(arg, holds)
        case Op("lt" | "le" | "gt" | "ge" as name, (left, right)) if left.dtype == INDEX:
            gap = polynomial(right) - left if (name in ("lt", "le")) == holds else polynomial(left) - right
            yield gap - 1 if (name in ("lt", "gt")) == holds else gap
        case Op(name, (left, right)) if name == ("ne" if holds else "eq") and left.dtype == INDEX:
            yield from (polynomial(right) - left - 1, polynomial(left) - right - 1)


def _array_margins(statement: Stmt, context: Context) -> Iterator[Polynomial]:
    """The distances from an index to the ends of its array, of which a negative index may reach the far one."""
    for access in accesses((statement,)):
        for index, length in zip(access.element.index, context.buffers[access.buffer].shape):
            if access.certain and isinstance(index, Op) and index.name == "wrap":
                yield from (polynomial(length) - index.args[0] - 1, polynomial(length) + index.args[0])
