"""Integer arithmetic in one canonical form, so that equal sizes and indices are equal expressions."""

from __future__ import annotations

import functools

from gufunc.ir.affine import polynomial
from gufunc.ir.nodes import Expr
from gufunc.ir.ops import expr, op


def add(p: Expr | int, q: Expr | int) -> Expr:
    return (polynomial(p) + q).wrapping


def sub(p: Expr | int, q: Expr | int) -> Expr:
    return (polynomial(p) - q).wrapping


def mul(p: Expr | int, q: Expr | int) -> Expr:
    return polynomial(op("mul", p, q)).wrapping


def product(factors: tuple[Expr, ...]) -> Expr:
    return functools.reduce(mul, factors, expr(1))
