"""Divides by a float64 that a loop does not change through its reciprocal, with the division's own bits.

The reciprocal is computed before the outermost such loop. On CUDA, a quotient of extreme size branches to the
division. The CPU's vectors cannot branch, and with guards in place of a branch they are hardly faster than the
division. So there only quotients that are rounded to float32 are changed, which need no more than a blend.
Float32 division is cheap on both, and stays.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field

import numpy as np

from gufunc.ir import ops, walk
from gufunc.ir.nodes import Assign, Body, Const, Expr, For, Load, Op, Stmt, Var, While
from gufunc.ir.ops import MODERATE, const, op

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)

# Divisions that repay the reciprocal, which costs one itself. On the CPU one instruction divides a whole vector.
_FEWEST_ON_CUDA, _FEWEST_ON_CPU = 4, 16
_MOST_DIVISORS = 4  # for one loop, in which each takes registers throughout
_RESCALING = 600  # binary places, which bring any divisor within 2**500 of one
_IMMOVABLE = ops.SHUFFLES | {"idiv", "imod"}  # other lanes must take part, or it faults without its guard


def use_reciprocals(body: Body, cuda: bool) -> Body:
    numbers = itertools.count()

    def visit(statement: Stmt) -> Body:
        if isinstance(statement, For | While) and statement.rare:
            return (statement,)
        before: list[Stmt] = []
        if isinstance(statement, For | While) and _repeats(statement) >= (_FEWEST_ON_CUDA if cuda else _FEWEST_ON_CPU):
            hoister = _Hoister(walk.assigned((statement,)), numbers, before)
            change = hoister.on_cuda if cuda else hoister.on_cpu
            statement = walk.with_bodies(statement, lambda inner: walk.rewrite_expressions(inner, change))
        return *before, walk.with_bodies(statement, each)

    def each(part: Body) -> Body:
        return tuple(new for statement in part for new in (visit(statement) if _divides(statement) else (statement,)))

    return each(body)


def _is_division(value: Expr) -> bool:
    return ops.is_op(value, "div") and value.dtype == DOUBLE


def _divides(statement: Stmt) -> bool:
    return any(_is_division(value) for inner in walk.bodies(statement) for value in walk.expressions(inner))


def _repeats(loop: For | While) -> float:
    """How often the innermost statement may run, which is without limit unless the bounds are constant."""
    match loop:
        case For(start=Const(start), stop=Const(stop), step=Const(step)):
            inner = (_repeats(each) for each in walk.statements(loop.body) if isinstance(each, For | While))
            return len(range(start, stop, step)) * max(inner, default=1)
    return math.inf


@dataclass
class _Hoister:
    """Rewrites the divisions of one loop, and adds to `before` what they need."""

    changing: set[Var]
    numbers: itertools.count[int]
    before: list[Stmt]
    known: dict[Expr, tuple[Expr, ...]] = field(default_factory=dict)  # for each divisor, what stands for it

    def on_cuda(self, value: Expr) -> Expr:
        if not isinstance(value, Op) or not _is_division(value):
            return value
        dividend, divisor = value.args
        holds, steady, moving = self._cases(divisor)
        if not self._suits(steady):
            return value
        if steady not in self.known:
            held = self._hoisted("divisor", steady)
            size = op("abs", held)
            moderate = op("and", op("gt", size, _power(-MODERATE)), op("lt", size, _power(MODERATE)))
            reciprocal = op("select", moderate, _inverse(held), const(math.nan, DOUBLE))
            self.known[steady] = held, self._hoisted("reciprocal", reciprocal)
        return ops.select(holds, op("div_by_reciprocal", dividend, *self.known[steady]), op("div", dividend, moving))

    def on_cpu(self, value: Expr) -> Expr:
        match value:
            case Op("cast", (Op(args=(dividend, divisor)) as quotient,)) if _is_division(quotient):
                if value.dtype == SINGLE and self._suits(divisor):
                    if divisor not in self.known:
                        self.known[divisor] = self._rescaled(divisor)
                    scale, scaled, reciprocal = self.known[divisor]
                    dividend = dividend if scale == _power(0) else op("mul", dividend, scale)
                    return ops.cast(op("div_for_float32", dividend, scaled, reciprocal), SINGLE)
        return value

    def _rescaled(self, divisor: Expr) -> tuple[Expr, Expr, Expr]:
        """A power of two, the divisor times that, and the reciprocal of this.

        Where the dividend times the same power overflows or underflows, so does the float32.
        """
        scaled, scale = self._hoisted("divisor", divisor), _power(0)
        if not _is_never_extreme(divisor):
            size = op("abs", scaled)
            if_not_large = op("select", op("lt", size, _power(-MODERATE)), _power(_RESCALING), scale)
            choice = op("select", op("gt", size, _power(MODERATE)), _power(-_RESCALING), if_not_large)
            scale = self._hoisted("scale", choice)
            scaled = self._hoisted("divisor", op("mul", scaled, scale))
        return scale, scaled, self._hoisted("reciprocal", _inverse(scaled))

    def _cases(self, divisor: Expr) -> tuple[Expr, Expr, Expr]:
        """For a divisor such as `min(i + 1, window)`: whether it is at its limit, the limit, and its value if not."""
        match divisor:
            case Op("cast", (Op("min" | "max" as name, (p, q)),)) if p.dtype.kind in "iu":
                for limit, other in (p, q), (q, p):
                    if self._is_invariant(limit) and not self._is_invariant(other):
                        reached = op("ge" if name == "min" else "le", other, limit)
                        return reached, ops.cast(limit, DOUBLE), ops.cast(other, DOUBLE)
        return ops.TRUE, divisor, divisor

    def _is_invariant(self, value: Expr) -> bool:
        """And safe to compute where the loop might not have."""
        parts = walk.subexpressions(value)
        return not any(isinstance(p, Load) or ops.is_op(p, *_IMMOVABLE) or p in self.changing for p in parts)

    def _suits(self, divisor: Expr) -> bool:
        number = divisor.args[0] if isinstance(divisor, Op) and divisor.name == "cast" else divisor
        if isinstance(number, Const) and math.frexp(abs(number.value))[0] == 0.5:  # LLVM multiplies by itself
            return False
        return divisor in self.known or (len(self.known) < _MOST_DIVISORS and self._is_invariant(divisor))

    def _hoisted(self, stem: str, value: Expr) -> Expr:
        if isinstance(value, Var | Const):
            return value
        var = Var(f"{stem}.invariant.{next(self.numbers)}", DOUBLE)
        self.before.append(Assign(var, value))
        return var


def _is_never_extreme(divisor: Expr) -> bool:
    """Whether it is zero, infinite, NaN or moderate."""
    if isinstance(divisor, Const):
        return 2.0**-MODERATE < abs(divisor.value) < 2.0**MODERATE
    return isinstance(divisor, Op) and divisor.name == "cast" and divisor.args[0].dtype not in (DOUBLE, np.complex128)


def _power(exponent: int) -> Expr:
    return const(2.0**exponent, DOUBLE)


def _inverse(value: Expr) -> Expr:
    return op("div", _power(0), value)
