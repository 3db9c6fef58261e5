"""Runs a serial loop in the lanes of a CPU's vectors, each lane on data of its own.

The lanes' elements lie far apart, so a block of steps is transposed into a tile on the way in, and back on the way out.
Every element that the loop names is moved, whatever guards it, so all of them must be in bounds.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from gufunc.analysis.accesses import accesses
from gufunc.analysis.liveness import exposed
from gufunc.ir import walk
from gufunc.ir.affine import Polynomial, plus, polynomial
from gufunc.ir.nodes import Assign, Body, Expr, For, If, Load, Space, Store, Transpose, Var
from gufunc.ir.ops import const
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.jam import Jam
from gufunc.transform.memory import put
from gufunc.transform.steady import Steady

SIDE = 8  # of a square that turns in registers: a vector of float32 under AVX2
BLOCK_STEPS = 8
_MOST_STREAMS = 12  # each costs a transpose, and takes up one of the few streams that the hardware prefetches


def is_straight(body: Body) -> bool:
    """Whether it has only assignments, stores and branches."""
    return all(type(statement) in (Assign, Store, If) for statement in walk.statements(body))


def suits_lockstep(steady: Steady, varying: Collection[Var] = ()) -> bool:
    """For a range that was found with `ahead`. No index may depend on the `varying` variables."""
    elements = {access.element for access in accesses(steady.body)}
    if not is_straight(steady.body) or len(elements) > _MOST_STREAMS or not elements <= steady.inside:
        return False
    if any(var in varying for var in walk.variables(*elements)):
        return False
    if any(value.dtype.kind == "c" for value in walk.expressions(steady.body)):
        return False
    for name in walk.written(steady.body):
        stored, *others = (element for element in elements if element.buffer == name)
        slopes = (polynomial(index).slope(steady.loop.counter) for index in stored.index)
        if others or not any(slope is not None and slope.constant for slope in slopes):
            return False  # two steps of a block might meet in an element
    return True


@dataclass(frozen=True)
class _Stream:
    element: Load
    value: Var  # stands for the element in the loop's body
    place: Load  # where a step finds it: in a tile, unless the lanes' elements are adjacent already
    along: Polynomial | None  # the distance in memory from step to step
    across: Polynomial | None  # and from lane to lane


@compiler_pass(Dialect.SCHEDULED)
def in_lockstep(loop: For, jam: Jam, own: Collection[Var]) -> Body:
    """The loop's length is a multiple of BLOCK_STEPS, and the number of lanes one of SIDE."""
    block = _Block(loop, jam)
    streams = {element: block.stream(element) for element in dict.fromkeys(a.element for a in accesses(loop.body))}
    body = walk.redirect(loop.body, lambda element: streams[element].value)
    stored = [stream for element, stream in streams.items() if element.buffer in walk.written(loop.body)]
    body = *body, *(put(stream.place, stream.value) for stream in stored)
    fetched = [stream for stream in streams.values() if stream.value in exposed(body)]
    body = block.count, *(Assign(stream.value, stream.place) for stream in fetched), *body
    steps = For(block.step, const(0), const(BLOCK_STEPS), (replace(jam.each_lane(body, own), vector=True),))
    fills = (move for stream in fetched for move in block.moves(stream, inwards=True))
    drains = (move for stream in stored for move in block.moves(stream, inwards=False))
    return (For(block.first, loop.start, loop.stop, (*fills, steps, *drains), const(BLOCK_STEPS)),)


def lane_pitch(element: Load, jam: Jam) -> Polynomial | None:
    """The distance in memory from one lane's `element` to the next one's, if that is always the same."""
    entered: dict[Var, Expr] = {step.var: step.value for step in jam.enter if isinstance(step, Assign)}
    return polynomial(walk.substitute(jam.memory.address(element).expr, entered)).slope(jam.lanes.counter)


class _Block:
    def __init__(self, loop: For, jam: Jam) -> None:
        self.counter, self.jam, self.memory = loop.counter, jam, jam.memory
        self.first, self.step = self.memory.fresh("block"), self.memory.fresh("step")
        self.count = Assign(loop.counter, plus(self.first, self.step))

    def stream(self, element: Load) -> _Stream:
        memory = self.memory
        along, across = memory.address(element).slope(self.counter), lane_pitch(element, self.jam)
        is_adjacent = across is not None and across.constant in (-1, 0, 1)
        place = element
        if not is_adjacent and self.counter in walk.variables(element):
            tile = memory.allocate(element.buffer, element.dtype, Space.PRIVATE, BLOCK_STEPS, self.jam.room)
            place = memory.element(tile, self.step, self.jam.lanes.counter)
        return _Stream(element, memory.fresh(element.buffer, element.dtype), place, along, across)

    def moves(self, stream: _Stream, inwards: bool) -> Body:
        """Between the stream's array and its tile."""
        element, cell, lanes = stream.element, stream.place, self.jam.lanes
        direction = None if stream.along is None else stream.along.constant
        if cell == element:
            return ()
        if direction not in (1, -1) or stream.across is None:
            move = put(cell, element) if inwards else put(element, cell)
            steps = For(self.step, const(0), const(BLOCK_STEPS), (self.count, move))
            return (replace(lanes, body=(*self.jam.enter, steps)),)
        in_tile, in_array = const(direction * self.jam.room), stream.across.expr
        if inwards:
            turn = Transpose(cell.buffer, cell.index, element.buffer, element.index, SIDE, in_tile, in_array)
        else:
            turn = Transpose(element.buffer, element.index, cell.buffer, cell.index, SIDE, in_array, in_tile)
        lowest = const(0 if direction == 1 else SIDE - 1)  # the step whose element comes first in memory
        squares = For(self.step, lowest, const(BLOCK_STEPS), (self.count, turn), const(SIDE), unroll=True)
        return (replace(lanes, body=(*self.jam.enter, squares), step=const(SIDE), unroll=True),)
