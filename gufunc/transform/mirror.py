"""Gives a row of an operand a copy in scratch, so that only two plain maps touch the row in device memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gufunc.analysis.accesses import Access, accesses
from gufunc.analysis.coverage import overwritten
from gufunc.analysis.intervals import largest
from gufunc.ir import walk
from gufunc.ir.affine import minus
from gufunc.ir.nodes import BOOL, Assign, Body, Buffer, Call, Effect, For, If, Load, Space, Stmt, Store, Var
from gufunc.ir.ops import FALSE, TRUE, const
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import Memory, put
from gufunc.transform.place import box, most_bytes
from gufunc.transform.share import is_parallel

_SPARSEST = 4  # a loop that reaches fewer than one element in so many moves fewer sectors than a copy does


class Mirrored(NamedTuple):
    """Each of `before` and `after` is a nest of maps, not yet marked, from 0 to a length."""

    before: tuple[For, ...]
    body: Body
    after: tuple[For, ...]


def can_mirror(body: Body, memory: Memory) -> list[Buffer]:
    """The operands that `body` reaches only by loads and stores, and of which each row has its own."""
    if any(isinstance(s, Effect) and isinstance(s.action, Call) for s in walk.statements(body)):
        return []
    names = {access.buffer for access in accesses(body)} - walk.binned(body)
    operands = (b for b in memory.buffers.values() if b.name in names and b.space == Space.OPERAND and b.shape)
    return [buffer for buffer in operands if memory.views[buffer.name].spacing != const(0)]


@compiler_pass(Dialect.MARKED)
def mirror(body: Body, serial: Body, buffers: list[Buffer], memory: Memory) -> Mirrored:
    """`serial` is `body` before its loops were marked.

    Elements that it does not write keep their values. If it reads none, flags spare the load of the row.
    """
    fresh, loaded, stored = overwritten(serial, buffers, memory.facts), walk.read(body), walk.written(body)
    before, after = list[For](), list[For]()
    for buffer in buffers:
        index = tuple(memory.fresh("i") for _ in buffer.shape)
        own = memory.element(buffer.name, *index)
        copy = memory.element(memory.allocate(buffer.name, buffer.dtype, Space.SCRATCH, *buffer.shape), *index)
        body = _moved(body, own, copy)
        flush: Stmt = put(own, copy)
        if buffer.name not in fresh and buffer.name in loaded:
            before.append(_each(index, buffer, put(copy, own)))
        elif buffer.name not in fresh:
            flag = memory.element(memory.allocate("written", BOOL, Space.SCRATCH, *buffer.shape), *index)
            before.append(_each(index, buffer, put(flag, FALSE)))
            body, flush = _flagging(body, copy, flag), If(flag, (flush,))
        if buffer.name in stored:
            after.append(_each(index, buffer, flush))
    return Mirrored(tuple(before), body, tuple(after))


@compiler_pass(Dialect.MARKED)
def mirror_scattered(body: Body, serial: Body, memory: Memory, room: int) -> Body:
    """For a team with `room` bytes to spare: mirrors the vectors for which it would request a sector an element."""
    spread = {loop.counter for loop in walk.loops(body) if is_parallel(loop)}
    wasteful = {use.buffer for use in _uncoalesced(body, spread) if _sweeps(use, memory)}
    chosen = []
    for buffer in can_mirror(body, memory):
        size = most_bytes(buffer, memory) + most_bytes(replace(buffer, dtype=BOOL), memory)
        if buffer.name in wasteful and memory.views[buffer.name].strides == (const(1),) and size <= room:
            chosen.append(buffer)
            room -= size
    before, body, after = mirror(body, serial, chosen, memory)
    return *(replace(loop, folds=()) for loop in before), *body, *(replace(loop, folds=()) for loop in after)


def _uncoalesced(body: Body, spread: set[Var]) -> Iterator[Access]:
    """The accesses of lanes at indices that they load, and those of loops that no lanes share.

    A serial loop with one of the counters `spread` only redoes a row that was not tame.
    """
    for statement in body:
        if isinstance(statement, For) and is_parallel(statement):
            gathered = _from_loads(statement)
            for use in accesses((statement,)):
                moves = walk.variables(*walk.loads(*use.element.index)) & walk.assigned((statement,))
                if moves or walk.variables(use.element) & gathered:
                    yield use
        elif isinstance(statement, If) or any(map(is_parallel, walk.statements((statement,)))):
            for inner in walk.bodies(statement):
                yield from _uncoalesced(inner, spread)
        elif isinstance(statement, For) and statement.counter not in spread:
            if statement.rare or walk.breaks(statement.body):
                continue
            moving = walk.assigned((statement,))
            yield from (use for use in accesses((statement,)) if walk.variables(use.element) & moving)


def _from_loads(loop: For) -> set[Var]:
    """Without the state of folds: a running count or position moves in step with the counter."""
    found: set[Var] = set()
    state = {var for fold in loop.folds or () for var in fold.state}
    for statement in walk.statements(loop.body):
        if isinstance(statement, Assign) and statement.var not in state:
            if walk.loads(statement.value) or walk.variables(statement.value) & found:
                found.add(statement.var)
    return found


def _sweeps(use: Access, memory: Memory) -> bool:
    if use.buffer not in memory.buffers or len(use.element.index) != 1:
        return False
    (length,) = box(memory.buffers[use.buffer], memory)
    return any(_SPARSEST * largest(minus(loop.stop, loop.start), memory.facts) >= length for loop in use.loops)


def _each(index: tuple[Var, ...], buffer: Buffer, statement: Stmt) -> For:
    for counter, length in reversed(list(zip(index, buffer.shape))):
        statement = For(counter, const(0), length, (statement,))
    assert isinstance(statement, For)
    return statement


def _moved(body: Body, own: Load, copy: Load) -> Body:
    return walk.redirect(body, lambda e: replace(e, buffer=copy.buffer) if e.buffer == own.buffer else e)


def _flagging(body: Body, copy: Load, flag: Load) -> Body:
    def flagged(statement: Stmt) -> Body:
        if isinstance(statement, Store) and statement.buffer == copy.buffer:
            return Store(flag.buffer, statement.index, TRUE), statement
        return (statement,)

    return walk.rewrite_statements(body, flagged)
