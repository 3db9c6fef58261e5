"""Stores at a count that grows with each of them, as in `out[n] = x; n += 1`. No two of those meet."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gufunc.analysis.accesses import by_buffer
from gufunc.ir import walk
from gufunc.ir.affine import polynomial
from gufunc.ir.nodes import INDEX, Assign, Body, Op, Stmt, Store, Var

_LONGEST_STEP = 1024  # so that the count cannot wrap around


class Cursor(NamedTuple):
    variable: Var  # the count
    dimension: int  # of the buffer, which it indexes
    lead: int  # the first store is at least this far past the incoming count


class _Unpaired(Exception):
    pass


def cursors(body: Body) -> dict[str, Cursor]:
    """The buffers that a loop with this body only appends to."""
    found, changing = {}, walk.assigned(body)
    for name, uses in by_buffer(body).items():
        if not all(use.writes for use in uses):
            continue
        for dimension, index in enumerate(uses[0].element.index):
            for count in walk.in_order(walk.variables(index) & changing):
                if count.dtype == INDEX and (lead := _lead(body, name, dimension, count)) is not None:
                    found[name] = Cursor(count, dimension, lead)
    return found


def _lead(body: Body, buffer: str, dimension: int, count: Var) -> int | None:
    """Straight code that takes the count from c to d owns the places from c + lead up to d + lead."""

    def offsets(statement: Stmt) -> Iterator[int]:
        for store in walk.statements((statement,)):
            if isinstance(store, Store) and store.buffer == buffer:
                yield _constant((polynomial(store.index[dimension]) - count).constant)

    def runs(statements: Body) -> Iterator[tuple[list[int], int]]:
        """For each stretch of straight code, where it stores and how far it counts, from the count at its start."""
        places, counted = list[int](), 0
        for statement in statements:
            if isinstance(statement, Assign) and statement.var == count:
                step = _constant((polynomial(statement.value) - count).constant)
                if not 0 < step <= _LONGEST_STEP:
                    raise _Unpaired
                counted += step
            elif count in walk.assigned((statement,)) or walk.breaks((statement,)):
                yield places, counted
                places, counted = [], 0
                for inner in walk.bodies(statement):
                    yield from runs(inner)
            else:
                places += (counted + offset for offset in offsets(statement))
        yield places, counted

    if any(loop.counter == count for loop in walk.loops(body)):
        return None
    try:
        stretches = [(places, counted) for places, counted in runs(body) if places]
    except _Unpaired:
        return None
    lead = min(min(places) for places, _ in stretches)
    return lead if all(max(places) < counted + lead for places, counted in stretches) else None


def _constant(value: int | None) -> int:
    if value is None:
        raise _Unpaired
    return value


def filled_up_to(body: Body, buffer: str, count: Var) -> bool:
    """Whether `count` only ever steps by one, and only past an element of the vector that was just stored."""
    is_stored = False
    for statement in body:
        if isinstance(statement, Store) and statement.buffer == buffer:
            index = statement.index[0]
            is_stored |= index == count or (isinstance(index, Op) and index.name == "wrap" and index.args[0] == count)
        elif isinstance(statement, Assign) and statement.var == count:
            if not is_stored or (polynomial(statement.value) - count).constant != 1:
                return False
            is_stored = False
        elif count in walk.assigned((statement,)):
            if not all(filled_up_to(inner, buffer, count) for inner in walk.bodies(statement)):
                return False
            is_stored = False
    return True
