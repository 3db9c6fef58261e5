"""With a thread for each row, moves the warp's rows through shared memory, so that global accesses are coalesced."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace

from gufunc.analysis.accesses import by_buffer
from gufunc.analysis.coverage import overwritten
from gufunc.analysis.folds import any_of
from gufunc.ir import walk
from gufunc.ir.affine import Polynomial, minus, plus, polynomial, times
from gufunc.ir.nodes import BOOL, Assign, Body, Break, Buffer, Copy, Expr, For, If, Load, Space, Stmt
from gufunc.ir.ops import FALSE, TRUE, all_of, const, op
from gufunc.transform.bind import LIVE, ROWS, TOP
from gufunc.transform.cut import guarded, lifted, outside_loops
from gufunc.transform.memory import WARP, WIDEST, Memory, View, dense_strides, put, unrolled
from gufunc.transform.streams import MOST_ELEMENTS, Stream, streams
from gufunc.transform.team import Team

_COLUMNS = 32  # of a tile: fewer would split sectors between tiles
_LONGEST_WHOLE = 64  # elements of a row that is staged whole
_TEAM = Team(WARP)


def in_registers(body: Body, memory: Memory) -> Body:
    """Moves each row that is a single aligned access in one go."""
    for buffer in _apart(body, memory):
        count, view = memory.facts.ceiling(buffer.shape[0]), memory.views[buffer.name]
        if buffer.shape != (const(count or 0),) or count not in (2, 4) or count * buffer.dtype.itemsize > WIDEST:
            continue
        if view.aligned and view.spacing and memory.facts.multiple(view.spacing) % count == 0:
            private, zero = memory.allocate(buffer.name, buffer.dtype, Space.PRIVATE, count), (const(0),)
            fetch, flush = Copy(private, zero, buffer.name, zero, count), Copy(buffer.name, zero, private, zero, count)
            inside = walk.redirect(body, lambda e: replace(e, buffer=private) if e.buffer == buffer.name else e)
            body = _between(body, buffer, (fetch,), inside, (flush,), memory)
    return body


def in_tiles(body: Body, memory: Memory, shared_bytes: int) -> Body | None:
    """`body` for a whole warp, or None if no operand gains by it."""
    stager = _Stager(memory, shared_bytes)
    before, after, source = tuple[Stmt, ...](), tuple[Stmt, ...](), body
    for buffer in _apart(body, memory):
        if tile := stager.whole(buffer, body):
            body = tile.redirect(body, const(0))
            before += _between(source, buffer, tile.move(True), (), (), memory)
            after += _between(source, buffer, (), (), tile.move(False), memory)
    loops = [loop for loop in outside_loops(body) if stager.columns(loop, body)]
    if not before and not after and not loops:
        return None
    middle: list[Stmt] = []
    for guard, statement in lifted(body, loops, memory, LIVE):
        if isinstance(statement, For) and statement in loops:
            middle += stager.tiled(statement, stager.columns(statement, body), guard)
        elif middle and isinstance(last := middle[-1], If) and last.test == guard:
            middle[-1] = replace(last, then=(*last.then, statement))
        else:
            middle += guarded(guard, (statement,))
    return *before, *_TEAM.barrier(), *middle, *_TEAM.barrier(), *after


def _apart(body: Body, memory: Memory) -> list[Buffer]:
    """The operands whose rows are contiguous, and evenly spaced but not adjacent."""
    used = [memory.buffers[name] for name in by_buffer(body)]
    views = {buffer: memory.views[buffer.name] for buffer in used if buffer.space == Space.OPERAND and buffer.shape}
    return [
        b for b, view in views.items() if view.spacing not in (None, const(0), const(1)) and const(1) in view.strides
    ]


def _between(source: Body, buffer: Buffer, fetch: Body, inside: Body, flush: Body, memory: Memory) -> Body:
    """`inside`, with as much of `fetch` and `flush` around it as the row's code in `source` needs."""
    fresh = overwritten(source, [buffer], memory.facts)
    return *(() if fresh else fetch), *inside, *(flush if buffer.name in walk.written(source) else ())


