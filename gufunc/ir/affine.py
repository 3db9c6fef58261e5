"""Integer expressions as polynomials, so that indices can be compared, shifted and rebuilt."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass

from gufunc.ir.nodes import INDEX, Const, Expr, Op, Var
from gufunc.ir.ops import const, op
from gufunc.ir.walk import variables

Monomial = tuple[Expr, ...]


@functools.lru_cache(maxsize=4096)
def _text(atom: Expr) -> str:
    if isinstance(atom, Op):
        return f"{atom.name}({','.join(map(_text, atom.args))})"
    return atom.name if isinstance(atom, Var) else repr(atom)


@dataclass(frozen=True)
class Polynomial:
    """A sum of products of atoms, which are the expressions that are no sums or products. It never overflows."""

    terms: tuple[tuple[Monomial, int], ...]

    @staticmethod
    def of(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
        totals: dict[Monomial, int] = {}
        for monomial, factor in terms:
            totals[monomial] = totals.get(monomial, 0) + factor
        kept = (term for term in totals.items() if term[1])
        return Polynomial(tuple(sorted(kept, key=lambda term: (not term[0], [*map(_text, term[0])]))))

    def __add__(self, other: Operand) -> Polynomial:
        return Polynomial.of(self.terms + polynomial(other).terms)

    def __neg__(self) -> Polynomial:
        return Polynomial(tuple((monomial, -factor) for monomial, factor in self.terms))

    def __sub__(self, other: Operand) -> Polynomial:
        return self + -polynomial(other)

    def __mul__(self, other: Operand) -> Polynomial:
        right = polynomial(other).terms
        return Polynomial.of((tuple(sorted(m + n, key=_text)), a * b) for m, a in self.terms for n, b in right)

    @property
    def constant(self) -> int | None:
        """The value, if there are no atoms."""
        return None if any(monomial for monomial, _ in self.terms) else sum(factor for _, factor in self.terms)

    @property
    def atoms(self) -> list[Expr]:
        return list(dict.fromkeys(atom for monomial, _ in self.terms for atom in monomial))

    def split(self, atom: Expr) -> tuple[Polynomial, Polynomial]:
        """`factor` and `rest` in `factor * atom + rest`."""
        factor = [(m[: m.index(atom)] + m[m.index(atom) + 1 :], k) for m, k in self.terms if atom in m]
        return Polynomial.of(factor), Polynomial.of(term for term in self.terms if atom not in term[0])

    def slope(self, counter: Var) -> Polynomial | None:
        """What a step of `counter` adds, if that is always the same."""
        factor, rest = self.split(counter)
        return None if counter in variables(*factor.atoms, *rest.atoms) else factor

    @property
    def expr(self) -> Expr:
        """As an expression that is known not to overflow. The constant comes last, where a load can absorb it."""
        return self._written("iadd", "isub", "imul")

    @property
    def wrapping(self) -> Expr:
        """As an expression that may wrap. It equals any other with this polynomial, whether or not they do."""
        return self._written("add", "sub", "mul")

    def _written(self, add: str, sub: str, mul: str) -> Expr:
        total: Expr | None = None
        for monomial, factor in sorted(self.terms, key=lambda term: (not term[0], term[1] < 0)):
            subtract = factor < 0 and total is not None
            scale = -factor if subtract else factor
            factors = monomial if monomial and scale == 1 else (*monomial, const(_wrapped(scale)))
            term = functools.reduce(lambda p, q: op(mul, p, q), factors)
            total = term if total is None else op(sub if subtract else add, total, term)
        return total or const(0)


Operand = Polynomial | Expr | int


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def polynomial(value: Operand) -> Polynomial:
    if isinstance(value, Polynomial):
        return value
    if isinstance(value, int | Const):
        number = int(value if isinstance(value, int) else value.value)
        return Polynomial((((), number),) if number else ())
    if isinstance(value, Op) and value.dtype == INDEX:
        match value.name:
            case "add" | "iadd":
                return polynomial(value.args[0]) + value.args[1]
            case "sub" | "isub":
                return polynomial(value.args[0]) - value.args[1]
            case "neg":
                return -polynomial(value.args[0])
            case "mul" | "imul":
                left, right = map(polynomial, value.args)
                if len(left.terms) * len(right.terms) <= _MOST_TERMS:
                    return left * right
    return Polynomial((((value,), 1),))


_MOST_TERMS = 32  # a product of sums that would have more stays an atom


def plus(*terms: Operand) -> Expr:
    return sum(map(polynomial, terms), polynomial(0)).expr


def minus(left: Operand, right: Operand) -> Expr:
    return (polynomial(left) - right).expr


def times(left: Operand, right: Operand) -> Expr:
    return (polynomial(left) * right).expr


def ceil_div(dividend: Operand, divisor: Operand) -> Expr:
    return op("idiv", plus(dividend, divisor, -1), plus(divisor))
