"""The elements that a loop walks through, which can be moved ahead of their use and several at a time."""

from __future__ import annotations

from dataclasses import dataclass, replace

from gufunc.analysis.accesses import by_buffer
from gufunc.analysis.liveness import exposed
from gufunc.ir import walk
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Const, Expr, For, If, Load, Op, Var
from gufunc.ir.ops import TRUE, const, inside
from gufunc.transform.memory import WARP, WIDEST, Memory
from gufunc.transform.simplify import reduced

MOST_ELEMENTS = 4  # in one access; sizes and strides are known to be multiples of no more


@dataclass(frozen=True)
class Stream:
    element: Load  # in terms of the counter and of what the loop leaves alone
    fetched: bool  # its old value matters
    stored: bool
    certain: bool  # every iteration touches it

    def guard(self, memory: Memory, facts: Facts) -> Expr:
        """When the element may be touched."""
        shape = memory.buffers[self.element.buffer].shape
        return TRUE if self.certain else reduced(inside(shape, self.element.index), facts)


def streams(loop: For, memory: Memory) -> list[Stream]:
    changing, stored = walk.assigned(loop.body), walk.written(loop.body)
    found = []
    for name, uses in by_buffer(loop.body).items():
        elements = list(dict.fromkeys(use.element for use in uses))
        if not memory.is_global(name) or (name in stored and len(elements) > 1):
            continue
        for element in elements:
            names = walk.variables(element)
            if loop.counter in names and not names & changing and not walk.loads(*element.index):
                value = Var(".", element.dtype)
                body = walk.redirect(loop.body, lambda other: value if other == element else other)
                fetched = value in exposed((*body, If(value, ()))) or walk.breaks(loop.body)
                certain = not fetched or any(use.certain for use in uses if use.element == element)
                found.append(Stream(element, fetched, name in stored, certain))
    return found


def origin(start: Expr, facts: Facts) -> Expr:
    """Where lanes begin to count. They own elements by index, so a loop from 1 is laid out like one from 0."""
    if isinstance(start, Const) and 0 <= start.value < WARP:
        return const(0)
    if isinstance(start, Op) and start.name == "max" and origin(start.args[0], facts) == const(0):
        return start.args[1] if facts.nonnegative(start.args[1]) else start
    return start


def widest(loop: For, memory: Memory, facts: Facts) -> int:
    """How many adjacent iterations a lane can take, with one access for each of its streams."""
    found = streams(loop, memory)
    if not found and any(walk.loops(loop.body)):
        return 1
    known, moving = {stream.element for stream in found}, walk.assigned((loop,))
    for name, uses in by_buffer(loop.body).items():
        for use in uses:
            gathers = walk.loads(*use.element.index) or not walk.variables(use.element) & moving
            if memory.is_global(name) and not gathers and use.element not in known:
                return 1
    width = min([MOST_ELEMENTS, *(WIDEST // stream.element.dtype.itemsize for stream in found)])
    scans = any(fold.scan for fold in loop.folds or ())
    return width if width > 1 and not scans and all(_wide(s, loop, width, memory, facts) for s in found) else 1


def _wide(stream: Stream, loop: For, width: int, memory: Memory, facts: Facts) -> bool:
    element, first = stream.element, origin(loop.start, facts)
    address = memory.address(element)
    slope = address.slope(loop.counter)
    if slope is None or slope.constant != 1 or not memory.views[element.buffer].aligned:
        return False
    if facts.multiple(address.split(loop.counter)[1]) % width or facts.multiple(first) % width:
        return False
    if facts.multiple(loop.stop) % width:
        return False
    if stream.certain and first == loop.start:
        return True
    whole = facts.inside(replace(loop, start=first))
    return not stream.stored and whole.contains(memory.buffers[element.buffer].shape, element.index)
