"""The buffers of a kernel's operands, and the values that its parameters start with."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from gufunc.frontend import arrays, promotion, sizes
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.interface import Parameter
from gufunc.frontend.scalars import ONE, ZERO, build
from gufunc.frontend.values import Array, Axis, Element, Scalar, Storage
from gufunc.ir.nodes import Expr, Space, size
from gufunc.ir.ops import const


def declare(code: Emitter, name: str, parameter: Parameter, element: Element) -> Array:
    """An operand as an array. One without core dimensions has a single element."""
    if not promotion.is_number(element.dtype):
        raise code.outside(f"`{name}` has the type {element.dtype}, and the IR holds only numbers")
    shape = tuple(_length(code, dimension) for dimension in parameter.dimensions)
    storage = Storage(element, shape, code.ledger.now(), name, Space.OPERAND)
    code.buffers.append((storage, None))
    return arrays.whole(storage) if shape else Array(storage, (), (Axis(ONE, None, ZERO),))


def argument(code: Emitter, parameter: Parameter, array: Array) -> Scalar | Array:
    if not parameter.scalar:
        return array
    value = arrays.as_scalar(code, array)
    return Scalar(value.expr, promotion.weak(value.dtype), literal=True) if parameter.weak else value


def _length(code: Emitter, dimension: str | int) -> Expr:
    if isinstance(dimension, int):
        return const(dimension)
    length = size(dimension)
    known = {each.name.removesuffix(".size"): each for each in code.sizes}
    if dimension not in known:
        code.ranges.add_length(length, None if dimension.isidentifier() else formula(dimension, known))
    code.sizes.add(length)
    return length


def formula(text: str, lengths: Mapping[str, Expr]) -> Expr | None:
    """A layout's size, such as `n+m-1`, or None if it cannot be written with these lengths."""

    def convert(node: ast.expr) -> Expr:
        match node:
            case ast.Constant(int() as number):
                return const(number)
            case ast.BinOp(left, ast.FloorDiv(), right):
                return build("floordiv", convert(left), convert(right))
            case ast.BinOp(left, operator, right):
                combine = {ast.Add: sizes.add, ast.Sub: sizes.sub, ast.Mult: sizes.mul}[type(operator)]
                return combine(convert(left), convert(right))
        return lengths[ast.unparse(node)]

    try:
        return convert(ast.parse(text, mode="eval").body)
    except (KeyError, OverflowError, SyntaxError):
        return None
