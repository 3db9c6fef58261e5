"""A merge sort whose unit is a tile of keys in the registers of a warp, or of part of one.

Each tile is sorted by a bitonic network. Sorted runs are then merged in pairs, a tile of the result at a time.
Passes go to and fro between two halves of the buffers, starting so that the last ends in the first half.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from gufunc.ir.affine import ceil_div, minus, plus, times
from gufunc.ir.nodes import BOOL, Assign, Barrier, Body, Break, Expr, For, If, Ordering, Sort, Var, While
from gufunc.ir.ops import const, op
from gufunc.transform.memory import WARP, Memory
from gufunc.transform.order_network import Item, Items, Registers, blended, most_keys, power_of_two, precedes
from gufunc.transform.team import Team


def items_per_lane(ordering: Ordering, lanes: int, memory: Memory) -> int:
    """As few as hold all the keys in one tile. A tile is transposed in squares, so they are no more than its lanes."""
    lanes = min(lanes, WARP)
    return max(1, min(power_of_two(most_keys(ordering, memory)) // lanes, Items(ordering, memory).most_held, lanes))


def add_spare_half(sort: Sort, memory: Memory) -> None:
    """Once for each buffer, before it is placed."""
    for name in filter(None, (sort.keys, sort.order)):
        buffer = memory.buffers[name]
        memory.declare(replace(buffer, shape=(times(_half(op("max", buffer.shape[0], 1)), 2),)))


def _half(count: Expr) -> Expr:
    """Where the spare half begins: on a sector's boundary."""
    return times(ceil_div(count, WARP), WARP)


