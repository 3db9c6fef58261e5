"""Finds code that measures its own rounding error, as Kahan's sum does in `(t - s) - y` after `t = s + y`.

In exact arithmetic such a running value cancels out, so the loop looks linear. Regrouping it would undo its purpose.
"""

from __future__ import annotations

from collections.abc import Collection

from gufunc.analysis.match import derived
from gufunc.ir import walk
from gufunc.ir.nodes import Assign, Body, Expr, Op, Stmt, Var

_SIGNS = {"add": (1, 1), "sub": (1, -1), "neg": (-1,), "cast": (1,)}

Multiples = dict[Var, int]  # how often each running value is added into a number


def cancelling(body: Body, running: Collection[Var]) -> Stmt | None:
    """A statement that subtracts one of the `running` values from a sum that contains it."""
    return _search(body, running, {var: {var: 1} for var in running})


def _search(body: Body, running: Collection[Var], known: dict[Var, Multiples]) -> Stmt | None:
    for statement in body:
        parts = (part for value in walk.operands(statement) for part in walk.subexpressions(value))
        if any(0 in _multiples(part, known).values() for part in parts):
            return statement
        if isinstance(statement, Assign):
            known[statement.var] = _multiples(statement.value, known)
        for inner in walk.bodies(statement):
            if found := _search(inner, running, dict(known)):
                return found
        for inner in walk.bodies(statement):
            known.update({var: {derived(var, "joined"): 1} if var in running else {} for var in walk.assigned(inner)})
    return None


def _multiples(value: Expr, known: dict[Var, Multiples]) -> Multiples:
    if isinstance(value, Var):
        return known.get(value, {})
    if not isinstance(value, Op) or value.name not in _SIGNS:
        return {}
    total: Multiples = {}
    for sign, arg in zip(_SIGNS[value.name], value.args):
        for var, count in _multiples(arg, known).items():
            total[var] = total.get(var, 0) + sign * count
    return total
