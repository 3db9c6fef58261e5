"""The range of an expression of sizes, by interval arithmetic. It is tighter than `Facts.ceiling`'s power of two."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple

from gufunc.ir.facts import Facts
from gufunc.ir.nodes import INDEX, Const, Expr, Op


class Interval(NamedTuple):
    least: int
    most: int


_ANY = Interval(-(2**63), 2**63 - 1)

# Each is monotonic in one argument while the other is fixed, so its extremes lie at the corners.
_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    **dict.fromkeys(("add", "iadd"), operator.add),
    **dict.fromkeys(("sub", "isub"), operator.sub),
    **dict.fromkeys(("mul", "imul"), operator.mul),
    **dict.fromkeys(("floordiv", "idiv"), operator.floordiv),  # by a positive number
    "min": min,
    "max": max,
}


def largest(value: Expr, facts: Facts) -> int:
    """A number that `value` never exceeds."""
    return min(interval(value, facts).most, facts.ceiling(value) or _ANY.most)


def interval(value: Expr, facts: Facts) -> Interval:
    if value.dtype != INDEX:
        return _ANY
    match value:
        case Const(number):
            return Interval(number, number)
        case Op("select", (_, then, orelse)):
            ends = *interval(then, facts), *interval(orelse, facts)
            return Interval(min(ends), max(ends))
        case Op(name, (p, q)) if name in _MONOTONIC:
            left, right = interval(p, facts), interval(q, facts)
            if name in ("floordiv", "idiv") and right.least <= 0:
                return _ANY
            corners = [_MONOTONIC[name](x, y) for x in left for y in right]
            wraps = min(corners) < _ANY.least or max(corners) > _ANY.most
            return _ANY if wraps else Interval(min(corners), max(corners))
    if (bounds := facts.bounds.get(value)) is None:
        return _ANY
    lower = (limit.constant for limit in bounds.lower if limit.constant is not None)
    upper = (limit.constant for limit in bounds.upper if limit.constant is not None)
    return Interval(max(lower, default=_ANY.least), min(upper, default=_ANY.most))
