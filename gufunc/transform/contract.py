"""Chooses the fused multiply-adds, once, so that every copy of an expression rounds alike.

Fusing changes results: `a * a - b * b` is then not zero where `a == b`. So unless the user asks for fast mathematics,
only the step of a sum is fused, whose rounding is free to move anyway.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np

from gufunc.analysis.loops import Verdict
from gufunc.ir import walk
from gufunc.ir.nodes import Assign, Body, Expr, For, Op, Stmt, Var
from gufunc.ir.ops import cast, op
from gufunc.ir.passes import Dialect, compiler_pass

_FUSED = np.dtype(np.float32), np.dtype(np.float64)


@compiler_pass(Dialect.PREPARED)
def contract_all(body: Body) -> Body:
    return walk.rewrite_expressions(body, _fused)


@compiler_pass(Dialect.PREPARED)
def contract_sums(body: Body, verdicts: Mapping[Var, Verdict]) -> Body:
    def contracted(statement: Stmt) -> Body:
        if not isinstance(statement, For):
            return (statement,)
        return (_with_steps(statement, verdicts[statement.counter].sums, _fused),)

    return walk.rewrite_statements(body, contracted)


def contract_widened(loop: For, sums: Collection[Var], shared: Collection[Expr]) -> For:
    """Lets a float32 product join a float64 sum unrounded, where its factors are `shared` and so widened once."""

    def fused(step: Expr) -> Expr:
        match step:
            case Op("add", (Var() as total, Op("cast", (Op("mul", (x, y)),)))) if (x.dtype, total.dtype) == _FUSED:
                if x in shared and y in shared:
                    return op("fma", cast(x, total.dtype), cast(y, total.dtype), total)
        return step

    return _with_steps(loop, sums, fused)


def _with_steps(loop: For, sums: Collection[Var], change: Callable[[Expr], Expr]) -> For:
    """Changes the step of each sum that has just one. Of several, two might cancel exactly as they are."""
    steps = Counter(total for statement in walk.statements(loop.body) for total in _steps(statement))

    def changed(statement: Stmt) -> Body:
        if not isinstance(statement, Assign) or statement.var not in sums or steps[statement.var] > 1:
            return (statement,)
        value = walk.rewrite(statement.value, lambda part: change(part) if _is_step(part, statement.var) else part)
        return (replace(statement, value=value),)

    return replace(loop, body=walk.rewrite_statements(loop.body, changed))


def _steps(statement: Stmt) -> list[Var]:
    """The assigned variable, once for each operation that takes its old value to its new one."""
    if not isinstance(statement, Assign):
        return []
    return [statement.var for part in walk.subexpressions(statement.value) if _is_step(part, statement.var)]


def _is_step(part: Expr, total: Var) -> bool:
    return isinstance(part, Op) and part.name != "cast" and total in walk.variables(part)


def _fused(value: Expr) -> Expr:
    if not isinstance(value, Op) or value.name not in ("add", "sub") or value.dtype not in _FUSED:
        return value
    left, right = value.args
    if isinstance(right, Op) and right.name == "mul":
        return op("fma", op("neg", right.args[0]) if value.name == "sub" else right.args[0], right.args[1], left)
    if isinstance(left, Op) and left.name == "mul":
        return op("fma", *left.args, op("neg", right) if value.name == "sub" else right)
    return value