class _Tile:
    """A box of `shape` elements from each of the warp's rows. Lanes copy it in the order that it has in memory."""

    def __init__(self, buffer: Buffer, shape: tuple[int, ...], shared: str, memory: Memory) -> None:
        self.buffer, self.shape, self.shared, self.memory = buffer, shape, shared, memory
        view = memory.views[buffer.name]
        assert view.spacing
        self.rows = f"{buffer.name}.rows"
        across = View(view.base, times(TOP, view.spacing), (view.spacing, *view.strides), view.aligned)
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

    def move(self, inwards: bool, corner: Expr = const(0), span: tuple[Expr, Expr] | None = None) -> Body:
        """Copies the box whose last index starts at `corner`, as far as it lies in the row and in `span`."""
        memory, width = self.memory, self._width(corner)
        count = math.prod(self.shape) // width
        step, part = memory.fresh("step"), memory.fresh("part")
        number = polynomial(_TEAM.lane) + times(step, WARP)
        row = polynomial(op("idiv", number.expr, count))
        if WARP % count == 0:  # a lane keeps its column, and the compiler should see that
            row = polynomial(op("idiv", _TEAM.lane, count)) + times(step, WARP // count)
        cell = (number - row * count) * width
        index = self._unravel(cell)
        index[-1] += corner
        inside = [
            op("lt", i.expr, n)
            for i, n, box in zip(index, self.buffer.shape, self.shape)
            if n != const(box) or corner != const(0)
        ]
        inside += [op("ge", index[-1].expr, 0)] if corner != const(0) else []
        exists = all_of(*inside, op("lt", row.expr, minus(ROWS, TOP)))
        registers = memory.allocate(self.buffer.name, self.buffer.dtype, Space.PRIVATE, count * width)
        mine, first = memory.element(registers, polynomial(step) * width + part), (times(step, width),)
        element, staged = memory.element(self.rows, row, *index), memory.element(self.shared, row, cell + part)
        single = memory.element(self.rows, row, *index[:-1], index[-1] + part)
        if inwards:  # all loads are issued before the first is needed
            load = (
                Copy(registers, first, self.rows, element.index, width)
                if width > 1
                else put(Load(registers, first, element.dtype), element)
            )
            return unrolled(step, count, (If(exists, (load,)),)), unrolled(
                step, count, (unrolled(part, width, (put(staged, mine),)),)
            )

        def within(column: Polynomial) -> Expr:
            return all_of(op("ge", column.expr, span[0]), op("lt", column.expr, span[1])) if span else TRUE

        each: Body = (unrolled(part, width, (If(within(index[-1] + part), (put(single, staged),)),)),)
        if width > 1:
            wide = unrolled(part, width, (put(mine, staged),)), Copy(self.rows, element.index, registers, first, width)
            each = (If(all_of(within(index[-1]), within(index[-1] + width - 1)), wide, each),)
        return (unrolled(step, count, (If(exists, each),)),)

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


class _Stager:
    def __init__(self, memory: Memory, shared_bytes: int) -> None:
        self.memory, self.room = memory, shared_bytes
        self._pool: dict[tuple[str, int], str] = {}  # tiles of columns, which one loop after another uses

    def whole(self, buffer: Buffer, body: Body) -> _Tile | None:
        shape = tuple(self.memory.facts.ceiling(length) or 0 for length in buffer.shape)
        count, uses = math.prod(shape), by_buffer(body)[buffer.name]
        mostly_used = any(use.loops for use in uses) or 2 * len({use.element for use in uses}) >= count
        size = WARP * (count | 1) * buffer.dtype.itemsize  # an odd pitch is free of bank conflicts
        if not 1 < count <= _LONGEST_WHOLE or not mostly_used or size > self.room // 2:
            return None
        self.room -= size + WIDEST
        return _Tile(
            buffer, shape, self.memory.allocate(buffer.name, buffer.dtype, Space.SHARED, WARP, count | 1), self.memory
        )

    def columns(self, loop: For, body: Body) -> list[tuple[Stream, str]]:
        """The streams of a loop that runs alike in every row, each with a tile."""
        changing, length = walk.assigned(body) - {loop.counter}, self.memory.facts.ceiling(minus(loop.stop, loop.start))
        if walk.variables(loop.start, loop.stop) & changing or (length is not None and length <= _COLUMNS // 2):
            return []
        names = {buffer.name for buffer in _apart(loop.body, self.memory) if len(buffer.shape) == 1}
        found, taken = [], Counter[str]()
        for stream in streams(loop, self.memory):
            element, slope = stream.element, polynomial(stream.element.index[0]).slope(loop.counter)
            if (
                element.buffer not in names
                or walk.variables(element) & changing
                or not slope
                or slope.constant not in (1, -1)
            ):
                continue
            key, size = (element.dtype.name, taken[element.dtype.name]), WARP * (_COLUMNS | 1) * element.dtype.itemsize
            if key not in self._pool and size <= self.room:
                self._pool[key] = self.memory.allocate("tile", element.dtype, Space.SHARED, WARP, _COLUMNS | 1)
                self.room -= size
            if key in self._pool:
                found.append((stream, self._pool[key]))
                taken[element.dtype.name] += 1
        return found

    def tiled(self, loop: For, found: list[tuple[Stream, str]], guard: Expr) -> Body:
        memory, number = self.memory, self.memory.fresh("tile")

        def column(index: Expr, counter: Polynomial | Expr) -> Polynomial:
            return polynomial(walk.substitute(index, {loop.counter: plus(counter)}))

        def ends(index: Expr, first: Polynomial | Expr, last: Polynomial) -> list[Polynomial]:
            rising = polynomial(index).slope(loop.counter) == polynomial(1)
            return [column(index, first), column(index, last)][:: 1 if rising else -1]

        # Tiles begin where the commonest index is a multiple of their width.
        ((lead, _),) = Counter(stream.element.index[0] for stream, _ in found).most_common(1)
        corner = ends(lead, const(0), polynomial(_COLUMNS - 1))[0]
        shift = -corner if polynomial(lead).slope(loop.counter) == polynomial(1) else corner
        begin = shift + times(number, _COLUMNS)
        fetch, flush, body = tuple[Stmt, ...](), tuple[Stmt, ...](), loop.body
        for stream, shared in found:
            tile, index = (
                _Tile(memory.buffers[stream.element.buffer], (_COLUMNS,), shared, memory),
                stream.element.index[0],
            )
            left = ends(index, begin, begin + (_COLUMNS - 1))[0].expr
            body = tile.redirect(body, left, stream.element)
            low, high = ends(index, loop.start, polynomial(loop.stop) - 1)
            fetched = stream.fetched or guard != LIVE
            fetch += tile.move(True, left) if fetched else ()
            flush += tile.move(False, left, None if fetched else (low.expr, plus(high, 1))) if stream.stored else ()
        part = replace(
            loop, start=op("max", loop.start, begin.expr), stop=op("min", loop.stop, plus(begin, _COLUMNS)), body=body
        )
        active = memory.fresh("active", BOOL)
        work = If(active, (replace(part, body=_noting_breaks(body, Assign(active, FALSE))),))
        leave = self._leave_together(active) if walk.breaks(body) else ()
        first, last = (op("floordiv", minus(end, shift), _COLUMNS) for end in (loop.start, minus(loop.stop, 1)))
        each = *_TEAM.barrier(), *fetch, *_TEAM.barrier(), work, *_TEAM.barrier(), *flush, *leave
        return Assign(active, guard), For(number, first, plus(last, 1), each), *_TEAM.barrier()

    def _leave_together(self, active: Expr) -> Body:
        anyone = self.memory.fresh("anyone", BOOL)
        return Assign(anyone, active), *_TEAM.merge([any_of(anyone)], self.memory), If(op("not", anyone), (Break(),))


def _noting_breaks(body: Body, note: Stmt) -> Body:
    def noted(statement: Stmt) -> Body:
        if isinstance(statement, If):
            return (walk.with_bodies(statement, lambda arm: _noting_breaks(arm, note)),)
        return (note, statement) if isinstance(statement, Break) else (statement,)

    return tuple(new for statement in body for new in noted(statement))
