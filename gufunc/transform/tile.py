"""One or two maps around a loop: a team takes a tile of the maps, and a thread a few cells of it in registers.

The inner loop keeps its order and its arithmetic. What several cells load passes through shared memory.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gufunc.analysis.accesses import accesses
from gufunc.analysis.bounds import constant_slope, host_guess, is_hosted
from gufunc.analysis.liveness import exposed
from gufunc.analysis.loops import Verdict
from gufunc.ir import walk
from gufunc.ir.affine import Polynomial, ceil_div, minus, plus, polynomial, times
from gufunc.ir.nodes import INDEX, Assign, Body, Copy, Expr, For, If, Load, Op, Space, Stmt, Store, Var, While
from gufunc.ir.ops import TRUE, all_of, cast, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.contract import contract_widened
from gufunc.transform.cut import CHUNK, Phase
from gufunc.transform.memory import WIDEST, Memory, assign, put, unrolled
from gufunc.transform.parallelise import nest
from gufunc.transform.streams import MOST_ELEMENTS, Stream
from gufunc.transform.team import Team
from gufunc.transform.window import Window, certain_loads, edge_tests, even_window, holds_throughout

_DEPTH = 32  # iterations of the inner loop that are staged at a time
_NO_ROWS = For(Var("tile.row", INDEX), const(0), const(1), ())


@dataclass(frozen=True)
class Nest:
    """`for rows: for columns: before; inner; after`. A single map is the columns of one row."""

    rows: For
    columns: For
    before: Body
    inner: For
    after: Body
    shared: tuple[Stream, ...]  # the loads of `inner` that several cells have in common
    sums: tuple[Var, ...]  # those of `inner` whose steps may be fused
    exact: Expr = TRUE  # where false, `inner` does not stand for the loop in the body of `columns`

    @property
    def flat(self) -> bool:
        return self.rows is _NO_ROWS


def find_nest(loop: For, verdicts: Mapping[Var, Verdict], memory: Memory) -> Nest | None:
    maps = nest(loop, verdicts)
    if len(maps) not in (1, 2) or any(verdicts[each.counter].folds for each in maps):
        return None
    rows, columns = (_NO_ROWS, *maps)[-2:]
    body = _unguarded(columns.body)
    place = next((k for k, statement in enumerate(body) if isinstance(statement, For)), None)
    if place is None or not isinstance(source := body[place], For) or walk.breaks(source.body):
        return None
    if verdicts[source.counter].kind == "search":  # a tile would run it to its end
        return None
    # Cells past the edge run the inner loop too, on what they find, so it must be harmless.
    if any(isinstance(statement, Store | For | While) for statement in walk.statements(source.body)):
        return None
    moving = walk.variables(source.start, source.stop) & walk.assigned((loop,))
    if len(maps) == 1 and moving <= {columns.counter}:
        window = even_window(source, columns, memory.facts)
    else:
        window = None if moving else Window(source, TRUE, certain_loads(source.body))
    if window is None:
        return None
    sums = verdicts[source.counter].sums
    found = Nest(rows, columns, body[:place], window.loop, body[place + 1 :], (), sums, window.exact)
    shared = _shared_loads(found, window.certain, loop, memory)
    return replace(found, shared=shared) if shared else None


def find_tiles(loop: For, verdicts: Mapping[Var, Verdict], memory: Memory) -> Nest | None:
    """A nest whose tiles the host can guess, with the map along which the stores are adjacent as its columns."""
    found = find_nest(loop, verdicts, memory)
    if found is None:
        return None
    if any(
        walk.variables(each.stop) and not walk.variables(host_guess(each.stop)) for each in (found.rows, found.columns)
    ):
        return None
    stores = (memory.address(use.element) for use in accesses(found.after) if use.writes)
    turned = not found.flat and any(constant_slope(address, found.rows.counter) == 1 for address in stores)
    if turned and not any(len(stream.element.index) == 1 for stream in found.shared):  # a window follows the columns
        return replace(
            found, rows=replace(found.columns, body=()), columns=replace(found.rows, body=found.columns.body)
        )
    return found


def _unguarded(body: Body) -> Body:
    """Takes a loop out of a branch that only tests whether it runs, as that of `promote` does."""
    result: list[Stmt] = []
    for statement in body:
        loops = [s for s in statement.then if isinstance(s, For)] if isinstance(statement, If) else []
        match statement, loops:
            case If(test, then, ()), [loop] if test == op("lt", loop.start, loop.stop):
                if not walk.variables(test) & walk.assigned(then):
                    place = then.index(loop)
                    result += If(test, then[:place]), loop, If(test, then[place + 1 :])
                    continue
        result.append(statement)
    return tuple(result)


def _shared_loads(found: Nest, unconditional: frozenset[Load], loop: For, memory: Memory) -> tuple[Stream, ...]:
    """Empty unless every other load is safe in every cell. The source makes the `unconditional` ones at each step."""
    rows, columns, inner = found.rows, found.columns, found.inner
    counters, changing = {rows.counter, columns.counter, inner.counter}, walk.assigned((loop,))
    facts = memory.facts.inside(rows).inside(columns).inside(inner)
    uses = list(accesses(inner.body))
    shared = []
    for element in dict.fromkeys(use.element for use in uses):
        names, certain = walk.variables(element), any(use.certain for use in uses if use.element == element)
        if walk.loads(*element.index) or names & changing - counters:
            return ()
        own = names & {rows.counter, columns.counter}
        common = _window(element, columns, inner) or len(own) < (1 if found.flat else 2)
        if common and inner.counter in names and len(own) < 2 and element.buffer not in walk.written((loop,)):
            shared.append(Stream(element, True, False, certain))
        elif element not in unconditional and not facts.contains(memory.buffers[element.buffer].shape, element.index):
            return ()
        elif found.flat and own and inner.counter in names:
            return ()  # lanes do better along the inner loop, or a thread for each column
    return tuple(shared)


def _window(element: Load, columns: For, inner: For) -> int:
    """1 for `x[j + k]` and -1 for `x[j - k]`, give or take a shift, and otherwise 0."""
    slopes = [polynomial(element.index[0]).slope(loop.counter) for loop in (columns, inner) if len(element.index) == 1]
    steps = [slope and slope.constant for slope in slopes]
    return {(1, 1): 1, (1, -1): -1}.get((steps[0] or 0, steps[1] or 0), 0) if steps else 0


@compiler_pass(Dialect.SCHEDULED)
def tiled(found: Nest, shape: tuple[int, int, int], memory: Memory) -> Phase:
    inner = contract_widened(found.inner, found.sums, [stream.element for stream in found.shared])
    return _Tiling(replace(found, inner=inner), *shape, memory).phase()


def _length(loop: For) -> Expr:
    return op("max", minus(loop.stop, loop.start), 0)


class _Panel(NamedTuple):
    """What a tile needs of one load."""

    load: Stmt  # from global memory to registers
    store: For  # from there to shared memory
    reads: Body  # at each step of the inner loop, before the cells
    cell: Load  # where a cell then finds its value


class _Side(NamedTuple):
    """The rows or the columns of a tile, and a thread's cells along them."""

    loop: For
    start: Var
    length: int
    cell: Var  # counts a thread's cells
    cells: int
    width: int  # of a thread's reads from a panel
    first: Expr  # where the first of them is
    spacing: int  # of a thread's cells in the tile

    def place(self, index: Expr) -> Expr:
        """Where `index` lies in a panel: a thread's cells in groups of `width`, and its neighbour's groups beside."""
        if self.spacing == 1:
            return index
        thread, cell = op("imod", index, self.spacing), op("idiv", index, self.spacing)
        group, within = op("idiv", cell, self.width), op("imod", cell, self.width)
        return plus(times(group, self.width * self.spacing), times(thread, self.width), within)


