"""Applies operators and element-wise functions: by Numba's rules to scalars, and by NumPy's to arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from gufunc.frontend import arrays, promotion, scalars
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.operations import COSTS, OPERATIONS
from gufunc.frontend.promotion import Loop, Nominal, computing
from gufunc.frontend.scalars import cast, rounded
from gufunc.frontend.values import Array, Element, Index, Scalar, Value, describe
from gufunc.ir.nodes import INDEX, Const, Expr
from gufunc.ir.ops import const

Operand = Scalar | Array


def apply_operator(code: Emitter, ufunc: np.ufunc, *values: Value) -> Operand:
    """The Python operator that stands for `ufunc`."""
    operands = [arrays.as_operand(code, value) for value in values]
    numbers = [each for each in operands if isinstance(each, Scalar)]
    if len(numbers) < len(operands):
        shortcut = _power_shortcut(*operands) if ufunc is np.power else None
        return _on_arrays(code, shortcut, operands[:1]) if shortcut else _on_arrays(code, ufunc, operands)
    dtypes = scalar_dtypes(code, numbers)
    loop = promotion.numba_operator_loop(ufunc, dtypes)
    if loop and dtypes != tuple(each.dtype for each in numbers) and loop[-1].kind in "iu":
        loop = promotion.numpy_loop(ufunc, tuple(map(Nominal, dtypes))) or loop
    result = _on_scalars(code, ufunc, numbers, loop)
    if all(each.nominal.weak or each.literal for each in numbers):
        return Scalar(result.expr, promotion.weak(result.dtype), all(each.literal for each in numbers))
    return result


def _power_shortcut(base: Operand, exponent: Operand) -> np.ufunc | None:
    """The function that NumPy's `**` calls in place of `np.power`."""
    known = scalars.constant(exponent) if array_type(exponent) == promotion.weak(INDEX) else None
    return np.square if known == 2 else np.reciprocal if known == -1 and base.dtype.kind in "fc" else None


def apply_ufunc(code: Emitter, ufunc: np.ufunc, *values: Value) -> Operand:
    operands = [arrays.as_operand(code, value) for value in values]
    numbers = [each for each in operands if isinstance(each, Scalar)]
    if len(numbers) < len(operands):
        return _on_arrays(code, ufunc, operands)
    loop = promotion.numba_ufunc_loop(ufunc, scalar_dtypes(code, numbers))
    if ufunc is np.power and loop:
        _check_exponent(code, cast(numbers[1].expr, loop[1]))
    return _on_scalars(code, ufunc, numbers, loop)


def _check_exponent(code: Emitter, exponent: Expr) -> None:
    if exponent.dtype.kind != "i" or code.results:  # an inferred output's type may still be a guess
        return
    negative = scalars.build("lt", exponent, const(0, exponent.dtype))
    if code.interface.boundscheck or isinstance(negative, Const):
        code.guard(negative, ValueError, "Integers to negative integer powers are not allowed.")


def scalar_dtypes(code: Emitter, numbers: Sequence[Scalar]) -> tuple[np.dtype, ...]:
    """The types with which scalars meet. Under `weak_scalars`, a literal takes that of the others."""
    strong = [Nominal(each.dtype) for each in numbers if not each.literal]
    if not code.interface.weak_scalars or not strong:
        return tuple(each.dtype for each in numbers)
    return tuple(_adopted(each, strong) if each.literal else each.dtype for each in numbers)


def _adopted(literal: Scalar, strong: list[Nominal]) -> np.dtype:
    dtype = promotion.common([promotion.weak(literal.dtype), *strong]).dtype
    # An index or a count may not fit in a narrow integer.
    return dtype if dtype.kind not in "iu" or _fits(literal.expr, dtype) else literal.dtype


def _fits(value: Expr, dtype: np.dtype) -> bool:
    return isinstance(value, Const) and np.iinfo(dtype).min <= value.value <= np.iinfo(dtype).max


def _on_scalars(code: Emitter, ufunc: np.ufunc, numbers: Sequence[Scalar], loop: Loop | None) -> Scalar:
    if loop is None:
        raise _no_loop(code, ufunc, numbers)
    result = OPERATIONS[ufunc](code, *(cast(each.expr, dtype) for each, dtype in zip(numbers, loop)))
    return Scalar(cast(result, loop[-1]), _nominal(ufunc, numbers, loop[-1]))


