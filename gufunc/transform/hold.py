"""Stages a row that several loops walk through in the registers of the lanes that own its elements."""

from __future__ import annotations

from gufunc.analysis.accesses import Access, by_buffer
from gufunc.analysis.coverage import overwritten
from gufunc.ir import walk
from gufunc.ir.nodes import Body, Buffer, For, Load, Space, Stmt
from gufunc.ir.ops import const
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import Memory, put
from gufunc.transform.streams import MOST_ELEMENTS, origin

MOST_HELD = 32  # elements of one buffer in a lane
_MOST_HELD_BYTES = 256  # of all buffers in a lane: 64 of its 255 registers


def reused(body: Body, memory: Memory, lanes: int) -> list[Buffer]:
    """The buffers that are worth holding and that fit."""
    found, room = [], _MOST_HELD_BYTES
    stored, binned = walk.written(body), walk.binned(body)
    for name, uses in by_buffer(body).items():
        if not memory.is_global(name) or name in binned or len(memory.buffers[name].shape) != 1:
            continue
        buffer = memory.buffers[name]
        own = [use for use in uses if _owner(use, memory, lanes)]
        passes = {id(_owner(use, memory, lanes)): 1 + (use.loops[0].folds is None) for use in own}
        if sum(passes.values()) < 2 or (name in stored and len(own) < len(uses)):
            continue
        length = memory.facts.ceiling(buffer.shape[0])
        if length and length <= lanes * MOST_HELD and (size := -(-length // lanes) * buffer.dtype.itemsize) <= room:
            found.append(buffer)
            room -= size
    return found


@compiler_pass(Dialect.SCHEDULED)
def hold(body: Body, buffers: list[Buffer], memory: Memory, lanes: int) -> tuple[Body, dict[str, str]]:
    """`body` on stand-ins for `buffers`, between loops that fill and empty them, and each stand-in's private array."""
    fresh, stored = overwritten(body, buffers, memory.facts), walk.written(body)
    held: dict[str, str] = {}
    before: Body = ()
    after: Body = ()
    for buffer in buffers:
        stand_in = memory.allocate(buffer.name, buffer.dtype, Space.PRIVATE, *buffer.shape)
        held[stand_in] = memory.allocate(buffer.name, buffer.dtype, Space.PRIVATE, MOST_HELD + MOST_ELEMENTS)
        body = _moved(body, buffer.name, stand_in, memory, lanes)
        if buffer.space != Space.SCRATCH and buffer.name not in fresh:
            before += (_copy(stand_in, buffer.name, memory),)
        if buffer.space != Space.SCRATCH and buffer.name in stored:
            after += (_copy(buffer.name, stand_in, memory),)
    return (*before, *body, *after), held


def _fits(loop: For, memory: Memory, lanes: int) -> bool:
    from_zero = loop.folds is not None and origin(loop.start, memory.facts) == const(0)
    return from_zero and memory.facts.at_most(loop.stop, lanes * MOST_HELD)


def _owner(use: Access, memory: Memory, lanes: int) -> For | None:
    return next(
        (loop for loop in use.loops if use.element.index == (loop.counter,) and _fits(loop, memory, lanes)), None
    )


def _moved(body: Body, name: str, stand_in: str, memory: Memory, lanes: int) -> Body:
    def move(statement: Stmt) -> Body:
        if not isinstance(statement, For) or not _fits(statement, memory, lanes):
            return (statement,)
        own = Load(name, (statement.counter,), memory.buffers[name].dtype)
        return walk.redirect((statement,), lambda e: Load(stand_in, e.index, e.dtype) if e == own else e)

    return walk.rewrite_statements(body, move)


def _copy(target: str, source: str, memory: Memory) -> For:
    i = memory.fresh("i")
    move = put(Load(target, (i,), memory.buffers[target].dtype), Load(source, (i,), memory.buffers[source].dtype))
    return For(i, const(0), memory.buffers[source].shape[0], (move,), folds=())
