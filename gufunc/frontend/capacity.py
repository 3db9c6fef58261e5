"""Bounds the size of each scratch array by an expression that the host can evaluate before the kernel runs."""

from __future__ import annotations

import collections
import functools
import itertools
from typing import NamedTuple

from gufunc.frontend import sizes
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.scalars import ONE, ZERO, build
from gufunc.ir import walk
from gufunc.ir.affine import polynomial
from gufunc.ir.evaluate import EXACT
from gufunc.ir.nodes import BOOL, INDEX, Assign, Body, Const, Expr, For, Load, Op, Var, While
from gufunc.ir.ops import const, select

Bounds = list[Expr]  # the largest of these is a bound

_MOST_ALTERNATIVES = 64
_EVALUATED = frozenset({*EXACT, "exp", "log", "log2", "log10", "pow"})


class Unbounded(Exception):
    pass


class Assignment(NamedTuple):
    value: Expr
    loops: tuple[For | While, ...]


class Capacities:
    """Reasons over every assignment of a variable, wherever it stands. Most variables have only one."""

    def __init__(self, code: Emitter, body: Body, unchanging: set[str]) -> None:
        self.code = code
        self.unchanging = unchanging  # the `()` inputs that the kernel never writes
        self.assignments: dict[Var, list[Assignment]] = collections.defaultdict(list)
        self.counters: dict[Var, For] = {}
        self._solving: list[Var] = []
        self._exact: dict[Var, Expr | None] = {}
        self._collect(body, ())

    def _collect(self, body: Body, loops: tuple[For | While, ...]) -> None:
        for statement in body:
            if isinstance(statement, Assign):
                self.assignments[statement.var].append(Assignment(statement.value, loops))
            elif isinstance(statement, For):
                self.counters[statement.counter] = statement
            for inner in walk.bodies(statement):
                self._collect(inner, (*loops, statement) if isinstance(statement, For | While) else loops)

    def of(self, length: Expr) -> Expr:
        """Raises `Unbounded` if the length depends on the data without limit."""
        return self._largest([*self._upper(length, 1), ZERO])

    def _largest(self, bounds: Bounds) -> Expr:
        if walk.variables(*bounds).intersection(self._solving):
            raise Unbounded
        return functools.reduce(self.code.ranges.maximum, bounds)

    def _invariant(self, value: Expr) -> Expr | None:
        """`value` in terms of what the host knows, if it has such a form."""
        match value:
            case Var() if value not in self.code.sizes:
                if value not in self._exact:
                    self._exact[value] = None
                    only = self.assignments[value]
                    self._exact[value] = self._invariant(only[0].value) if len(only) == 1 else None
                return self._exact[value]
            case Load():
                return value if value.buffer in self.unchanging else None
            case Op(name, arguments, dtype):
                parts = tuple(filter(None, map(self._invariant, arguments)))
                if len(parts) < len(arguments) or name not in _EVALUATED or _is_truncation(value):
                    return None
                return Op(name, parts, dtype)
        return value

    def _upper(self, value: Expr, sign: int) -> Bounds:
        """Upper bounds of `sign * value`. They may mention the variables that are being solved."""
        if value.dtype == INDEX and (exact := self._invariant(value)) is not None:
            return [sizes.mul(exact, sign)]
        if value.dtype != INDEX:
            raise Unbounded
        totals: Bounds = [ZERO]
        for monomial, factor in polynomial(value).terms:
            rising = sign * factor > 0
            bounds = self._term(sizes.product(monomial), rising) if monomial else [ONE if rising else const(-1)]
            pairs = itertools.product(totals, bounds)
            totals = list(dict.fromkeys(sizes.add(total, sizes.mul(bound, abs(factor))) for total, bound in pairs))
        if len(totals) > _MOST_ALTERNATIVES:
            return [self._largest(totals)]
        return totals

    def _term(self, term: Expr, rising: bool) -> Bounds:
        sign = 1 if rising else -1
        if (exact := self._invariant(term)) is not None:
            return [sizes.mul(exact, sign)]
        if not rising and self.code.ranges.not_negative(term) and term not in self.counters:
            return [ZERO]
        match term:
            case Var() if term in self.counters:
                loop = self.counters[term]
                return self._upper(sizes.sub(loop.stop, 1) if rising else loop.start, sign)
            case Var() if term in self.code.carried:
                return self._carried(term, sign)
            case Var():
                return [bound for each in self.assignments[term] for bound in self._upper(each.value, sign)] or [ZERO]
            case Op("max" | "min" as name, arguments) if rising == (name == "min"):
                return self._tightest(arguments, sign)
            case Op("max" | "min", (p, q)) | Op("select", (_, p, q)):
                return self._upper(p, sign) + self._upper(q, sign)
            case Op("wrap", (index, length)):
                return self._upper(index, sign) + (self._upper(length, sign) if rising else [])
            case Op("mod", (_, divisor)):
                return [ZERO, *self._upper(divisor, sign)]
            case Op("floordiv", (dividend, Const(divisor))) if divisor > 0:
                largest = self._largest(self._upper(dividend, sign))
                return [build("floordiv", sizes.add(largest, 0 if rising else divisor - 1), divisor)]
            case Op("floordiv", (dividend, _)):
                return [self._magnitude(dividend)]
            case Op("mul", (p, q)):
                return [sizes.mul(self._magnitude(p), self._magnitude(q))]
            case Op("abs", (p,)):
                return [self._magnitude(p) if rising else ZERO]
            case Op("cast", (real,)) if _is_truncation(term) and (known := self._invariant(real)) is not None:
                # Kernels test for NaN before they size an array, and the host does not see the test. The kernel may
                # also round otherwise than the host, so one more element is allowed.
                whole = select(build("isfinite", known), Op("cast", (known,), INDEX), ZERO)
                return [sizes.add(sizes.mul(whole, sign), 1)]
            case Op("cast", (narrow,)) if narrow.dtype.kind in "biu" and narrow.dtype.itemsize <= 2:
                return [const(1 if narrow.dtype == BOOL else 256**narrow.dtype.itemsize)]
        raise Unbounded

    def _magnitude(self, value: Expr) -> Expr:
        return self._largest([*self._upper(value, 1), *self._upper(value, -1), ZERO])

    def _tightest(self, values: tuple[Expr, ...], sign: int) -> Bounds:
        """Bounds of a value that is bounded by each of `values`."""
        closed, still_open = [], []
        for value in values:
            try:
                still_open.append(bounds := self._upper(value, sign))
                closed.append(self._largest(bounds))
            except Unbounded:
                continue
        if not still_open:
            raise Unbounded
        return [functools.reduce(self.code.ranges.minimum, closed)] if closed else still_open[0]

    def _carried(self, variable: Var, sign: int) -> Bounds:
        """A variable that a loop changes: the most that it starts from, plus the most that it can gain."""
        itself = Var(f"{variable.name}.{sign}", INDEX)
        if itself in self._solving:
            return [itself]
        self._solving.append(itself)
        try:
            cases = [(each.loops, self._upper(each.value, sign)) for each in self.assignments[variable]]
        finally:
            self._solving.pop()
        # The first assignment precedes the loop. Unless it reads the variable, each outer iteration starts afresh.
        outer = 0 if itself in walk.variables(*cases[0][1]) else len(cases[0][0])
        starts: Bounds = []
        gain: Expr = ZERO
        for loops, bounds in cases:
            starts += [bound for bound in bounds if itself not in walk.variables(bound)]
            steps = [sizes.sub(bound, itself) for bound in bounds if itself in walk.variables(bound)]
            if itself in walk.variables(*steps):
                raise Unbounded
            if (step := self._largest([*steps, ZERO])) != ZERO:
                gain = sizes.add(gain, sizes.product((step, *map(self._trips, loops[outer:]))))
        return [sizes.add(start, gain) for start in starts or [ZERO]]

    def _trips(self, loop: For | While) -> Expr:
        if isinstance(loop, While):
            raise Unbounded
        return self.of(sizes.sub(loop.stop, loop.start))


def _is_truncation(value: Op) -> bool:
    return value.name == "cast" and value.args[0].dtype.kind == "f" and value.dtype.kind in "iu"
