"""The functions that rearrange, join and repeat arrays."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gufunc.frontend import arrays, iteration, operators, scalars, sizes, views
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.library.axes import axis_number, axis_numbers, lines, normalized
from gufunc.frontend.library.checks import require_equal, unsupported
from gufunc.frontend.library.creation import as_shape
from gufunc.frontend.library.registry import implements, intrinsic
from gufunc.frontend.scalars import ONE, ZERO, build
from gufunc.frontend.values import Array, Axis, Scalar, Value
from gufunc.ir.nodes import Expr


@intrinsic(np.reshape, method="reshape")
def reshape(code: Emitter, a: Value, *lengths: Value, shape: Value = None) -> Array:
    array, given = arrays.as_array(code, a), lengths or (shape,)
    if len(given) > 1 and not isinstance(given[0], Scalar):
        raise code.outside("`reshape` takes no order in a kernel")
    wanted = given if isinstance(given[0], Scalar) else iteration.unpacked(code, given[0])
    free = [number for number, each in enumerate(wanted) if scalars.constant(each) == -1]
    if len(free) > 1:
        raise code.wrong("only one length of a shape can be -1")
    result = list(as_shape(code, tuple(each for number, each in enumerate(wanted) if number not in free)))
    size = views.size_of(array)
    if free and code.interface.boundscheck:
        is_ambiguous = scalars.any_of(code.ranges.below(length, 1) for length in result)
        code.guard(is_ambiguous, ValueError, "cannot reshape an array into a shape that has both 0 and -1")
    for number in free:
        result.insert(number, code.pin(_quotient(array, result)))
    failed = code.ranges.differs(sizes.product(tuple(result)), size)
    code.guard(failed, ValueError, "cannot reshape an array of size ", size, " into this shape")
    view = views.reshaped(code, array, tuple(result))
    return view if views.reshapes_in_place(array, view.shape) else arrays.copied(code, view)


def _quotient(array: Array, divisors: list[Expr]) -> Expr:
    """The array's size over the product of `divisors`, with the lengths that they share cancelled."""
    factors, rest = list(array.shape), []
    for divisor in divisors:
        factors.remove(divisor) if divisor in factors else rest.append(divisor)
    size, divisor = sizes.product(tuple(factors)), sizes.product(tuple(rest))
    return size if divisor == ONE else build("floordiv", size, divisor)


@intrinsic(np.ravel, method="ravel")
def ravel(code: Emitter, a: Value) -> Array:
    array = arrays.as_array(code, a)
    view = operators.flattened(code, array)
    return view if views.is_contiguous(array) else arrays.copied(code, view)


@implements(method="flatten")
def flatten(a: Any) -> Any:
    return np.ravel(a).copy()


@intrinsic(np.transpose, method="transpose")
def transpose(code: Emitter, a: Value, *order: Value, axes: Value = None) -> Array:
    array = arrays.as_array(code, a)
    given = order if len(order) > 1 else order[0] if order else axes
    numbers = range(array.ndim)[::-1] if given is None else axis_numbers(code, given, array.ndim)
    if len(numbers) != array.ndim:
        raise code.wrong("the axes do not match the array")
    return views.transposed(array, numbers)


@intrinsic(np.swapaxes, method="swapaxes")
def swapaxes(code: Emitter, a: Value, axis1: Value, axis2: Value) -> Array:
    array = arrays.as_array(code, a)
    p, q = (axis_number(code, each, array.ndim) for each in (axis1, axis2))
    return views.transposed(array, [{p: q, q: p}.get(number, number) for number in range(array.ndim)])


@intrinsic(np.expand_dims)
def expand_dims(code: Emitter, a: Value, axis: Value) -> Array:
    array = arrays.as_array(code, a)
    at = axis_number(code, axis, array.ndim + 1)
    return views.reshaped(code, array, (*array.shape[:at], ONE, *array.shape[at:]))


