"""Python's operators, subscripts and truth, on every kind of value."""

from __future__ import annotations

import ast
import operator
from typing import Any

import numpy as np

from gufunc.frontend import arrays, constants, iteration, scalars, text, views
from gufunc.frontend.elementwise import apply_operator
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.scalars import build, negate, python_number
from gufunc.frontend.values import Array, Character, Element, Items, Listed, Range, Scalar, Text, Value, describe
from gufunc.ir.nodes import BOOL, Const, Expr
from gufunc.ir.ops import FALSE

UFUNCS: dict[type[ast.AST], np.ufunc] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power},
    **{ast.FloorDiv: np.floor_divide, ast.Mod: np.remainder, ast.MatMult: np.matmul},
    **{ast.LShift: np.left_shift, ast.RShift: np.right_shift},
    **{ast.BitAnd: np.bitwise_and, ast.BitOr: np.bitwise_or, ast.BitXor: np.bitwise_xor},
    **{ast.USub: np.negative, ast.UAdd: np.positive, ast.Invert: np.invert},
    **{ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal},
    **{ast.Eq: np.equal, ast.NotEq: np.not_equal},
}


def operate(code: Emitter, ufunc: np.ufunc, *operands: Value) -> Value:
    """An arithmetic operator, or a comparison of order."""
    if ufunc is np.matmul:
        with code.within("np.matmul"):
            return code.call(ufunc, *operands)
    if ufunc is np.add and all(isinstance(each, str | Text) for each in operands):
        return text.joined(code, operands)
    if any(map(_is_sequence, operands)) and all(_is_sequence(each) or isinstance(each, Scalar) for each in operands):
        return _on_sequences(code, ufunc, *operands)
    return apply_operator(code, ufunc, *operands)


def _is_sequence(value: Value) -> bool:
    return isinstance(value, tuple) or (isinstance(value, Array) and value.is_list)


def _on_sequences(code: Emitter, ufunc: np.ufunc, *operands: Value) -> Value:
    items, other = sorted(operands, key=lambda each: not isinstance(each, tuple))[0], operands[-1]
    if ufunc is np.add and all(isinstance(each, tuple) for each in operands):
        return (Listed if isinstance(items, Listed) else tuple)((*items, *other))
    if ufunc is np.multiply and isinstance(items, tuple):
        times = operands[0] if other is items else other
        if isinstance(items, Listed) and all(isinstance(each, Scalar) for each in items):
            return as_list(code.call(np.tile, items, code.call(max, times, scalars.number(0))))
        if isinstance(count := scalars.constant(times), int):
            return tuple(items) * count
    raise code.outside(f"`{ufunc.__name__}` is not defined for lists and tuples", "Convert them with `np.array()`.")


def as_list(array: Array) -> Array:
    return Array(array.base, array.offsets, array.axes, is_list=True)


def compare(code: Emitter, comparison: ast.cmpop, left: Value, right: Value) -> Value:
    if isinstance(comparison, ast.Is | ast.IsNot):
        test = _identical(code, left, right)
    elif isinstance(comparison, ast.In | ast.NotIn):
        test = _contains(code, right, left)
    elif isinstance(comparison, ast.Eq | ast.NotEq) and (equal := _equal(code, left, right)) is not None:
        test = equal
    else:
        return operate(code, UFUNCS[type(comparison)], left, right)
    return python_number(negate(test) if isinstance(comparison, ast.IsNot | ast.NotIn | ast.NotEq) else test)


def _identical(code: Emitter, left: Value, right: Value) -> Expr:
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        if BOOL not in (left.dtype, right.dtype):
            raise code.outside("`is` does not compare numbers", "Use `==`, or `np.isnan` to test for NaN.")
        return build("eq", left.expr, right.expr) if left.dtype == right.dtype else FALSE
    if isinstance(left, Array) and isinstance(right, Array):
        raise code.outside("`is` does not compare arrays")
    return Const(left is right or (isinstance(left, Element | str) and _equal(code, left, right) != FALSE), BOOL)


