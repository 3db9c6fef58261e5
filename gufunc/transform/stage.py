"""With a thread for each row, moves the warp's rows through shared memory, so that global accesses are coalesced."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace

from gufunc.analysis.accesses import by_buffer
from gufunc.analysis.coverage import overwritten
from gufunc.ir import walk
from gufunc.ir.affine import Polynomial, minus, plus, polynomial, times
from gufunc.ir.nodes import BOOL, Assign, Body, Break, Buffer, Copy, Expr, For, If, Space, Stmt
from gufunc.ir.ops import FALSE, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.bind import LIVE
from gufunc.transform.box import Box, EndToEnd
from gufunc.transform.cut import guarded, lifted, outside_loops
from gufunc.transform.memory import WARP, WIDEST, Memory
from gufunc.transform.streams import MOST_ELEMENTS, Stream, streams
from gufunc.transform.team import Team

_COLUMNS = 32  # of a tile: fewer would split sectors between tiles
LONGEST_WHOLE = 64  # elements of a row that is staged whole
_TEAM = Team(WARP)


@compiler_pass(Dialect.SCHEDULED)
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


@compiler_pass(Dialect.SCHEDULED)
def in_tiles(body: Body, memory: Memory, shared_bytes: int) -> Body | None:
    """`body` for a whole warp, or None if no operand gains by it."""
    stager = _Stager(memory, shared_bytes)
    before, after, source = tuple[Stmt, ...](), tuple[Stmt, ...](), body
    for buffer in _apart(body, memory):
        if tile := stager.whole(buffer, body):
            body = tile.redirect(body, const(0))
            before += _between(source, buffer, tile.fetch(), (), (), memory)
            after += _between(source, buffer, (), (), tile.flush(), memory)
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
    filled = [b for b in used if b.shape and all(memory.facts.at_most(1, length) for length in b.shape)]
    views = {buffer: memory.views[buffer.name] for buffer in filled if buffer.space == Space.OPERAND}
    return [b for b, view in views.items() if view.apart and const(1) in view.strides]


def _between(source: Body, buffer: Buffer, fetch: Body, inside: Body, flush: Body, memory: Memory) -> Body:
    """`inside`, with as much of `fetch` and `flush` around it as the row's code in `source` needs."""
    fresh = overwritten(source, [buffer], memory.facts)
    return *(() if fresh else fetch), *inside, *(flush if buffer.name in walk.written(source) else ())


class _Stager:
    def __init__(self, memory: Memory, shared_bytes: int) -> None:
        self.memory, self.room = memory, shared_bytes
        self._pool: dict[tuple[str, int], str] = {}  # tiles of columns, which one loop after another uses

    def whole(self, buffer: Buffer, body: Body) -> Box | None:
        shape = tuple(self.memory.facts.ceiling(length) or 0 for length in buffer.shape)
        count, uses = math.prod(shape), by_buffer(body)[buffer.name]
        mostly_used = any(use.loops for use in uses) or 2 * len({use.element for use in uses}) >= count
        size = WARP * (count | 1) * buffer.dtype.itemsize  # an odd pitch is free of bank conflicts
        if not 1 < count <= LONGEST_WHOLE or not mostly_used or size > self.room // 2:
            return None
        self.room -= size + WIDEST
        shared = self.memory.allocate(buffer.name, buffer.dtype, Space.SHARED, WARP, count | 1)
        is_open = len(shape) == 1 and buffer.shape != (const(count),)
        is_ragged = is_open and count >= WARP and self.memory.facts.multiple(buffer.shape[0]) % MOST_ELEMENTS
        return (EndToEnd if is_ragged else Box)(buffer, shape, shared, self.memory)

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
                Box(memory.buffers[stream.element.buffer], (_COLUMNS,), shared, memory),
                stream.element.index[0],
            )
            left = ends(index, begin, begin + (_COLUMNS - 1))[0].expr
            body = tile.redirect(body, left, stream.element)
            low, high = ends(index, loop.start, polynomial(loop.stop) - 1)
            fetched = stream.fetched or guard != LIVE
            fetch += tile.fetch(left) if fetched else ()
            flush += tile.flush(left, None if fetched else (low.expr, plus(high, 1))) if stream.stored else ()
        part = replace(
            loop, start=op("max", loop.start, begin.expr), stop=op("min", loop.stop, plus(begin, _COLUMNS)), body=body
        )
        active = memory.fresh("active", BOOL)
        noting = walk.rewrite_breaks(body, lambda exit: (Assign(active, FALSE), exit))
        work = If(active, (replace(part, body=noting),))
        leave = self._leave_together(active) if walk.breaks(body) else ()
        first, last = (op("floordiv", minus(end, shift), _COLUMNS) for end in (loop.start, minus(loop.stop, 1)))
        each = *_TEAM.barrier(), *fetch, *_TEAM.barrier(), work, *_TEAM.barrier(), *flush, *leave
        return Assign(active, guard), For(number, first, plus(last, 1), each), *_TEAM.barrier()

    def _leave_together(self, active: Expr) -> Body:
        vote, anyone = _TEAM.any(active, self.memory)
        return *vote, If(op("not", anyone), (Break(),))
