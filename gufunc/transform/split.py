"""Deals the iterations of a loop out to the lanes of a team, in rounds whose loads are all issued first."""

from __future__ import annotations

from collections.abc import Mapping

from gufunc.analysis.linear import uniform_gains
from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, polynomial, times
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Assign, Body, Break, Copy, Expr, For, If, Load, Space, Stmt, While
from gufunc.ir.ops import TRUE, all_of, const, op
from gufunc.transform.memory import Memory, put, unrolled
from gufunc.transform.streams import Stream, origin, streams
from gufunc.transform.team import Team

# An H100 wants about 20 KB of loads pending on each multiprocessor.
_IN_FLIGHT_BYTES = 64  # for each stream of a thread
_MOST_STEPS = 8
MOST_SCAN_STEPS = 16  # a scan's shuffles are paid once a round
_MOST_STAGED_BYTES = 192  # of a thread's registers, for all streams
_MOST_UNROLLED = 1600  # expression nodes in a round
_SECTOR = 8  # elements of float32 in the unit of a memory access


def _has_loops(body: Body) -> bool:
    return any(isinstance(statement, For | While) for statement in walk.statements(body))


class Split:
    """Lane `l` takes `width` iterations from `(round * steps + step) * lanes * width + l * width` on.

    `held` names, for a buffer that lanes keep between loops, the private array that holds a lane's elements.
    """

    def __init__(
        self, loop: For, team: Team, width: int, held: Mapping[str, str], memory: Memory, facts: Facts
    ) -> None:
        self.loop, self.team, self.width, self.memory = loop, team, width, memory
        self.origin, self.sweep = origin(loop.start, facts), team.lanes * width
        self.facts = facts.inside(loop)
        self._scanned = [var for fold in loop.folds or () if fold.scan and team.lanes > 1 for var in fold.state]
        self.step, self._part, self._round = memory.fresh("step"), memory.fresh("part"), memory.fresh("round")
        self.first, self._left = memory.fresh("first"), memory.fresh("left")
        self._held = {name: held[name] for name in held if name in walk.read(loop.body) | walk.written(loop.body)}
        every = streams(loop, memory)
        found = [s for s in every if s.element.buffer not in held and self._worth_staging(s, every)]
        if self._is_off_sector(every, facts):
            self.origin = times(op("floordiv", loop.start, _SECTOR), _SECTOR)
        length = facts.ceiling(polynomial(loop.stop) - self.origin)
        self._sweeps = None if length is None else 1 << (max(1, -(-length // self.sweep)) - 1).bit_length()
        self.steps = min(self._steps(found), self._sweeps or MOST_SCAN_STEPS)
        self._staged = {
            stream: memory.allocate(stream.element.buffer, stream.element.dtype, Space.PRIVATE, self.steps * width)
            for stream in found
        }

    def rounds(self, body: Body) -> Body:
        """Repeats `body`, equally often in every lane, with the round's loads before it."""
        loads = tuple(self._move(stream, True) for stream in self._staged if stream.fetched)
        length, skipped = self.sweep * self.steps, plus(self.origin, times(self.team.lane, self.width))
        body = self._each_real_step(loads), *body, Assign(self._left, minus(self._left, length))
        before, leave = self._stopping()
        body += leave
        if self._held:
            assert self._sweeps
            loop = unrolled(self._round, -(-self._sweeps // self.steps), body)
        else:
            loop = For(self._round, self.origin, self.loop.stop, body, step=const(length))
        return *before, Assign(self._left, minus(self.loop.stop, skipped)), loop

    def is_last_round(self) -> Expr:
        """It may also be true of earlier ones."""
        return TRUE if self._held else op("ge", plus(self._round, self.sweep * self.steps), self.loop.stop)

    def _stopping(self) -> tuple[Body, Body]:
        """Code for before the rounds and after each, by which a search ends with the round of its first hit."""
        hits = [fold.state[0] for fold in self.loop.folds or () if fold.stops]
        if not hits or self._is_one_round():
            return (), ()
        unfound = self.memory.fresh("unfound")
        vote, anyone = self.team.any(op("ne", hits[0], unfound), self.memory)
        return (Assign(unfound, hits[0]),), (*vote, If(anyone, (Break(),)))

    def _is_one_round(self) -> bool:
        return self._sweeps is not None and self._sweeps <= self.steps

    def iterations(self, body: Body) -> Stmt:
        """Runs `body` for this lane's iterations of the round, and stores what they leave in registers."""
        flush = (self._move(stream, False) for stream in self._staged if stream.stored)
        return self._each_real_step((self._parts(body), *flush))

    def effects(self, body: Body, before: Body, after: Body, past_end: bool = False) -> Stmt:
        """For a `body` that stores nothing. `before` and `after` run at every step, and with `past_end` so may it."""
        return self._each_step(
            (*before, If(self._begun() if past_end else self._inside(), (self._parts(body),)), *after)
        )

    def is_staged(self, body: Body) -> bool:
        """Whether `body` is straight code that finds all it loads in registers."""
        loads = {value for value in walk.expressions(body) if isinstance(value, Load)}
        return loads <= self._places().keys() and not _has_loops(body)

    def _places(self) -> dict[Load, Load]:
        places = {stream.element: self._register(name, self._part) for stream, name in self._staged.items()}
        for name, private in self._held.items():
            slot = (polynomial(self._round) * self.steps + self.step) * self.width + self._part
            places[self.memory.element(name, self.loop.counter)] = self.memory.element(private, slot)
        return places

    def _parts(self, body: Body) -> Stmt:
        index, places = plus(self.first, self._part), self._places()
        tests = [op("ge", index, self.loop.start)] if self.width > 1 and self.origin != self.loop.start else []
        if self.width > 1 and self.facts.multiple(polynomial(self.loop.stop) - self.origin) % self.width:
            tests.append(op("lt", index, self.loop.stop))
        one = Assign(self.loop.counter, index), If(all_of(*tests), walk.redirect(body, lambda e: places.get(e, e)))
        return unrolled(self._part, self.width, one)

    def _begun(self) -> Expr:
        return op("ge", self.first, self.loop.start) if self.width == 1 and self.origin != self.loop.start else TRUE

    def _inside(self) -> Expr:
        """Once the steps are unrolled, this compares a register with a constant."""
        return all_of(op("lt", times(self.step, self.sweep), self._left), self._begun())

    def _each_real_step(self, body: Body) -> Stmt:
        """A scan's rounds are long, so those that are full get code of their own, with no test at each step."""
        tested = self._each_step((If(self._inside(), body),))
        if not self._scanned or self._held or self._is_one_round():
            return tested
        full = op("le", plus(self._round, self.sweep * self.steps), self.loop.stop)
        return If(full, (self._each_step((If(self._begun(), body),)),), (tested,))

    def _each_step(self, body: Body) -> Stmt:
        base = times(self._round, self.steps * self.sweep) if self._held else self._round
        first = plus(base, times(self.team.lane, self.width), times(self.step, self.sweep))
        return unrolled(self.step, self.steps, (Assign(self.first, first), *body))

    def _register(self, name: str, part: Expr) -> Load:
        return self.memory.element(name, plus(times(self.step, self.width), part))

    def _move(self, stream: Stream, inwards: bool) -> Stmt:
        register, at_first = self._register(self._staged[stream], const(0)), {self.loop.counter: self.first}
        element = walk.substitute(stream.element, at_first)
        assert isinstance(element, Load)
        to, source = (register, element) if inwards else (element, register)
        if self.width > 1:
            return Copy(to.buffer, to.index, source.buffer, source.index, self.width)
        return If(walk.substitute(stream.guard(self.memory, self.facts), at_first), (put(to, source),))

    def _worth_staging(self, stream: Stream, every: list[Stream]) -> bool:
        if self.width > 1:
            return True
        if stream.stored:
            return stream.fetched and stream.certain
        # A load that may be skipped, right beside one that is not, finds its sector in the cache.
        return stream.certain or not any(other.certain and self._are_neighbours(stream, other) for other in every)

    def _are_neighbours(self, one: Stream, other: Stream) -> bool:
        gap = (self.memory.address(one.element) - self.memory.address(other.element)).constant
        return one.element.buffer == other.element.buffer and gap is not None and abs(gap) < _SECTOR

    def _is_off_sector(self, every: list[Stream], facts: Facts) -> bool:
        """Whether lanes that count from an arbitrary start would straddle the sectors of `a[i]`."""
        if self.origin != self.loop.start or self.width > 1 or self.team.lanes < _SECTOR:
            return False
        by_counter = any(stream.element.index[-1] == self.loop.counter for stream in every)
        return by_counter and facts.multiple(self.origin) % _SECTOR != 0

    def _steps(self, found: list[Stream]) -> int:
        if _has_loops(self.loop.body):
            return 1
        sizes = [stream.element.dtype.itemsize * self.width for stream in found] or [1]
        uniform = uniform_gains(self.loop)
        repeated = (s for s in walk.statements(self.loop.body) if not (isinstance(s, Assign) and s.var in uniform))
        nodes = max(1, sum(1 for s in repeated for value in walk.operands(s) for _ in walk.subexpressions(value)))
        wanted = _MOST_STEPS if self._held else min(_MOST_STEPS, _IN_FLIGHT_BYTES // max(sizes))
        if self._scanned:
            is_light = len(self._scanned) - len(uniform) <= 2 and len(sizes) <= 2
            wanted = MOST_SCAN_STEPS if is_light else _MOST_STEPS
        most = min(wanted, _MOST_STAGED_BYTES // sum(sizes), _MOST_UNROLLED // (nodes * self.width))
        return 1 << max(1, most).bit_length() - 1
