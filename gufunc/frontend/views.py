"""Subscripts and the other ways to see an array's elements in a new arrangement."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from gufunc.frontend import arrays, scalars, sizes
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.scalars import ONE, ZERO, build
from gufunc.frontend.values import Array, Axis, Base, Choice, Index, Listed, Mapped, Scalar, Value
from gufunc.ir.nodes import Const, Expr
from gufunc.ir.ops import TRUE, const, select


def get_item(code: Emitter, array: Array, key: Value, trusted: bool = False) -> Scalar | Array:
    """`array[key]`. A `trusted` integer is neither negative nor out of bounds."""
    keys = _keys(code, array, key)
    if len(keys) == array.ndim and all(isinstance(each, Scalar) for each in keys):
        return arrays.load(code, array, _element_index(code, array, keys, trusted))
    if _is_whole_mask(array, keys):
        arrays.require_shape(code, keys[0], array.shape, "a boolean index does not match the array")
        return code.call(np.extract, keys[0], array)
    view = _view(code, array, keys, trusted)
    if array.is_list:
        return Array((copy := arrays.copied(code, view)).base, copy.offsets, copy.axes, is_list=True)
    return arrays.copied(code, view) if any(isinstance(each, Array) for each in keys) else view


def set_item(code: Emitter, array: Array, key: Value, value: Value, trusted: bool = False) -> None:
    keys = _keys(code, array, key)
    if len(keys) == array.ndim and all(isinstance(each, Scalar) for each in keys):
        arrays.store(code, array, _element_index(code, array, keys, trusted), arrays.as_scalar(code, value))
        return
    value = arrays.as_operand(code, value)
    if _is_whole_mask(array, keys) and isinstance(value, Scalar):
        arrays.require_shape(code, keys[0], array.shape, "a boolean index does not match the array")
        arrays.assign(code, array, value, where=keys[0])
    else:
        arrays.assign(code, _view(code, array, keys, trusted), value)


def is_mask(key: Value) -> bool:
    return isinstance(key, Array) and key.dtype.kind == "b"


def _is_whole_mask(array: Array, keys: list[Value]) -> bool:
    return len(keys) == 1 and is_mask(keys[0]) and keys[0].ndim == array.ndim


def _keys(code: Emitter, array: Array, key: Value) -> list[Value]:
    """One entry for each axis that the subscript takes or adds."""
    given = key if isinstance(key, tuple) and not isinstance(key, Listed) else (key,)
    keys: list[Value] = [arrays.as_operand(code, each) if isinstance(each, tuple | Array) else each for each in given]
    taken = sum(each.ndim if is_mask(each) else int(each is not None and each is not ...) for each in keys)
    if taken > array.ndim:
        raise code.wrong(f"too many indices: the array has {array.ndim} dimensions here, and {taken} are indexed")
    at = next((position for position, each in enumerate(keys) if each is ...), len(keys))
    picks = [isinstance(each, Array | Scalar) for each in keys]
    if taken == array.ndim and any(picks[:at]) and any(picks[at:]) and not picks[0] and Array in map(type, keys):
        # NumPy would put the picked axes first.
        raise code.outside("`...` must stand for at least one axis where it lies between indexing arrays")
    return [*keys[:at], *[slice(None)] * (array.ndim - taken), *keys[at + 1 :]]


def _element_index(code: Emitter, array: Array, keys: list[Value], trusted: bool) -> Index:
    return tuple(position(code, key, length, trusted) for key, length in zip(keys, array.shape))


def position(code: Emitter, key: Value, length: Expr, trusted: bool = False) -> Expr:
    """An integer subscript, wrapped if it may be negative, and checked if that was asked for or it cannot be right."""
    index = arrays.as_integer(code, key)
    if trusted:
        return index
    if code.interface.boundscheck or (isinstance(index, Const) and isinstance(length, Const)):
        index = code.share(index, "index")
        may_wrap = code.ranges.may_wrap(index)
        below: Callable[..., Expr] = functools.partial(build, "lt") if may_wrap else code.ranges.below
        outside = scalars.any_of([below(index, sizes.sub(0, length)), scalars.negate(below(index, length))])
        code.guard(outside, IndexError, "index ", index, " is out of bounds for an axis of size ", length)
        if may_wrap:
            return build("wrap", index, length)
    return index if arrays.as_scalar(code, key).dtype.kind == "u" else _wrapped(code, index, length)


def _wrapped(code: Emitter, index: Expr, length: Expr) -> Expr:
    if isinstance(index, Const):
        return sizes.add(index, length) if index.value < 0 else index
    # `n - 1` is negative only if `n` is zero, and wrapping then changes nothing.
    return index if code.ranges.not_negative(index) or sizes.sub(length, index) == ONE else build("wrap", index, length)


def _view(code: Emitter, array: Array, keys: list[Value], trusted: bool) -> Array:
    if any(map(is_mask, keys)):
        keys = _masks_as_indices(code, array, keys)
    fancy = any(isinstance(key, Array) for key in keys)
    remaining = iter(array.axes)
    origin: list[Expr] = []
    axes: list[Axis] = []
    for key in keys:
        if key is None:
            axes.append(Axis(ONE, None, ZERO))
            continue
        axis = next(remaining)
        if isinstance(key, slice):
            start, length, step = slice_extent(code, key, axis.length)
            origin.append(start)
            axes.append(Axis(length, axis.dimension, code.pin(sizes.mul(axis.step, step), "step")))
        elif fancy:
            origin.append(ZERO)
            axes.append(axis)
        else:
            origin.append(position(code, key, axis.length, trusted))
    offsets = tuple(code.pin(each, "offset") for each in arrays.locate(array, tuple(origin)))
    view = Array(array.base, offsets, tuple(axes))
    return _gathered(code, view, keys, trusted) if fancy else view


def _masks_as_indices(code: Emitter, array: Array, keys: list[Value]) -> list[Value]:
    result: list[Value] = []
    for key in keys:
        if is_mask(key):
            first = sum(each is not None for each in result)
            shape = array.shape[first : first + key.ndim]
            arrays.require_shape(code, key, shape, "a boolean index does not match the array")
        result.extend(code.call(np.nonzero, key) if is_mask(key) else [key])
    return result


def _gathered(code: Emitter, view: Array, keys: list[Value], trusted: bool) -> Array:
    """Indexes the axes of `view` whose keys are arrays or integers, by NumPy's rule for the place of the new axes."""
    chosen = [number for number, key in enumerate(keys) if isinstance(key, Array | Scalar)]
    kept = [number for number in range(view.ndim) if number not in chosen]
    pickers = [arrays.copied(code, arrays.as_array(code, keys[number])) for number in chosen]
    shape = arrays.broadcast_shape(code, [picker.shape for picker in pickers])
    pickers = [arrays.broadcast_to(code, picker, shape) for picker in pickers]
    at = chosen[0] if chosen[-1] - chosen[0] == len(chosen) - 1 else 0

    def place(index: Index) -> Index:
        result = dict(zip(kept, index[:at] + index[at + len(shape) :]))
        for number, picker in zip(chosen, pickers):
            key = arrays.load(code, picker, index[at : at + len(shape)])
            result[number] = position(code, key, view.shape[number], trusted)
        return tuple(result[number] for number in range(view.ndim))

    others = tuple(view.shape[number] for number in kept)
    return mapped(code, view, others[:at] + shape + others[at:], place, distinct=False)


