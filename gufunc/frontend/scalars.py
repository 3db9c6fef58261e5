"""Builds scalar expressions and values. Constants are folded, since branches and shapes are decided by them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gufunc.frontend import promotion
from gufunc.frontend.promotion import Nominal, computing, is_half
from gufunc.frontend.values import Element, Scalar, Value
from gufunc.ir import ops
from gufunc.ir.evaluate import evaluate
from gufunc.ir.nodes import BOOL, INDEX, Const, Expr, Op
from gufunc.ir.ops import FALSE, TRUE, select

ZERO, ONE = Const(0, INDEX), Const(1, INDEX)

# Exact operations only: a library function may round otherwise on the host than on the target.
_FOLDED = ops.COMPARISONS | ops.PREDICATES | ops.BITWISE | {"add", "sub", "mul", "div", "floordiv", "mod", "neg"}
_FOLDED |= {"max", "min", "floor", "ceil", "trunc", "rint", "wrap"}


def build(name: str, *args: Expr | int) -> Expr:
    built = ops.op(name, *args)
    if name in _FOLDED and all(isinstance(each, Const) for each in built.args):
        return ops.const(evaluate(built, {}, {}), built.dtype)
    return built


def cast(value: Expr, dtype: np.dtype) -> Expr:
    if value.dtype == dtype:
        return value
    if isinstance(value, Const) and not is_half(dtype):
        return ops.const(value.value, dtype)
    if isinstance(value, Op) and value.name == "cast" and is_half(dtype) and value.args[0].dtype == dtype:
        return value.args[0]
    return ops.cast(value, dtype)


def rounded(value: Expr, dtype: np.dtype) -> Expr:
    """`value` as an array of `dtype` would give it back."""
    if isinstance(value, Const):
        return ops.const(np.asarray(ops.const(value.value, dtype).value), computing(dtype))
    return cast(cast(value, dtype), computing(dtype))


def truth(value: Expr) -> Expr:
    return value if value.dtype == BOOL else build("ne", value, ops.const(0, value.dtype))


def negate(test: Expr) -> Expr:
    return test.args[0] if isinstance(test, Op) and test.name == "not" else build("not", test)


def all_of(tests: Iterable[Expr]) -> Expr:
    result: Expr = TRUE
    for test in tests:
        result = select(result, test, FALSE)
    return result


def any_of(tests: Iterable[Expr]) -> Expr:
    result: Expr = FALSE
    for test in tests:
        result = select(result, TRUE, test)
    return result


def pick(position: Expr, choices: Sequence[Expr]) -> Expr:
    """`choices[position]`."""
    result = choices[-1]
    for number in reversed(range(len(choices) - 1)):
        result = select(build("eq", position, number), choices[number], result)
    return result


def number(value: Any) -> Scalar:
    """A Python number or a NumPy scalar."""
    if isinstance(value, np.generic):
        return Scalar(ops.const(value, computing(value.dtype)), Nominal(value.dtype))
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return python_number(ops.const(value, promotion.UINT64 if 0 < value < 2**64 else promotion.FLOAT64))
    return python_number(Const(value, np.dtype(type(value))))


def python_number(value: Expr) -> Scalar:
    """A literal, a size or an index."""
    return Scalar(value, promotion.weak(value.dtype), literal=True)


def converted(value: Expr, element: Element) -> Scalar:
    return Scalar(rounded(value, element.dtype), element.nominal)


def element_of(value: Scalar) -> Element:
    """The type of an array made from `value`."""
    half = is_half(value.nominal.dtype) and value.dtype == promotion.FLOAT32
    return Element(value.nominal.dtype if half else value.dtype, Nominal(value.nominal.dtype))


def constant(value: Value) -> Any:
    """The Python number that `value` is known to be, or None."""
    return value.expr.value if isinstance(value, Scalar) and isinstance(value.expr, Const) else None
