"""Cuts a long scan into chunks for the CPU. A task takes several of them at once, one in each lane of its vectors.

As in `cut`, each level of scans first finds what each chunk adds, and so where each starts. The chunks have one length
and lie in the loop's steady range. The iterations before and after them run in order.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gufunc.analysis.liveness import computing, exposed
from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, times
from gufunc.ir.nodes import Assign, Body, Expr, Fold, For, Load, Space, Stmt
from gufunc.ir.ops import const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.cut import CHUNK, CHUNKS, Phase
from gufunc.transform.interleave import Lockstep
from gufunc.transform.jam import Jam
from gufunc.transform.lockstep import BLOCK_STEPS, SIDE, suits_lockstep
from gufunc.transform.memory import Memory, assign, put
from gufunc.transform.partial import by_level
from gufunc.transform.steady import steady_range

_GRAIN = 2 * BLOCK_STEPS  # a chunk is an odd multiple of this, a cache line of float32, or lanes would share cache sets
_STRETCH = 64 * BLOCK_STEPS  # iterations after which vanishing gains are cleared
_VANISHED = 64  # times the least subnormal number


def suits_chunks(loop: For, memory: Memory) -> bool:
    """For the parallel form of a loop."""
    folds = loop.folds or ()
    is_scan = any(fold.scan for fold in folds) and not any(fold.bins or fold.stops for fold in folds)
    return is_scan and suits_lockstep(steady_range(loop, memory, ahead=True))


@compiler_pass(Dialect.SCHEDULED)
def scan_in_chunks(loop: For, memory: Memory) -> list[Phase]:
    folds, chunks = loop.folds or (), _Chunks(replace(loop, folds=None), memory)
    phases = [Phase(chunks.head)]
    starts: Body = ()
    scans: tuple[Fold, ...] = ()
    for level in map(tuple, by_level([fold for fold in folds if fold.scan])):
        totals, prefixes = _Partials(level, memory), _Partials(level, memory)
        scans += level
        adding = computing((chunks.steady.in_range,), [var for fold in scans for var in fold.state])
        limits = tuple(statement for fold in level for statement in fold.limit)
        body = next((each.body for each in adding if isinstance(each, For)), ())
        phases.append(chunks.each((*starts, *totals.seed()), body, scans, (*limits, *totals.save(chunks.number))))
        phases.append(Phase(totals.merge(prefixes)))
        starts += assign(prefixes.state, prefixes.cells(chunks.number))
    plain = _Partials(tuple(fold for fold in folds if not fold.scan), memory)
    last = chunks.each((*starts, *plain.seed()), chunks.steady.body, (), plain.save(chunks.number))
    return [*phases, last, Phase((*plain.merge(), chunks.tail))]


class _Chunks:
    def __init__(self, loop: For, memory: Memory) -> None:
        self.steady = steady = steady_range(loop, memory, ahead=True)
        self.memory, self.lane, self.length = memory, memory.fresh("lane"), memory.fresh("length")
        self.number = plus(times(CHUNK, SIDE), self.lane)
        count, grains = times(CHUNKS, SIDE), memory.fresh("grains")
        self.head: Body = (
            *steady.setup,
            Assign(grains, op("idiv", minus(steady.stop, steady.start), times(count, _GRAIN))),
            Assign(self.length, times(op("max", op("bitor", minus(grains, 1), 1), 0), _GRAIN)),
            replace(loop, stop=steady.start),
        )
        self.tail = replace(loop, start=plus(steady.start, times(count, self.length)))

    def each(self, before: Body, body: Body, scans: tuple[Fold, ...], after: Body) -> Phase:
        """The launch that runs `body` over every chunk. All its variables start from their values before it."""
        stretch, step = self.memory.fresh("stretch"), self.memory.fresh("step")
        counter = plus(self.steady.start, times(self.number, self.length), step)
        loop = For(step, const(0), self.length, walk.substitute_all(body, {self.steady.loop.counter: counter}))
        if clear := _clear_vanished(scans):
            inner = replace(loop, start=stretch, stop=op("min", self.length, plus(stretch, _STRETCH)))
            loop = For(stretch, const(0), self.length, (inner, *clear), const(_STRETCH))
        code = *before, loop, *after
        jam = Lockstep(Jam(For(self.lane, const(0), const(SIDE), ()), SIDE, (), self.memory), [step])
        incoming = walk.in_order(exposed(code) & walk.assigned(code))
        spread = replace(jam.lanes, body=tuple(put(jam.cell(var), var) for var in incoming))
        return Phase((spread, *jam.run(code)), CHUNKS)


def _clear_vanished(scans: tuple[Fold, ...]) -> Body:
    """A gain that decays can stick at the last subnormal numbers, on which many CPUs take a hundred times as long."""
    result: list[Stmt] = []
    for gain in (gain for fold in scans for gain in fold.gains if gain.dtype.kind == "f"):
        least = const(_VANISHED * np.finfo(gain.dtype).smallest_subnormal, gain.dtype)
        result.append(Assign(gain, op("select", op("lt", op("abs", gain), least), const(0, gain.dtype), gain)))
    return tuple(result)


class _Partials:
    """The state of some folds, once for each chunk."""

    def __init__(self, folds: tuple[Fold, ...], memory: Memory) -> None:
        self.folds, self.memory, self.count = folds, memory, times(CHUNKS, SIDE)
        self.state = [var for fold in folds for var in fold.state]
        self.names = [memory.allocate(var.name, var.dtype, Space.SCRATCH, self.count) for var in self.state]

    def cells(self, chunk: Expr) -> list[Load]:
        return [Load(name, (chunk,), var.dtype) for name, var in zip(self.names, self.state)]

    def seed(self) -> Body:
        return assign(self.state, [value for fold in self.folds for value in fold.seed])

    def save(self, chunk: Expr) -> Body:
        return tuple(map(put, self.cells(chunk), self.state))

    def merge(self, prefixes: _Partials | None = None) -> Body:
        chunk = self.memory.fresh("chunk")
        others = assign([var for fold in self.folds for var in fold.other], self.cells(chunk))
        body = *others, *(prefixes.save(chunk) if prefixes else ()), *(s for fold in self.folds for s in fold.combine)
        return (For(chunk, const(0), self.count, body),)
