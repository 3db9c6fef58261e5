"""Integer arithmetic in one canonical form, so that equal sizes and indices are equal expressions."""

from __future__ import annotations

from gufunc.frontend.scalars import ZERO, build
from gufunc.ir.nodes import INDEX, Const, Expr, Op, Var
from gufunc.ir.ops import const, expr, op

Terms = dict[Expr | None, int]  # the coefficient of each term; None stands for 1

_PROOF_DEPTH = 8


def terms(value: Expr | int) -> Terms:
    match expr(value):
        case Const(number):
            return {None: number} if number else {}
        case Op("add", (p, q)):
            return _combine(terms(p), terms(q), 1)
        case Op("sub", (p, q)):
            return _combine(terms(p), terms(q), -1)
        case Op("neg", (p,)):
            return _combine({}, terms(p), -1)
        case Op("mul", (Const(factor), p)) | Op("mul", (p, Const(factor))):
            return _combine({}, terms(p), factor)
    return {expr(value): 1}


def _combine(first: Terms, second: Terms, factor: int) -> Terms:
    total = dict(first)
    for term, coefficient in second.items():
        total[term] = total.get(term, 0) + factor * coefficient
    return {term: coefficient for term, coefficient in total.items() if coefficient}


def from_terms(form: Terms) -> Expr:
    total: Expr | None = None
    for term in sorted(form, key=lambda term: (form[term] < 0, term is None, repr(term))):
        factor = form[term] if total is None else abs(form[term])
        part = const(factor) if term is None else term if factor == 1 else op("mul", term, const(factor))
        total = part if total is None else op("add" if form[term] > 0 else "sub", total, part)
    return ZERO if total is None else total


def add(p: Expr | int, q: Expr | int) -> Expr:
    return from_terms(_combine(terms(p), terms(q), 1))


def sub(p: Expr | int, q: Expr | int) -> Expr:
    return from_terms(_combine(terms(p), terms(q), -1))


def mul(p: Expr | int, q: Expr | int) -> Expr:
    p, q = expr(p), expr(q)
    return from_terms(terms(op("mul", p, q) if repr(p) <= repr(q) else op("mul", q, p)))


def product(factors: tuple[Expr, ...]) -> Expr:
    total: Expr = Const(1, INDEX)
    for factor in factors:
        total = mul(total, factor)
    return total


class Facts:
    """What is known about the variables that never change, and the proofs that follow."""

    def __init__(self) -> None:
        self.ranges: dict[Expr, tuple[Expr | None, Expr | None]] = {}  # inclusive, oldest first
        self.formulas: dict[Expr, Expr] = {}  # of the sizes that the layout computes

    def not_negative(self, value: Expr | int) -> bool:
        return self._prove(terms(value), _PROOF_DEPTH)

    def at_most(self, p: Expr | int, q: Expr | int) -> bool:
        return self._prove(_combine(terms(q), terms(p), -1), _PROOF_DEPTH)

    def same(self, p: Expr, q: Expr) -> bool:
        if p == q:
            return True
        for size, formula in self.formulas.items():
            for one, other in ((p, q), (q, p)):
                if one == size and other in (formula, self.maximum(formula, 0)):
                    return True
        return self.at_most(p, q) and self.at_most(q, p)

    def differs(self, p: Expr, q: Expr) -> Expr:
        """A test that is constant where it can be."""
        if self.at_most(add(p, 1), q) or self.at_most(add(q, 1), p):
            return build("ne", 0, 1)
        return build("ne", 0, 0) if self.same(p, q) else build("ne", p, q)

    def below(self, p: Expr | int, q: Expr | int) -> Expr:
        """The test `p < q`, constant where it can be."""
        if self.at_most(q, p):
            return build("lt", 0, 0)
        return build("lt", 0, 1) if self.at_most(add(p, 1), q) else build("lt", p, q)

    def maximum(self, p: Expr | int, q: Expr | int) -> Expr:
        p, q = add(p, 0), add(q, 0)
        if self.at_most(q, p):
            return p
        if self.at_most(p, q):
            return q
        if q == ZERO and (inner := self._without_clamp(p)) is not None:
            return self.maximum(inner, 0)
        return op("max", p, q)

    def minimum(self, p: Expr | int, q: Expr | int) -> Expr:
        p, q = add(p, 0), add(q, 0)
        return p if self.at_most(p, q) else q if self.at_most(q, p) else op("min", p, q)

    def _without_clamp(self, value: Expr) -> Expr | None:
        """`x - k` for `max(x, 0) - k`: they are equal wherever either is positive."""
        for term, coefficient in terms(value).items():
            if coefficient == 1 and isinstance(term, Op) and term.name == "max" and term.args[1] == ZERO:
                if self.at_most(value, term):
                    return add(sub(value, term), term.args[0])
        return None

    def _prove(self, form: Terms, depth: int) -> bool:
        unknown = [term for term in form if term is not None]
        if not unknown or depth == 0:
            return not unknown and form.get(None, 0) >= 0
        # A bound mentions only older variables, so the newest goes first.
        order = list(self.ranges)
        term = max(unknown, key=lambda term: order.index(term) if term in self.ranges else len(order))
        rest = {other: coefficient for other, coefficient in form.items() if other != term}
        bounds, needs_all = self._bounds(term, upper=form[term] < 0)
        proofs = (self._prove(_combine(rest, terms(bound), form[term]), depth - 1) for bound in bounds)
        return all(proofs) if needs_all else any(proofs)

    def _bounds(self, term: Expr, upper: bool) -> tuple[tuple[Expr, ...], bool]:
        """Bounds of `term`, and whether they hold only when taken together."""
        match term:
            case Var() if term in self.formulas:
                return (self.formulas[term], *(() if upper else (ZERO,))), False
            case Var() if (bound := self.ranges.get(term, (None, None))[upper]) is not None:
                return (bound,), False
            case Op("max" | "min" as name, arguments):
                return arguments, upper == (name == "max")
            case Op("select", (_, p, q)):
                return (p, q), True
            case Op("mod", (_, divisor)) if self.not_negative(divisor):
                return (divisor if upper else ZERO,), False
            case Op("mul" | "floordiv" as name, (p, q)) if self.not_negative(p) and self.not_negative(q):
                return ((ZERO,) if not upper else (p,) if name == "floordiv" else ()), False
        return (), False