def _on_arrays(code: Emitter, ufunc: np.ufunc, operands: Sequence[Operand]) -> Array:
    loop = promotion.numpy_loop(ufunc, tuple(map(array_type, operands)))
    if loop is None:
        raise _no_loop(code, ufunc, operands)
    if ufunc in (np.nextafter, np.spacing) and promotion.is_half(loop[-1]):
        raise code.outside(f"`{ufunc.__name__}` is not defined for {loop[-1]} in a kernel", "Convert to float32.")
    taken = [adopt(code, each, dtype) for each, dtype in zip(operands, loop)]
    exponent = scalars.constant(operands[-1]) if ufunc is np.power else None
    if exponent == 0.5 and promotion.kind(loop[-1]) in "fc" and array_type(operands[0]).dtype == loop[-1]:
        return _on_arrays(code, np.sqrt, operands[:1])  # as NumPy does

    def at(*numbers: Scalar) -> Expr:
        arguments = [cast(each.expr, computing(dtype)) for each, dtype in zip(numbers, loop)]
        if ufunc is np.power:
            _check_exponent(code, arguments[1])
        return rounded(OPERATIONS[ufunc](code, *arguments), loop[-1])

    element = Element(loop[-1], _nominal(ufunc, operands, loop[-1]))
    return combine(code, taken, element, at, 1 if exponent == 2 else COSTS.get(ufunc, 1))


def array_type(operand: Operand) -> Nominal:
    """The type with which an operand enters an array expression."""
    if isinstance(operand, Array):
        return Nominal(operand.dtype)
    return promotion.weak(operand.dtype) if operand.nominal.weak else Nominal(scalars.element_of(operand).dtype)


def nominal_type(operand: Operand) -> Nominal:
    return operand.element.nominal if isinstance(operand, Array) else operand.nominal


def adopt(code: Emitter, operand: Operand, dtype: np.dtype) -> Operand:
    """Converts a scalar once, before the loop that uses it."""
    if isinstance(operand, Array):
        return operand
    if isinstance(operand.expr, Const) and dtype.kind in "iu" and not _fits(operand.expr, dtype):
        fix = "Convert the array first, as in `a.astype(np.int64)`."
        raise code.wrong(f"Python integer {operand.expr.value} is out of bounds for {dtype}", fix)
    if code.interface.boundscheck and dtype.kind in "iu" and operand.dtype == INDEX and dtype != INDEX:
        operand, limits = code.hold(operand), np.iinfo(dtype)
        outside = [code.ranges.below(operand.expr, limits.min)]
        outside += [code.ranges.below(limits.max, operand.expr)] if dtype.itemsize < INDEX.itemsize else []
        message = "Python integer ", operand.expr, f" out of bounds for {dtype}"
        code.guard(scalars.any_of(outside), OverflowError, *message)
    return Scalar(rounded(operand.expr, dtype), operand.nominal)


def result_element(operands: Sequence[Operand]) -> Element:
    """NumPy's `result_type`."""
    nominal = promotion.common(map(nominal_type, operands))
    return Element(promotion.common(map(array_type, operands)).dtype, Nominal(nominal.dtype))


def combine(code: Emitter, operands: Sequence[Operand], element: Element, at: Callable[..., Expr], cost: int) -> Array:
    """The array of `at(*numbers)` for the elements of the operands, broadcast together."""
    shape = arrays.broadcast_shape(code, [each.shape for each in operands if isinstance(each, Array)])
    spread = {
        id(each): arrays.broadcast_to(code, each, shape) if isinstance(each, Array) else code.hold(each)
        for each in operands
    }
    order = [id(each) for each in operands]

    def element_at(index: Index) -> Expr:
        read = {
            key: arrays.load(code, each, index) if isinstance(each, Array) else each for key, each in spread.items()
        }
        read = {key: code.hold(each) if order.count(key) > 1 else each for key, each in read.items()}
        return at(*(read[key] for key in order))

    return arrays.computed(code, shape, element, element_at, cost + sum(map(arrays.cost_of, spread.values())))


def _nominal(ufunc: np.ufunc, operands: Sequence[Operand], actual: np.dtype) -> Nominal:
    loop = promotion.numpy_loop(ufunc, tuple(map(nominal_type, operands)))
    return Nominal(loop[-1] if loop else actual)


def _no_loop(code: Emitter, ufunc: np.ufunc, operands: Sequence[Operand]) -> Exception:
    given = " and ".join(map(describe, operands))
    return code.outside(f"`{ufunc.__name__}` is not defined for {given}", "Convert the operands to a type that has it.")