@intrinsic(np.squeeze, method="squeeze")
def squeeze(code: Emitter, a: Value, axis: Value) -> Array:
    array = arrays.as_array(code, a)
    numbers = axis_numbers(code, axis, array.ndim)
    for number in numbers:
        code.guard(code.ranges.differs(array.shape[number], ONE), ValueError, "cannot squeeze an axis longer than one")
    return views.part(array, dict.fromkeys(numbers, ZERO))


@implements(np.atleast_1d)
def atleast_1d(a: Any) -> Any:
    return np.asarray(a) if np.ndim(a) >= 1 else np.asarray(a)[None]


@implements(np.atleast_2d)
def atleast_2d(a: Any) -> Any:
    return np.asarray(a) if np.ndim(a) >= 2 else atleast_1d(a)[None]


@intrinsic(np.broadcast_to)
def broadcast_to(code: Emitter, array: Value, shape: Value) -> Array:
    source, lengths = arrays.as_array(code, array), as_shape(code, shape)
    if source.ndim > len(lengths):
        raise code.wrong(f"an array of {source.ndim} dimensions cannot be broadcast to {len(lengths)}")
    return arrays.read_only(code, arrays.broadcast_to(code, source, lengths))


@intrinsic(np.flip)
def flip(code: Emitter, m: Value, axis: Value = None) -> Value:
    array = arrays.as_array(code, m)
    numbers = axis_numbers(code, axis, array.ndim)
    key = tuple(slice(None, None, scalars.number(-1) if k in numbers else None) for k in range(array.ndim))
    return views.get_item(code, array, key)


implements(np.flipud)(lambda m: np.flip(m, 0))
implements(np.fliplr)(lambda m: np.flip(m, 1))


@intrinsic(np.diagonal, method="diagonal")
def diagonal(code: Emitter, a: Value, offset: Value = scalars.number(0)) -> Array:
    array, shift = arrays.as_array(code, a), code.pin(arrays.as_integer(code, offset))
    if array.ndim != 2:
        raise code.outside("only a matrix has a diagonal in a kernel")
    row, column = code.ranges.maximum(sizes.sub(0, shift), 0), code.ranges.maximum(shift, 0)
    length = code.ranges.maximum(code.ranges.minimum(*map(sizes.sub, array.shape, (row, column))), 0)
    view = views.mapped(code, array, (length,), lambda i: (sizes.add(i[0], row), sizes.add(i[0], column)))
    return arrays.read_only(code, view)


@intrinsic(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(code: Emitter, x: Value, window_shape: Value) -> Array:
    array, window = arrays.as_array(code, x), as_shape(code, window_shape)
    if array.ndim != 1 or len(window) != 1:
        raise code.outside("a sliding window runs over one dimension in a kernel")
    (axis,), (width,) = array.axes, window
    code.guard(code.ranges.below(axis.length, width), ValueError, "the window is larger than the array")
    count = code.ranges.maximum(sizes.add(sizes.sub(axis.length, width), 1), 0)
    windows = Array(array.base, array.offsets, (axis._replace(length=count), Axis(width, axis.dimension, axis.step)))
    return arrays.read_only(code, windows)


@intrinsic(np.concatenate)
def concatenate(code: Emitter, parts: Value, axis: Value = scalars.number(0)) -> Array:
    given = [arrays.as_array(code, each) for each in iteration.unpacked(code, parts)]
    if not given:
        raise code.wrong("there are no arrays to join")
    given = [operators.flattened(code, each) for each in given] if axis is None else given
    along = 0 if axis is None else axis_number(code, axis, given[0].ndim)
    if any(each.ndim != given[0].ndim for each in given):
        raise code.wrong("the arrays to join differ in their number of dimensions")
    length = functools.reduce(sizes.add, (each.shape[along] for each in given))
    shape = (*given[0].shape[:along], length, *given[0].shape[along + 1 :])
    result = arrays.allocate(code, shape, arrays.common_element([each.element for each in given]))
    start: Expr = ZERO
    for each in given:
        window = views.window(result, along, start, each.shape[along])
        arrays.require_shape(code, each, window.shape, "the arrays to join differ in shape")
        arrays.assign(code, window, each)
        start = sizes.add(start, each.shape[along])
    return result


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((arr, values), axis)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0) -> Any:
    return np.concatenate([np.expand_dims(each, axis) for each in tuple(arrays)], axis)


