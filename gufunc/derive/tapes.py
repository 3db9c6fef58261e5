"""Lets the backward sweep run any part of the primal again, without its stores.

The first run keeps a copy of each load whose element may be overwritten later, on a tape with a dimension for each loop
around it. A loop without derivatives keeps its results instead of its loads. Unread tapes are dropped later.
"""

from __future__ import annotations

from collections.abc import Iterator

from gufunc.derive.precedence import Precedence, replace_loads
from gufunc.derive.primal import Primal, element, put
from gufunc.derive.trips import Trips
from gufunc.errors import quoting
from gufunc.ir import walk
from gufunc.ir.affine import minus
from gufunc.ir.nodes import Assign, Body, Break, Effect, Expr, For, If, Load, Op, Raise, Slot, Stmt, Store, Var, While
from gufunc.ir.ops import LAZY, op
from gufunc.ir.rooms import OutOfRoom, asked_room, room

Dimension = tuple[Expr, Expr]  # a length and an index


class Tapes:
    def __init__(self, primal: Primal, body: Body, trips: dict[int, Trips]) -> None:
        self.primal, self.trips = primal, trips
        self.precedence = Precedence(body, primal.facts)
        stores = (each for each in walk.statements(body) if isinstance(each, Store))
        self._unread = {
            id(each) for each in stores if not any(self.precedence.after(self.precedence.store(each), False))
        }
        rooms = (asked_room(each) for each in walk.statements(body))
        self._first_room = max((number + 1 for number in rooms if number is not None), default=0)
        self._rooms: dict[int, int] = {}  # of each loop that has no bound
        self._loads: dict[int, dict[Load, Expr]] = {}
        self._results: dict[int, dict[Var, Expr]] = {}
        self._indices: dict[int, set[Var]] = {}
        self._plan(body, ())

    def first_run(self, body: Body) -> Body:
        """The primal, which also fills the tapes."""
        return tuple(new for each in body for new in self.around(each, walk.with_bodies(each, self.first_run)))

    def around(self, statement: Stmt, code: Stmt) -> Body:
        """The first run of `statement`, with `code` in its place."""
        places = self._loads.get(id(statement), {})
        before = tuple(copy for value in walk.operands(statement) for copy in _copies(value, places)) if places else ()
        after: Body = tuple(put(place, var) for var, place in self._results.get(id(statement), {}).items())
        if id(statement) in self._rooms:
            test = self._test_of_room(statement)
            before, after = (before, (test,)) if self.trips[id(statement)].may_leave else ((*before, test), ())
        return *before, *((code,) if id(statement) not in self._unread else ()), *after

    def replay(self, body: Body) -> Body:
        """Gives the variables the values of the first run, and does nothing else."""
        result: list[Stmt] = []
        for statement in body:
            if id(statement) in self._results:
                result += (Assign(var, place) for var, place in self._results[id(statement)].items())
            elif isinstance(statement, Assign | If | For | While | Break):
                inner = walk.with_bodies(statement, self.replay)
                result.append(walk.with_operands(inner, lambda value: self.replayed(statement, value)))
        return tuple(result)

    def replayed(self, statement: Stmt, value: Expr) -> Expr:
        """A part of `statement`, as it can be computed after the first run."""
        return replace_loads(value, self._loads.get(id(statement), {}))

    def indices(self, statement: Stmt) -> set[Var]:
        """The variables that choose among the tapes' elements there."""
        return self._indices[id(statement)]

    def _plan(self, body: Body, outer: tuple[Dimension, ...]) -> None:
        for statement in body:
            inner = (*outer, self._dimension(statement)) if id(statement) in self.trips else outer
            self._indices[id(statement)] = walk.variables(*(index for _, index in inner))
            if isinstance(statement, For | While) and id(statement) not in self.trips:
                if outer and any(map(self._overwritten, walk.statements((statement,)))):
                    results = walk.assigned((statement,)) - {loop.counter for loop in walk.loops((statement,))}
                    places = {var: self._place(var.name, var, outer) for var in walk.in_order(results)}
                    self._results[id(statement)] = places
                continue
            loads = self._overwritten(statement)
            self._loads[id(statement)] = {load: self._place(load.buffer, load, outer) for load in loads}
            for arm in walk.bodies(statement):
                self._plan(arm, inner)

    def _overwritten(self, statement: Stmt) -> list[Load]:
        return [
            site.element
            for site in self.precedence.loads(statement)
            if any(id(store.statement) not in self._unread for store in self.precedence.after(site, True))
        ]

    def _place(self, stem: str, value: Expr, dimensions: tuple[Dimension, ...]) -> Expr:
        if not dimensions:
            return self.primal.variable(f"{stem}_saved", value.dtype)
        shape, index = zip(*dimensions)
        return element(self.primal.declare(f"{stem}_tape", value.dtype, shape), index)

    def _dimension(self, loop: Stmt) -> Dimension:
        trips = self.trips[id(loop)]
        if trips.most and trips.index:
            return trips.most, trips.index
        length = room(self._rooms.setdefault(id(loop), self._first_room + len(self._rooms)))
        number = minus(trips.number, trips.start)
        # A loop that may leave runs to its end even on a tape that is too short, to learn the length that it needs.
        return length, op("min", number, minus(length, 1)) if trips.may_leave else number

    def _test_of_room(self, loop: Stmt) -> Stmt:
        trips, number = self.trips[id(loop)], self._rooms[id(loop)]
        count = minus(trips.stop, trips.start)
        message = "out of memory for the values that a derivative needs of ", Slot(), quoting(" iterations", loop.line)
        shortage = Effect(Raise(OutOfRoom, (message, (number,))), (count,), line=loop.line)
        return If(op("gt", count, room(number)), (shortage,), line=loop.line)


def _copies(value: Expr, places: dict[Load, Expr]) -> Iterator[Stmt]:
    """Loads no more than `value` does."""
    if isinstance(value, Load):
        for index in value.index:
            yield from _copies(index, places)
        if value in places:
            yield put(places[value], value)
    elif isinstance(value, Op):
        parts = [tuple(_copies(argument, places)) for argument in value.args]
        if value.name in LAZY and any(parts[1:]):
            test = op("not", value.args[0]) if value.name == "or" else value.args[0]
            parts[1:] = [(If(test, *parts[1:]),)]
        for part in parts:
            yield from part
