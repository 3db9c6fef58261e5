"""Moves a map out of the loops around it, so that column sums and every order of a matrix product have maps outermost.

One check makes each move legal: the loop that ends up outside has independent iterations. Each of them then does to its
elements what the source did, in the same order, so every bit stays.
"""

from __future__ import annotations

import functools
from collections.abc import Collection
from dataclasses import replace

from gufunc.analysis.bounds import collected, constant_slope, limit, margins, plain_stop, without_wrapping
from gufunc.analysis.dependence import conflicts
from gufunc.analysis.liveness import Liveness, exposed
from gufunc.ir import walk
from gufunc.ir.affine import Polynomial, minus, plus, polynomial
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Assign, Body, Effect, Expr, For, If, Stmt, Store, Var
from gufunc.ir.ops import TRUE, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.simplify import reduced

_LONGEST_KEPT_INSIDE = 4  # so few iterations occupy no lanes, and outermost they would each fetch the same sectors


@compiler_pass(Dialect.PREPARED)
def interchange(body: Body, facts: Facts) -> Body:
    while (moved := _Mover(body).first_move(body, facts)) is not None:
        body = moved
    return body


class _Mover:
    def __init__(self, body: Body) -> None:
        self.liveness = Liveness(body)
        self.names = {var.name for var in walk.assigned(body)}

    def first_move(self, body: Body, facts: Facts) -> Body | None:
        """`body` after the outermost move that is possible."""
        for place, statement in enumerate(body):
            if isinstance(statement, For) and _depth(statement.body) and conflicts(statement, facts):
                if moved := self._out_of_loop(body, place, facts):
                    return moved
            if changed := self._within(statement, facts):
                return *body[:place], changed, *body[place + 1 :]
        return None

    def _within(self, statement: Stmt, facts: Facts) -> Stmt | None:
        if isinstance(statement, If):
            if then := self.first_move(statement.then, facts.assuming(statement.test, True, statement.then)):
                return replace(statement, then=then)
            if orelse := self.first_move(statement.orelse, facts.assuming(statement.test, False, statement.orelse)):
                return replace(statement, orelse=orelse)
        elif isinstance(statement, For):
            inside = facts.inside(statement)
            if body := self.first_move(statement.body, inside) or self._perfected(statement, facts):
                return replace(statement, body=body)
        return None

    def _out_of_loop(self, body: Body, place: int, facts: Facts) -> Body | None:
        """The fill before the loop at `place`, and the scaling after it, come along where they can."""
        loop = body[place]
        assert isinstance(loop, For)
        before, after = _neighbours(body[:place][::-1], loop), _neighbours(body[place + 1 :], loop)
        for inner in walk.loops(loop.body):
            for back, ahead in dict.fromkeys([(before, after), (before, 0), (0, after), (0, 0)]):
                first, end = place - back, place + 1 + ahead
                if moved := self._around(body[first:end], inner, facts):
                    return *body[:first], *moved, *body[end:]
        sheared = self._sheared(loop, facts)
        return (*body[:place], sheared, *body[place + 1 :]) if sheared else None

    def _perfected(self, loop: For, facts: Facts) -> Body | None:
        """The body of a map as a single map, where that is around a loop: `out[i, :] = 0` joins the sum for `j`."""
        if len(loop.body) < 2 or _depth(loop.body) < 2 or not _is_map(loop, self.liveness.after(loop), facts):
            return None
        deepest = max((s for s in loop.body if isinstance(s, For)), key=lambda s: _depth(s.body), default=None)
        moved = deepest and self._around(loop.body, deepest, facts.inside(loop))
        return moved if moved and len(moved) == 1 else None

    def _around(self, code: Body, model: For, facts: Facts) -> Body | None:
        """`code` inside one loop that takes over from all those with the bounds of `model`.

        What stood between them computes only scalars. Each iteration repeats it, from the same incoming values.
        """
        if walk.variables(model.start, model.stop) & walk.assigned(code) or _is_short(model, facts):
            return None
        replaced = _like(code, model)
        scalar = _without(code, replaced)
        if not all(self._keeps_its_variables(loop) for loop in replaced) or not _is_frame(code, replaced):
            return None
        if walk.read(scalar) & walk.written(code):
            return None
        carried = walk.in_order(exposed(code) & walk.assigned(scalar))
        saved = {var: self._fresh(var, "incoming") for var in carried}
        restore = tuple(Assign(var, copy) for var, copy in saved.items())
        counter = model.counter
        inside = _replacing(code, {s.counter: walk.substitute_all(s.body, {s.counter: counter}) for s in replaced})
        moved = replace(model, body=(*restore, *inside))
        if not _is_map(moved, (), facts):
            return None
        outliving = self.liveness.after(code[-1]) & walk.assigned(scalar)
        again = walk.rename(scalar, {loop.counter: self._fresh(loop.counter, "again") for loop in walk.loops(scalar)})
        saves = (Assign(copy, var) for var, copy in saved.items())
        return *saves, moved, *Liveness((*restore, *again), outliving).body

    def _sheared(self, outer: For, facts: Facts) -> For | None:
        """Turns two loops whose bounds are coupled, or which store to `out[i + k]`, into a loop over what is stored."""
        *leading, inner = outer.body
        stores = [statement for statement in walk.statements(outer.body) if isinstance(statement, Store)]
        if not isinstance(inner, For) or not stores or not all(isinstance(s, Assign) for s in leading):
            return None
        scalar, counter = tuple(leading), inner.counter
        if walk.variables(inner.start, inner.stop) & walk.assigned(outer.body) or not self._keeps_its_variables(inner):
            return None
        if (exposed(outer.body) | self.liveness.after(outer)) & walk.assigned(scalar):
            return None
        index = next((index for index in stores[0].index if constant_slope(index, counter) == 1), None)
        skew = None if index is None else constant_slope(index, outer.counter)
        if skew is None or walk.read(scalar) & walk.written(outer.body):
            return None
        if without_wrapping([counter], [outer, inner], facts) != TRUE:
            return None
        shift = polynomial(outer.counter) * skew
        start = limit(shift + inner.start, outer, "min")
        stop = limit(shift + plain_stop(inner), outer, "max")
        old = {counter: minus(counter, shift)}
        bounds = _solved(outer, [polynomial(walk.substitute(margin.expr, old)) for margin in margins(inner)])
        if not start or not stop or not bounds:
            return None
        body = collected(walk.substitute_all((*scalar, *inner.body), old), counter)
        inside = replace(outer, start=bounds[0], stop=bounds[1], body=body)
        moved = replace(inner, start=reduced(start, facts), stop=reduced(stop, facts), body=(inside,))
        return moved if not _is_short(moved, facts) and _is_map(moved, (), facts) else None

    def _keeps_its_variables(self, loop: For) -> bool:
        outside = exposed(loop.body) | self.liveness.after(loop)
        return not walk.breaks(loop.body) and not outside & walk.assigned(loop.body)

    def _fresh(self, var: Var, role: str) -> Var:
        name = f"{var.name}.{role}"
        while name in self.names:
            name += f".{role}"
        self.names.add(name)
        return Var(name, var.dtype)


