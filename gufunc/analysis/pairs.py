"""Finds a fold over all pairs of two loops, in a rectangle or a triangle, whose loads each follow one of the loops."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from gufunc.analysis.accesses import accesses
from gufunc.analysis.bounds import collected, constant_slope, is_hosted, limit, margins, plain_stop, without_wrapping
from gufunc.analysis.liveness import Liveness, computing, exposed
from gufunc.analysis.loops import Verdict, position
from gufunc.ir import walk
from gufunc.ir.affine import Polynomial, minus, plus, times
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Assign, Body, For, Load, Op, Store, Var, While
from gufunc.ir.ops import TRUE, op

_MOST_STAGED_BYTES = 16  # for each iteration of a side: 64 of a lane's registers


@dataclass(frozen=True)
class Pairs:
    verdict: Verdict  # of the outer loop
    outer: For  # the two loops of the box around the pairs; their bodies mean nothing
    inner: For
    margins: tuple[Polynomial, ...]  # linear in the counters, and all at least 0 for a pair that exists
    body: Body  # of one pair
    singles: Body  # what the outer loop folds beside the inner one
    staged: Mapping[Load, Var]  # the loads that follow one counter
    ordered: bool  # the folds keep positions, so a lane must take its pairs in the order of the source


def find_pairs(loop: For, verdicts: Mapping[Var, Verdict], facts: Facts) -> Pairs | None:
    verdict = verdicts[loop.counter]
    if verdict.parallel is None or verdict.kind != "fold":
        return None
    parts = _separated(verdict.parallel.body, verdict, verdicts)
    if parts is None:
        return None
    inner, body, singles = parts
    ordered = position(loop) in exposed(body)
    if ordered and walk.assigned(singles) & walk.assigned(body) & _state(verdict):
        return None
    inner, body = _unskewed(loop, inner, body)
    box = _box(loop, inner, facts)
    staged = _staged(body, loop.counter, inner.counter)
    if box is None or not staged:
        return None
    body = walk.substitute_all(body, {position(loop): plus(times(loop.counter, box.stop), inner.counter)})
    singles = walk.substitute_all(singles, {position(loop): loop.counter})
    return Pairs(verdict, loop, box, _needed(loop, inner, facts), body, singles, staged, ordered)


def _state(verdict: Verdict) -> set[Var]:
    return {var for fold in verdict.folds for var in fold.state}


def _separated(body: Body, outer: Verdict, verdicts: Mapping[Var, Verdict]) -> tuple[For, Body, Body] | None:
    """The one inner loop, the code of a pair with what it needs from before that loop, and the rest."""
    others = [s for s in walk.statements(body) if isinstance(s, For | While | Store)]
    if len(others) != 1 or not isinstance(inner := others[0], For) or inner not in body or walk.breaks(inner.body):
        return None
    place, state = body.index(inner), _state(outer)
    inner = replace(inner, body=walk.rename(inner.body, _subtotals(outer, verdicts[inner.counter], body[place + 1 :])))
    temporaries = walk.assigned(inner.body) - state
    leading = computing(body[:place], exposed(inner.body) - state)
    if temporaries & (exposed(inner.body) | exposed(body[place + 1 :])) or walk.assigned(leading) & state:
        return None
    if exposed(inner.body) & state - exposed(body):
        return None  # a pair reads a last value, which only the rest computes
    singles = Liveness((*body[:place], *body[place + 1 :]), state).body
    return inner, (*leading, *inner.body), singles


def _subtotals(outer: Verdict, inner: Verdict, after: Body) -> dict[Var, Var]:
    """The sums of the inner loop that are only added to a sum of the outer one, to which pairs can add directly."""
    found = {}
    parts = _sums(inner) - _state(outer) - walk.assigned(after)
    for statement in after:
        match statement:
            case Assign(total, Op("add", (first, Var() as part))) if first == total and total in _sums(outer):
                if part in parts and list(walk.expressions(after)).count(part) == 1:
                    found[part] = total
    return found


def _sums(verdict: Verdict) -> set[Var]:
    plain = ((fold.state[0], fold.other[0], fold.combine) for fold in verdict.folds if not fold.scan)
    return {var for var, other, combine in plain if combine == (Assign(var, op("add", var, other)),)}


def _unskewed(outer: For, inner: For, body: Body) -> tuple[For, Body]:
    """Counts by the element, for a loop over a slice such as `x[i + 1:]`, whose index follows both counters."""
    indices = (index for access in accesses(body) for index in access.element.index)
    skews = (constant_slope(i, outer.counter) for i in indices if constant_slope(i, inner.counter) == 1)
    if next(skews, 0) != 1 or not is_hosted(*(walk.variables(inner.start, inner.stop) - {outer.counter})):
        return inner, body
    slid = replace(inner, start=plus(inner.start, outer.counter), stop=plus(plain_stop(inner), outer.counter))
    return slid, collected(
        walk.substitute_all(body, {inner.counter: minus(inner.counter, outer.counter)}), inner.counter
    )


def _box(outer: For, inner: For, facts: Facts) -> For | None:
    """`inner` over all that it reaches. At most one of its bounds may move, or the pairs would be a narrow band."""
    slopes = [constant_slope(bound, outer.counter) for bound in (inner.start, inner.stop)]
    start, stop = limit(inner.start, outer, "min"), limit(inner.stop, outer, "max")
    if None in slopes or all(slopes) or not start or not stop or not is_hosted(outer.start, outer.stop, start, stop):
        return None
    if not facts.nonnegative(outer.start) or not facts.nonnegative(start):
        return None
    exact = without_wrapping([inner.counter], [outer, inner], facts) == TRUE
    return replace(inner, start=start, stop=stop) if exact else None


def _needed(outer: For, inner: For, facts: Facts) -> tuple[Polynomial, ...]:
    """The margins of both loops, less those that follow from the others, as `i < n` does from `i < j < n`."""
    counted = facts.given(outer.counter, 0).given(inner.counter, 0)  # as tiles count
    kept = [margin for margin in (*margins(outer), *margins(inner)) if not counted.nonnegative(margin)]
    for margin in list(kept):
        others = [other for other in kept if other != margin]
        sums = [first + second for k, first in enumerate(others) for second in others[:k]]
        if any(is_hosted((margin - known).expr) and facts.nonnegative(margin - known) for known in sums):
            kept.remove(margin)
    return tuple(kept)


def _staged(body: Body, outer: Var, inner: Var) -> dict[Load, Var] | None:
    staged, changing = {}, walk.assigned(body)
    for element in dict.fromkeys(access.element for access in accesses(body)):
        counters = walk.variables(element) & {outer, inner}
        if len(counters) == 2:
            return None  # nothing is read again
        if counters and not walk.loads(*element.index) and not walk.variables(element) & changing:
            staged[element] = counters.pop()
    sizes = [sum(element.dtype.itemsize for element, own in staged.items() if own == side) for side in (outer, inner)]
    return staged if all(0 < size <= _MOST_STAGED_BYTES for size in sizes) else None
