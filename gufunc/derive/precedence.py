"""Whether one access may be followed by another to the same element, anywhere in a body."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from gufunc.analysis.liveness import exposed
from gufunc.ir import walk
from gufunc.ir.affine import plus, polynomial
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import INDEX, Assign, Body, Expr, For, If, Load, Op, Select, Sort, Stmt, Store, Var, While

Loop = For | While


@dataclass(frozen=True, eq=False)
class Site:
    """One load or store in the text. An element with no index stands for any."""

    element: Load
    writes: bool
    statement: Stmt
    position: int
    loops: tuple[Loop, ...]
    arms: frozenset[tuple[int, bool]]  # of each enclosing branch, its position and the outcome of its test


class Precedence:
    """Statements are told apart by identity, so no object may stand in `body` twice."""

    def __init__(self, body: Body, facts: Facts) -> None:
        self.facts = facts
        self._positions = itertools.count()
        self._by_buffer: dict[str, list[Site]] = defaultdict(list)
        self._by_statement: dict[int, list[Site]] = defaultdict(list)
        for site in self._sites(body, (), frozenset()):
            self._by_buffer[site.element.buffer].append(site)
            self._by_statement[id(site.statement)].append(site)
        counts = Counter(each.var for each in walk.statements(body) if isinstance(each, Assign))
        once = {each.var for each in body if isinstance(each, Assign) and counts[each.var] == 1} - exposed(body)
        self._later = {var: Var(f"{var.name}.later", var.dtype) for var in walk.assigned(body) - once}

    def loads(self, statement: Stmt) -> list[Site]:
        """Those of the statement itself, without its bodies."""
        return [site for site in self._by_statement[id(statement)] if not site.writes]

    def store(self, statement: Store) -> Site:
        return self._by_statement[id(statement)][-1]

    def after(self, site: Site, writes: bool) -> Iterator[Site]:
        """The stores, or the loads, that may touch its element later."""
        return (other for other in self._peers(site, writes) if self._may_follow(site, other))

    def before(self, site: Site, writes: bool) -> Iterator[Site]:
        return (other for other in self._peers(site, writes) if self._may_follow(other, site))

    def meet_across(self, loop: Loop, buffer: str) -> bool:
        """Whether two iterations of one run of `loop` may touch an element, with one of them writing it."""
        sites = [site for site in self._by_buffer[buffer] if any(each is loop for each in site.loops)]
        depth = next((k for site in sites for k, each in enumerate(site.loops) if each is loop), 0)
        pairs = ((first, second) for first in sites for second in sites if first.writes or second.writes)
        return not all(self._apart(first, second, depth, True) for first, second in pairs)

    def _peers(self, site: Site, writes: bool) -> Iterator[Site]:
        return (other for other in self._by_buffer[site.element.buffer] if other.writes == writes)

    def _may_follow(self, first: Site, second: Site) -> bool:
        shared = sum(mine is theirs for mine, theirs in zip(first.loops, second.loops))
        if not all(self._apart(first, second, depth, True) for depth in range(shared)):
            return True
        excluded = any((branch, not outcome) in second.arms for branch, outcome in first.arms)
        return first.position < second.position and not excluded and not self._apart(first, second, shared, False)

    def _apart(self, first: Site, second: Site, depth: int, steps: bool) -> bool:
        """In one iteration of the `depth` outer loops. If the next loop `steps`, `second` is in a later iteration."""
        same = {loop.counter for loop in first.loops[:depth] if isinstance(loop, For)}
        used = walk.variables(*second.element.index, *(end for loop in second.loops for end in walk.operands(loop)))
        used |= {loop.counter for loop in second.loops if isinstance(loop, For)}
        later = {var: self._later[var] for var in used - same if var in self._later}
        facts = self.facts
        for loop in first.loops:
            facts = facts.inside(loop) if isinstance(loop, For) else facts
        for level, loop in enumerate(second.loops):
            if level == depth and steps and isinstance(loop, For):
                facts = facts.counting(later[loop.counter], plus(loop.counter, 1), loop.stop)
            elif level >= depth and isinstance(loop, For):
                start, stop = (walk.substitute(end, later) for end in (loop.start, loop.stop))
                facts = facts.counting(later[loop.counter], start, stop)
        for mine, theirs in zip(first.element.index, second.element.index):
            gap = polynomial(walk.substitute(theirs, later)) - mine
            if not walk.loads(mine, theirs) and (facts.nonnegative(gap - 1) or facts.nonnegative(-gap - 1)):
                return True
        return False

    def _sites(self, body: Body, loops: tuple[Loop, ...], arms: frozenset[tuple[int, bool]]) -> Iterator[Site]:
        for statement in body:
            loaded, stored = list(dict.fromkeys(walk.loads(*walk.operands(statement)))), []
            if isinstance(statement, Store):
                stored.append(walk.target(statement))
            elif isinstance(statement, Sort | Select):
                loaded.append(Load(statement.keys, (), INDEX))
                stored += (Load(name, (), INDEX) for name in walk.ordered(statement))
            for elements, writes in (loaded, False), (stored, True):
                position = next(self._positions)
                yield from (Site(each, writes, statement, position, loops, arms) for each in elements)
            if isinstance(statement, If):
                yield from self._sites(statement.then, loops, arms | {(position, True)})
                yield from self._sites(statement.orelse, loops, arms | {(position, False)})
            elif isinstance(statement, Loop):
                yield from self._sites(statement.body, (*loops, statement), arms)


def rewrite_downwards(body: Body, change: Callable[[Stmt], Body]) -> Body:
    """Replaces every statement by `change` of it, outermost first, so that `change` sees the very objects of `body`."""
    changed = (new for statement in body for new in change(statement))
    return tuple(walk.with_bodies(new, lambda inner: rewrite_downwards(inner, change)) for new in changed)


def replace_loads(value: Expr, places: Mapping[Load, Expr]) -> Expr:
    """Outermost first, since a key holds its index as it was."""
    if isinstance(value, Load):
        return places.get(value) or replace(value, index=tuple(replace_loads(i, places) for i in value.index))
    if isinstance(value, Op):
        return replace(value, args=tuple(replace_loads(arg, places) for arg in value.args))
    return value