@implements(np.hstack)
def hstack(tup: Any) -> Any:
    return np.concatenate([atleast_1d(each) for each in tuple(tup)], 0 if np.ndim(tup[0]) <= 1 else 1)


@implements(np.vstack)
def vstack(tup: Any) -> Any:
    return np.concatenate([atleast_2d(each) for each in tuple(tup)])


@implements(np.column_stack)
def column_stack(tup: Any) -> Any:
    return np.concatenate([each if np.ndim(each) >= 2 else atleast_2d(each).T for each in tuple(tup)], 1)


@implements(np.take, method="take")
def take(a: Any, indices: Any, axis: Any = None) -> Any:
    if np.ndim(indices) > 0:
        indices = np.asarray(indices)
        indices = indices.astype(np.int64) if indices.dtype.kind == "b" else indices  # no mask, but zeros and ones
    if axis is None:
        return checked_item(np.ravel(a), indices)
    return checked_item(a, (slice(None),) * normalized(axis, a) + (indices,))


@intrinsic()
def checked_item(code: Emitter, array: Array, key: Value) -> Value:
    """A subscript that comes from the user, and so may be negative or out of bounds."""
    return views.get_item(code, array, key)


@implements(np.roll)
def roll(a: Any, shift: int, axis: Any = None) -> Any:
    if axis is None:
        return roll(np.ravel(a), shift, 0).reshape(np.shape(a))
    result = np.empty_like(a)
    for line, rolled in zip(lines(a, axis), lines(result, axis)):
        back = -np.int64(shift) % len(line)
        for i in range(len(line)):
            rolled[i] = line[i + back if i + back < len(line) else i + back - len(line)]
    return result


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:
    if np.ndim(reps) != 0 or np.ndim(A) > 1:
        unsupported("`np.tile` repeats one dimension in a kernel")
    source = atleast_1d(A)
    return np.broadcast_to(source, (reps, len(source))).flatten()


@implements(np.repeat, method="repeat")
def repeat(a: Any, repeats: Any) -> Any:
    if np.ndim(repeats) != 0:
        unsupported("`np.repeat` takes one count for all elements in a kernel")
    return np.broadcast_to(np.ravel(a)[:, None], (np.size(a), repeats)).flatten()


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if array.ndim != 1 or mode not in ("constant", "edge") or np.ndim(constant_values) != 0:
        unsupported("`np.pad` extends one dimension with a constant or its edge in a kernel")
    before, after = (pad_width, pad_width) if np.ndim(pad_width) == 0 else pad_width
    low = high = array.dtype.type(constant_values)
    if mode == "edge" and len(array) > 0:
        low, high = array[0], array[len(array) - 1]
    elif mode == "edge" and (before > 0 or after > 0):
        raise ValueError("can't extend an empty array by its edge")
    return np.concatenate((np.full(before, low, array.dtype), array, np.full(after, high, array.dtype)))


@implements(np.delete)
def delete(arr: Any, obj: Any) -> Any:
    flat = np.ravel(arr)
    if np.asarray(obj).dtype.kind == "b":
        require_equal(np.size(obj), len(flat), "the mask and the array differ in length")
        return flat[~obj]
    kept = np.ones(len(flat), np.bool_)
    for index in np.asarray(obj).flat:
        if not -len(flat) <= index < len(flat):
            raise IndexError(f"index {index} is out of bounds for an axis of size {len(flat)}")
        kept[index % len(flat)] = False
    return flat[kept]