def mapped(code: Emitter, array: Array, shape: Index, place: Callable[[Index], Index], distinct: bool = True) -> Array:
    return arrays.whole(Mapped(array.element, shape, code.ledger.now(), array, place, distinct))


def slice_extent(code: Emitter, key: slice, length: Expr) -> tuple[Expr, Expr, Expr]:
    """The first index, the number of elements and the step of a slice."""
    ranges = code.ranges
    step = ONE if key.step is None else arrays.as_bound(code, key.step)
    code.guard(scalars.negate(ranges.differs(step, ZERO)), ValueError, "slice step cannot be zero")
    start, stop = (
        None if each is None else _wrapped(code, arrays.as_bound(code, each), length) for each in (key.start, key.stop)
    )
    last = sizes.sub(length, 1)
    forward = ranges.below(0, step)
    # Each end is clamped on one side only: past the other, the slice is empty.
    rising = (
        ZERO if start is None else ranges.maximum(start, 0),
        length if stop is None else ranges.minimum(stop, length),
    )
    falling = (
        last if start is None else ranges.minimum(start, last),
        sizes.sub(0, 1) if stop is None else ranges.maximum(stop, -1),
    )
    first, end = (select(forward, up, down) for up, down in zip(rising, falling))
    first = code.pin(first, "start")
    return first, count_steps(code, first, end, step), step


