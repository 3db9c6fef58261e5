"""What is known of the integers at a point of a kernel, and the inequalities that follow."""

from __future__ import annotations

import bisect
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gufunc.ir.affine import Operand, Polynomial, polynomial
from gufunc.ir.nodes import INDEX, Body, Const, Expr, For, Op, Var
from gufunc.ir.ops import FALSE, TRUE, is_op
from gufunc.ir.walk import assigned, loads, variables

LARGEST_SIZE = 2**62
_LARGEST = 2**63 - 1
_MOST_POWER = 16  # of a ceiling: nothing larger fits on a chip
_DEPTH = 12  # substitutions in one proof
_NEGATION = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


@dataclass(frozen=True)
class Bounds:
    """Inclusive limits of an atom. Those of a higher `rank` may be stated in terms of the lower ones."""

    rank: int = 1
    lower: tuple[Polynomial, ...] = ()
    upper: tuple[Polynomial, ...] = ()
    multiple: int = 1


@dataclass(frozen=True)
class Facts:
    bounds: Mapping[Expr, Bounds] = field(default_factory=dict)
    wraps_under: Facts | None = None  # narrower facts, by which wraparound is judged in place of these

    def given(self, atom: Expr, least: Operand, most: Operand = LARGEST_SIZE, multiple: int = 1) -> Facts:
        """With an atom that never changes, such as a size."""
        return Facts({**self.bounds, atom: Bounds(0, (polynomial(least),), (polynomial(most),), multiple)})

    def dividing(self, atom: Expr, multiple: int) -> Facts:
        """With an atom that is a multiple of `multiple`, and may have any sign."""
        return Facts({**self.bounds, atom: Bounds(0, multiple=multiple)})

    def contains(self, shape: tuple[Expr, ...], index: tuple[Expr, ...]) -> bool:
        return all(self.nonnegative(i) and self.at_most(polynomial(i) + 1, n) for i, n in zip(index, shape))

    def counting(self, counter: Var, start: Expr, stop: Expr, multiple: int = 1) -> Facts:
        """With a new innermost counter."""
        lower = (polynomial(start),) if self._exact(start) else ()
        upper = (polynomial(stop) - 1,) if self._exact(stop) else ()
        return Facts({**self.bounds, counter: Bounds(len(self.bounds) + 2, lower, upper, multiple)})

    def inside(self, loop: For) -> Facts:
        multiple = math.gcd(self.multiple(loop.start), self.multiple(loop.step))
        return self.counting(loop.counter, loop.start, loop.stop, multiple)

    def assuming(self, test: Expr, holds: bool, throughout: Body = ()) -> Facts:
        """With the outcome of `test`, as far as it stays true while `throughout` runs."""
        if not isinstance(test, Op):
            return self
        if test.name == "not":
            return self.assuming(test.args[0], not holds, throughout)
        if test.name == ("and" if holds else "or"):
            return self.assuming(test.args[0], holds, throughout).assuming(test.args[1], holds, throughout)
        if not self._comparable(test) or variables(test) & assigned(throughout):
            return self
        name, gap = test.name if holds else _NEGATION[test.name], polynomial(test.args[0]) - test.args[1]
        if name == "ne":
            name = "gt" if self.nonnegative(gap) else name
        facts = self
        for known in {"lt": [-gap - 1], "le": [-gap], "gt": [gap - 1], "ge": [gap], "eq": [gap, -gap], "ne": []}[name]:
            facts = facts._with_nonnegative(known)
        return facts

    def decide(self, test: Op) -> Const | None:
        """The value of an integer comparison, if it is always the same."""
        if not self._comparable(test):
            return None
        gap = polynomial(test.args[0]) - test.args[1]
        for name, outcome in (test.name, TRUE), (_NEGATION[test.name], FALSE):
            ways = {"lt": [-gap - 1], "le": [-gap], "gt": [gap - 1], "ge": [gap], "ne": [gap - 1, -gap - 1]}
            if gap.constant == 0 if name == "eq" else any(map(self.nonnegative, ways[name])):
                return outcome
        return None

    def at_most(self, small: Operand, large: Operand) -> bool:
        return self.nonnegative(polynomial(large) - small)

    def nonnegative(self, value: Operand, depth: int = _DEPTH) -> bool:
        """Whether `value` is provably at least 0, by replacing its atoms with their limits, innermost first."""
        value = polynomial(value)
        if value.constant is not None or not depth:
            return value.constant is not None and value.constant >= 0
        atom = max(value.atoms, key=self._rank)
        factor, rest = value.split(atom)
        rising = self.nonnegative(factor, depth - 1)
        if not rising and not self.nonnegative(-factor, depth - 1):
            return False

        def holds_for(replacement: Operand) -> bool:
            return self.nonnegative(factor * replacement + rest, depth - 1)

        if isinstance(atom, Op) and atom.name in ("min", "max", "select"):
            # It equals one of its last two arguments, and a maximum is at least each of them.
            enough = any if atom.name == ("max" if rising else "min") else all
            if enough(holds_for(arg) and self.never_wraps(arg) for arg in atom.args[-2:]):
                return True
        bounds = self._bounds_of(atom)
        if limits := bounds.lower if rising else bounds.upper:
            return any(map(holds_for, limits))
        return atom.dtype == INDEX and holds_for(-_LARGEST - 1 if rising else _LARGEST)

    def multiple(self, value: Operand) -> int:
        """A number that divides `value`. It is 0 for 0, which every number divides."""
        terms = polynomial(value).terms
        return math.gcd(*(factor * math.prod(map(self._multiple_of, monomial)) for monomial, factor in terms))

    def ceiling(self, value: Operand) -> int | None:
        """A constant that `value` never exceeds: itself if it is one, else a power of two."""
        value = polynomial(value)
        if value.constant is not None:
            return value.constant
        power = bisect.bisect_left(range(_MOST_POWER + 1), True, key=lambda power: self.at_most(value, 2**power))
        return 2**power if power <= _MOST_POWER else None

    def _multiple_of(self, atom: Expr) -> int:
        if isinstance(atom, Op) and atom.name in ("min", "max"):
            return math.gcd(*map(self.multiple, atom.args))
        return self.bounds.get(atom, Bounds()).multiple

    def _rank(self, atom: Expr) -> tuple[int, bool]:
        ranks = (self.bounds.get(var, Bounds()).rank for var in variables(atom))
        return max(ranks, default=0), not isinstance(atom, Var)

    def _bounds_of(self, atom: Expr) -> Bounds:
        known = self.bounds.get(atom, Bounds())
        if not isinstance(atom, Op) or atom.name not in ("imod", "mod", "idiv", "floordiv"):
            return known
        dividend, divisor = atom.args
        if not self.never_wraps(divisor) or (atom.name in ("mod", "floordiv") and not self.nonnegative(divisor)):
            return known
        if atom.name in ("imod", "mod"):  # which is 0 for a divisor of 0
            upper = polynomial(divisor) - int(atom.name == "imod" or self.at_most(1, divisor))
        elif self.never_wraps(dividend) and (atom.name == "idiv" or self.nonnegative(dividend)):
            upper = polynomial(dividend)
        else:
            return known
        return replace(known, lower=(*known.lower, polynomial(0)), upper=(*known.upper, upper))

    def _with_nonnegative(self, value: Polynomial) -> Facts:
        if not value.atoms:
            return self
        atom = max(value.atoms, key=self._rank)
        factor, rest = value.split(atom)
        known = self.bounds.get(atom, Bounds())
        if factor.constant == 1:
            known = replace(known, lower=(-rest, *known.lower))
        elif factor.constant == -1:
            known = replace(known, upper=(rest, *known.upper))
        return Facts({**self.bounds, atom: known})

    def _comparable(self, test: Op) -> bool:
        return test.name in _NEGATION and all(map(self._exact, test.args))

    def _exact(self, value: Expr) -> bool:
        """Whether `value` equals its polynomial wherever it is met: a load may change."""
        return not loads(value) and self.never_wraps(value)

    def never_wraps(self, value: Expr) -> bool:
        """Whether `value` is an int64 that equals its polynomial. The user's arithmetic wraps."""
        if value.dtype != INDEX or not is_op(value, "add", "sub", "mul", "neg"):
            return value.dtype == INDEX
        facts = self.wraps_under or self
        return facts.at_most(value, _LARGEST) and facts.at_most(-_LARGEST - 1, value)