class Tiles:
    """The code by which each warp of `team`, or a smaller team as a whole, works on a tile. `sort.count` is cheap."""

    def __init__(self, sort: Sort, team: Team, each: int, memory: Memory) -> None:
        self.team, self.memory, self.count = team, memory, sort.count
        self.items, self.lanes = Items(sort, memory), min(team.lanes, WARP)
        self.lane = team.lane if team.lanes <= WARP else op("imod", team.lane, WARP)
        self.held, self.size = Registers(self.items, each), each * self.lanes
        self.levels = (min(self.size, power_of_two(most_keys(sort, memory))) // each).bit_length() - 1

    def sort_all(self) -> Body:
        """Of keys that fit in one tile."""
        return *self._sorted(const(0)), *self._flush(const(0), self._transposed_lane, self.items.result, const(0))

    def sort(self, first: Expr) -> Body:
        """Makes a run of the tile that begins at `first`."""
        choose, side = self._side(const(self.size))
        return *self._sorted(first), *choose, *self._flush(first, self._transposed_lane, self.items.store, side)

    def merge(self, first: Expr, width: Expr) -> Body:
        """Makes the tile that begins at `first`, of the result of merging runs of `width` keys."""
        choose, side = self._side(width)
        step, held = self.memory.fresh("step"), self.held
        across = For(step, const(0), const(self.levels), self._exchange(op("shr", self.lanes // 2, step)))
        flush = self._flush(first, self.lane, self.items.store, minus(_half(self.count), side))
        return *choose, *self._fetch_bitonic(first, width, side), *held.merge(), across, *flush

    def _side(self, width: Expr) -> tuple[Body, Var]:
        """Finds where the half begins in which runs of `width` lie."""
        side, run = self.memory.fresh("side"), self.memory.fresh("run")
        turn = Assign(run, times(run, 2)), Assign(side, minus(_half(self.count), side))
        return (
            Assign(side, const(0)),
            Assign(run, width),
            While((If(op("ge", run, self.count), (Break(),)), *turn)),
        ), side

    def _sorted(self, first: Expr) -> Body:
        """While it is sorted a lane has adjacent items, since most of a network's comparators join near ones."""
        memory, held = self.memory, self.held
        left, level, step = memory.fresh("left"), memory.fresh("level"), memory.fresh("step")

        def fetch(j: Expr) -> Body:
            item = self.items.unsorted(plus(first, self.lane, times(j, self.lanes)))
            return (If(op("lt", times(j, self.lanes), left), held.set(j, item), held.set(j, self.items.padding)),)

        bit = op("shl", 1, level)
        across = For(step, const(0), level, self._exchange(op("shr", bit, plus(step, 1))))
        return (
            Assign(left, minus(self.count, plus(first, self.lane))),
            held.each(fetch),
            *held.sort(),
            For(level, const(0), const(self.levels), (*self._mirror(bit), across, *held.merge())),
            *self._transpose(),
            Barrier(self.team.mask),  # the keys may be overwritten next
        )

    def _upper(self, bit: Expr) -> tuple[Assign, Var]:
        upper = self.memory.fresh("upper", BOOL)
        return Assign(upper, op("ne", op("bitand", self.lane, bit), 0)), upper

    def _receive(self, item: Item, distance: Expr) -> tuple[Body, Item]:
        others = [self.memory.fresh("other", word.dtype) for word in item]
        shuffles = (op("shuffle_xor", word, distance, self.team.mask) for word in item)
        return tuple(map(Assign, others, shuffles)), others

    def _keep(self, j: Expr, other: Item, upper: Expr) -> Body:
        """One side of a comparator between two lanes: the upper lane keeps the greater item."""
        take, mine = self.memory.fresh("take", BOOL), self.held.at(j)
        return Assign(take, op("bitxor", precedes(other, mine), upper)), *self.held.set(j, blended(take, other, mine))

    def _exchange(self, bit: Expr) -> Body:
        """Compares each item with the same one of the lane whose number differs in `bit`."""
        distance = self.memory.fresh("distance")
        decide, upper = self._upper(distance)

        def comparator(j: Expr) -> Body:
            receive, other = self._receive(self.held.at(j), distance)
            return *receive, *self._keep(j, other, upper)

        return Assign(distance, bit), decide, self.held.each(comparator)

    def _mirror(self, bit: Expr) -> Body:
        """Compares a run of `bit` lanes with the next run reversed, which leaves two bitonic halves."""
        distance, held = self.memory.fresh("distance"), self.held
        decide, upper = self._upper(bit)

        def comparators(j: Expr) -> Body:
            k = minus(held.count - 1, j)
            (one, for_j), (two, for_k) = self._receive(held.at(k), distance), self._receive(held.at(j), distance)
            return *one, *two, *self._keep(j, for_j, upper), *self._keep(k, for_k, upper)

        return Assign(distance, minus(times(bit, 2), 1)), decide, held.each(comparators, max(1, held.count // 2))

    def _transpose(self) -> Body:
        """Swaps each bit of an item's register with a high bit of its lane, so that stores are coalesced."""
        held, body = self.held, tuple[Assign | For, ...]()
        for distance in (1 << level for level in range(held.count.bit_length() - 1)):
            bit = const(distance * self.lanes // held.count)
            decide, upper = self._upper(bit)

            def swap(low: Expr, high: Expr, bit: Expr = bit, upper: Expr = upper) -> Body:
                p, q = held.at(low), held.at(high)
                receive, other = self._receive(blended(upper, p, q), bit)
                return *receive, *held.set(low, blended(upper, other, p)), *held.set(high, blended(upper, q, other))

            body += decide, held.pairs(distance, swap)
        return body

    @property
    def _transposed_lane(self) -> Expr:
        """The place of this lane's first item in a tile that was transposed."""
        squares = self.lanes // self.held.count
        return plus(times(op("imod", self.lane, squares), self.held.count), op("idiv", self.lane, squares))

    def _flush(self, first: Expr, lane: Expr, store: Callable[[Expr, Item], Body], side: Expr) -> Body:
        left, start = self.memory.fresh("left"), self.memory.fresh("start")

        def one(j: Expr) -> Body:
            return (
                If(op("lt", times(j, self.lanes), left), store(plus(start, times(j, self.lanes)), self.held.at(j))),
            )

        bounds = Assign(left, minus(self.count, plus(first, lane))), Assign(start, plus(side, first, lane))
        return *bounds, self.held.each(one)

    def _fetch_bitonic(self, first: Expr, width: Expr, side: Expr) -> Body:
        """Loads the tile's share of one run upwards and that of the other downwards, with any padding between."""
        memory, held, items = self.memory, self.held, self.items
        base, middle, end, stop, cut = map(memory.fresh, ("base", "middle", "end", "stop", "cut"))
        low, high, rising, falling = map(memory.fresh, ("low", "high", "rising", "falling"))

        def fetch(j: Expr) -> Body:
            slot = plus(self.lane, times(j, self.lanes))
            from_end, is_rising = minus(self.size - 1, slot), op("lt", slot, rising)
            index = op("blend", is_rising, plus(low, slot), plus(middle, minus(first, low), from_end))
            is_real = op("bitor", is_rising, op("lt", from_end, falling))
            return (If(is_real, held.set(j, items.load(plus(side, index))), held.set(j, items.padding)),)

        # Even lanes find where the tile begins in the two runs, and odd lanes where it ends.
        target = op("blend", op("eq", op("imod", self.lane, 2), 0), first, stop)
        return (
            Assign(base, op("bitand", first, times(width, -2))),
            Assign(middle, op("min", plus(base, width), self.count)),
            Assign(end, op("min", plus(middle, width), self.count)),
            Assign(stop, op("min", plus(first, self.size), end)),
            *self._merge_path(cut, target, (base, middle, end), side),
            *self.team.receive("shuffle_from", [low], [cut], self.team.leader),
            *self.team.receive("shuffle_from", [high], [cut], plus(self.team.leader, 1)),
            Assign(rising, minus(high, low)),
            Assign(falling, minus(stop, plus(first, rising))),
            held.each(fetch),
        )

    def _merge_path(self, cut: Var, target: Expr, runs: tuple[Expr, Expr, Expr], side: Expr) -> Body:
        """Bisects for the `cut` of the first run: its items before that go to places before `target`."""
        (base, middle, end), memory = runs, self.memory
        place, limit, probe = map(memory.fresh, ("place", "limit", "probe"))
        first, p = self.held.copy(self.items.load(plus(side, probe)), "p")
        second, q = self.held.copy(self.items.load(plus(side, middle, minus(place, probe), -1)), "q")
        step = (
            If(op("ge", cut, limit), (Break(),)),
            Assign(probe, op("idiv", plus(cut, limit), 2)),
            *first,
            *second,
            If(precedes(q, p), (Assign(limit, probe),), (Assign(cut, plus(probe, 1)),)),
        )
        return (
            Assign(place, target),
            Assign(cut, op("max", base, minus(place, minus(end, middle)))),
            Assign(limit, op("min", place, middle)),
            While(step),
        )
