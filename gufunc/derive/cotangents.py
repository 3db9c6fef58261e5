"""The cotangents of variables and buffers during the backward sweep, and the adjoint of one assignment or store."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gufunc.analysis.liveness import exposed
from gufunc.derive.activity import Activity
from gufunc.derive.partials import TAKES_SECOND, carriers, is_product, pull, total, zero
from gufunc.derive.primal import Primal, element, place_of, put
from gufunc.derive.values import Values
from gufunc.ir import walk
from gufunc.ir.nodes import Assign, Body, Buffer, Expr, For, If, Load, Op, Store, Var, While
from gufunc.ir.ops import cast, is_op

# The variables whose cotangents may differ from zero, each with whether its value was surely used. That of an unused
# value is zero, and must stay so even where it meets an infinite partial derivative.
Uses = dict[Var, bool]


class Cotangents:
    def __init__(self, primal: Primal, activity: Activity, buffers: dict[str, Buffer]) -> None:
        self.primal, self.activity, self.buffers = primal, activity, buffers
        self.uses: Uses = {}
        self._variables: dict[Var, Var] = {}
        loops = (each for each in walk.statements(primal.body) if isinstance(each, For | While))
        self._shared = {var for loop in loops for var in _summed_along(loop, activity)}

    def adjoint(self, statement: Assign | Store, values: Values, is_used: bool) -> Body:
        """`is_used` tells whether a stored value surely counts."""
        place, terms = place_of(statement), added_terms(statement)
        if isinstance(place, Var):
            if place not in self.uses:
                return ()
            is_used = self.uses[place] if terms else self.uses.pop(place)
        own, seed = self._of(place, values), self.primal.variable("g", place.dtype)
        values.code.append(Assign(seed, cast(own, seed.dtype)))
        start = len(values.code)
        self._pull(terms or statement.value, seed, is_used, values)
        code = tuple(values.code)
        if isinstance(own, Load) and not terms:
            code = *code[:start], *_cleared_first(own, code[start:])
        return tuple(replace(each, line=statement.line) for each in code)

    def settle(self, uses: Uses) -> Body:
        """Where paths join: from here on these are the variables whose cotangents hold a value."""
        missing = (self._variable(var) for var in walk.in_order(uses.keys() - self.uses.keys()))
        zeros = tuple(Assign(var, zero(var.dtype)) for var in missing)
        self.uses = dict(uses)
        return zeros

    def join(self, test: Expr, arms: list[tuple[Body, Uses]]) -> If:
        """Each arm comes with the uses that it leaves."""
        joined = {var: all(uses.get(var) for _, uses in arms) for _, each in arms for var in each}
        settled = []
        for code, self.uses in arms:
            settled.append((*code, *self.settle(joined)))
        return If(test, *settled)

    def _pull(self, value: Expr, seed: Expr, is_used: bool, values: Values) -> None:
        if not self.activity.has(value):
            return
        if isinstance(value, Var | Load):
            own = self._of(value, values)
            is_first = isinstance(value, Var) and value not in self.uses
            values.code.append(put(own, cast(seed, own.dtype) if is_first else total(own, cast(seed, own.dtype))))
            if isinstance(value, Var):
                self.uses[value] = is_used or self.uses.get(value, False)
            return
        assert isinstance(value, Op)
        seed = values.named(seed, "g")
        if value.name == "select":
            test, before, arms = values.of(value.args[0]), self.uses, []
            for arm in value.args[1:]:
                self.uses = dict(before)
                self._pull(arm, seed, is_used, inner := values.branch())
                arms.append((tuple(inner.code), self.uses))
            values.code.append(self.join(test, arms))
            return
        for k in carriers(value):
            if self.activity.has(value.args[k]):
                guard = not is_used or not is_product(value, k)
                part = pull(values.operation(value), k, seed, values.of(value), guard)
                self._pull(value.args[k], part, is_used and value.name not in TAKES_SECOND, values)

    def _of(self, place: Var | Load, values: Values) -> Expr:
        if isinstance(place, Var):
            return self._variable(place)
        return element(self.buffers[place.buffer], tuple(map(values.translate, place.index)))

    def _variable(self, var: Var) -> Var:
        if var not in self._variables:
            dtype = wide(var.dtype) if var in self._shared else summing(var.dtype)
            self._variables[var] = self.primal.variable(f"d_{var.name}", dtype)
        return self._variables[var]


def summing(dtype: np.dtype) -> np.dtype:
    """The type in which the cotangents of such values are added up."""
    return np.dtype(np.float32) if dtype.itemsize == 2 else dtype


def wide(dtype: np.dtype) -> np.dtype:
    """The type of a sum that runs along a whole loop. The kernel's author never saw it, and so cannot choose one."""
    return np.dtype(np.complex128 if dtype.kind == "c" else np.float64)


def _summed_along(loop: For | While, activity: Activity) -> set[Var]:
    """The variables that every iteration may read and none assigns."""
    return {var for var in exposed(loop.body) - walk.assigned(loop.body) if activity.has(var)}


def added_terms(statement: Assign | Store) -> Expr | None:
    """What it adds to its place, if that is all it does. The cotangent of the place then stays as it is."""
    place = place_of(statement)

    def without_place(value: Expr) -> Expr | None:
        if value == place:
            return zero(value.dtype)
        if isinstance(value, Op) and value.name in ("add", "sub", "cast"):
            for k in carriers(value)[: 1 + (value.name == "add")]:  # none through an integer
                if (value.args[k].dtype.kind == "c") == (value.dtype.kind == "c"):
                    if rest := without_place(value.args[k]):
                        return replace(value, args=(*value.args[:k], rest, *value.args[k + 1 :]))
        return None

    return without_place(statement.value)


def _cleared_first(own: Load, code: Body) -> Body:
    """`code` after a store of zero to `own`, which merges with an addition to it that comes first."""
    for position, statement in enumerate(code):
        if own.buffer in walk.read((statement,)):
            if isinstance(statement, Store) and walk.target(statement) == own and is_op(statement.value, "add"):
                assert isinstance(statement.value, Op)
                return *code[:position], put(own, statement.value.args[1]), *code[position + 1 :]
            break
    return put(own, zero(own.dtype)), *code
