"""The loads and stores of a body, each with the loops and guards around it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from gufunc.ir.nodes import INDEX, Body, Expr, For, If, Line, Load, Op, Select, Sort, Store, While
from gufunc.ir.ops import LAZY, const
from gufunc.ir.walk import breaks, operands, ordered, target, written


@dataclass(frozen=True)
class Access:
    element: Load
    writes: bool
    loops: tuple[For, ...]  # those inside the body, outermost first
    guarded: bool  # by something other than the bounds of `loops`
    line: Line | None

    @property
    def buffer(self) -> str:
        return self.element.buffer

    @property
    def certain(self) -> bool:
        """Whether it happens whenever the body runs."""
        return not self.guarded and not self.loops


def accesses(body: Body, loops: tuple[For, ...] = (), guarded: bool = False) -> Iterator[Access]:
    """In the order in which they happen."""
    for statement in body:
        for value in operands(statement):
            for element, lazy in _loads(value, False):
                yield Access(element, False, loops, guarded or lazy, statement.line)
        match statement:
            case Store():
                yield Access(target(statement), True, loops, guarded, statement.line)
            case Sort() | Select():
                yield Access(_anywhere(statement.keys), False, loops, True, statement.line)
                yield from (Access(_anywhere(name), True, loops, True, statement.line) for name in ordered(statement))
            case If():
                yield from accesses(statement.then, loops, True)
                yield from accesses(statement.orelse, loops, True)
            case For():
                yield from accesses(statement.body, (*loops, statement), guarded or breaks(statement.body))
            case While():
                yield from accesses(statement.body, loops, True)
        guarded = guarded or breaks((statement,))


def by_buffer(body: Body) -> dict[str, list[Access]]:
    found: dict[str, list[Access]] = {}
    for access in accesses(body):
        found.setdefault(access.buffer, []).append(access)
    return found


def read_back(body: Body) -> set[str]:
    """The buffers that may be loaded after a store in the same iteration."""
    stored, found = set(), set()
    for access in accesses(body):
        if access.writes:
            stored.add(access.buffer)
        elif access.buffer in stored or (access.buffer in written(body) and not access.certain):
            found.add(access.buffer)
    return found


def _anywhere(buffer: str) -> Load:
    """Stands for any element of a vector, since nothing is ever proved of an index that is loaded."""
    return Load(buffer, (Load(buffer, (const(0),), INDEX),), INDEX)


def _loads(value: Expr, lazy: bool) -> Iterator[tuple[Load, bool]]:
    if isinstance(value, Op):
        for position, arg in enumerate(value.args):
            yield from _loads(arg, lazy or (position > 0 and value.name in LAZY))
    elif isinstance(value, Load):
        for index in value.index:
            yield from _loads(index, lazy)
        yield value, lazy
