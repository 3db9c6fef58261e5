"""Sorting networks in one thread's registers, and the expansion of a short sort or selection by one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gufunc.analysis.intervals import largest
from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, times
from gufunc.ir.nodes import BOOL, INDEX, Assign, Body, Const, Expr, For, If, Load, Ordering, Select, Sort, Space, Stmt
from gufunc.ir.ops import cast, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import Memory, assign, put, unrolled
from gufunc.transform.simplify import reduced

_REGISTER_BYTES = 256  # for a thread's items: half of the 128 registers that it may use
_SHORTEST_NETWORK = 8  # of those that a count from the data chooses between
_PACKED = np.dtype(np.uint64)
NARROW_POSITION = np.dtype(np.int32)

Item = Sequence[Expr]


def power_of_two(count: int) -> int:
    """The least that is no smaller."""
    return 1 << (max(count, 1) - 1).bit_length()


def most_keys(ordering: Ordering, memory: Memory) -> int:
    """In any call of the class."""
    capacity = memory.buffers[ordering.keys].shape[0]
    return max(1, min(largest(ordering.count, memory.facts), largest(capacity, memory.facts)))


def position_type(ordering: Ordering, memory: Memory) -> np.dtype:
    """Holds any position among the keys, and any count of them."""
    return NARROW_POSITION if most_keys(ordering, memory) < np.iinfo(NARROW_POSITION).max else INDEX


def greatest(dtype: np.dtype) -> Const:
    return Const(int(np.iinfo(dtype).max), dtype)


class Items:
    """What a sort moves: a key, and its position if the order is wanted. An item is one or two words.

    Positions break ties, so any network is stable. A 32-bit key and its position are packed into one word.
    """

    def __init__(self, ordering: Ordering, memory: Memory) -> None:
        self.memory, self.keys = memory, ordering.keys
        self.order = ordering.order if isinstance(ordering, Sort) else None
        self.key_type, position = memory.buffers[self.keys].dtype, position_type(ordering, memory)
        self.is_packed = bool(self.order) and self.key_type.itemsize + position.itemsize <= _PACKED.itemsize
        self.words = [_PACKED] if self.is_packed else [self.key_type, position] if self.order else [self.key_type]

    @property
    def most_held(self) -> int:
        """By one thread."""
        return 1 << (_REGISTER_BYTES // sum(word.itemsize for word in self.words)).bit_length() - 1

    @property
    def padding(self) -> Item:
        """It sorts after every real item, or equals it."""
        return [greatest(word) for word in self.words]

    def unsorted(self, index: Expr) -> Item:
        return self._item(self.memory.element(self.keys, index), index)

    def load(self, index: Expr) -> Item:
        """An item that `store` left."""
        position = self.memory.element(self.order, index) if self.order else index
        return self._item(self.memory.element(self.keys, index), position)

    def store(self, index: Expr, item: Item) -> Body:
        key = cast(op("shr", item[0], const(32, _PACKED)), self.key_type) if self.is_packed else item[0]
        return put(self.memory.element(self.keys, index), key), *(self.result(index, item) if self.order else ())

    def result(self, index: Expr, item: Item) -> Body:
        """Stores only what the statement promises."""
        if not self.order:
            return self.store(index, item)
        place = self.memory.element(self.order, index)
        return (put(place, cast(cast(item[0], NARROW_POSITION) if self.is_packed else item[1], place.dtype)),)

    def _item(self, key: Expr, position: Expr) -> Item:
        if self.is_packed:
            return [op("bitor", op("shl", cast(key, _PACKED), const(32, _PACKED)), cast(position, _PACKED))]
        return [key, cast(position, self.words[1])] if self.order else [key]


def precedes(p: Item, q: Item) -> Expr:
    less = op("lt", p[0], q[0])
    return less if len(p) == 1 else op("bitor", less, op("bitand", op("eq", p[0], q[0]), op("lt", p[1], q[1])))


def blended(test: Expr, p: Item, q: Item) -> Item:
    return [op("blend", test, x, y) for x, y in zip(p, q)]


class Registers:
    """`count` items in each thread. Every loop over them is unrolled, so that their indices become constants."""

    def __init__(self, items: Items, count: int) -> None:
        self.items, self.count, self.memory = items, count, items.memory
        self.arrays = [self.memory.allocate("items", word, Space.PRIVATE, count) for word in items.words]

    def at(self, j: Expr) -> list[Load]:
        return [self.memory.element(array, j) for array in self.arrays]

    def set(self, j: Expr, item: Item) -> Body:
        return tuple(map(put, self.at(j), item))

    def each(self, code: Callable[[Expr], Body], count: int | None = None) -> For:
        j = self.memory.fresh("j")
        return unrolled(j, self.count if count is None else count, code(j))

    def pairs(self, distance: int, code: Callable[[Expr, Expr], Body]) -> For:
        """Runs `code` on each two indices that differ just in the bit `distance`."""

        def pair(number: Expr) -> Body:
            low = plus(number, times(op("idiv", number, distance), distance))
            return code(low, plus(low, distance))

        return self.each(pair, self.count // 2)

    def copy(self, item: Item, stem: str) -> tuple[Body, Item]:
        variables = [self.memory.fresh(stem, word.dtype) for word in item]
        return assign(variables, item), variables

    def sort(self) -> Body:
        """Batcher's merge exchange, which takes any count: 543 comparators for 64 items."""
        stages: list[Stmt] = []
        top = bit = power_of_two(self.count) // 2
        while bit:
            stages.append(self._stage(bit, bit, 0))
            span = top
            while span > bit:
                stages.append(self._stage(span - bit, bit, bit))
                span //= 2
            bit //= 2
        return tuple(stages)

    def merge(self) -> Body:
        """Sorts a bitonic sequence, whose length is a power of two."""
        return tuple(self.pairs(self.count >> level, self._exchange) for level in range(1, self.count.bit_length()))

    def _stage(self, distance: int, bit: int, wanted: int) -> For:
        def comparator(j: Expr) -> Body:
            return (If(op("eq", op("bitand", j, bit), wanted), self._exchange(j, plus(j, distance))),)

        return self.each(comparator, self.count - distance)

    def _exchange(self, low: Expr, high: Expr) -> Body:
        (first, p), (second, q) = self.copy(self.at(low), "p"), self.copy(self.at(high), "q")
        if len(p) == 1:
            return *first, *second, *self.set(low, [op("min", *p, *q)]), *self.set(high, [op("max", *p, *q)])
        swap = self.memory.fresh("swap", BOOL)
        moves = *self.set(low, blended(swap, q, p)), *self.set(high, blended(swap, p, q))
        return *first, *second, Assign(swap, precedes(q, p)), *moves


