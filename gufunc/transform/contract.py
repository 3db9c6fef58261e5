"""Chooses the fused multiply-adds, once, so that every copy of an expression rounds alike."""

from __future__ import annotations

import numpy as np

from gufunc.ir.nodes import Body, Expr, Op
from gufunc.ir.ops import op
from gufunc.ir.walk import rewrite_expressions

_FUSED = np.dtype(np.float32), np.dtype(np.float64)


def contract(body: Body) -> Body:
    return rewrite_expressions(body, _fused)


def _fused(value: Expr) -> Expr:
    if not isinstance(value, Op) or value.name not in ("add", "sub") or value.dtype not in _FUSED:
        return value
    left, right = value.args
    if isinstance(right, Op) and right.name == "mul":
        return op("fma", op("neg", right.args[0]) if value.name == "sub" else right.args[0], right.args[1], left)
    if isinstance(left, Op) and left.name == "mul":
        return op("fma", *left.args, op("neg", right) if value.name == "sub" else right)
    return value
