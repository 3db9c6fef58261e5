"""The bounds of loops, above all those that move with an outer counter, as in a window or a triangle."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from gufunc.ir import walk
from gufunc.ir.affine import Operand, Polynomial, minus, plus, polynomial
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Body, Const, Expr, For, Load, Op, Var, size
from gufunc.ir.ops import all_of, const, op

MODEST = 2**48  # no size is larger
_SAFE = 2**58  # a sum of a few such numbers cannot wrap


def is_hosted(*values: Expr) -> bool:
    """Whether the host can compute `values` from the sizes, as it must the size of a launch."""
    return not walk.loads(*values) and all(var.name.endswith(size("").name) for var in walk.variables(*values))


def host_guess(value: Expr) -> Expr:
    """`value` with 0 for each scalar that is no size: `n + 1` for `n - w + 1`."""
    return walk.substitute(value, {var: const(0, var.dtype) for var in walk.variables(value) if not is_hosted(var)})


def margins(loop: For) -> list[Polynomial]:
    """Polynomials that are all at least 0 where the counter lies within its bounds, and only there."""
    counter = polynomial(loop.counter)
    return [*_conjuncts(counter - loop.start), *_conjuncts(polynomial(plain_stop(loop)) - counter - 1)]


def _conjuncts(margin: Polynomial) -> list[Polynomial]:
    """`min(p, q) >= 0` is `p >= 0 and q >= 0`."""
    for atom in margin.atoms:
        factor, rest = margin.split(atom)
        if isinstance(atom, Op) and factor.constant and atom.name == ("min" if factor.constant > 0 else "max"):
            return [part for arg in atom.args for part in _conjuncts(factor * arg + rest)]
    return [margin]


def plain_stop(loop: For) -> Expr:
    """`stop`, for a loop that runs up to `max(stop, start)`, as one over a slice does."""
    match loop.stop:
        case Op("max", (stop, start)) if start == loop.start:
            return stop
    return loop.stop


def constant_slope(value: Operand, counter: Var) -> int | None:
    slope = polynomial(value).slope(counter)
    return None if slope is None else slope.constant


def collected(body: Body, counter: Var) -> Body:
    """With the terms collected in each index that is `counter` plus or minus something, so that a shift cancels."""

    def tidied(element: Load) -> Load:
        index = (plus(each) if constant_slope(each, counter) in (1, -1) else each for each in element.index)
        return replace(element, index=tuple(index))

    return walk.redirect(body, tidied)


def limit(value: Operand, outer: For, kind: str, by_ends: bool = True) -> Expr | None:
    """The "min" or the "max" of `value` over the iterations of `outer`, or a number beyond it.

    Without `by_ends`, only a limit counts that holds however long `outer` runs: `k` for `min(k, i + 1)`.
    """
    value, counter = polynomial(value), outer.counter
    moving = [atom for atom in value.atoms if atom != counter and counter in walk.variables(atom)]
    atom = max(moving, key=lambda each: len(list(walk.subexpressions(each))), default=counter)
    factor, rest = value.split(atom)
    if factor.constant is None:
        return None
    if factor.constant == 0:
        return value.expr
    if atom == counter:
        end = outer.start if (factor.constant > 0) == (kind == "min") else minus(outer.stop, 1)
        return (factor * end + rest).expr if by_ends else None
    if not isinstance(atom, Op) or atom.name not in ("min", "max"):
        return None
    choice = atom.name if factor.constant > 0 else {"min": "max", "max": "min"}[atom.name]
    first, second = (limit(factor * arg + rest, outer, kind, by_ends) for arg in atom.args)
    if first and second:
        return op(choice, first, second)
    return None if choice == kind else first or second


def without_wrapping(values: Iterable[Expr], loops: Iterable[For], facts: Facts) -> Expr | None:
    """A test on the scalars in `values`, under which these equal their polynomials within `loops`, if there is one."""
    counters = {loop.counter: loop for loop in loops}
    scalars: dict[Expr, None] = {}

    def magnitude(value: Expr) -> int:
        match value:
            case Const(number):
                return abs(number)
            case Var() if value in counters:
                return max(magnitude(counters[value].start), magnitude(counters[value].stop))
            case Op("add" | "sub" | "neg" | "iadd" | "isub", args):
                return sum(map(magnitude, args))
            case Op("min" | "max", args):
                return max(map(magnitude, args))
            case Op("mul" | "imul", (left, right)):
                return magnitude(left) * magnitude(right)
        if walk.loads(value) or walk.variables(value) & counters.keys():
            return _SAFE
        scalars[value] = None
        return MODEST

    if any(magnitude(value) >= _SAFE for value in values):
        return None
    return all_of(*(test for scalar in scalars for test in _modest(scalar, facts)))


def _modest(value: Expr, facts: Facts) -> Iterator[Expr]:
    if not facts.at_most(-MODEST, value):
        yield op("ge", value, -MODEST)
    if not facts.at_most(value, MODEST):
        yield op("le", value, MODEST)
