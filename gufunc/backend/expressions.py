"""Prints expressions. An operator appears only where Numba gives it the IR's meaning; the rest call intrinsics."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gufunc.backend.listing import is_half, storage
from gufunc.backend.names import type_name, zero_name
from gufunc.ir import ops
from gufunc.ir.nodes import BOOL, INDEX, Const, Expr, Load, Op, Var

CONDITIONAL, OR, AND, NOT, COMPARISON, BIT_OR, BIT_AND, SUM, PRODUCT, UNARY, ATOM = range(11)

COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
FLOAT_OPERATORS = {"add": ("+", SUM), "sub": ("-", SUM), "mul": ("*", PRODUCT), "div": ("/", PRODUCT)}
# Numba tells LLVM that these never overflow on signed integers.
INDEX_OPERATORS = {"iadd": ("+", SUM), "isub": ("-", SUM), "imul": ("*", PRODUCT)}
BOOL_OPERATORS = {"bitand": ("&", BIT_AND), "bitor": ("|", BIT_OR)}

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class Fragment(NamedTuple):
    """The source of an expression, and how tightly its outermost operator binds."""

    text: str
    precedence: int = ATOM

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def call(function: str, *arguments: Fragment) -> Fragment:
    return Fragment(f"{function}({', '.join(argument.text for argument in arguments)})")


def infix(left: Fragment, symbol: str, right: Fragment, precedence: int) -> Fragment:
    first = left.within(precedence + (precedence == COMPARISON))
    return Fragment(f"{first} {symbol} {right.within(precedence + 1)}", precedence)


def constant(value: complex, dtype: np.dtype) -> Fragment:
    if dtype == BOOL:
        return Fragment(repr(bool(value)))
    if dtype.kind == "c":
        part = np.finfo(dtype).dtype
        return call("complex", constant(value.real, part), constant(value.imag, part))
    if is_half(dtype):
        return converted(constant(value, FLOAT32), FLOAT32, dtype)
    if dtype.kind == "f" and value == 0:
        return call(zero_name(dtype, math.copysign(1, value.real) < 0))
    text = repr(int(value.real)) if dtype.kind in "iu" else _float_text(value.real)
    literal = Fragment(text, UNARY if text.startswith("-") else ATOM)
    return literal if dtype in (INDEX, FLOAT64) else call(dtype.name, literal)


def _float_text(value: float) -> str:
    return "-nan" if math.isnan(value) and math.copysign(1, value) < 0 else repr(float(value))


def converted(value: Fragment, source: np.dtype, target: np.dtype) -> Fragment:
    if is_half(source):
        return converted(call(f"from_{source.name}", value), FLOAT32, target)
    if source == target:
        return value
    return call(f"to_{target.name}" if is_half(target) else type_name(target), value)


class ExpressionPrinter:
    """`variable` and `buffer` give the identifier of each one that an expression reads."""

    def __init__(self, variable: Callable[[Var], str], buffer: Callable[[str], str]) -> None:
        self._variable, self._buffer = variable, buffer
        self.calls_cmath = False

    def __call__(self, value: Expr) -> Fragment:
        match value:
            case Const():
                return constant(value.value, value.dtype)
            case Var():
                return Fragment(self._variable(value))
            case Load():
                element = Fragment(f"{self._buffer(value.buffer)}[{self.offset(value.index)}]")
                return call("boolean", element) if value.dtype == BOOL else element
        if value.name in ("thread", "block"):
            return Fragment(value.name)
        arguments = [self(argument) for argument in value.args]
        return self._lazy(value, arguments) if value.name in ops.LAZY else self._strict(value, arguments)

    def offset(self, index: tuple[Expr, ...]) -> str:
        (only,) = index
        return self(only).text

    def _lazy(self, value: Op, arguments: list[Fragment]) -> Fragment:
        if value.name == "select":
            test, then, orelse = arguments
            return Fragment(f"{then.within(OR)} if {test.within(OR)} else {orelse.text}", CONDITIONAL)
        return infix(arguments[0], value.name, arguments[1], AND if value.name == "and" else OR)

    def _strict(self, value: Op, arguments: list[Fragment]) -> Fragment:
        name, dtype = value.name, value.args[0].dtype
        operators = {"f": FLOAT_OPERATORS, "b": BOOL_OPERATORS}.get(dtype.kind, INDEX_OPERATORS)
        if name in operators:
            symbol, precedence = operators[name]
            return infix(arguments[0], symbol, arguments[1], precedence)
        if name in COMPARISONS and dtype.kind in "iuf":
            return infix(arguments[0], COMPARISONS[name], arguments[1], COMPARISON)
        if name == "not":
            return Fragment(f"not {arguments[0].within(NOT)}", NOT)
        if name == "detach":
            return arguments[0]
        if name == "cast":
            return converted(arguments[0], dtype, value.dtype)
        if name == "bitcast":
            return call(f"as_{type_name(storage(value.dtype) if is_half(value.dtype) else value.dtype)}", *arguments)
        if name in ops.MATH and dtype.kind == "c":
            self.calls_cmath = True
            return call(dtype.name, call(f"cmath.{name}", *arguments))
        return call(name, *arguments)
