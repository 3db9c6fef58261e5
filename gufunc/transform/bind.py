"""Ties rows to blocks and threads, gives each team its temporaries, and finishes the program."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from gufunc.analysis.liveness import exposed
from gufunc.ir import walk
from gufunc.ir.affine import ceil_div, minus, plus, times
from gufunc.ir.nodes import (
    BOOL,
    INDEX,
    Assign,
    Body,
    Buffer,
    Effect,
    Expr,
    For,
    If,
    Launch,
    Program,
    Raise,
    Space,
    Stmt,
    Var,
)
from gufunc.ir.ops import BLOCK, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.cut import CHUNK
from gufunc.transform.memory import WARP, WIDEST, Addressing, Inapplicable, Memory, dense_strides, volume
from gufunc.transform.simplify import reduced, tidy
from gufunc.transform.streams import MOST_ELEMENTS
from gufunc.transform.team import TEAM_INDEX, Team

ROW, ROWS = Var("row.index", INDEX), Var("row.count", INDEX)
TOP, LIVE = Var("row.top", INDEX), Var("row.live", BOOL)  # a warp's first row, and whether this lane has a row
SLOT, SLOTS = Var("slot.index", INDEX), Var("slot.count", INDEX)  # of scratch: one for each row in flight

PRIVATE_BYTES = 512  # of scratch in a CUDA thread's local memory
SCRATCH_BYTES = 2**28  # in device memory for the rows in flight, unless a few rows need more

_CACHE_LINE = 64
_THREADS = 128  # in a block of several teams
# Threads that must fit on a multiprocessor, which leaves each 128 registers. A scan keeps a round's inputs and much of
# its arithmetic between its steps, and would spill with fewer than 168.
RESIDENT_THREADS, RESIDENT_IN_SCANS = 512, 384


@dataclass(frozen=True)
class ProgramBuilder:
    """What the launches of one program have in common."""

    memory: Memory
    locate: Body  # finds the operands' offsets from ROW
    parameters: frozenset[Var]
    persistent: bool  # scratch is reused from row to row, so a team takes one row after another
    resident: int = RESIDENT_THREADS

    @compiler_pass(Dialect.CUDA)
    def teams(
        self, body: Body, team: Team, shared_bytes: int, pieces: Expr | None = None, across: bool = False
    ) -> Launch:
        """A team for each row, or for each piece of each. With `across`, adjacent teams have adjacent rows."""
        count = self._teams_per_block(body, team.lanes, shared_bytes)
        unit, units = self.memory.fresh("unit"), times(ROWS, pieces or 1)
        minor = ROWS if across else pieces or const(1)
        major = reduced(op("idiv", unit, minor), self.memory.facts)
        numbers = zip((CHUNK, ROW) if across else (ROW, CHUNK), (major, minus(unit, times(major, minor))))
        body = *(Assign(var, value) for var, value in numbers), *self.locate, *self.own_code(body, ROW)
        return self._launch(unit, units, (*body, *(team.barrier() if self.persistent else ())), team, count, 1)

    @compiler_pass(Dialect.CUDA)
    def warps(self, body: Body, shared_bytes: int) -> Launch:
        """A thread for each row, in warps that stay whole: lanes past the last row repeat it, with LIVE false."""
        count, team = self._teams_per_block(body, WARP, shared_bytes), Team(WARP)
        row = plus(TOP, team.lane)
        body = (
            Assign(LIVE, op("lt", row, ROWS)),
            Assign(ROW, op("min", row, minus(ROWS, 1))),
            *self.locate,
            *self.own_code(body, ROW),
        )
        return self._launch(TOP, ROWS, body, team, count, WARP)

    @compiler_pass(Dialect.CUDA)
    def blocks(self, body: Body, team: Team, shared_bytes: int) -> Launch:
        """A team for each row, in whole warps that find their own rows: TOP is the first of the block."""
        count = self._teams_per_block(body, team.lanes, shared_bytes)
        if count * team.lanes < WARP:
            raise Inapplicable("the rows of a warp do not fit in shared memory")
        body = *team.prologue(), Assign(TOP, times(BLOCK, count)), *self.own_code(body, ROW)
        return Launch(self.finished(body), ceil_div(ROWS, count), count * team.lanes, self.resident // _THREADS)

    def _launch(self, unit: Var, units: Expr, body: Body, team: Team, count: int, each: int) -> Launch:
        """`count` teams to a block, with `each` units to a team."""
        first, threads = plus(times(BLOCK, count * each), times(TEAM_INDEX, each)), count * team.lanes
        if self.persistent:
            slot = Assign(SLOT, plus(first, team.lane) if each > 1 else first)
            body, units = (slot, If(op("lt", first, SLOTS), (For(unit, first, units, body, SLOTS),))), SLOTS
        else:
            body = Assign(unit, first), If(op("lt", unit, units), body)
        body = self.finished((*team.prologue(), *body))
        return Launch(body, ceil_div(units, count * each), threads, max(1, self.resident // max(threads, _THREADS)))

    def own_code(self, body: Body, number: Expr) -> Body:
        """`body` as the code of row `number`: errors name it, and no variable keeps a value of the row before."""

        def numbered(statement: Stmt) -> Body:
            if isinstance(statement, Effect) and isinstance(statement.action, Raise):
                return (replace(statement, args=(number, *statement.args)),)
            return (statement,)

        zeros = (Assign(var, const(0, var.dtype)) for var in walk.in_order(exposed(body) & walk.assigned(body)))
        return *zeros, *walk.rewrite_statements(body, numbered)

    def _teams_per_block(self, body: Body, lanes: int, shared_bytes: int) -> int:
        """As many as shared memory allows. Also makes room in each shared buffer for them all."""
        memory = self.memory
        used = [memory.buffers[name] for name in sorted(walk.read(body) | walk.written(body))]
        grains = {b: WIDEST // b.dtype.itemsize if memory.views[b.name].aligned else 1 for b in used}
        rooms = {b: _rounded(volume(b.shape).constant or 1, grains[b]) for b in used if b.space == Space.SHARED}
        needed = sum(_rounded(room * buffer.dtype.itemsize, WIDEST) for buffer, room in rooms.items())
        count = _THREADS // lanes if lanes <= WARP else 1
        while count * needed > shared_bytes:
            if count == 1:
                raise Inapplicable(f"it needs {count * needed} bytes of shared memory in a block")
            count //= 2
        for buffer, room in rooms.items():
            view = memory.views[buffer.name]
            view = replace(view, offset=plus(view.offset, times(TEAM_INDEX, room)))
            memory.declare(replace(buffer, shape=(const(count * room),)), view)
        return count

    def finished(self, body: Body) -> Body:
        return tidy(self.memory.flatten(body), self.memory.facts)

    def program(self, name: str, launches: list[Launch], sizes: Mapping[str, Expr]) -> Program:
        """`sizes` gives the elements of each scratch buffer, for all the rows that have one."""
        everything = sum((launch.body for launch in launches), ())
        used = walk.read(everything) | walk.written(everything)
        buffers = []
        for buffer in self.memory.buffers.values():
            if buffer.space == Space.SCRATCH and buffer.name in used:
                buffers.append(replace(buffer, shape=(sizes[buffer.name],), space=Space.WORKSPACE))
            elif buffer.space == Space.OPERAND and self.memory.views[buffer.name].base == buffer.name:
                buffers.append(buffer)
            elif buffer.name in used:
                buffers.append(replace(buffer, shape=(const(max(1, volume(buffer.shape).constant or 0)),)))
        hosted = [*(launch.blocks for launch in launches), *(b.shape[0] for b in buffers if b.space == Space.WORKSPACE)]
        names = {
            *walk.expressions(everything),
            *walk.variables(*hosted),
            *(var for var in self.parameters if var.name in used),
        }
        return Program(name, tuple(buffers), tuple(walk.in_order(self.parameters & names)), tuple(launches))


def place_scratch(
    memory: Memory,
    slot: Expr,
    slots: Expr,
    interleaved: bool = False,
    apart: bool = False,
    placed: Collection[str] = (),
) -> dict[str, Expr]:
    """Gives each of `slots` rows its own part of every scratch buffer that is not `placed`. Returns their whole sizes.

    The rows of a warp may be `interleaved`, or rows kept `apart`, so that no two CPU cores write to one cache line.
    """
    sizes = {}
    for buffer in [b for b in memory.buffers.values() if b.space == Space.SCRATCH and b.name not in placed]:
        shape = tuple(reduced(op("max", length, 1), memory.facts) for length in buffer.shape)
        room, count = plus(volume(shape), _CACHE_LINE // buffer.dtype.itemsize * apart), slots
        if interleaved:
            offset = plus(times(op("idiv", slot, WARP), times(room, WARP)), op("imod", slot, WARP))
            view, count = (
                Addressing(buffer.name, offset, dense_strides(shape, WARP), False),
                times(ceil_div(slots, WARP), WARP),
            )
        else:
            if memory.facts.multiple(room) % MOST_ELEMENTS and shape:
                room = times(ceil_div(room, MOST_ELEMENTS), MOST_ELEMENTS)
            view = Addressing(buffer.name, times(slot, room), dense_strides(shape))
        memory.declare(buffer, view)
        sizes[buffer.name] = times(room, count)
    return sizes


def keep_private(memory: Memory, most_bytes: int) -> None:
    """Moves small scratch buffers to the thread's own memory."""
    for buffer in [buffer for buffer in memory.buffers.values() if buffer.space == Space.SCRATCH]:
        lengths = [memory.facts.ceiling(length) for length in buffer.shape]
        shape = tuple(const(max(1, length)) for length in lengths if length is not None)
        if len(shape) == len(lengths) and (size := (volume(shape).constant or 0) * buffer.dtype.itemsize) <= most_bytes:
            memory.declare(Buffer(buffer.name, buffer.dtype, shape, Space.PRIVATE))
            most_bytes -= size


def _rounded(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
