"""A box of elements from each of a warp's rows in shared memory, and the coalesced copies that fill and empty it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gufunc.ir import walk
from gufunc.ir.affine import Polynomial, minus, plus, polynomial, times
from gufunc.ir.nodes import INDEX, Assign, Body, Buffer, Copy, Expr, For, If, Load, Space, Stmt, Var
from gufunc.ir.ops import TRUE, all_of, cast, const, op
from gufunc.transform.bind import ROWS, TOP
from gufunc.transform.memory import WARP, WIDEST, Addressing, Memory, dense_strides, put, unrolled
from gufunc.transform.streams import MOST_ELEMENTS
from gufunc.transform.team import Team

_TEAM = Team(WARP)
_STEPS_IN_FLIGHT = 16  # each keeps a value and its row in registers
_WORD = np.dtype(np.uint32)
_FRACTION_BITS = 20  # of a reciprocal that divides any number below 32 * 64 exactly by any length up to 64


@dataclass(frozen=True)
class _Share:
    """What a lane copies of a tile: at each of `count` steps, `width` adjacent parts."""

    step: Var
    count: int
    part: Var
    width: int
    row: Polynomial
    index: list[Polynomial]  # of the first part, in its row
    exists: Expr
    first: Load  # the register of the first part
    register: Load
    staged: Load

    def steps(self, body: Body) -> For:
        return unrolled(self.step, self.count, body)

    def parts(self, statement: Stmt) -> For:
        return unrolled(self.part, self.width, (statement,))


class Box:
    """`shape` elements from each row. Lanes copy them in the order that they have in memory."""

    def __init__(self, buffer: Buffer, shape: tuple[int, ...], shared: str, memory: Memory) -> None:
        self.buffer, self.shape, self.shared, self.memory = buffer, shape, shared, memory
        view = memory.views[buffer.name]
        assert view.spacing
        self.rows = f"{buffer.name}.rows"
        across = Addressing(view.base, times(TOP, view.spacing), (view.spacing, *view.strides), view.aligned)
        memory.declare(replace(buffer, name=self.rows, shape=(const(WARP), *buffer.shape)), across)

    def redirect(self, body: Body, corner: Expr, only: Load | None = None) -> Body:
        strides = dense_strides(tuple(map(const, self.shape)))

        def staged(element: Load) -> Load:
            if element.buffer != self.buffer.name or only not in (None, element):
                return element
            return self.memory.element(
                self.shared, _TEAM.lane, minus(plus(*map(times, element.index, strides)), corner)
            )

        return walk.redirect(body, staged)

    def fetch(self, corner: Expr | None = None) -> Body:
        """Copies in the whole row, or the box from column `corner` on. All loads are issued before any is used."""
        share = self._share(corner or const(0))
        row, index, exists = share.row.expr, [i.expr for i in share.index], share.exists
        if corner:  # in a loop, a load that may be skipped would keep its registers from one tile to the next
            last = minus(self.buffer.shape[0], share.width)
            row, index, exists = (
                op("min", row, minus(ROWS, plus(TOP, 1))),
                [op("max", op("min", index[0], last), 0)],
                TRUE,
            )
        element = self.memory.element(self.rows, row, *index)
        load: Stmt = Copy(share.first.buffer, share.first.index, self.rows, element.index, share.width)
        load = load if share.width > 1 else put(share.first, element)
        return share.steps((If(exists, (load,)),)), share.steps((share.parts(put(share.staged, share.register)),))

    def flush(self, corner: Expr = const(0), span: tuple[Expr, Expr] | None = None) -> Body:
        """Copies the box out, as far as it lies in the row and in `span`."""
        share = self._share(corner)
        *leading, column = share.index

        def within(at: Polynomial) -> Expr:
            return all_of(op("ge", at.expr, span[0]), op("lt", at.expr, span[1])) if span else TRUE

        single = self.memory.element(self.rows, share.row, *leading, column + share.part)
        each: Body = (share.parts(If(within(column + share.part), (put(single, share.staged),))),)
        if share.width > 1:
            to = self.memory.element(self.rows, share.row, *share.index).index
            store = Copy(self.rows, to, share.first.buffer, share.first.index, share.width)
            wide = share.parts(put(share.register, share.staged)), store
            each = (If(all_of(within(column), within(column + share.width - 1)), wide, each),)
        return (share.steps((If(share.exists, each),)),)

    def _share(self, corner: Expr) -> _Share:
        memory, width = self.memory, self._width(corner)
        count = math.prod(self.shape) // width
        step, part = memory.fresh("step"), memory.fresh("part")
        number = polynomial(_TEAM.lane) + times(step, WARP)
        row = polynomial(op("idiv", number.expr, count))
        cell = (number - row * count) * width
        if WARP % count == 0:  # a lane keeps its column, and the compiler should see that
            row = polynomial(op("idiv", _TEAM.lane, count)) + times(step, WARP // count)
            cell = polynomial(op("imod", _TEAM.lane, count)) * width
        index = self._unravel(cell)
        index[-1] += corner
        limits = zip(index, self.buffer.shape, self.shape)
        inside = [op("lt", i.expr, n) for i, n, box in limits if n != const(box) or corner != const(0)]
        inside += [op("ge", index[-1].expr, 0)] if corner != const(0) else []
        exists = all_of(*inside, op("lt", row.expr, minus(ROWS, TOP)))
        registers = memory.allocate(self.buffer.name, self.buffer.dtype, Space.PRIVATE, count * width)
        first, register = (memory.element(registers, plus(times(step, width), at)) for at in (0, part))
        staged = memory.element(self.shared, row, cell + part)
        return _Share(step, count, part, width, row, index, exists, first, register, staged)

    def _unravel(self, cell: Polynomial) -> list[Polynomial]:
        index = []
        for length in reversed(self.shape[1:]):
            outer = polynomial(op("idiv", cell.expr, length))
            index.append(cell - outer * length)
            cell = outer
        return [cell, *reversed(index)]

    def _width(self, corner: Expr) -> int:
        view, width = self.memory.views[self.rows], min(MOST_ELEMENTS, WIDEST // self.buffer.dtype.itemsize)
        divisible = (*view.strides[:-1], self.buffer.shape[-1], const(self.shape[-1]), corner)
        wide = view.aligned and view.strides[-1] == const(1)
        return width if wide and all(self.memory.facts.multiple(value) % width == 0 for value in divisible) else 1


class EndToEnd(Box):
    """Whole vectors of a length that the class leaves open. Lanes copy them as one sequence, with no gaps.

    Steps that each began at a row would ask twice for the sectors that two of them share.
    """

    def fetch(self, corner: Expr | None = None) -> Body:
        registers = self.memory.allocate(self.buffer.name, self.buffer.dtype, Space.PRIVATE, _STEPS_IN_FLIGHT)
        return self._in_batches(
            lambda step, element, _: put(self.memory.element(registers, step), element),
            lambda step, _, staged: put(staged, self.memory.element(registers, step)),
        )

    def flush(self, corner: Expr = const(0), span: tuple[Expr, Expr] | None = None) -> Body:
        return self._in_batches(lambda _, element, staged: put(element, staged))

    def _in_batches(self, *moves: Callable[[Expr, Load, Load], Stmt]) -> Body:
        """Makes each of `moves` for all the steps of a batch, given the step and its element in both places.

        An element lies as far on as its number says, and further by the gaps that follow the rows before it.
        """
        memory, (length,) = self.memory, self.buffer.shape
        first, step, left, row, padding = map(memory.fresh, ("first", "step", "left", "row", "padding"))
        reciprocal, scaled = memory.fresh("reciprocal", _WORD), memory.fresh("scaled", _WORD)
        number, total = plus(first, _TEAM.lane, times(step, WARP)), times(op("min", minus(ROWS, TOP), WARP), length)
        fraction = op("add", scaled, op("mul", cast(times(step, WARP), _WORD), reciprocal))
        find_row = Assign(row, cast(op("shr", fraction, const(_FRACTION_BITS, _WORD)), INDEX))
        staged = memory.element(self.shared, 0, plus(number, times(row, padding)))

        def batch(gap: Expr) -> Body:
            element = memory.element(self.rows, 0, plus(number, times(row, gap)))
            steps = (If(op("lt", times(step, WARP), left), (find_row, move(step, element, staged))) for move in moves)
            return tuple(unrolled(step, _STEPS_IN_FLIGHT, (each,)) for each in steps)

        gap = minus(memory.views[self.rows].strides[0], length)
        each = (
            Assign(left, minus(total, plus(first, _TEAM.lane))),
            Assign(scaled, op("mul", cast(plus(first, _TEAM.lane), _WORD), reciprocal)),
            If(op("eq", gap, 0), batch(const(0)), batch(gap)),
        )
        quotient = op("floordiv", const(2**_FRACTION_BITS, _WORD), cast(length, _WORD))
        return (
            Assign(reciprocal, op("add", quotient, const(1, _WORD))),
            Assign(padding, minus(memory.views[self.shared].strides[0], length)),
            For(first, const(0), total, each, const(_STEPS_IN_FLIGHT * WARP)),
        )
