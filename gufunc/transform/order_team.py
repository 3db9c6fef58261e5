"""Expands sorts and selections for a team: by tiles in its warps' registers, or by digits in its shared memory."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from gufunc.analysis.accesses import by_buffer
from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, times
from gufunc.ir.nodes import INDEX, Assign, Body, Break, Expr, Fold, For, If, Load, Ordering, Select, Sort, Stmt, While
from gufunc.ir.ops import cast, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import WARP, Memory, assign, put
from gufunc.transform.order_digits import Digits, digit_bits
from gufunc.transform.order_network import most_keys, position_type
from gufunc.transform.order_tiles import Tiles, add_spare_half, items_per_lane
from gufunc.transform.team import Team

_MOST_SORTED = 8  # keys in a lane, up to which sorting them all takes fewer instructions than counting digits


def is_one_tile(ordering: Ordering, lanes: int, memory: Memory) -> bool:
    return most_keys(ordering, memory) <= items_per_lane(ordering, lanes, memory) * min(lanes, WARP)


def selects_by_digits(ordering: Ordering, lanes: int, memory: Memory) -> bool:
    is_short = is_one_tile(ordering, lanes, memory) and items_per_lane(ordering, lanes, memory) <= _MOST_SORTED
    return isinstance(ordering, Select) and not is_short


@compiler_pass(Dialect.SCHEDULED)
def prepare_for_team(body: Body, lanes: int, memory: Memory, others: Collection[Ordering] = ()) -> Body:
    """Gives the orderings of `body`, but for `others`, the buffers that `in_team` needs. Runs before those are placed.

    Each count gets a variable, whose bound stays known when the buffers grow.
    """
    own = [ordering for ordering in walk.orderings(body) if ordering not in others]
    bounds = {ordering: most_keys(ordering, memory) for ordering in own}
    merged = {each.keys: each for each in own if isinstance(each, Sort) and not is_one_tile(each, lanes, memory)}

    def bounded(statement: Stmt) -> Body:
        if not isinstance(statement, Ordering) or statement not in bounds:
            return (statement,)
        count = memory.fresh("count")
        memory.facts = memory.facts.given(count, 0, bounds[statement])
        return Assign(count, statement.count), replace(statement, count=count)

    for sort in merged.values():
        add_spare_half(sort, memory)
    return walk.rewrite_statements(body, bounded)


@compiler_pass(Dialect.SCHEDULED)
def narrow_orders(body: Body, memory: Memory) -> Body:
    """Positions take half the room in 32 bits, where only the sort writes them and only statements read them."""
    narrow = {
        each.order: position_type(each, memory)
        for each in walk.orderings(body)
        if isinstance(each, Sort) and each.order
    }
    in_folds = {load.buffer for loop in walk.loops(body) for fold in loop.folds or () for load in _loads(fold)}
    narrow = {
        name: dtype
        for name, dtype in narrow.items()
        if name not in in_folds and sum(use.writes for use in by_buffer(body)[name]) == 1
    }
    for name, dtype in narrow.items():
        memory.declare(replace(memory.buffers[name], dtype=dtype))

    def widened(value: Expr) -> Expr:
        if isinstance(value, Load) and value.buffer in narrow:
            return cast(replace(value, dtype=narrow[value.buffer]), INDEX)
        return value

    return walk.rewrite_expressions(body, widened) if narrow else body


def _loads(fold: Fold) -> list[Load]:
    bins = (fold.bins.count, *fold.bins.storage) if fold.bins else ()
    return walk.loads(*fold.seed, *bins, *walk.expressions(fold.combine + fold.limit))


def in_team(ordering: Ordering, team: Team, memory: Memory) -> Body:
    """The code of every lane. The caller puts barriers between it and other uses of its buffers."""
    if isinstance(ordering, Sort):
        return _sort(ordering, team, memory)
    if selects_by_digits(ordering, team.lanes, memory):
        return _select_by_digits(ordering, team, memory)
    ranks = ordering.rank, op("min", plus(ordering.rank, 1), minus(ordering.count, 1))
    picks = (
        put(memory.element(ordering.picked, k), memory.element(ordering.keys, rank)) for k, rank in enumerate(ranks)
    )
    pick = If(op("gt", ordering.count, 0), (team.by_first(tuple(picks)),))
    return *_sort(Sort(ordering.keys, ordering.count), team, memory), *team.barrier(), pick


def _sort(sort: Sort, team: Team, memory: Memory) -> Body:
    tiles = Tiles(sort, team, items_per_lane(sort, team.lanes, memory), memory)
    warp = op("idiv", team.lane, WARP) if team.lanes > WARP else const(0)
    if is_one_tile(sort, team.lanes, memory):
        return (If(op("eq", warp, 0), tiles.sort_all()),)
    first, width = memory.fresh("first"), memory.fresh("width")

    def each_tile(body: Body) -> For:
        return For(first, times(warp, tiles.size), sort.count, body, const(max(1, team.lanes // WARP) * tiles.size))

    merge = *team.barrier(), each_tile(tiles.merge(first, width)), Assign(width, times(width, 2))
    passes = While((If(op("ge", width, sort.count), (Break(),)), *merge))
    return each_tile(tiles.sort(first)), Assign(width, const(tiles.size)), passes


def _select_by_digits(select: Select, team: Team, memory: Memory) -> Body:
    digits, shift = Digits(select, lambda i: memory.element(select.keys, i), team, memory), memory.fresh("shift")
    histogram, counts = digits.histogram(digits.all_keys, shift)
    one_digit = (
        Assign(shift, op("max", minus(shift, digit_bits(team.lanes)), 0)),
        *histogram,
        *digits.narrow(lambda number: memory.element(counts, number), shift),
        If(op("or", digits.is_last, op("eq", shift, 0)), (Break(),)),
    )
    neighbours, below, above = digits.neighbours(digits.all_keys)
    is_beyond = op("and", digits.is_last, op("lt", plus(select.rank, 1), select.count))
    picked: list[Expr] = [below, op("blend", is_beyond, above, below)]
    return (
        *assign(digits.state, digits.first_state),
        Assign(shift, const(digits.key_bits)),
        While(one_digit),
        *neighbours,
        team.by_first(tuple(put(memory.element(select.picked, k), key) for k, key in enumerate(picked))),
    )
