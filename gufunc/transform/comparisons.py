"""Compares in float32 where both sides hold a float32, as in `x <= 0`. Most GPUs convert and compare float64 slowly.

LLVM does the same, but not for a zero, which the back end hides from it.
"""

from __future__ import annotations

import numpy as np

from gufunc.ir import walk
from gufunc.ir.nodes import Body, Const, Expr, Op
from gufunc.ir.ops import COMPARISONS, const, op, unwidened

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def narrow_comparisons(body: Body) -> Body:
    return walk.rewrite_expressions(body, _narrowed)


def _narrowed(value: Expr) -> Expr:
    if not isinstance(value, Op) or value.name not in COMPARISONS or value.args[0].dtype != DOUBLE:
        return value
    left, right = map(_narrowest, value.args)
    return op(value.name, left, right) if left.dtype == right.dtype == SINGLE else value


def _narrowest(value: Expr) -> Expr:
    is_zero = isinstance(value, Const) and value.value == 0
    return const(0.0, SINGLE) if is_zero else unwidened(value)
