"""Lets a kernel run again on just the rows that failed, by a hidden last operand in which each row keeps a record.

A record holds the length that the row needed of each room that was too small, and then its `State`.
"""

from __future__ import annotations

import enum
from dataclasses import replace

from gufunc.ir import walk
from gufunc.ir.nodes import (
    INDEX,
    Assign,
    Body,
    Buffer,
    Effect,
    For,
    If,
    Kernel,
    Load,
    Print,
    Raise,
    Space,
    Stmt,
    Store,
    Var,
    While,
)
from gufunc.ir.ops import const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.ir.rooms import asked_room, room_count

RECORD = "row.record"


class State(enum.IntEnum):
    TO_RUN = 0  # and to print nothing
    TO_PRINT = 1
    FINISHED = 2


@compiler_pass(Dialect.COMPOSED)
def resumable(kernel: Kernel) -> Kernel:
    count = room_count(kernel)
    before, after = Var("row.state", INDEX), Var("row.outcome", INDEX)
    needs = [Var(f"row.needs.{number}", INDEX) for number in range(count)]

    def recorded(statement: Stmt) -> Body:
        if isinstance(statement, Effect) and isinstance(statement.action, Print):
            return (If(op("eq", before, int(State.TO_PRINT)), (statement,), line=statement.line),)
        if isinstance(statement, Effect) and (number := asked_room(statement)) is not None:
            return Assign(needs[number], statement.args[0]), Assign(after, before), statement
        return (Assign(after, before), statement) if _is_raise(statement) else (statement,)

    run = (
        *(Assign(need, const(0)) for need in needs),
        Assign(after, const(int(State.FINISHED))),
        *walk.rewrite_statements(kernel.body, recorded),
        *(Store(RECORD, (const(place),), value) for place, value in enumerate([*needs, after])),
    )
    body = Assign(before, Load(RECORD, (const(count),), INDEX)), If(op("ne", before, int(State.FINISHED)), run)
    operands = sum(buffer.space is Space.OPERAND for buffer in kernel.buffers)
    record = Buffer(RECORD, INDEX, (const(count + 1),), Space.OPERAND)
    return replace(kernel, buffers=(*kernel.buffers[:operands], record, *kernel.buffers[operands:]), body=body)


def prints(body: Body) -> bool:
    return any(isinstance(each, Effect) and isinstance(each.action, Print) for each in walk.statements(body))


def written_before_failing(body: Body) -> set[str]:
    """The buffers that a row may have changed by the time that it raises."""
    found: set[str] = set()
    for place, statement in enumerate(body):
        if _raises((statement,)):
            found |= walk.written(body[: place + isinstance(statement, For | While)])
            found = found.union(*map(written_before_failing, walk.bodies(statement)))
    return found


def _raises(body: Body) -> bool:
    return any(map(_is_raise, walk.statements(body)))


def _is_raise(statement: Stmt) -> bool:
    return isinstance(statement, Effect) and isinstance(statement.action, Raise)
