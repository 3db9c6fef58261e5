"""Clamped sums, such as `s = max(0, s + x)`: each iteration maps a number to `min(max(s + shift, low), high)`.

Such maps compose to one of the same form. A piece of the loop finds `low` and `high` by running the body from both ends
of the number line, and `shift` by running it without its limits.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gufunc.analysis.algebra import keeps
from gufunc.analysis.flow import Flow
from gufunc.analysis.hazards import Hazard, safe_range
from gufunc.analysis.match import Additions, Match, derived, others
from gufunc.ir import walk
from gufunc.ir.affine import minus
from gufunc.ir.nodes import INDEX, Assign, Body, Const, Expr, Fold, For, If, Op, Stmt, Var
from gufunc.ir.ops import LAZY, cast, const, is_op, op

_LIMITS = "max", "min", "maximum", "minimum", "fmax", "fmin"
# Integers stand in for the ends of the line. With so many terms of such a size, nothing between them wraps around.
_END, _LARGEST_TERM, _MOST_TERMS = 2**62, 2**31, 2**29


class _NotClamped(Exception):
    pass


def clamped(var: Var, loop: For, flow: Flow, hazard: Hazard) -> Match | None:
    if var.dtype != INDEX and var.dtype not in (np.float32, np.float64):
        return None
    updates = flow.feeding([var])
    analysis = _ClampedSum(var, {id(site.statement) for site in updates}, flow, hazard)
    try:
        analysis.visit(loop.body)
    except _NotClamped:
        return None
    code = analysis.code
    code.setup += Assign(analysis.high(var), var), Assign(analysis.shift(var), const(0, var.dtype))
    code.setup += (analysis.require_modest(var),)
    code.closing = (analysis.require_modest(var),)
    if var.dtype == INDEX:
        code.setup += (hazard.when(op("gt", minus(loop.stop, loop.start), _MOST_TERMS // max(1, analysis.terms))),)
    elif not analysis.has_sum:  # with no sum to regroup, even the sign of a zero must be the loop's
        code.setup += (analysis.refuse_minus_zero(var),)
        for statement, value in analysis.limits:
            code.put_ahead(statement, analysis.refuse_minus_zero(value))
    needs = set().union(*map(flow.into, updates)) - {var}
    return Match("clamped sum", analysis.fold(), updates, needs, code, hazardous=True, speculative=True)


class _ClampedSum:
    """The variable itself holds `low`. The piece that starts from the incoming state has `high` equal to it."""

    def __init__(self, var: Var, updates: set[int], flow: Flow, hazard: Hazard) -> None:
        self.var, self.updates, self.flow, self.hazard = var, updates, flow, hazard
        self.code, self.terms, self.has_sum = Additions(), 0, False
        self.limits: list[tuple[Stmt, Expr]] = []  # the floats that a statement may set the state to

    def high(self, var: Var) -> Var:
        return derived(var, f"{self.var.name}.high")

    def shift(self, var: Var) -> Var:
        return derived(var, f"{self.var.name}.shift")

    def fold(self) -> Fold:
        dtype = self.var.dtype
        state = low, high, shift = self.var, self.high(self.var), self.shift(self.var)
        later = later_low, later_high, later_shift = others(state)
        limits = (op("min", later_high, op("max", later_low, op("add", end, later_shift))) for end in (low, high))
        combine = *map(Assign, (low, high), limits), Assign(shift, op("add", shift, later_shift))
        end = _END if dtype == INDEX else np.inf
        seed = const(-end, dtype), const(end, dtype), const(0, dtype)
        return Fold(state, seed, later, combine, scan=True, inexact=dtype != INDEX)

    def require_modest(self, value: Expr) -> Stmt:
        most = const(_LARGEST_TERM) if value.dtype == INDEX else cast(safe_range(self.var.dtype)[1], value.dtype)
        return self.hazard.when(op("not", op("bitand", op("le", value, most), op("ge", value, op("neg", most)))))

    def refuse_minus_zero(self, value: Expr) -> Stmt:
        return self.hazard.when(op("bitand", op("eq", value, const(0, value.dtype)), op("signbit", value)))

    def visit(self, body: Body) -> None:
        for statement in body:
            inside = [s for s in walk.statements((statement,)) if id(s) in self.updates]
            if not inside:
                continue
            if isinstance(statement, Assign):
                self._add(statement, statement.var, statement.value)
            elif isinstance(statement, If) and self._moves(statement.test):
                self._add(statement, *self._as_selection(statement))
            elif isinstance(statement, If):
                self.visit(statement.then + statement.orelse)
            else:
                raise _NotClamped

    def _as_selection(self, branch: If) -> tuple[Var, Expr]:
        """For a branch whose arms each assign one variable at most once, from what the test sees."""
        targets, values = set(), []
        for arm in branch.then, branch.orelse:
            steps = [s for s in walk.statements(arm) if id(s) in self.updates and isinstance(s, Assign)]
            if len(steps) > 1 or (steps and not any(statement is steps[0] for statement in arm)):
                raise _NotClamped
            for step in steps:
                if walk.variables(step.value) & walk.assigned(arm) - {step.var}:
                    raise _NotClamped
                targets.add(step.var)
            values.append(steps[0].value if steps else None)
        if len(targets) > 1:
            raise _NotClamped
        (var,) = targets
        return var, op("select", branch.test, values[0] or var, values[1] or var)

    def _add(self, statement: Stmt, var: Var, value: Expr) -> None:
        unlimited, terms = self._unlimited(value), dict.fromkeys(self._addends(value))
        self.terms += len(terms)
        self.has_sum |= any(is_op(part, "add", "sub") for part in walk.subexpressions(unlimited) if self._moves(part))
        self.limits += [(statement, limit) for limit in self._limits(value) if limit.dtype.kind == "f"]
        self.code.put_ahead(
            statement,
            *map(self.require_modest, terms),
            Assign(self.shift(var), self._on(self.shift, unlimited)),
            Assign(self.high(var), self._on(self.high, value)),
        )

    def _on(self, copy: Callable[[Var], Var], value: Expr) -> Expr:
        return walk.substitute(value, {var: copy(var) for var in walk.variables(value) if self._moves(var)})

    def _moves(self, value: Expr) -> bool:
        return self.var in self.flow.of(value)

    def _unlimited(self, value: Expr) -> Expr:
        """`value` where no limit is reached."""
        if not self._moves(value):
            return value
        if not keeps(value.dtype, self.var.dtype) or value.dtype.kind == "u":
            raise _NotClamped
        if isinstance(value, Var):
            return value
        if not isinstance(value, Op):
            raise _NotClamped
        args, moving = value.args, [k for k, arg in enumerate(value.args) if self._moves(arg)]
        match value.name, moving:
            case ("cast" | "add", [_]) | ("sub", [0]):
                return replace(value, args=tuple(map(self._unlimited, args)))
            case name, [k] if name in _LIMITS:
                return self._unlimited(args[k])
            case "select", [0, k] if self._is_limit(*args):
                return self._unlimited(args[k])
        raise _NotClamped

    def _is_limit(self, test: Expr, then: Expr, orelse: Expr) -> bool:
        """Whether the test compares the two arms, give or take terms on both sides. It then picks an extreme."""
        while isinstance(test, Op) and test.name == "not":
            test = test.args[0]
        if not isinstance(test, Op) or not is_op(test, "lt", "le", "gt", "ge"):
            return False
        if not set(walk.loads(then)) ^ set(walk.loads(orelse)) <= set(walk.loads(test)):
            return False  # both arms are evaluated
        left, right = test.args
        gap = _difference(then, orelse)
        if self._moves(left) == self._moves(right) or gap not in (_difference(left, right), _difference(right, left)):
            return False
        self._unlimited(left if self._moves(left) else right)
        return True

    def _limits(self, value: Expr) -> Iterator[Expr]:
        if not self._moves(value):
            yield value
        elif isinstance(value, Op):
            for arg in value.args[value.name == "select" :]:
                yield from self._limits(arg)

    def _addends(self, value: Expr) -> Iterator[Expr]:
        """What is added to the state, and what it is compared with in a test."""
        if not isinstance(value, Op) or not self._moves(value):
            return
        for arg in value.args:
            if self._moves(arg):
                yield from self._addends(arg)
            elif value.name not in (*_LIMITS, *LAZY):
                yield arg


def _difference(left: Expr, right: Expr) -> dict[Expr, int]:
    """`left - right` as a sum of multiples of what is no sum, in exact arithmetic."""
    total = Counter[Expr]()

    def add(value: Expr, sign: int) -> None:
        if isinstance(value, Op) and value.name in ("add", "sub"):
            add(value.args[0], sign)
            add(value.args[1], sign if value.name == "add" else -sign)
        elif not isinstance(value, Const) or value.value != 0:
            total[value] += sign

    add(left, 1)
    add(right, -1)
    return {term: count for term, count in total.items() if count}
