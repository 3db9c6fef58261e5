"""Keeps the scratch of a team, or of each thread of a warp, in shared memory if it fits."""

from __future__ import annotations

import math
from collections import Counter

from gufunc.analysis.accesses import accesses
from gufunc.analysis.intervals import largest
from gufunc.ir import walk
from gufunc.ir.nodes import Atomic, Body, Buffer, Copy, Space
from gufunc.ir.ops import const
from gufunc.transform.memory import WARP, WIDEST, Addressing, Memory, dense_strides
from gufunc.transform.tally import MOST_DIRECT_BYTES
from gufunc.transform.team import Team

# An H100's multiprocessor has 228 KB of shared memory, which leaves this much to each of 512 threads.
BYTES_PER_LANE = 448
_MOST_FOR_A_THREAD = 2 * BYTES_PER_LANE  # with fewer than 256 threads, device memory would serve better
_TRIPS = 8  # that a loop is taken to make, when buffers are ranked by their use


def box(buffer: Buffer, memory: Memory) -> tuple[int, ...]:
    """A shape that holds the buffer in any call of the class."""
    return tuple(max(1, largest(length, memory.facts)) for length in buffer.shape)


def most_bytes(buffer: Buffer, memory: Memory) -> int:
    return -(-math.prod(box(buffer, memory)) * buffer.dtype.itemsize // WIDEST) * WIDEST


def buffers_in(body: Body, memory: Memory, space: Space) -> list[Buffer]:
    used = walk.read(body) | walk.written(body)
    return [buffer for buffer in memory.buffers.values() if buffer.space == space and buffer.name in used]


def team_room(lanes: int, shared_bytes: int) -> int:
    """The bytes that a team may take, so that a block still has a whole warp."""
    return shared_bytes * min(lanes, WARP) // WARP


def by_use(body: Body, memory: Memory) -> list[Buffer]:
    """The scratch buffers of `body`. Those whose bytes are used most come first."""
    uses = Counter[str]()
    for access in accesses(body):
        uses[access.buffer] += _TRIPS ** sum(not loop.unroll for loop in access.loops)
    return sorted(buffers_in(body, memory, Space.SCRATCH), key=lambda b: -uses[b.name] / most_bytes(b, memory))


def fitting(body: Body, memory: Memory, room: int, lanes: int) -> list[Buffer]:
    """The scratch buffers that a team keeps in `room` bytes."""
    binned = {statement.buffer for statement in walk.statements(body) if isinstance(statement, Atomic)}
    found = []
    for buffer in by_use(body, memory):
        size = _pitch(buffer, memory, lanes) * buffer.dtype.itemsize
        is_large_tally = buffer.name in binned and size > MOST_DIRECT_BYTES  # whose bins are shared already
        if size <= room and not is_large_tally:
            found.append(buffer)
            room -= size
    return found


def keep_shared(body: Body, memory: Memory, lanes: int, shared_bytes: int) -> None:
    """Moves scratch to what `body`, the code of each of a team's `lanes`, leaves free of shared memory."""
    for buffer in fitting(body, memory, team_room(lanes, shared_bytes) - _taken(body, memory), lanes):
        flat = Buffer(buffer.name, buffer.dtype, (const(_pitch(buffer, memory, lanes)),), Space.SHARED)
        memory.declare(flat, Addressing(buffer.name, const(0), memory.views[buffer.name].strides))


def interleave_shared(body: Body, memory: Memory, shared_bytes: int) -> None:
    """The same for a thread for each row. Each lane keeps to its own banks, whichever element it picks."""
    room = min(_MOST_FOR_A_THREAD * WARP, shared_bytes - _taken(body, memory))
    copied = {name for s in walk.statements(body) if isinstance(s, Copy) for name in (s.source, s.target)}
    for buffer in by_use(body, memory):
        shape = box(buffer, memory)
        count = math.prod(shape) * WARP
        if count * buffer.dtype.itemsize <= room and buffer.name not in copied:
            view = Addressing(buffer.name, Team(WARP).lane, dense_strides(tuple(map(const, shape)), WARP), False)
            memory.declare(Buffer(buffer.name, buffer.dtype, (const(count),), Space.SHARED), view)
            room -= count * buffer.dtype.itemsize


def odd_multiple(count: int, grain: int) -> int:
    """The first from `count` on. Teams of `grain` lanes whose copies lie so far apart use different banks."""
    return (-(-count // grain) | 1) * grain


def _taken(body: Body, memory: Memory) -> int:
    return sum(most_bytes(buffer, memory) for buffer in buffers_in(body, memory, Space.SHARED))


def _pitch(buffer: Buffer, memory: Memory, lanes: int) -> int:
    """The elements from one team's copy to the next."""
    count = most_bytes(buffer, memory) // buffer.dtype.itemsize
    return odd_multiple(count, max(lanes, WIDEST // buffer.dtype.itemsize)) if lanes < WARP else count
