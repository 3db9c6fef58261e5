"""Keeps elements in variables, so that `out[0] += x` and `out[i] = out[i - 1] + x` show as the folds that they are.

The variable has the buffer's dtype, so a store still rounds.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace

from gufunc.analysis.accesses import Access, by_buffer
from gufunc.analysis.linear import MOST_VARIABLES
from gufunc.ir import walk
from gufunc.ir.affine import minus, polynomial
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Assign, Body, Buffer, Expr, For, If, Load, Stmt, Store, Var, While
from gufunc.ir.ops import TRUE, const, inside, op
from gufunc.ir.passes import Dialect, compiler_pass


@compiler_pass(Dialect.PREPARED)
def promote_scalars(body: Body, buffers: Iterable[Buffer]) -> Body:
    """Loads each `()` buffer once at the start of the row, and stores it once at the end."""
    used, stored = by_buffer(body), walk.written(body)
    held = {
        Load(b.name, (), b.dtype): Var(f"{b.name}.value", b.dtype) for b in buffers if not b.shape and b.name in used
    }
    return _holding(body, held, stored)


@compiler_pass(Dialect.PREPARED)
def promote_in_loops(body: Body, buffers: Mapping[str, Buffer], facts: Facts) -> Body:
    result: list[Stmt] = []
    for statement in body:
        inner = facts.inside(statement) if isinstance(statement, For) else facts
        statement = walk.with_bodies(statement, lambda part: promote_in_loops(part, buffers, inner))
        result += _promote(statement, buffers, facts) if isinstance(statement, For) else (statement,)
    return tuple(result)


def _holding(body: Body, held: Mapping[Load, Var], stored: set[str]) -> Body:
    return (
        *(Assign(var, element) for element, var in held.items()),
        *walk.redirect(body, lambda element: held.get(element, element)),
        *(Store(element.buffer, element.index, var) for element, var in held.items() if element.buffer in stored),
    )


def _promote(loop: For, buffers: Mapping[str, Buffer], facts: Facts) -> Body:
    changing, stored = walk.assigned((loop,)), walk.written(loop.body)
    held: dict[Load, Var] = {}
    before: list[Stmt] = []
    for name, uses in by_buffer(loop.body).items():
        elements = list(dict.fromkeys(use.element for use in uses))
        indices = [index for element in elements for index in element.index]
        if name not in stored or walk.loads(*indices) or walk.variables(*indices) & changing - {loop.counter}:
            continue
        shape, certain = buffers[name].shape, {use.element for use in uses if use.certain}
        if loop.counter not in walk.variables(*indices):
            safe = all(element in certain or facts.contains(shape, element.index) for element in elements)
            if safe and all(_apart(*pair) for pair in itertools.combinations(elements, 2)):
                held |= {e: Var(f"{name}.{loop.counter.name}.held.{k}", e.dtype) for k, e in enumerate(elements)}
        elif earlier := _earlier(loop, uses):
            carried = [Var(f"{name}.{loop.counter.name}.previous.{k}", e.dtype) for k, e in enumerate(earlier, 1)]
            for var, element in zip(carried, earlier):
                first = tuple(walk.substitute(i, {loop.counter: loop.start}) for i in element.index)
                load = Assign(var, replace(element, index=first), line=loop.line)
                before += (
                    Assign(var, const(0, var.dtype)),
                    If(TRUE if element in certain else inside(shape, first), (load,)),
                )
            loop = _carrying(loop, dict(zip(earlier, carried)))
    if not held and not before:
        return (loop,)
    return (If(op("lt", loop.start, loop.stop), (*before, *_holding((loop,), held, stored)), line=loop.line),)


def _gaps(first: Iterable[Expr], second: Iterable[Expr]) -> list[int | None]:
    return [(polynomial(i) - j).constant for i, j in zip(first, second)]


def _apart(first: Load, second: Load) -> bool:
    return any(_gaps(first.index, second.index))


def _earlier(loop: For, uses: list[Access]) -> list[Load]:
    """What the last few iterations stored, the latest first, as far back as the loop loads it.

    Every iteration must store one element that no other does.
    """
    stores = [use for use in uses if use.writes]
    if len({use.element for use in stores}) > 1 or not _always_stores(loop.body, stores[0].buffer):
        return []
    stored, loaded, found = stores[0].element, [use.element for use in uses], []
    for lag in range(1, MOST_VARIABLES + 1):
        index = tuple(walk.substitute(i, {loop.counter: minus(loop.counter, lag)}) for i in stored.index)
        if not any(_gaps(stored.index, index)):
            return []
        same = (element for element in loaded if all(gap == 0 for gap in _gaps(element.index, index)))
        found.append(next(same, replace(stored, index=index)))
    while found and found[-1] not in loaded:
        found.pop()
    return found


def _always_stores(body: Body, buffer: str) -> bool:
    return any(
        (isinstance(s, Store) and s.buffer == buffer)
        or (isinstance(s, If) and _always_stores(s.then, buffer) and _always_stores(s.orelse, buffer))
        for s in body
    )


def _carrying(loop: For, carried: dict[Load, Var]) -> For:
    """`carried` is a shift register, with the latest element first."""
    (previous, newest), *older = carried.items()
    uses = by_buffer(loop.body)[previous.buffer]
    first_store = next(k for k, use in enumerate(uses) if use.writes)
    direct = not older and not any(use.loops or use.element == previous for use in uses[first_store:])
    direct = direct and not any(isinstance(s, While) for s in walk.statements(loop.body))
    latest = newest if direct else Var(f"{newest.name}.next", newest.dtype)

    def remember(statement: Stmt) -> Body:
        if isinstance(statement, Store) and statement.buffer == previous.buffer:
            return Assign(latest, statement.value, line=statement.line), replace(statement, value=latest)
        return (statement,)

    body = walk.rewrite_statements(walk.redirect(loop.body, lambda e: carried.get(e, e)), remember)
    moves = zip(carried.values(), (latest, *carried.values()))
    shift = [Assign(var, value, line=loop.line) for var, value in moves if var != value]
    return replace(loop, body=(*body, *reversed(shift)))
