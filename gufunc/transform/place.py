"""Keeps scratch on the chip: a team's in shared memory, if it fits."""

from __future__ import annotations

import math
from collections import Counter

from gufunc.analysis.accesses import accesses
from gufunc.analysis.intervals import largest
from gufunc.ir import walk
from gufunc.ir.nodes import Atomic, Body, Buffer, Space
from gufunc.ir.ops import const
from gufunc.transform.memory import WARP, WIDEST, Addressing, Memory

# An H100's multiprocessor has 228 KB of shared memory, which leaves this much to each of 512 threads.
BYTES_PER_LANE = 448
_TRIPS = 8  # that a loop is taken to make, when buffers are ranked by their use


def most_elements(buffer: Buffer, memory: Memory) -> int:
    """In any call of the class."""
    return math.prod(max(1, largest(length, memory.facts)) for length in buffer.shape)


def most_bytes(buffer: Buffer, memory: Memory) -> int:
    return -(-most_elements(buffer, memory) * buffer.dtype.itemsize // WIDEST) * WIDEST


def buffers_in(body: Body, memory: Memory, space: Space) -> list[Buffer]:
    used = walk.read(body) | walk.written(body)
    return [buffer for buffer in memory.buffers.values() if buffer.space == space and buffer.name in used]


def team_room(lanes: int, shared_bytes: int) -> int:
    """The bytes that a team may take, so that a block still has a whole warp."""
    return shared_bytes * min(lanes, WARP) // WARP


def fitting(body: Body, memory: Memory, room: int, lanes: int) -> list[Buffer]:
    """The scratch buffers that a team keeps in `room` bytes. Those whose bytes are used most come first."""
    uses = Counter[str]()
    for access in accesses(body):
        uses[access.buffer] += _TRIPS ** sum(not loop.unroll for loop in access.loops)
    tallies = {s.buffer for s in walk.statements(body) if isinstance(s, Atomic)}  # their bins are shared already
    scratch = [buffer for buffer in buffers_in(body, memory, Space.SCRATCH) if buffer.name not in tallies]
    found = []
    for buffer in sorted(scratch, key=lambda buffer: -uses[buffer.name] / most_bytes(buffer, memory)):
        if (size := _pitch(buffer, memory, lanes) * buffer.dtype.itemsize) <= room:
            found.append(buffer)
            room -= size
    return found


def keep_shared(body: Body, memory: Memory, lanes: int, shared_bytes: int) -> None:
    """Moves scratch to what `body`, the code of each of a team's `lanes`, leaves free of shared memory."""
    taken = sum(most_bytes(buffer, memory) for buffer in buffers_in(body, memory, Space.SHARED))
    for buffer in fitting(body, memory, team_room(lanes, shared_bytes) - taken, lanes):
        flat = Buffer(buffer.name, buffer.dtype, (const(_pitch(buffer, memory, lanes)),), Space.SHARED)
        memory.declare(flat, Addressing(buffer.name, const(0), memory.views[buffer.name].strides))


def _pitch(buffer: Buffer, memory: Memory, lanes: int) -> int:
    """The elements from one team's copy to the next. An odd multiple of the lanes spreads a warp over the banks."""
    count = most_bytes(buffer, memory) // buffer.dtype.itemsize
    grain = max(lanes, WIDEST // buffer.dtype.itemsize)
    return (-(-count // grain) | 1) * grain if lanes < WARP else count
