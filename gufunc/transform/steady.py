"""Index-set splitting: finds the iterations of a loop that lie clear of the ends of its range and of its arrays.

In that steady range `i >= window`, `min(i + 1, window)` and the wrap of `x[i - window]` have one outcome each, a
sliding window has its full length, and guarded elements may be loaded ahead of their guards. The iterations before and
after it run as written.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from gufunc.analysis.accesses import accesses
from gufunc.ir import walk
from gufunc.ir.affine import Polynomial, minus, plus, polynomial, times
from gufunc.ir.nodes import INDEX, Assign, Body, Const, Expr, For, If, Load, Op, Stmt, Var
from gufunc.ir.ops import FALSE, TRUE, all_of, const, is_op, op, select
from gufunc.transform.memory import Memory
from gufunc.transform.simplify import reduced

# A sum of terms and factors within these equals its polynomial, although the user's arithmetic wraps.
_LARGEST_TERM, _LARGEST_FACTOR, _MOST_TERMS = 2**49, 2**4, 8
_SHORT = 16  # iterations


@dataclass(frozen=True)
class Steady:
    """After `setup`, `body` stands for that of `loop` from `start` to `stop`, which lie in order within its range."""

    loop: For
    setup: Body
    start: Expr
    stop: Expr
    body: Body
    inside: frozenset[Load]  # the elements of `body` that are in bounds throughout the range, whatever guards them

    @property
    def in_range(self) -> For:
        return replace(self.loop, start=self.start, stop=self.stop, body=self.body)

    def around(
        self, middle: Body, end: Expr, memory: Memory, edge: Callable[[For], Body] = lambda loop: (loop,)
    ) -> Body:
        """The whole loop, where `middle` runs the iterations from `start` to `end`. One `edge` serves both sides."""
        loop = self.loop
        if self.start == loop.start:
            return *self.setup, *middle, *edge(replace(loop, start=end))
        part = memory.fresh("part")
        opening = op("eq", part, 0)
        start, stop = op("select", opening, loop.start, end), op("select", opening, self.start, loop.stop)
        both = *edge(replace(loop, start=start, stop=stop)), If(opening, middle)
        return *self.setup, For(part, const(0), const(2), both)

    def whole(self, multiple: int) -> Expr:
        """The last place in the range that is a multiple of `multiple` from its start."""
        return plus(self.start, times(op("idiv", minus(self.stop, self.start), multiple), multiple))


def steady_range(loop: For, memory: Memory, ahead: bool = False, varying: Collection[Var] = ()) -> Steady:
    """With `ahead`, the range also keeps guarded elements in bounds. It does not depend on the `varying` variables."""
    splitter = _Splitter(loop, memory, varying)
    body = splitter.settled(loop.body, ())
    inside = splitter.keep_inside(body) if ahead else frozenset()
    return Steady(loop, *splitter.bounds(), body, inside)


def settled_body(loop: For, memory: Memory) -> Body:
    """The `body` of its steady range, or its own if the loop is too short to be worth splitting."""
    if is_short(loop, memory, _SHORT):
        return loop.body
    return _Splitter(loop, memory, ()).settled(loop.body, ())


def is_short(loop: For, memory: Memory, most: int) -> bool:
    """Whether it is known to have at most so many iterations."""
    return memory.facts.at_most(polynomial(loop.stop) - loop.start, most)


class _Splitter:
    def __init__(self, loop: For, memory: Memory, varying: Collection[Var]) -> None:
        self.loop, self.memory, self.facts = loop, memory, memory.facts.inside(loop)
        self.changing = walk.assigned((loop,)) | set(varying)
        self.needs: dict[Polynomial, None] = {}  # each is at least 0 in the range
        self.terms: dict[Expr, None] = {}  # the values that must be modest
        lengths = (
            length
            for access in accesses(loop.body)
            for index, length in zip(access.element.index, memory.buffers[access.buffer].shape)
            if loop.counter in walk.variables(index)
        )
        self.far = walk.variables(*lengths) or walk.variables(loop.stop)

    def settled(self, body: Body, inner: tuple[For, ...]) -> Body:
        """`inner` holds the loops around `body` that are inside the one being split."""
        result: list[Stmt] = []
        for statement in body:
            statement = walk.with_operands(statement, lambda value: self._expression(value, inner))
            if isinstance(statement, If) and isinstance(statement.test, Const):
                result += self.settled(statement.then if statement.test.value else statement.orelse, inner)
            elif isinstance(statement, For):
                loop = self._from_zero(statement)
                result.append(replace(loop, body=self.settled(loop.body, (*inner, loop))))
            else:
                result.append(walk.with_bodies(statement, lambda arm: self.settled(arm, inner)))
        return tuple(result)

    def _from_zero(self, inner: For) -> For:
        """A window that slides with the counter, as a loop whose bounds do not."""
        trips = polynomial(inner.stop) - inner.start
        slides = self.loop.counter in walk.variables(inner.start) and inner.step == const(1)
        if not slides or not all(map(self._is_fixed, trips.atoms)):
            return inner
        terms = self._terms_of((inner.start, inner.stop), ())
        if terms is None:
            return inner
        self.terms |= dict.fromkeys(terms)
        body = walk.substitute_all(inner.body, {inner.counter: (polynomial(inner.start) + inner.counter).wrapping})
        return replace(inner, start=const(0), stop=trips.wrapping, body=body)

    def _expression(self, value: Expr, inner: tuple[For, ...]) -> Expr:
        if isinstance(value, Load):
            return replace(value, index=tuple(self._expression(index, inner) for index in value.index))
        if not isinstance(value, Op):
            return value
        if is_op(value, "and", "or", "select"):
            test = self._expression(value.args[0], inner)
            if isinstance(test, Const):  # what is skipped must not narrow the range
                arms = {"and": (value.args[1], FALSE), "or": (TRUE, value.args[1]), "select": value.args[1:]}
                return self._expression(arms[value.name][not test.value], inner)
        value = replace(value, args=tuple(self._expression(arg, inner) for arg in value.args))
        if value.name == "not" and isinstance(value.args[0], Const):
            return FALSE if value.args[0].value else TRUE
        if value.name in ("and", "or") and value.args[1] == (TRUE if value.name == "and" else FALSE):
            return value.args[0]
        return self._comparing(value, inner) if value.args and value.args[0].dtype == INDEX else value

    def _comparing(self, value: Op, inner: tuple[For, ...]) -> Expr:
        """`value`, or what it comes to where a comparison of the counter decides it."""
        if not is_op(value, "lt", "le", "gt", "ge", "eq", "ne", "min", "max", "wrap"):
            return value
        left, right = value.args[0], const(0) if value.name == "wrap" else value.args[1]
        order = self._order(left, right, value.name, inner)
        if order is None:
            return value
        if value.name == "wrap":
            return left if order > 0 else op("add", *value.args)
        if value.name in ("min", "max"):
            return left if (order > 0) == (value.name == "max") else right
        holds = {"eq": False, "ne": True, "lt": order < 0, "le": order < 0}.get(value.name, order > 0)
        return TRUE if holds else FALSE

    def _order(self, left: Expr, right: Expr, name: str, inner: tuple[For, ...]) -> int | None:
        """1 if `left` is the greater in the range and -1 if `right` is, with ties where operation `name` allows them.

        A threshold that grows with the arrays is taken to lie near the loop's end, and any other near its start.
        """
        gap, terms = polynomial(left) - right, self._terms_of((left, right), inner)
        if terms is None or gap.split(self.loop.counter)[0].constant not in (1, -1):
            return None
        above = gap - int(name in ("gt", "le", "eq", "ne"))
        below = -gap - int(name in ("lt", "ge", "eq", "ne", "wrap"))
        for order, need in (1, above), (-1, below):
            slope, rest = self._least(need, inner).split(self.loop.counter)
            is_far = any(factor * (slope.constant or 0) < 0 and self._grows(term) for term, factor in rest.terms)
            if slope.constant == (-1 if is_far else 1):
                self._require(slope * self.loop.counter + rest, terms)
                return order
        return None

    def _grows(self, term: tuple[Expr, ...]) -> bool:
        return any(atom in self.far for atom in term)

    def keep_inside(self, body: Body) -> frozenset[Load]:
        """For the elements outside inner loops. Without a break, one that is always touched is in bounds already."""
        uses = [access for access in accesses(body) if not access.loops]
        certain = set() if walk.breaks(body) else {use.element for use in uses if use.certain}
        plain = (use.element for use in uses if not walk.loads(*use.element.index))
        return frozenset(e for e in dict.fromkeys(plain) if self._is_still(e) and (e in certain or self._keep(e)))

    def _is_still(self, element: Load) -> bool:
        """Whether only the counter moves it."""
        return not walk.variables(element) & walk.assigned(self.loop.body)

    def _keep(self, element: Load) -> bool:
        shape = self.memory.buffers[element.buffer].shape
        terms = self._terms_of((*element.index, *shape), ())
        slopes = (polynomial(index).split(self.loop.counter)[0].constant for index in element.index)
        if terms is None or any(slope not in (-1, 0, 1) for slope in slopes):
            return False
        for index, length in zip(element.index, shape):
            self._require(polynomial(index), terms)
            self._require(polynomial(length) - index - 1, terms)
        return True

    def _require(self, need: Polynomial, terms: list[Expr]) -> None:
        self.terms |= dict.fromkeys(terms)
        if not self.facts.nonnegative(need):
            self.needs[need] = None

    def _is_fixed(self, atom: Expr) -> bool:
        """Whether it has one value throughout the loop, which can be computed before it."""
        divides = any(is_op(part, "idiv", "imod") and not isinstance(part.args[1], Const) for part in _ops(atom))
        return not divides and not walk.loads(atom) and not walk.variables(atom) & self.changing

    def _terms_of(self, values: tuple[Expr, ...], inner: tuple[For, ...]) -> list[Expr] | None:
        """The fixed terms of `values` and of the inner bounds that they reach, if all else in them is a counter."""
        found: list[Expr] = []
        for value in map(polynomial, values):
            if len(value.terms) > _MOST_TERMS:
                return None
            for term, factor in value.terms:
                depth = next((k for k, loop in enumerate(inner) if term == (loop.counter,)), None)
                if depth is not None:
                    bounds = self._terms_of((inner[depth].start, inner[depth].stop), ())
                    if bounds is None or abs(factor) > 1:
                        return None
                    found += bounds
                elif term == (self.loop.counter,):
                    if abs(factor) > _LARGEST_FACTOR:
                        return None
                elif all(map(self._is_fixed, term)):
                    found.append(Polynomial(((term, factor),)).wrapping)
                else:
                    return None
        return found

    def _least(self, value: Polynomial, inner: tuple[For, ...]) -> Polynomial:
        """Over all iterations of the inner loops."""
        for loop in inner:
            slope, rest = value.split(loop.counter)
            value = rest + slope * (polynomial(loop.start) if (slope.constant or 0) > 0 else polynomial(loop.stop) - 1)
        return value

    def bounds(self) -> tuple[Body, Expr, Expr]:
        start, stop = self.loop.start, self.loop.stop
        lower, upper, tests = [start], [stop], [op("le", start, stop)]
        for need in self.needs:
            slope, rest = need.split(self.loop.counter)
            if slope.constant == 1:
                lower.append((-rest).wrapping)
            elif slope.constant == -1:
                upper.append((rest + 1).wrapping)
            else:
                tests.append(op("ge", rest.wrapping, 0))
        for term in (start, stop, *self.terms):
            tests += op("ge", term, -_LARGEST_TERM), op("le", term, _LARGEST_TERM)
        facts, first, end = self.memory.facts, self.memory.fresh("steady"), self.memory.fresh("unsteady")
        usable = all_of(*dict.fromkeys(reduced(test, facts) for test in tests))
        if len(lower) == 1:
            return (Assign(end, select(usable, _extreme("max", [start, _extreme("min", upper)]), start)),), start, end
        opening = Assign(first, select(usable, _extreme("min", [stop, _extreme("max", lower)]), start))
        closing = Assign(end, select(usable, _extreme("max", [first, _extreme("min", upper)]), start))
        return (opening, closing), first, end


def _ops(value: Expr) -> list[Op]:
    return [part for part in walk.subexpressions(value) if isinstance(part, Op)]


def _extreme(name: str, values: list[Expr]) -> Expr:
    return functools.reduce(lambda p, q: op(name, p, q), dict.fromkeys(values))