def count_steps(code: Emitter, start: Expr, stop: Expr, step: Expr) -> Expr:
    """`len(range(start, stop, step))`."""
    forward = code.ranges.below(0, step)
    span = code.ranges.maximum(select(forward, sizes.sub(stop, start), sizes.sub(start, stop)), 0)
    stride = step if forward == TRUE else select(forward, step, sizes.sub(0, step))
    return code.pin(
        span if stride == ONE else build("floordiv", sizes.add(span, sizes.sub(stride, 1)), stride), "count"
    )


def part(array: Array, fixed: dict[int, Expr]) -> Array:
    """The view that is left when these axes are held at these indices."""
    origin = tuple(fixed.get(number, ZERO) for number in range(array.ndim))
    axes = tuple(axis for number, axis in enumerate(array.axes) if number not in fixed)
    return Array(array.base, arrays.locate(array, origin), axes)


def window(array: Array, axis: int, start: Expr, length: Expr) -> Array:
    """A slice along one axis, which the caller knows to be within bounds."""
    origin = tuple(start if number == axis else ZERO for number in range(array.ndim))
    axes = tuple(each._replace(length=length) if number == axis else each for number, each in enumerate(array.axes))
    return Array(array.base, arrays.locate(array, origin), axes)


def transposed(array: Array, order: Sequence[int]) -> Array:
    return Array(array.base, array.offsets, tuple(array.axes[number] for number in order))


def reshaped(code: Emitter, array: Array, shape: Index) -> Array:
    """The same elements in C order. The caller has checked the size."""
    long = [axis for axis in array.axes if axis.length != ONE]
    wanted = [length for length in shape if length != ONE]
    if len(long) == len(wanted) == 1 or [axis.length for axis in long] == wanted:
        axes = iter(long)
        return Array(array.base, array.offsets, tuple(Axis(n, None, ZERO) if n == ONE else next(axes) for n in shape))
    return mapped(code, array, shape, lambda index: unravel(code, ravel(index, shape), array.shape))


def ravel(index: Index, shape: Index) -> Expr:
    flat: Expr = ZERO
    for each, length in zip(index, shape):
        flat = sizes.add(sizes.mul(flat, length), each)
    return flat


def unravel(code: Emitter, flat: Expr, shape: Index) -> Index:
    index: list[Expr] = []
    for length in reversed(shape[1:]):
        flat = code.share(flat)
        index.insert(0, build("mod", flat, length))
        flat = build("floordiv", flat, length)
    return (flat, *index)[: len(shape)]


def size_of(array: Array) -> Expr:
    return sizes.product(array.shape)


def is_contiguous(array: Array) -> bool:
    """Whether the elements lie in C order with no gaps, taking those of an operand to."""
    long = [axis for axis in array.axes if axis.length != ONE]
    if not long:
        return True
    is_innermost = [long[-1].dimension] == _long_dimensions(array.base)[-1:] and long[-1].step == ONE
    return is_innermost and _is_one_run(array.base, long)


def reshapes_in_place(array: Array, shape: Index) -> bool:
    """Whether NumPy's `reshape` gives a view whatever the sizes: the axes that change must step as one."""
    changed = [axis for axis in array.axes if axis.length != ONE]
    wanted = [length for length in shape if length != ONE]
    for end in (0, -1):
        while changed and wanted and changed[end].length == wanted[end]:
            del changed[end], wanted[end]
    return len(changed) <= 1 or _is_one_run(array.base, changed)


def _is_one_run(base: Base, axes: list[Axis]) -> bool:
    """Whether each of `axes` goes on in memory where the next one ends."""
    if isinstance(base, Mapped) and not (base.writable and not base.part and is_contiguous(base.source)):
        return False
    if isinstance(base, Choice) and not all(map(is_contiguous, base.arrays)):
        return False
    neighbours = set(itertools.pairwise(_long_dimensions(base)))
    return all(
        (outer.dimension, inner.dimension) in neighbours
        and inner.length == base.shape[inner.dimension or 0]
        and outer.step == inner.step in (ONE, const(-1))
        for outer, inner in itertools.pairwise(axes)
    )


def _long_dimensions(base: Base) -> list[int]:
    return [dimension for dimension, length in enumerate(base.shape) if length != ONE]