def _is_map(loop: For, live: Collection[Var], facts: Facts) -> bool:
    if walk.breaks(loop.body) or any(isinstance(statement, Effect) for statement in walk.statements(loop.body)):
        return False
    return not {*exposed(loop.body), *live} & walk.assigned(loop.body) and not conflicts(loop, facts)


def _is_short(loop: For, facts: Facts) -> bool:
    return facts.at_most(minus(loop.stop, loop.start), _LONGEST_KEPT_INSIDE)


def _depth(body: Body) -> int:
    return max((isinstance(s, For) + _depth(inner) for s in body for inner in walk.bodies(s)), default=0)


def _neighbours(side: Body, loop: For) -> int:
    """How many statements lead up to, and include, the last of the shallower loops on what `loop` writes."""
    count = 0
    for place, statement in enumerate(side):
        if isinstance(statement, For) and _depth(statement.body) < _depth(loop.body):
            if not (walk.read((statement,)) | walk.written((statement,))) & walk.written(loop.body):
                break
            count = place + 1
        elif not isinstance(statement, Assign):
            break
    return count


def _like(code: Body, model: For) -> list[For]:
    """The outermost loops with the bounds of `model`, other than those that it stands in."""
    found = []
    for statement in code:
        alike = isinstance(statement, For) and (statement.start, statement.stop) == (model.start, model.stop)
        if isinstance(statement, For) and alike and model not in walk.loops(statement.body):
            found.append(statement)
        else:
            found += [loop for inner in walk.bodies(statement) for loop in _like(inner, model)]
    return found


def _replacing(code: Body, bodies: dict[Var, Body]) -> Body:
    return walk.rewrite_statements(code, lambda s: bodies.get(s.counter, (s,)) if isinstance(s, For) else (s,))


def _without(code: Body, loops: list[For]) -> Body:
    return _replacing(code, {loop.counter: () for loop in loops})


def _is_frame(code: Body, loops: list[For]) -> bool:
    """Whether `code` holds, beside `loops`, only assignments and branches, and loops that lead to one of them."""

    def fits(statement: Stmt) -> bool:
        if isinstance(statement, Assign) or statement in loops:
            return True
        leads = isinstance(statement, For) and any(loop in loops for loop in walk.loops(statement.body))
        return (leads or isinstance(statement, If)) and all(_is_frame(inner, loops) for inner in walk.bodies(statement))

    return all(map(fits, code))


def _solved(loop: For, conditions: list[Polynomial]) -> tuple[Expr, Expr] | None:
    """The bounds of the iterations in which each of `conditions` that moves with the counter is at least 0."""
    starts, stops = [loop.start], [loop.stop]
    for condition in conditions:
        slope, rest = constant_slope(condition, loop.counter), condition.split(loop.counter)[1]
        if slope not in (-1, 0, 1):
            return None
        starts += [(-rest).expr] if slope == 1 else []
        stops += [plus(rest, 1)] if slope == -1 else []
    return functools.reduce(functools.partial(op, "max"), starts), functools.reduce(functools.partial(op, "min"), stops)