def fits_registers(ordering: Ordering, memory: Memory) -> bool:
    return most_keys(ordering, memory) <= Items(ordering, memory).most_held


@compiler_pass(Dialect.SCHEDULED)
def in_networks(body: Body, memory: Memory) -> Body:
    """Expands the sorts and selections that fit in the registers of the one thread that runs `body`."""
    changing = walk.assigned(body)

    def expanded(statement: Stmt) -> Body:
        if not isinstance(statement, Ordering) or not fits_registers(statement, memory):
            return (statement,)
        length = most_keys(statement, memory)
        for name in walk.ordered(statement) if isinstance(statement, Sort) else ():  # so that padding may be stored too
            buffer = memory.buffers[name]
            memory.declare(replace(buffer, shape=(reduced(op("max", buffer.shape[0], length), memory.facts),)))
        is_fixed = largest(statement.count, memory.facts) == length and not walk.variables(statement.count) & changing
        return network(statement, length, memory) if is_fixed else _shortest_network(statement, length, memory)

    return walk.rewrite_statements(body, expanded)


def _shortest_network(ordering: Ordering, length: int, memory: Memory) -> Body:
    """For a count that may be far below its bound, as that of a moving window is."""
    whole, half = network(ordering, length, memory), power_of_two(length) // 2
    if half < _SHORTEST_NETWORK:
        return whole
    return (If(op("gt", ordering.count, half), whole, _shortest_network(ordering, half, memory)),)


def network(ordering: Ordering, length: int, memory: Memory) -> Body:
    """For a count of at most `length`."""
    items, count = Items(ordering, memory), memory.fresh("count")
    held = Registers(items, length)

    def fetch(j: Expr) -> Body:
        return (If(op("lt", j, count), held.set(j, items.unsorted(j)), held.set(j, items.padding)),)

    results = (
        _picked(ordering, count, held)
        if isinstance(ordering, Select)
        else (held.each(lambda j: items.result(j, held.at(j))),)
    )
    return Assign(count, ordering.count), held.each(fetch), *held.sort(), *results


def _picked(select: Select, count: Expr, held: Registers) -> Body:
    """Registers take no index that is computed, so each is tried."""
    memory = held.memory
    rank, key = memory.fresh("rank"), memory.fresh("key", held.items.key_type)

    def pick(place: int, wanted: Expr) -> Body:
        search = held.each(lambda j: (Assign(key, op("blend", op("eq", j, rank), *held.at(j), key)),))
        return (
            Assign(rank, wanted),
            Assign(key, const(0, key.dtype)),
            search,
            put(memory.element(select.picked, place), key),
        )

    return *pick(0, select.rank), *pick(1, op("min", plus(rank, 1), minus(count, 1)))
