"""The `axis` argument: runs a loop written for one line of an array on every line."""

from __future__ import annotations

from gufunc.frontend import arrays, scalars, views
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.frozen import Error
from gufunc.frontend.library.registry import intrinsic
from gufunc.frontend.scalars import ONE, ZERO, python_number
from gufunc.frontend.temporaries import COSTLY
from gufunc.frontend.values import Array, Index, Items, Scalar, Value


def axis_number(code: Emitter, axis: Value, ndim: int) -> int:
    number = scalars.constant(axis)
    if not isinstance(number, int):
        raise code.outside("an axis must be a constant integer")
    if not -ndim <= number < ndim:
        raise code.wrong(f"axis {number} is out of bounds for an array of {ndim} dimensions")
    return number % ndim


def axis_numbers(code: Emitter, axis: Value, ndim: int) -> list[int]:
    """The axes that an integer, a tuple or None names."""
    if axis is None:
        return list(range(ndim))
    numbers = [axis_number(code, each, ndim) for each in (axis if isinstance(axis, tuple) else [axis])]
    if len(set(numbers)) < len(numbers):
        raise code.wrong("an axis is repeated")
    return numbers


@intrinsic()
def normalized(code: Emitter, axis: Value, a: Array) -> Scalar:
    """The axis of `a`, counted from the front."""
    return scalars.number(axis_number(code, axis, a.ndim))


@intrinsic()
def require_elements(code: Emitter, a: Value, axis: Value, message: str, error: Error = Error(ValueError)) -> None:
    """Raises if a reduction along `axis` has nothing to start from."""
    array = arrays.as_array(code, a)
    lengths = [array.shape[number] for number in axis_numbers(code, axis, array.ndim)]
    code.guard(scalars.any_of(code.ranges.below(length, 1) for length in lengths), error.exception, message)


def flag(code: Emitter, value: Value) -> bool:
    if (known := scalars.constant(value)) is None:
        raise code.outside("this option must be a constant, since it decides the shape of the result")
    return bool(known)


@intrinsic()
def flag_of(code: Emitter, value: Value) -> Scalar:
    return scalars.number(flag(code, value))


@intrinsic()
def across(code: Emitter, function: Value, a: Value, axis: Value, keepdims: Value, *extra: Value) -> Value:
    """Reduces `a` along `axis` with `function(array, *extra)`, which reduces a whole array."""
    array, extra = arrays.as_array(code, a), code.hold(extra)
    reduced = axis_numbers(code, axis, array.ndim)
    kept = [number for number in range(array.ndim) if number not in reduced]

    def at(index: Index) -> Scalar:
        return code.call(function, views.part(array, dict(zip(kept, index))), *extra)

    result = _tabulated(code, tuple(array.shape[number] for number in kept), at)
    if flag(code, keepdims):
        shape = tuple(ONE if number in reduced else length for number, length in enumerate(array.shape))
        return views.reshaped(code, arrays.as_array(code, result), shape)
    return result


@intrinsic()
def tabulate(code: Emitter, function: Value, shape: tuple[Scalar, ...], *extra: Value) -> Value:
    """The array of `function(index, *extra)`, or the number if `shape` is empty."""
    lengths, extra = tuple(code.pin(each.expr) for each in shape), code.hold(extra)
    return _tabulated(code, lengths, lambda index: code.call(function, tuple(map(python_number, index)), *extra))


def _tabulated(code: Emitter, shape: Index, at: Value) -> Scalar | Array:
    if not shape:
        return at(())
    element = arrays.probe(code, at, len(shape))
    return arrays.computed(code, shape, element, lambda index: arrays.convert(code, at(index), element), COSTLY)


@intrinsic()
def lines(code: Emitter, a: Value, axis: Value) -> Items:
    """The one-dimensional views of `a` that run along `axis`."""
    array = arrays.as_array(code, a)
    along = axis_number(code, axis, array.ndim)
    others = [number for number in range(array.ndim) if number != along]
    shape = tuple(array.shape[number] for number in others)
    return Items(shape, lambda index: views.part(array, dict(zip(others, index))))


@intrinsic()
def parts(code: Emitter, a: Array, axis: Value) -> Items:
    """The views of `a` that a reduction along `axis` makes one number of."""
    reduced = axis_numbers(code, axis, a.ndim)
    kept = [number for number in range(a.ndim) if number not in reduced]
    return Items(tuple(a.shape[number] for number in kept), lambda index: views.part(a, dict(zip(kept, index))))


@intrinsic()
def shape_without(code: Emitter, a: Array, axis: Value, keepdims: Value) -> tuple[Scalar, ...]:
    """The shape that a reduction along `axis` leaves."""
    reduced, keeps = axis_numbers(code, axis, a.ndim), flag(code, keepdims)
    kept = [number for number in range(a.ndim) if keeps or number not in reduced]
    return tuple(python_number(ONE if number in reduced else a.shape[number]) for number in kept)


@intrinsic()
def first(code: Emitter, array: Array) -> Scalar:
    return arrays.load(code, array, (ZERO,) * array.ndim)


@intrinsic()
def numbered(code: Emitter, items: tuple[Value, ...]) -> tuple[tuple[Scalar, Value], ...]:
    """`enumerate` of a tuple, for a loop that must be written out."""
    return tuple((scalars.number(number), item) for number, item in enumerate(items))
