"""Expands the sort or selection of a long row into launches across the whole device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator

from gufunc.analysis.accesses import by_buffer
from gufunc.ir import walk
from gufunc.ir.affine import ceil_div, plus, times
from gufunc.ir.nodes import (
    WIDTH,
    Assign,
    Atomic,
    Body,
    Expr,
    For,
    If,
    Load,
    Ordering,
    Select,
    Sort,
    Space,
    Stmt,
    Store,
)
from gufunc.ir.ops import const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.bind import ROWS
from gufunc.transform.cut import CHUNK, Phase, chunk_of, outside_orderings
from gufunc.transform.memory import WARP, Memory, assign, put
from gufunc.transform.order_digits import Digits, digit_bits
from gufunc.transform.order_network import Items, greatest, most_keys
from gufunc.transform.order_tiles import Tiles, add_spare_half
from gufunc.transform.recompute import Formula, formulas, saves_time
from gufunc.transform.team import Team

LONGEST_IN_TEAM = 4096  # keys, which take one block less time than the launches would
_ITEMS_PER_LANE = 16  # a million keys then give each of an H100's multiprocessors 15 warps
_COUNTING_LANES = 256
_PASSES = 3  # over the keys, in most selections
_SHORTEST_CHUNK = 4096  # keys: twice the bins that a block clears and merges
_MOST_CHUNKS = 1056  # of all rows together: as many blocks as an H100 holds


def long_orderings(body: Body, memory: Memory) -> list[Ordering]:
    """Those that stand in no loop, and may be too long for one team."""
    found = [ordering for ordering in outside_orderings(body) if most_keys(ordering, memory) > LONGEST_IN_TEAM]
    everywhere = [ordering.keys for ordering in walk.orderings(body)]
    return [ordering for ordering in found if everywhere.count(ordering.keys) == 1]


def launch_count(ordering: Ordering, count: int, memory: Memory) -> int:
    """What spreading `count` keys adds to a call, with the launch that goes on afterwards."""
    if isinstance(ordering, Sort):
        return 2 + (max(count - 1, 0) // (WARP * _items_per_lane(ordering, memory))).bit_length()
    return 2 + 2 * len(_shifts(8 * memory.buffers[ordering.keys].dtype.itemsize))


@compiler_pass(Dialect.SCHEDULED)
def across_device(body: Body, orderings: Collection[Ordering], memory: Memory) -> tuple[Body, dict[Stmt, list[Phase]]]:
    """The phases that stand for each of `orderings`, and `body` without the stores of keys that they compute again."""
    recomputed = {formula.buffer: formula for formula in _recomputable(body, body, orderings, memory)}
    phases: dict[Stmt, list[Phase]] = {}
    for ordering in orderings:
        if isinstance(ordering, Sort):
            phases[ordering] = _sort(ordering, memory)
        else:
            formula = recomputed.get(ordering.keys)
            key = formula.at if formula else functools.partial(memory.element, ordering.keys)
            phases[ordering] = _Selection(ordering, key, memory).phases()
    return walk.rewrite_statements(
        body, lambda s: () if isinstance(s, Store) and s.buffer in recomputed else (s,)
    ), phases


def _recomputable(block: Body, whole: Body, orderings: Collection[Ordering], memory: Memory) -> Iterator[Formula]:
    """Of the keys of selections, where one loop makes them from what stays the same until they are used."""
    for end, select in enumerate(block):
        if isinstance(select, If):
            for arm in walk.bodies(select):
                yield from _recomputable(arm, whole, orderings, memory)
        if not isinstance(select, Select) or select not in orderings:
            continue
        if len(by_buffer(whole)[select.keys]) != len(by_buffer((select,))[select.keys]) + 1:
            continue
        for start, loop in enumerate(block[:end]):
            if (
                isinstance(loop, For)
                and (loop.start, loop.stop) == (const(0), select.count)
                and not walk.breaks(loop.body)
            ):
                lifetime = block[start : end + 1]
                for formula in formulas(loop, memory):
                    is_lasting = formula.lasts(lifetime) and not walk.variables(select.count) & walk.assigned(lifetime)
                    if formula.buffer == select.keys and is_lasting and saves_time(formula, _PASSES, _PASSES, memory):
                        yield formula


def _items_per_lane(sort: Sort, memory: Memory) -> int:
    return min(_ITEMS_PER_LANE, Items(sort, memory).most_held)


def _sort(sort: Sort, memory: Memory) -> list[Phase]:
    """A warp for each tile: one launch sorts them, and another is repeated to merge runs of 1, 2, 4... tiles."""
    team = Team(WARP)
    team.declare_ranges(memory)
    tiles = Tiles(sort, team, _items_per_lane(sort, memory), memory)
    pieces = ceil_div(op("max", memory.buffers[sort.keys].shape[0], 1), tiles.size)
    add_spare_half(sort, memory)
    first, width = times(CHUNK, tiles.size), times(WIDTH, tiles.size)
    exists = op("lt", first, sort.count)
    merge = If(op("and", exists, op("lt", width, sort.count)), tiles.merge(first, width))
    return [Phase((If(exists, tiles.sort(first)),), pieces, WARP), Phase((merge,), pieces, WARP, doubling=pieces)]


def _shifts(key_bits: int) -> list[int]:
    """Of each digit."""
    step = digit_bits(_COUNTING_LANES)
    return [max(0, rest - step) for rest in range(key_bits, 0, -step)]


class _Selection:
    """For each digit, chunks count the candidates, and one block narrows them. The state crosses in the workspace."""

    def __init__(self, select: Select, key: Callable[[Expr], Expr], memory: Memory) -> None:
        self.select, self.memory, self.team = select, memory, Team(_COUNTING_LANES)
        self.team.declare_ranges(memory)
        self.digits = digits = Digits(select, key, self.team, memory)
        self.shifts = _shifts(digits.key_bits)
        self.counts = memory.allocate("counts", digits.word, Space.SCRATCH, len(self.shifts) * digits.bins)
        self.cells = [memory.element(memory.allocate(var.name, var.dtype, Space.SCRATCH)) for var in digits.state]
        self.below, self.above = (memory.element(select.picked, k) for k in range(2))
        enough = ceil_div(op("max", memory.buffers[select.keys].shape[0], 1), _SHORTEST_CHUNK)
        self.chunks = op("min", enough, ceil_div(_MOST_CHUNKS, ROWS))
        self.bounds, self.chunk = chunk_of(digits.all_keys, _COUNTING_LANES, memory, self.chunks)

    def phases(self) -> list[Phase]:
        """The launches of later digits do nothing once the wanted key is the last candidate."""
        digits, phases = self.digits, [Phase(self._start())]
        for number, shift in enumerate(self.shifts[:-1]):
            save = self.team.by_first(tuple(map(put, self.cells, digits.state)))
            narrow = *digits.narrow(functools.partial(self._count, number), const(shift)), save
            phases += self._phase(self.chunks, self._histogram(number)), self._phase(const(1), narrow)
        last = len(self.shifts) - 1
        has_no_next = op("ge", plus(self.select.rank, 1), self.select.count)
        repeat = If(has_no_next, (self.team.by_first((put(self.above, self.below),)),))
        return [
            *phases,
            self._phase(self.chunks, self._histogram(last), self._neighbours()),
            self._phase(const(1), digits.pick_from_bins(functools.partial(self._count, last)), (repeat,)),
        ]

    def _phase(self, pieces: Expr, by_digit: Body, once_last: Body = ()) -> Phase:
        body = *assign(self.digits.state, self.cells), If(self.digits.is_last, once_last, by_digit)
        return Phase(body, pieces, _COUNTING_LANES)

    def _count(self, digit: int, number: Expr) -> Load:
        return self.memory.element(self.counts, plus(digit * self.digits.bins, number))

    def _start(self) -> Body:
        digits, cell = self.digits, self.memory.fresh("cell")
        clear = put(self.memory.element(self.counts, cell), const(0, digits.word))
        return (
            For(cell, const(0), const(len(self.shifts) * digits.bins), (clear,), folds=()),
            *map(put, self.cells, digits.first_state),
            put(self.below, const(0, digits.key_type)),
            put(self.above, greatest(digits.key_type)),
        )

    def _histogram(self, digit: int) -> Body:
        histogram, counts = self.digits.histogram(self.chunk, const(self.shifts[digit]))
        count = self.memory.fresh("count", self.digits.word)

        def merge(number: Expr) -> Body:
            add = Atomic(self.counts, self._count(digit, number).index, count, "add")
            return Assign(count, self.memory.element(counts, number)), If(
                op("ne", count, const(0, count.dtype)), (add,)
            )

        return *self.bounds, *histogram, self.digits.each_bin(merge)

    def _neighbours(self) -> Body:
        search, below, above = self.digits.neighbours(self.chunk)
        picked = self.select.picked
        merge = Atomic(picked, self.below.index, below, "max"), Atomic(picked, self.above.index, above, "min")
        return *self.bounds, *search, self.team.by_first(merge)
