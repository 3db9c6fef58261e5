"""Runs only those iterations of a serial loop that may do something, as in a search or a compaction.

Vectors test a round of iterations, which gives a bit for each. The loop then goes from set bit to set bit, so the test
costs no branch that the CPU could mispredict. Those iterations run as written, in order, with their exits and errors.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from gufunc.analysis.extremes import conjuncts
from gufunc.analysis.liveness import computing, exposed
from gufunc.ir import walk
from gufunc.ir.affine import ceil_div, minus, plus, times
from gufunc.ir.nodes import BOOL, INDEX, Assign, Body, Break, Expr, For, If, Load, Op, Space, Stmt, Var, While
from gufunc.ir.ops import FALSE, TRUE, all_of, cast, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import Memory, put
from gufunc.transform.steady import Steady, is_short, steady_range
from gufunc.transform.vectors import has_vector_form

ROUND = 32  # iterations: a bit for each, in lanes as wide as a float32
_BATCH = 64  # rounds, whose elements stay in the first cache
_BITS, _FLOAT = np.dtype(np.uint32), np.dtype(np.float64)


@compiler_pass(Dialect.SCHEDULED)
def sift(loop: For, live: Collection[Var], memory: Memory) -> Body | None:
    """`live` holds the variables that matter after the loop."""
    if is_short(loop, memory, ROUND):
        return None
    steady, acts = steady_range(loop, memory, ahead=True), memory.fresh("acts", BOOL)
    test = _Sieve(steady, live, acts, memory).code()
    return _Rounds(steady, test, acts, memory).code() if test else None


class _Sieve:
    """The part of an iteration that earlier ones cannot affect. It sets `acts` where the rest may do anything."""

    def __init__(self, steady: Steady, live: Collection[Var], acts: Var, memory: Memory) -> None:
        self.body, self.acts, self.memory = steady.body, Assign(acts, TRUE), memory
        self.state = walk.assigned(steady.body) & {*exposed(steady.loop.body), *live}
        slopes = {element: memory.address(element).slope(steady.loop.counter) for element in steady.inside}
        near = (element for element, slope in slopes.items() if slope is not None and slope.constant is not None)
        self.loadable = {element for element in near if element.buffer not in walk.written(steady.body)}

    def code(self) -> Body:
        """It is empty if every iteration acts, or if no data decide which."""
        code = computing((Assign(self.acts.var, FALSE), *self._sliced(self.body)), [self.acts.var])
        if self._always_acts(code) or not walk.read(code):
            return ()
        own = {
            var: self.memory.fresh(var.name, var.dtype) for var in walk.in_order(walk.assigned(code) - {self.acts.var})
        }
        loads = dict.fromkeys(value for value in walk.expressions(code) if isinstance(value, Load))
        values = {element: self.memory.fresh(element.buffer, element.dtype) for element in loads}
        ahead = (Assign(var, element) for element, var in values.items())
        return *ahead, *walk.rename(walk.redirect(code, values.__getitem__), own)

    def _is_free(self, value: Expr) -> bool:
        return (
            has_vector_form(value)
            and not walk.variables(value) & self.state
            and set(walk.loads(value)) <= self.loadable
        )

    def _sliced(self, body: Body) -> Body:
        """Once an iteration acts, what the rest of it computes does not matter."""
        result: list[Stmt] = []
        for statement in body:
            if isinstance(statement, Assign) and statement.var not in self.state and self._is_free(statement.value):
                result.append(statement)
            elif isinstance(statement, If) and self._is_free(statement.test):
                result.append(walk.with_bodies(statement, self._sliced))
            elif isinstance(statement, If) and not statement.orelse:
                needed = all_of(*filter(self._is_free, conjuncts(statement.test)))
                result.append(self.acts if needed == TRUE else If(needed, (self.acts,)))
            else:
                return *result, self.acts
        return tuple(result)

    def _always_acts(self, body: Body) -> bool:
        both = (all(map(self._always_acts, walk.bodies(each))) for each in body if isinstance(each, If))
        return self.acts in body or any(both)


class _Rounds:
    """The loop as written takes the edges of the range, and any round in which at most one iteration is idle."""

    def __init__(self, steady: Steady, test: Body, acts: Var, memory: Memory) -> None:
        self.steady, self.loop, self.test, self.acts, self.memory = steady, steady.loop, test, acts, memory
        self.following, self.until, self.end, self.slot = map(memory.fresh, ("next", "until", "end", "slot"))
        self.bits, self.left = memory.fresh("bits", _BITS), memory.fresh("left", BOOL)
        self.leave: Body = (If(self.left, (Break(),)),) if walk.breaks(self.loop.body) else ()

    def code(self) -> Body:
        steady, loop = self.steady, self.loop
        stretch = (
            replace(loop, start=self.following, stop=self.until, body=self._leaving(loop.body)),
            *self.leave,
            If(op("ge", self.until, loop.stop), (Break(),)),
            Assign(self.following, self.until),
            While(self._round()),
            *self.leave,
        )
        has_a_round = op("ge", minus(steady.stop, steady.start), ROUND)
        return (
            *steady.setup,
            Assign(self.end, op("select", has_a_round, steady.stop, steady.start)),
            Assign(self.following, loop.start),
            Assign(self.until, steady.start),
            Assign(self.slot, const(_BATCH)),
            Assign(self.left, FALSE),
            While(stretch),
        )

    def _leaving(self, body: Body) -> Body:
        return walk.rewrite_breaks(body, lambda jump: (Assign(self.left, TRUE), jump))

    def _first(self, wanted: Expr) -> Expr:
        """Where a round starts: the last one overlaps the one before it."""
        return op("min", wanted, minus(self.end, ROUND))

    def _round(self) -> Body:
        bits, first = self.bits, self._first(self.following)
        lowest_bit = (
            If(op("eq", bits, const(0, _BITS)), (Break(),)),
            Assign(self.loop.counter, plus(self.following, _lowest_bit(bits))),
            Assign(bits, op("bitand", bits, op("sub", bits, const(1, _BITS)))),
            *self._leaving(self.steady.body),
        )
        return (
            If(op("ge", self.following, self.end), (Assign(self.until, self.loop.stop), Break())),
            *(self._tested(first) if self.leave else self._from_batch()),
            Assign(self.until, plus(first, ROUND)),
            If(op("eq", op("bitor", bits, op("add", bits, const(1, _BITS))), const(-1, _BITS)), (Break(),)),
            Assign(bits, op("shr", bits, cast(minus(self.following, first), _BITS))),
            While(lowest_bit),
            *self.leave,
            Assign(self.following, self.until),
        )

    def _tested(self, first: Expr) -> Body:
        lane = self.memory.fresh("lane")
        mark = Assign(self.bits, op("bitor", self.bits, op("shl", cast(self.acts, _BITS), cast(lane, _BITS))))
        lanes = Assign(self.loop.counter, plus(first, lane)), *self.test, mark
        return Assign(self.bits, const(0, _BITS)), For(lane, const(0), const(ROUND), lanes, vector=True)

    def _from_batch(self) -> Body:
        """Where no exit can waste them, many rounds are tested ahead. A mispredicted branch then waits for no load."""
        batch, number = self.memory.allocate("batch", _BITS, Space.PRIVATE, _BATCH), self.memory.fresh("round")
        count = op("min", _BATCH, ceil_div(minus(self.end, self.following), ROUND))
        tested = self._tested(self._first(plus(self.following, times(number, ROUND))))
        fill = For(number, const(0), count, (*tested, put(self.memory.element(batch, number), self.bits)))
        return (
            If(op("eq", self.slot, _BATCH), (fill, Assign(self.slot, const(0)))),
            Assign(self.bits, self.memory.element(batch, self.slot)),
            Assign(self.slot, plus(self.slot, 1)),
        )


def _lowest_bit(bits: Var) -> Expr:
    """The place of the lowest set bit, which is the exponent of that bit as a float."""
    lowest = cast(op("bitand", bits, op("neg", bits)), _FLOAT)
    exponent = op("shr", Op("bitcast", (lowest,), INDEX), np.finfo(_FLOAT).nmant)
    return minus(exponent, np.finfo(_FLOAT).maxexp - 1)
