"""Arithmetic on literals alone, which Python's compiler does before Numba sees it: `10**-6` is not an integer."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

Number = int | float | complex

_MOST_BITS = 1023  # of an integer that a float64 can stand for
_UNARY: dict[type, Callable[[Any], Number]] = {ast.UAdd: operator.pos, ast.USub: operator.neg, ast.Invert: operator.inv}
_BINARY: dict[type, Callable[[Any, Any], Number]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}


def value_of(node: ast.expr) -> Number | None:
    """None if `node` holds more than literals, or if Python would raise."""
    match node:
        case ast.Constant(int() | float() | complex() as value):
            return value
        case ast.UnaryOp(sign, operand):
            return _applied(_UNARY.get(type(sign)), value_of(operand))
        case ast.BinOp(left, symbol, right) if (second := value_of(right)) is not None:
            return combined(symbol, value_of(left), second)
    return None


def combined(symbol: ast.operator, left: Number | None, right: Number | None) -> Number | None:
    if isinstance(symbol, ast.Pow | ast.LShift) and isinstance(left, int) and isinstance(right, int):
        if right > _MOST_BITS:  # it could take any time and memory
            return None
    return _applied(_BINARY.get(type(symbol)), left, right)


def _applied(function: Callable[..., Number] | None, *operands: Number | None) -> Number | None:
    if function is None or None in operands:
        return None
    try:
        result = function(*operands)
    except (ArithmeticError, TypeError, ValueError):
        return None
    return None if isinstance(result, int) and result.bit_length() > _MOST_BITS else result
