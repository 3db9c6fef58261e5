"""The ranges of the variables that never change, and the tests of sizes and indices that `Facts` settles with them."""

from __future__ import annotations

from gufunc.frontend import sizes
from gufunc.frontend.scalars import ZERO, build
from gufunc.ir import walk
from gufunc.ir.affine import Operand, Polynomial, polynomial
from gufunc.ir.facts import LARGEST_SIZE, Bounds, Facts
from gufunc.ir.nodes import INDEX, Expr, Op, Var
from gufunc.ir.ops import FALSE, TRUE, expr, op

# Sizes have no useful limit here, yet `np.empty(n * m)` must need no check. So arithmetic counts as free of wraparound
# if it is for lengths and trip counts up to this. What comes from data or from a large constant does not pass.
# An index that `boundscheck` checks gets no such credit: see `may_wrap`.
_MODERATE = 2**15


class Ranges:
    def __init__(self) -> None:
        self._bounds: dict[Expr, Bounds] = {}
        self._moderate: dict[Expr, Bounds] = {}  # the same, with every length and trip count moderate
        self._formulas: dict[Expr, Expr] = {}  # of the sizes that the layout computes
        self._origins: dict[Expr, tuple[Expr, ...]] = {}  # what the bounds of each variable were drawn from
        self._facts = Facts(self._bounds, wraps_under=Facts(self._moderate))

    def add_length(self, length: Expr, formula: Expr | None = None) -> None:
        """Notes that `length` is that of an array."""
        if formula is not None:
            self._formulas[length] = formula
            known = polynomial(formula)
            self._add(length, (known, polynomial(0)), (known,))
        elif polynomial(length).atoms == [length] and length not in self._bounds:
            self._add(length, (polynomial(0),), (polynomial(LARGEST_SIZE),), _MODERATE)

    def add_counter(self, counter: Var, start: Expr, stop: Expr) -> None:
        self._origins[counter] = start, stop
        lower, upper = self._limit(start, 0), self._limit(stop, -1)
        self._add(counter, lower, upper, lower[0] + _MODERATE if lower else None)

    def add_copy(self, variable: Var, counter: Expr) -> None:
        self._origins[variable] = (counter,)
        self._add(variable, (polynomial(counter),), (polynomial(counter),))

    def add_definition(self, variable: Var, value: Expr) -> None:
        """What `value` reads may change later, so only its sign and its order of magnitude are kept."""
        if self.not_negative(value):
            self._origins[variable] = (value,)
            is_moderate = Facts(self._moderate).at_most(value, _MODERATE**2)
            self._add(variable, (polynomial(0),), (), _MODERATE if is_moderate else None)

    def _limit(self, value: Expr, offset: int) -> tuple[Polynomial, ...]:
        return (polynomial(value) + offset,) if self._facts.never_wraps(value) else ()

    def _add(
        self, atom: Expr, lower: tuple[Polynomial, ...], upper: tuple[Polynomial, ...], moderate: Operand | None = None
    ) -> None:
        rank = len(self._bounds) + 2 if any(limit.atoms for limit in lower + upper) else 0
        self._bounds[atom] = Bounds(rank, lower, upper)
        self._moderate[atom] = Bounds(rank, lower, upper if moderate is None else (polynomial(moderate), *upper))

    def not_negative(self, value: Expr | int) -> bool:
        return self.at_most(0, value)

    def at_most(self, p: Expr | int, q: Expr | int, margin: int = 0) -> bool:
        """Whether `p + margin <= q` is proved."""
        facts = self._facts
        return facts.at_most(polynomial(p) + margin, q) and facts.never_wraps(expr(p)) and facts.never_wraps(expr(q))

    def may_wrap(self, value: Expr) -> bool:
        """Whether the arithmetic in `value`, or that behind the bounds of its variables, wraps for some sizes."""
        facts, seen, pending = Facts(self._bounds), set[Expr](), [value]
        while pending:
            for part in set(walk.subexpressions(pending.pop())) - seen:
                if part.dtype == INDEX and not facts.never_wraps(part):
                    return True
                seen.add(part)
                pending += self._origins.get(part, ())
        return False

    def same(self, p: Expr, q: Expr) -> bool:
        if p == q or polynomial(p) == polynomial(q):
            return True
        for size, other in (p, q), (q, p):
            if (formula := self._formulas.get(size)) and other in (formula, self.maximum(formula, 0)):
                return True
        return self.at_most(p, q) and self.at_most(q, p)

    def differs(self, p: Expr, q: Expr) -> Expr:
        """A test that is constant where it can be."""
        if self.same(p, q):
            return FALSE
        return TRUE if self.at_most(p, q, 1) or self.at_most(q, p, 1) else build("ne", p, q)

    def below(self, p: Expr | int, q: Expr | int) -> Expr:
        """The test `p < q`, constant where it can be."""
        return FALSE if self.at_most(q, p) else TRUE if self.at_most(p, q, 1) else build("lt", p, q)

    def maximum(self, p: Expr | int, q: Expr | int) -> Expr:
        p, q = sizes.add(p, 0), sizes.add(q, 0)
        if p == q or self.at_most(q, p):
            return p
        if self.at_most(p, q):
            return q
        if q == ZERO and (inner := self._without_clamp(p)) is not None:
            return self.maximum(inner, 0)
        return op("max", p, q)

    def minimum(self, p: Expr | int, q: Expr | int) -> Expr:
        p, q = sizes.add(p, 0), sizes.add(q, 0)
        return p if p == q or self.at_most(p, q) else q if self.at_most(q, p) else op("min", p, q)

    def _without_clamp(self, value: Expr) -> Expr | None:
        """`x - k` for `max(x, 0) - k`: they are equal wherever either is positive."""
        for monomial, factor in polynomial(value).terms:
            match monomial:
                case (Op("max", (x, low)) as clamp,) if factor == 1 and low == ZERO and self.at_most(value, clamp):
                    inner = sizes.add(sizes.sub(value, clamp), x)
                    if self._facts.never_wraps(x) and self._facts.never_wraps(inner):
                        return inner
        return None
