"""Gives each loop that reverse mode must retrace a count of its iterations, and where it can a bound on that."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from gufunc.analysis.accesses import accesses
from gufunc.derive.activity import Activity
from gufunc.derive.primal import Primal
from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, polynomial
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import BOOL, Assign, Block, Body, Break, Exit, Expr, For, If, Op, Stmt, Var, While
from gufunc.ir.ops import FALSE, TRUE, const, op
from gufunc.transform.structure import structure

_LONGEST_CONSTANT = 4096  # a larger constant bound is more often a limit on a search, and too long for a tape


@dataclass(frozen=True)
class Trips:
    """A loop runs `body` for each number from `start` to below `stop`, which is known once it has ended."""

    number: Var
    start: Expr
    stop: Expr
    body: Body  # which never leaves the loop
    may_leave: bool
    most: Expr | None = None  # the length of a tape, if the sizes bound it
    index: Expr | None = None  # an iteration's place on that tape


class Counting:
    """`body` has the meaning of the primal's, and `trips` describes each of its active loops, by identity."""

    def __init__(self, primal: Primal, activity: Activity) -> None:
        self.primal, self.activity = primal, activity
        self.trips: dict[int, Trips] = {}
        self._changing = walk.assigned(primal.body)
        self.body = self._counted(primal.body, primal.facts)

    def _counted(self, body: Body, facts: Facts) -> Body:
        result: list[Stmt] = []
        for statement in body:
            if isinstance(statement, For | While) and self.activity.changes(statement):
                result += self._loop(statement, facts)
            else:
                result.append(replace(walk.with_bodies(statement, lambda inner: self._counted(inner, facts))))
        return tuple(result)

    def _loop(self, loop: For | While, facts: Facts) -> Body:
        """A loop that may leave early does so only at the end of its body."""
        inside = facts.inside(loop) if isinstance(loop, For) else facts
        most, index = self._bound(loop, facts) if isinstance(loop, For) else (None, None)
        if isinstance(loop, For) and not walk.breaks(loop.body):
            loop = replace(loop, body=self._counted(loop.body, inside))
            self.trips[id(loop)] = Trips(loop.counter, loop.start, loop.stop, loop.body, False, most, index)
            return (loop,)
        count, leaves = self.primal.variable("trips"), self.primal.variable("leaves", BOOL)
        label = self.primal.fresh("iteration")
        flagged = walk.rewrite_breaks(loop.body, lambda _: (Assign(leaves, TRUE), Exit(label)))
        body = Assign(leaves, FALSE), *self._counted(structure((Block(label, flagged),)), inside)
        loop = replace(loop, body=(*body, Assign(count, plus(count, 1)), If(leaves, (Break(),))))
        number, start = (loop.counter, loop.start) if isinstance(loop, For) else (count, const(0))
        self.trips[id(loop)] = Trips(number, start, plus(start, count), body, True, most, index)
        return Assign(count, const(0)), loop

    def _bound(self, loop: For, facts: Facts) -> tuple[Expr | None, Expr | None]:
        trips, number = polynomial(loop.stop) - loop.start, minus(loop.counter, loop.start)
        if trips.constant is not None and trips.constant <= _LONGEST_CONSTANT:
            return const(max(trips.constant, 0)), number
        if facts.never_wraps(loop.start) and facts.never_wraps(loop.stop):
            for length in dict.fromkeys(n for buffer in self.primal.buffers.values() for n in buffer.shape):
                if not walk.loads(length) and facts.at_most(trips, length):
                    is_index = facts.nonnegative(loop.start) and facts.at_most(loop.stop, length)
                    return length, loop.counter if is_index else number
            if trips.constant is None and not walk.variables(*trips.atoms) & self._changing:
                if not walk.breaks(loop.body) and not walk.loads(*trips.atoms):
                    return op("max", trips.expr, 0), number
        return next(self._by_arrays(loop), None), number

    def _by_arrays(self, loop: For) -> Iterator[Expr]:
        """A loop that steps through an array ends with it, or raises one step later. Negative indices count too."""
        changing = walk.assigned(loop.body)
        for access in accesses(loop.body):
            for index, length in zip(access.element.index, self.primal.buffers[access.buffer].shape):
                wraps = isinstance(index, Op) and index.name == "wrap"
                plain = index.args[0] if isinstance(index, Op) and wraps else index
                slope = polynomial(plain).slope(loop.counter)
                is_steady = not walk.variables(plain) & changing and not walk.loads(plain)
                if access.certain and is_steady and slope and slope.constant:
                    yield plus(polynomial(length) * (1 + wraps), 1)
