"""Lets temporaries that are never live at once be one buffer, so that more of them fit in shared memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from gufunc.ir import walk
from gufunc.ir.nodes import Body, Buffer, If, Select, Sort, Space, Stmt
from gufunc.ir.ops import op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import Memory
from gufunc.transform.place import most_bytes
from gufunc.transform.simplify import reduced


@dataclass
class _Life:
    buffer: Buffer
    last: int  # the step that uses it last
    is_flexible: bool  # a vector that may be made longer. A sort is expanded for the length of its buffers


@compiler_pass(Dialect.SCHEDULED)
def overlay(body: Body, memory: Memory, room: int) -> Body:
    """For the buffers of at most `room` bytes. It runs before `share`, which then orders their uses by barriers."""
    hosts: list[_Life] = []
    names: dict[str, str] = {}
    for first, life in _lives(body, memory):
        size = most_bytes(life.buffer, memory)
        if size > room:
            continue
        free = [host for host in hosts if host.last < first and _can_hold(host, life)]
        if not free:
            hosts.append(life)
            continue
        host = min(free, key=lambda host: abs(most_bytes(host.buffer, memory) - size))
        if host.buffer.shape != life.buffer.shape:
            length = reduced(op("max", *host.buffer.shape, *life.buffer.shape), memory.facts)
            host.buffer = replace(host.buffer, shape=(length,))
            memory.declare(host.buffer)
        host.last, host.is_flexible = life.last, host.is_flexible and life.is_flexible
        names[life.buffer.name] = host.buffer.name
    return _renamed(body, names) if names else body


def _lives(body: Body, memory: Memory) -> Iterator[tuple[int, _Life]]:
    """Each with the step that uses it first, in that order."""
    spans: dict[str, tuple[int, int]] = {}
    for number, step in enumerate(_steps(body)):
        for name in sorted(walk.read((step,)) | walk.written((step,))):
            spans[name] = spans.get(name, (number,))[0], number
    ordered = {name for statement in walk.orderings(body) for name in walk.ordered(statement)}
    binned = walk.binned(body)
    for name, (first, last) in spans.items():
        buffer = memory.buffers.get(name)
        if buffer and buffer.space == Space.SCRATCH and name not in binned:
            yield first, _Life(buffer, last, len(buffer.shape) == 1 and name not in ordered)


def _steps(body: Body) -> Iterator[Stmt]:
    """A whole loop is one step, since its end leads back to its start."""
    for statement in body:
        if isinstance(statement, If):
            yield If(statement.test, ())
            yield from _steps(statement.then + statement.orelse)
        else:
            yield statement


def _can_hold(host: _Life, guest: _Life) -> bool:
    fits = host.buffer.shape == guest.buffer.shape or (host.is_flexible and guest.is_flexible)
    return fits and host.buffer.dtype == guest.buffer.dtype


def _renamed(body: Body, names: dict[str, str]) -> Body:
    def new(name: str) -> str:
        return names.get(name, name)

    def ordering(statement: Stmt) -> Body:
        if isinstance(statement, Sort):
            return (replace(statement, keys=new(statement.keys), order=statement.order and new(statement.order)),)
        if isinstance(statement, Select):
            return (replace(statement, keys=new(statement.keys), picked=new(statement.picked)),)
        return (statement,)

    return walk.rewrite_statements(walk.redirect(body, lambda e: replace(e, buffer=new(e.buffer))), ordering)
