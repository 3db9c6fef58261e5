"""Runs a nest of maps in square tiles, where its loads are adjacent along one map and its stores along another.

Lanes lie along the first to load a tile into shared memory, and along the second to compute and store.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from gufunc.analysis.accesses import accesses
from gufunc.analysis.bounds import constant_slope, is_hosted
from gufunc.analysis.loops import Verdict
from gufunc.ir import walk
from gufunc.ir.affine import ceil_div, minus, plus, polynomial, times
from gufunc.ir.nodes import Assign, Body, Expr, For, If, Load, Space, Stmt, Var, While
from gufunc.ir.ops import all_of, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.cut import CHUNK, Phase
from gufunc.transform.memory import WARP, Memory, put, unrolled
from gufunc.transform.streams import Stream
from gufunc.transform.team import Team

SIDE = WARP
_TEAM = Team(4 * WARP)
_WARPS = _TEAM.lanes // WARP


@dataclass(frozen=True)
class Transposition:
    others: tuple[For, ...]  # maps of which a tile takes one iteration
    down: For  # along which the loads are adjacent
    across: For  # along which the stores are
    body: Body
    staged: tuple[Stream, ...]


def find_transposition(loop: For, verdicts: Mapping[Var, Verdict], memory: Memory) -> Transposition | None:
    maps, body = _maps(loop, verdicts)
    if len(maps) < 2 or not all(is_hosted(each.start, each.stop) for each in maps):
        return None
    if any(isinstance(statement, For | While) for statement in walk.statements(body)):
        return None

    def adjacent_along(element: Load) -> For | None:
        return next((each for each in maps if constant_slope(memory.address(element), each.counter) in (1, -1)), None)

    uses = list(accesses(body))
    across = next(filter(None, (adjacent_along(use.element) for use in uses if use.writes)), None)
    if across is None:
        return None
    changing, stored = walk.assigned(body), walk.written(body)
    crossing = {
        use.element: along
        for use in uses
        if use.buffer not in stored and across.counter in walk.variables(use.element)
        if not walk.loads(*use.element.index) and not walk.variables(use.element) & changing
        if (along := adjacent_along(use.element)) and along is not across
    }
    down = next(iter(crossing.values()), maps[-1])
    if down is across:
        return None
    certain = {use.element for use in uses if use.certain}
    staged = tuple(Stream(e, True, False, e in certain) for e, along in crossing.items() if along is down)
    others = tuple(each for each in maps if each is not down and each is not across)
    return Transposition(others, down, across, body, staged)


def _maps(loop: For, verdicts: Mapping[Var, Verdict]) -> tuple[list[For], Body]:
    """The maps that stand in each other, and their body. Assignments between them sink into it."""
    maps: list[For] = []
    leading: Body = ()
    body: Body = (loop,)
    while body and isinstance(inner := body[-1], For) and verdicts[inner.counter].kind == "map":
        between = body[:-1]
        if not all(isinstance(s, Assign) for s in between) or walk.read(between) & walk.written((loop,)):
            break
        maps, leading, body = [*maps, inner], leading + between, inner.body
    return maps, leading + body


@compiler_pass(Dialect.SCHEDULED)
def transposed(found: Transposition, memory: Memory) -> Phase:
    _TEAM.declare_ranges(memory)
    sides = {**dict.fromkeys(found.others, 1), found.down: SIDE, found.across: SIDE}
    counts = {loop: op("max", ceil_div(op("max", minus(loop.stop, loop.start), 0), n), 1) for loop, n in sides.items()}
    corner = {loop: memory.fresh("corner") for loop in sides}
    step = memory.fresh("step")
    fast, slow = op("imod", _TEAM.lane, WARP), plus(op("idiv", _TEAM.lane, WARP), times(step, _WARPS))

    def each(down: Expr, across: Expr, body: Body) -> Stmt:
        """A full tile gets code of its own, with no test at each step."""
        offsets = {found.down: down, found.across: across}
        enter = tuple(Assign(loop.counter, plus(corner[loop], offsets.get(loop, 0))) for loop in sides)
        full = all_of(*(op("le", plus(corner[loop], side), loop.stop) for loop, side in sides.items()))
        tested = If(all_of(*(op("lt", loop.counter, loop.stop) for loop in sides)), body)
        steps = unrolled(step, SIDE // _WARPS, (*enter, *body))
        return If(full, (steps,), (replace(steps, body=(*enter, tested)),))

    fill: list[Stmt] = []
    cells = {}
    for stream in found.staged:
        element = stream.element
        tile = memory.allocate(element.buffer, element.dtype, Space.SHARED, SIDE, SIDE + 1)  # free of bank conflicts
        fill.append(If(stream.guard(memory, memory.facts), (put(memory.element(tile, slow, fast), element),)))
        cells[element] = memory.element(tile, fast, slow)
    load = (each(fast, slow, tuple(fill)), *_TEAM.barrier()) if fill else ()
    work = each(slow, fast, walk.redirect(found.body, lambda element: cells.get(element, element)))
    pieces = math.prod(map(polynomial, counts.values()), start=polynomial(1)).expr
    return Phase((*_locate(sides, counts, corner, memory), *load, work), pieces, _TEAM.lanes)


def _locate(sides: dict[For, int], counts: Mapping[For, Expr], corner: dict[For, Var], memory: Memory) -> Body:
    """Finds where tile CHUNK begins along each map."""
    body: list[Stmt] = []
    number: Expr = CHUNK
    first, *later = sides
    for loop in reversed(later):
        above = memory.fresh("above")
        place = minus(number, times(above, counts[loop]))
        body += Assign(above, op("idiv", number, counts[loop])), Assign(corner[loop], _begin(loop, place, sides))
        number = above
    return *body, Assign(corner[first], _begin(first, number, sides))


def _begin(loop: For, tile: Expr, sides: dict[For, int]) -> Expr:
    return plus(loop.start, times(tile, sides[loop]))