class _Tiling:
    """A thread's cells are adjacent rows, and columns that lie `across` apart, so that a warp's stores coalesce."""

    def __init__(self, found: Nest, height: int, width: int, side: int, memory: Memory) -> None:
        self.nest, self.memory, self.height, self.width = found, memory, height, width
        self.tall, self.wide, self.across = min(side, height), side, width // side
        self.team = Team(height // self.tall * self.across)
        self.team.declare_ranges(memory)
        self.depth = min(_DEPTH, 1 << (max(1, memory.facts.ceiling(_length(found.inner)) or _DEPTH) - 1).bit_length())
        self.top, self.left, self.front = memory.fresh("top"), memory.fresh("left"), memory.fresh("front")
        self.r, self.c = memory.fresh("r"), memory.fresh("c")
        self.down, self.along = (
            times(op("idiv", self.team.lane, self.across), self.tall),
            op("imod", self.team.lane, self.across),
        )

    def phase(self) -> Phase:
        found, memory, inner = self.nest, self.memory, self.nest.inner
        sides = (found.rows, self.height), (found.columns, self.width)
        tiles = [self._count(loop, side) for loop, side in sides]
        number = memory.fresh("tile")
        band = const(0) if found.flat else op("idiv", number, tiles[1])
        crossing = walk.in_order(walk.assigned((*found.before, inner)) & exposed((inner, *found.after)))
        cells = [
            memory.element(memory.allocate(var.name, var.dtype, Space.PRIVATE, self.tall, self.wide), self.r, self.c)
            for var in crossing
        ]
        restore, save = assign(crossing, cells), tuple(map(put, cells, crossing))
        work: Body = (
            self._each_cell((*self._if_real(found.before), *save)),
            self._inner_loop(restore, save),
            self._each_cell(self._if_real((*restore, *found.after))),
        )
        if found.exact != TRUE:
            each = For(self.c, const(0), const(self.wide), self._if_real(found.columns.body))
            work = (If(found.exact, work, (unrolled(self.r, self.tall, (each,)),)),)
        body = (
            Assign(self.top, plus(found.rows.start, times(band, self.height))),
            Assign(self.left, plus(found.columns.start, times(minus(number, times(band, tiles[1])), self.width))),
            If(op("and", op("lt", self.top, found.rows.stop), op("lt", self.left, found.columns.stop)), work),
        )
        if is_hosted(*tiles):
            return Phase((Assign(number, CHUNK), *body), times(*tiles), self.team.lanes)
        # A bound reads a scalar. The host guesses, and a team takes further tiles if that gives too few.
        pieces = times(*(ceil_div(op("max", host_guess(loop.stop), 1), side) for loop, side in sides))
        return Phase((For(number, CHUNK, times(*tiles), body, pieces),), pieces, self.team.lanes)

    def _count(self, loop: For, side: int) -> Expr:
        """Of the tiles along a map."""
        one = self.memory.facts.at_most(_length(loop), side)
        return const(1) if one else op("max", ceil_div(_length(loop), side), 1)

    def _position(self) -> dict[For, Expr]:
        row, column = plus(self.top, self.down, self.r), plus(self.left, self.along, times(self.c, self.across))
        return {self.nest.rows: row, self.nest.columns: column}

    def _each_cell(self, body: Body) -> For:
        return unrolled(self.r, self.tall, (unrolled(self.c, self.wide, body),))

    def _if_real(self, body: Body) -> Body:
        inside = all_of(*(op("lt", value, loop.stop) for loop, value in self._position().items()))
        return (If(inside, (*(Assign(loop.counter, value) for loop, value in self._position().items()), *body)),)

    def _inner_loop(self, restore: Body, save: Body) -> For:
        inner, memory = self.nest.inner, self.memory
        first, part = memory.fresh("first"), memory.fresh("part")
        k = polynomial(first) + part
        values = {self._staged_value(stream.element): stream for stream in self.nest.shared}
        panels = {value: self._panel(stream, value.dtype, k) for value, stream in values.items()}
        places = {value: panel.cell for value, panel in panels.items()}
        reads = [read for panel in panels.values() for read in panel.reads]
        clamped = [Assign(loop.counter, op("min", at, minus(loop.stop, 1))) for loop, at in self._position().items()]
        group = 1 if memory.facts.multiple(minus(inner.stop, inner.start)) % MOST_ELEMENTS else MOST_ELEMENTS
        count = op("min", minus(inner.stop, self.front), self.depth)

        def steps_with(values: Mapping[Expr, Expr]) -> For:
            work = walk.rewrite_expressions(inner.body, lambda value: values.get(value, value))
            cells = self._each_cell((*clamped, *restore, *work, *save))
            step = unrolled(part, group, (Assign(inner.counter, (k + self.front).expr), *reads, cells))
            return For(first, const(0), count, (step,), const(group))

        steps: Stmt = steps_with({**places})
        if edges := edge_tests(inner, self.nest.rows, self.nest.columns, memory.facts.assuming(self.nest.exact, True)):
            steps = If(self._away_from(edges, count), (steps_with({**places, **edges}),), (steps,))
        staging = *(panel.load for panel in panels.values()), *(panel.store for panel in panels.values())
        body = *staging, *self.team.barrier(), steps, *self.team.barrier()
        return For(self.front, inner.start, inner.stop, body, const(self.depth))

    def _away_from(self, edges: Mapping[Expr, Expr], count: Expr) -> Expr:
        """Whether each test has its outcome in all of this thread's cells, for the `count` staged iterations."""
        found, last_cell = self.nest, {self.r: const(self.tall - 1), self.c: const(self.wide - 1)}
        spans: dict[Var, tuple[Expr, Expr]] = {found.inner.counter: (self.front, plus(self.front, count, -1))}
        for loop, at in self._position().items():
            ends = (walk.substitute(at, cell) for cell in (dict.fromkeys(last_cell, const(0)), last_cell))
            first, last = (op("min", end, minus(loop.stop, 1)) for end in ends)
            spans[loop.counter] = first, last
        return all_of(*(holds_throughout(test, outcome, spans) for test, outcome in edges.items()))

    def _staged_value(self, element: Load) -> Expr:
        """`element`, or the cast that every use applies to it: a conversion is slow, and is then done once."""
        values = list(walk.expressions(self.nest.inner.body))
        casts = [value for value in values if value == Op("cast", (element,), value.dtype)]
        return casts[0] if len(casts) == values.count(element) and len(set(casts)) == 1 else element

    def _panel(self, stream: Stream, dtype: np.dtype, k: Polynomial) -> _Panel:
        """`k` is how far the inner loop has come within the staged iterations."""
        if direction := _window(stream.element, self.nest.columns, self.nest.inner):
            return self._window_panel(stream.element, dtype, k, direction)
        return self._matrix_panel(stream, dtype, k)

    def _window_panel(self, element: Load, dtype: np.dtype, k: Polynomial, direction: int) -> _Panel:
        """For a sliding window: one stretch of the array serves every column at every step."""
        memory, step = self.memory, self.memory.fresh("step")
        count = self.width + self.depth - 1
        behind = self.depth - 1 if direction < 0 else 0
        shared = memory.allocate(element.buffer, dtype, Space.SHARED, count)
        number = plus(self.team.lane, times(step, self.team.lanes))
        corner = {self.nest.columns.counter: plus(self.left, number, -behind), self.nest.inner.counter: self.front}
        in_bounds = Stream(element, fetched=True, stored=False, certain=False).guard(memory, memory.facts)
        source, guard = walk.substitute(element, corner), walk.substitute(in_bounds, corner)
        load, store = self._copy(source, guard, memory.element(shared, number), step, count)
        place = plus(k * direction, behind, self.along, times(self.c, self.across))
        return _Panel(load, store, (), memory.element(shared, place))

    def _matrix_panel(self, stream: Stream, dtype: np.dtype, k: Polynomial) -> _Panel:
        """For a load that moves with the inner loop and one map: at each step, a thread reads its part to registers."""
        memory, name = self.memory, stream.element.buffer
        by_column = self.nest.columns.counter in walk.variables(stream.element)
        side = self._column_side(dtype) if by_column else self._row_side(dtype)
        shared = memory.allocate(name, dtype, Space.SHARED, self.depth, side.length + WIDEST // dtype.itemsize)
        load, store = self._fill(shared, stream, side)
        registers = memory.allocate(name, dtype, Space.PRIVATE, side.cells)
        reads = tuple(
            Copy(registers, (const(n),), shared, (k.expr, plus(side.first, n * side.spacing)), side.width)
            for n in range(0, side.cells, side.width)
        )
        return _Panel(load, store, reads, memory.element(registers, side.cell))

    def _row_side(self, dtype: np.dtype) -> _Side:
        width = min(self.tall, WIDEST // dtype.itemsize)
        return _Side(self.nest.rows, self.top, self.height, self.r, self.tall, width, self.down, 1)

    def _column_side(self, dtype: np.dtype) -> _Side:
        width = min(self.wide, WIDEST // dtype.itemsize)
        first = times(self.along, width)
        return _Side(self.nest.columns, self.left, self.width, self.c, self.wide, width, first, self.across)

    def _fill(self, shared: str, stream: Stream, side: _Side) -> tuple[Stmt, For]:
        """Copies a matrix panel in, with adjacent lanes on the elements that are adjacent in global memory."""
        memory, inner, step = self.memory, self.nest.inner, self.memory.fresh("step")
        slope = memory.address(stream.element).slope(inner.counter)
        if slope and slope.constant in (1, -1):
            deep, wide = self._unravel(step, self.depth)
        else:
            wide, deep = self._unravel(step, side.length)
        at = {side.loop.counter: plus(side.start, wide), inner.counter: plus(self.front, deep)}
        within_side, within_loop = (op("lt", at[loop.counter], loop.stop) for loop in (side.loop, inner))
        guard = all_of(within_side, walk.substitute(stream.guard(memory, memory.facts), at))
        whole = op("le", plus(self.front, self.depth), inner.stop)  # all but the last panel need one test less
        target = memory.element(shared, deep, side.place(wide))
        if stream.certain:  # lanes past the edge load the last element again
            at[side.loop.counter], guard = op("min", at[side.loop.counter], minus(side.loop.stop, 1)), TRUE
        load, store = self._copy(walk.substitute(stream.element, at), guard, target, step, side.length * self.depth)
        last = replace(load, body=(If(within_loop, load.body),))
        return If(whole, (load,), (last,)), store

    def _unravel(self, step: Var, fastest: int) -> tuple[Expr, Expr]:
        """The two indices of the element that this lane copies at `step`."""
        lane, lanes = self.team.lane, self.team.lanes
        if lanes >= fastest:
            return op("imod", lane, fastest), plus(op("idiv", lane, fastest), times(step, lanes // fastest))
        return plus(lane, times(op("imod", step, fastest // lanes), lanes)), op("idiv", step, fastest // lanes)

    def _copy(self, source: Expr, guard: Expr, target: Load, step: Var, count: int) -> tuple[For, For]:
        steps = -(-count // self.team.lanes)
        mine = self.memory.element(self.memory.allocate("copy", source.dtype, Space.PRIVATE, steps), step)
        number = plus(self.team.lane, times(step, self.team.lanes))
        needed = op("lt", number, count) if count % self.team.lanes else TRUE
        load = If(all_of(needed, guard), (put(mine, source),))
        store = If(needed, (put(target, cast(mine, target.dtype)),))
        return unrolled(step, steps, (load,)), unrolled(step, steps, (store,))