def _equal(code: Emitter, left: Value, right: Value) -> Expr | None:
    """`left == right`, or None where that is an element-wise comparison."""
    if isinstance(left, Element) or isinstance(right, Element):
        return Const(_dtype_name(left) == _dtype_name(right), BOOL)
    if isinstance(left, Character) or isinstance(right, Character):
        return build("eq", _code_point(left), _code_point(right))
    if isinstance(left, tuple) and isinstance(right, tuple):
        if len(left) != len(right):
            return FALSE
        return scalars.all_of(truth(code, compare(code, ast.Eq(), *pair)) for pair in zip(left, right))
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        return build("eq", 0, 0) if left.expr == right.expr and left.dtype.kind in "iu" else None
    if isinstance(left, Text) or isinstance(right, Text) or (_is_sequence(left) and _is_sequence(right)):
        raise code.outside(f"{describe(left)} cannot be compared with {describe(right)}")
    if all(isinstance(each, Scalar | Array | tuple) for each in (left, right)):
        return None
    return Const(type(left) is type(right) and left == right, BOOL)


def _code_point(value: Value) -> Expr | int:
    if isinstance(value, Character):
        return value.code_point
    return ord(value) if isinstance(value, str) and len(value) == 1 else -1


def _dtype_name(value: Value) -> str | None:
    if isinstance(value, Element):
        return value.dtype.name
    try:
        return np.dtype(value).name if isinstance(value, str | type) else None
    except TypeError:
        return None


def _contains(code: Emitter, container: Value, item: Value) -> Expr:
    if isinstance(container, str | dict) and isinstance(item, str):
        return Const(item in container, BOOL)
    item = code.hold(item)
    if isinstance(container, tuple | str):
        return scalars.any_of([truth(code, compare(code, ast.Eq(), item, each)) for each in container])
    if isinstance(container, Range) and container.step == scalars.ONE:
        number = arrays.as_integer(code, item)
        return scalars.all_of([build("le", container.start, number), build("lt", number, container.stop)])
    if _is_sequence(container) and (container.ndim != 1 or not isinstance(item, Scalar)):
        raise code.outside("`in` looks only for a number in a list of numbers")
    return code.call(np.any, apply_operator(code, np.equal, container, item)).expr


def truth(code: Emitter, value: Value) -> Expr:
    if value is None or isinstance(value, str | tuple):
        return Const(bool(value), BOOL)
    if isinstance(value, Array) and value.is_list:
        return scalars.truth(value.shape[0])
    return scalars.truth(arrays.as_scalar(code, value).expr)


def get_item(code: Emitter, container: Value, key: Value, trusted: bool) -> Value:
    match container:
        case Array():
            return views.get_item(code, container, key, trusted)
        case tuple() | str() | dict() if (known := _known_key(key)) is not None:
            try:
                item = container[known]
            except (LookupError, TypeError):
                raise code.outside(f"{describe(container)} has no item {known!r}") from None
            return constants.lift(code, item) if isinstance(container, dict) else item
        case tuple():
            return views.get_item(code, arrays.as_array(code, container), key, trusted)
        case Items(flat=Array() as flat):
            return views.get_item(code, flattened(code, flat), key, trusted)
        case Range() if isinstance(key, Scalar):
            items = iteration.items_of(code, container)
            return items.at((views.position(code, key, items.shape[0]),))
        case Scalar() if key == () or scalars.constant(key) == 0:
            return container  # without a signature, nothing says whether a `()` input is an array of one
    raise code.outside(f"{describe(container)} cannot be indexed")


def _known_key(key: Value) -> Any:
    if not isinstance(key, slice):
        return key if isinstance(key, str) else scalars.constant(key)
    parts = [key.start, key.stop, key.step]
    known = [scalars.constant(each) for each in parts]
    return slice(*known) if sum(map(operator.is_, known, parts)) == known.count(None) else None


def set_item(code: Emitter, container: Value, key: Value, value: Value, trusted: bool) -> None:
    if isinstance(container, Items) and container.flat:
        container = flattened(code, container.flat)
    if isinstance(container, Scalar):
        fix = "To write to a `()` operand, declare it as an array, as in `float64[:]`."
        raise code.outside("a number has no elements to assign", fix)
    if not isinstance(container, Array):
        raise code.outside(f"{describe(container)} has no elements that can be assigned")
    if container.is_list and not isinstance(key, Scalar):
        raise code.outside("a list's length is fixed in a kernel, so its slices cannot be assigned")
    views.set_item(code, container, key, value, trusted)


def flattened(code: Emitter, array: Array) -> Array:
    return views.reshaped(code, array, (views.size_of(array),))
