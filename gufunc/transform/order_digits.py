"""The steps of a selection by digits: count the candidates by their next digit, and keep the bin that has the rank.

The candidates are the keys from `low` to `low + span`. Once the wanted key is the last of them, no more digits are
needed: it is the greatest key up to their end, and the next is the least key beyond.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from gufunc.ir.affine import plus, times
from gufunc.ir.nodes import BOOL, Assign, Atomic, Body, Expr, Fold, For, If, Select, Space, Var
from gufunc.ir.ops import FALSE, cast, const, op
from gufunc.transform.memory import WARP, Memory, put, unrolled
from gufunc.transform.order_network import greatest, position_type
from gufunc.transform.partial import partial
from gufunc.transform.split import Split
from gufunc.transform.team import Team

_BINS_PER_LANE = 8  # a warp then takes 8 bits at a time, and 256 lanes take 32 bits in three passes


def digit_bits(lanes: int) -> int:
    return (lanes * _BINS_PER_LANE).bit_length() - 1


class Digits:
    """`key` gives the key at an index. Every lane of `team` has the whole `state`."""

    def __init__(self, select: Select, key: Callable[[Expr], Expr], team: Team, memory: Memory) -> None:
        self.select, self.key, self.team, self.memory = select, key, team, memory
        self.key_type, self.word = memory.buffers[select.keys].dtype, position_type(select, memory)
        self.key_bits, self.bins = 8 * self.key_type.itemsize, team.lanes * _BINS_PER_LANE
        self.low, self.span = memory.fresh("low", self.key_type), memory.fresh("span", self.key_type)
        self.rank = memory.fresh("rank", self.word)  # among the candidates
        self.is_last = memory.fresh("is_last", BOOL)
        self.state = self.low, self.span, self.rank, self.is_last
        self.first_state = const(0, self.key_type), greatest(self.key_type), cast(select.rank, self.word), FALSE
        self.all_keys = For(memory.fresh("i"), const(0), select.count, (), folds=())

    def each_bin(self, code: Callable[[Expr], Body]) -> For:
        step = self.memory.fresh("step")
        return unrolled(step, _BINS_PER_LANE, code(plus(self.team.lane, times(step, self.team.lanes))))

    def histogram(self, keys: For, shift: Expr) -> tuple[Body, str]:
        """Counts the candidates in the range of `keys` into a new shared buffer, by their bits from `shift` up."""
        memory, offset = self.memory, self.memory.fresh("offset", self.key_type)
        counts = memory.allocate("counts", self.word, Space.SHARED, self.bins)
        digit = cast(op("shr", offset, self._distance(shift)), keys.counter.dtype)
        count = Atomic(counts, (digit,), const(1, self.word), "add")
        body = Assign(offset, op("sub", self.key(keys.counter), self.low)), If(op("le", offset, self.span), (count,))
        clear = self.each_bin(lambda number: (put(memory.element(counts, number), const(0, self.word)),))
        barrier = self.team.barrier()
        return (*barrier, clear, *barrier, *self._dealt(replace(keys, body=body)), *barrier), counts

    def narrow(self, counts: Callable[[Expr], Expr], shift: Expr) -> Body:
        """Keeps as candidates those in the bin that has the rank."""
        scan, ends = self._scan(counts)
        locate, (digit, start, end) = self._locate(ends, self.rank)
        one = const(1, self.key_type)
        return (
            *scan,
            *locate,
            Assign(self.low, op("add", self.low, op("shl", cast(digit, self.key_type), self._distance(shift)))),
            Assign(self.span, op("sub", op("shl", one, self._distance(shift)), one)),
            Assign(self.is_last, op("eq", self._next_rank, end)),
            Assign(self.rank, op("sub", self.rank, start)),
        )

    def pick_from_bins(self, counts: Callable[[Expr], Expr]) -> Body:
        """Stores both results, from the counts by the last digit. The wanted key is not the last candidate."""
        body, ends = self._scan(counts)
        for place, rank in enumerate((self.rank, self._next_rank)):
            locate, (digit, _, _) = self._locate(ends, rank)
            key = op("add", self.low, cast(digit, self.key_type))
            body += *locate, self.team.by_first((put(self.memory.element(self.select.picked, place), key),))
        return body

    def neighbours(self, keys: For) -> tuple[Body, Var, Var]:
        """Finds in the range of `keys` the greatest one up to the end of the candidates, and the least beyond."""
        key, below, above = (self.memory.fresh(name, self.key_type) for name in ("key", "below", "above"))
        folds = self._fold("max", below), self._fold("min", above)
        is_within = op("le", key, op("add", self.low, self.span))
        body = (
            Assign(key, self.key(keys.counter)),
            Assign(below, op("max", below, op("blend", is_within, key, below))),
            Assign(above, op("min", above, op("blend", is_within, above, key))),
        )
        return (*_seeded(folds), *self._dealt(replace(keys, body=body, folds=folds))), below, above

    @property
    def _next_rank(self) -> Expr:
        return op("add", self.rank, const(1, self.word))

    def _distance(self, shift: Expr) -> Expr:
        """The mask shows the compiler that a shift needs no test for its range."""
        return op("bitand", cast(shift, self.key_type), const(self.key_bits - 1, self.key_type))

    def _dealt(self, loop: For) -> Body:
        return partial(Split(loop, self.team, 1, {}, self.memory, self.memory.facts))

    def _fold(self, operation: str, state: Var) -> Fold:
        other = self.memory.fresh("other", state.dtype)
        seed = greatest(state.dtype) if operation == "min" else const(0, state.dtype)
        return Fold((state,), (seed,), (other,), (Assign(state, op(operation, state, other)),))

    def _scan(self, counts: Callable[[Expr], Expr]) -> tuple[Body, Callable[[Expr], Expr]]:
        """Each lane takes adjacent bins, and finds how many candidates lie up to the end of each."""
        memory, step, total = self.memory, self.memory.fresh("step"), self.memory.fresh("total", self.word)
        sums = memory.allocate("sums", self.word, Space.PRIVATE, _BINS_PER_LANE)
        add = Assign(total, op("add", total, counts(plus(times(self.team.lane, _BINS_PER_LANE), step))))
        own = (
            Assign(total, const(0, self.word)),
            unrolled(step, _BINS_PER_LANE, (add, put(memory.element(sums, step), total))),
        )
        across, before = self._sum_before(total)
        return (*own, *across), lambda k: op("add", before, memory.element(sums, k))

    def _sum_before(self, total: Var) -> tuple[Body, Var]:
        """Of the `total` of all lower lanes."""
        memory, team, zero = self.memory, self.team, const(0, self.word)
        before, other, level = (
            memory.fresh("before", self.word),
            memory.fresh("other", self.word),
            memory.fresh("level"),
        )
        is_upper = op("ne", op("bitand", team.lane, op("shl", 1, level)), 0)
        step = (
            *team.receive("shuffle_xor", [other], [total], op("shl", 1, level)),
            Assign(before, op("add", before, op("blend", is_upper, other, zero))),
            Assign(total, op("add", total, other)),
        )
        body: Body = Assign(before, zero), unrolled(level, min(team.lanes, WARP).bit_length() - 1, step)
        if team.lanes > WARP:
            totals, warp = (
                memory.allocate("totals", self.word, Space.SHARED, team.lanes // WARP),
                op("idiv", team.lane, WARP),
            )
            send = If(op("eq", op("imod", team.lane, WARP), 0), (put(memory.element(totals, warp), total),))
            lower = memory.fresh("warp")
            add = Assign(before, op("add", before, memory.element(totals, lower)))
            body += send, *team.barrier(), For(lower, const(0), warp, (add,))
        return body, before

    def _locate(self, ends: Callable[[Expr], Expr], rank: Expr) -> tuple[Body, tuple[Var, ...]]:
        """Finds the number of the bin that has `rank`, and the ranks at which that bin starts and ends."""
        memory, step = self.memory, self.memory.fresh("step")
        digit, start, end, reach = (memory.fresh(name, self.word) for name in ("digit", "start", "end", "reach"))
        folds = self._fold("add", digit), self._fold("max", start), self._fold("min", end)
        is_passed = op("le", reach, rank)
        body = (
            Assign(reach, ends(step)),
            Assign(digit, op("add", digit, cast(is_passed, self.word))),
            Assign(start, op("blend", is_passed, reach, start)),
            Assign(end, op("blend", is_passed, end, op("min", end, reach))),
        )
        merge = self.team.merge(list(folds), memory)
        return (*_seeded(folds), unrolled(step, _BINS_PER_LANE, body), *merge), (digit, start, end)


def _seeded(folds: tuple[Fold, ...]) -> Body:
    return tuple(Assign(fold.state[0], fold.seed[0]) for fold in folds)
