"""Chooses the fused multiply-adds, once, so that every copy of an expression rounds alike."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from gufunc.ir.nodes import Body, Expr, Op, Var
from gufunc.ir.ops import cast, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.ir.walk import rewrite_expressions

_FUSED = np.dtype(np.float32), np.dtype(np.float64)


@compiler_pass(Dialect.PREPARED)
def contract(body: Body) -> Body:
    return rewrite_expressions(body, _fused)


def contract_widened(body: Body, shared: Collection[Expr]) -> Body:
    """Lets a float32 product join a float64 sum unrounded, where its factors are `shared` and so widened once."""

    def fused(value: Expr) -> Expr:
        match value:
            case Op("add", (Var() as total, Op("cast", (Op("mul", (x, y)),)))) if (x.dtype, total.dtype) == _FUSED:
                if x in shared and y in shared:
                    return op("fma", cast(x, total.dtype), cast(y, total.dtype), total)
        return value

    return rewrite_expressions(body, fused)


def _fused(value: Expr) -> Expr:
    if not isinstance(value, Op) or value.name not in ("add", "sub") or value.dtype not in _FUSED:
        return value
    left, right = value.args
    if isinstance(right, Op) and right.name == "mul":
        return op("fma", op("neg", right.args[0]) if value.name == "sub" else right.args[0], right.args[1], left)
    if isinstance(left, Op) and left.name == "mul":
        return op("fma", *left.args, op("neg", right) if value.name == "sub" else right)
    return value
