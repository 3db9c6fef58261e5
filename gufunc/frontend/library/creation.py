"""The functions that make arrays."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from gufunc.frontend import arrays, elementwise, iteration, scalars, sizes, views
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.library.checks import checking, unsupported
from gufunc.frontend.library.dtypes import as_element, floating
from gufunc.frontend.library.registry import Intrinsic, implements, intrinsic
from gufunc.frontend.scalars import ONE, ZERO, python_number
from gufunc.frontend.values import Array, Element, Index, Range, Scalar, Value
from gufunc.ir.nodes import Expr
from gufunc.ir.ops import FALSE


def as_shape(code: Emitter, shape: Value) -> Index:
    lengths = []
    for each in (shape,) if isinstance(shape, Scalar) else iteration.unpacked(code, shape):
        length = code.pin(arrays.as_integer(code, each), "length")
        code.guard(negative := code.ranges.below(length, 0), ValueError, "negative dimensions are not allowed")
        if negative != FALSE:
            # A GPU turns an infinite float into the largest integer, for which the host has made no room.
            code.guard(scalars.build("gt", length, 2**62), ValueError, "array is too big")
        lengths.append(code.ranges.maximum(length, 0))
        code.ranges.add_length(lengths[-1])
    return tuple(lengths)


@intrinsic(np.empty, "numba.cuda.stubs.array", "numba.cuda.device_init.array")
def empty(code: Emitter, shape: Value, dtype: Value = None, order: Value = None) -> Array:
    return arrays.allocate(code, as_shape(code, shape), as_element(code, dtype))


@intrinsic(np.full)
def full(code: Emitter, shape: Value, fill_value: Value, dtype: Value = None, order: Value = None) -> Array:
    fill, lengths = code.hold(arrays.as_operand(code, fill_value)), as_shape(code, shape)
    element = as_element(code, dtype, elementwise.result_element([fill]))
    if isinstance(fill, Array):
        return arrays.copied(code, arrays.broadcast_to(code, fill, lengths), element)
    value = code.pin(arrays.convert(code, fill, element))
    return arrays.computed(code, lengths, element, lambda _: value)


@implements(np.zeros)
def zeros(shape: Any, dtype: Any = float, order: Any = None) -> Any:
    return np.full(shape, 0, float if dtype is None else dtype)


@implements(np.ones)
def ones(shape: Any, dtype: Any = float, order: Any = None) -> Any:
    return np.full(shape, 1, float if dtype is None else dtype)


@implements(np.empty_like)
def empty_like(prototype: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    like = np.asarray(prototype)
    return np.empty(like.shape if shape is None else shape, like.dtype if dtype is None else dtype)


@implements(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    like = np.asarray(a)
    return np.full(like.shape if shape is None else shape, fill_value, like.dtype if dtype is None else dtype)


@implements(np.zeros_like)
def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return full_like(a, 1, dtype, shape=shape)


@intrinsic(np.array)
def array(code: Emitter, object: Value, dtype: Value = None) -> Array:
    source = arrays.as_array(code, object)
    return arrays.copied(code, source, as_element(code, dtype, source.element))


@intrinsic(np.asarray, np.asanyarray)
def asarray(code: Emitter, a: Value, dtype: Value = None) -> Array:
    source = arrays.as_array(code, a)
    element = as_element(code, dtype, source.element)
    is_list = isinstance(a, Array) and a.is_list
    return arrays.copied(code, source, element) if is_list or element.dtype != source.dtype else source


@intrinsic(np.ascontiguousarray)
def ascontiguousarray(code: Emitter, a: Value, dtype: Value = None) -> Array:
    source = code.call(np.atleast_1d, code.call(asarray, a, dtype))
    return source if views.is_contiguous(source) else arrays.copied(code, source)


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return np.ascontiguousarray(np.asarray(a).T, dtype).T


@intrinsic(np.copy, method="copy")
def copy(code: Emitter, a: Value, order: Value = None) -> Value:
    return a if isinstance(a, Scalar) else arrays.copied(code, arrays.as_array(code, a))


@implements(np.copyto, method="fill")
def copyto(dst: Any, src: Any) -> None:
    dst[...] = src


@intrinsic(method="item")
def item(code: Emitter, a: Value) -> Scalar:
    array = arrays.as_array(code, a)
    code.guard(code.ranges.differs(views.size_of(array), ONE), ValueError, "only an array of size 1 has an item")
    return arrays.load(code, array, (ZERO,) * array.ndim)


@intrinsic(np.fromfunction)
def fromfunction(code: Emitter, function: Value, shape: Value, *, dtype: Value = None) -> Value:
    lengths, element = as_shape(code, shape), as_element(code, dtype)

    def coordinate(axis: int, index: Index) -> Expr:
        return scalars.rounded(index[axis], element.dtype)

    grids = [arrays.computed(code, lengths, element, functools.partial(coordinate, k)) for k in range(len(lengths))]
    return code.call(function, *grids)


@intrinsic(np.arange)
def arange(code: Emitter, start: Value, stop: Value = None, step: Value = None, dtype: Value = None) -> Array:
    given = (scalars.number(0), start) if stop is None else (start, stop)
    bounds = [arrays.as_scalar(code, each) for each in (*given, scalars.number(1) if step is None else step)]
    if any(each.dtype.kind == "f" for each in bounds):
        return code.call(_float_range, *bounds, as_element(code, dtype))
    is_zero = scalars.negate(code.ranges.differs(code.pin(arrays.as_integer(code, bounds[2])), ZERO))
    code.guard(is_zero, ZeroDivisionError, "the step of `np.arange` is zero")
    steps = Range(*(arrays.as_bound(code, each) for each in bounds))
    element = as_element(code, dtype, Element.of(np.int64))

    def at(index: Index) -> Expr:
        return scalars.rounded(sizes.add(steps.start, sizes.mul(index[0], steps.step)), element.dtype)

    code.ranges.add_length(count := views.count_steps(code, steps.start, steps.stop, steps.step))
    return arrays.computed(code, (count,), element, at, 1)


def _float_range(start: Any, stop: Any, step: Any, dtype: Any) -> Any:
    if checking() and step == 0:
        raise ZeroDivisionError("the step of `np.arange` is zero")
    first = np.float64(start)
    count = max(math.ceil((stop - first) / step), 0)
    second = first + step
    if dtype.kind in "iu":  # NumPy converts the first two, and goes on by their difference
        first, second = np.trunc(first), np.trunc(second)
    return (first + np.arange(count) * (second - first)).astype(dtype)


@implements(np.linspace)
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, dtype: Any = None) -> Any:
    if np.ndim(start) != 0 or np.ndim(stop) != 0:
        unsupported("`np.linspace` runs between two numbers in a kernel")
    if checking() and num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    inexact = floating(np.result_type(start, stop, 1.0))
    first, last = inexact.type(start), inexact.type(stop)
    k = np.arange(num)
    spaced = k.astype(inexact) * inexact.type((last - first) / max(num - int(endpoint), 1)) + first
    result = np.where(k == (num - 1 if endpoint and num > 1 else -1), last, spaced)
    if dtype is None:
        return result
    return (np.floor(result) if np.issubdtype(dtype, np.integer) else result).astype(dtype)


@implements(np.logspace)
def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: float = 10.0) -> Any:
    if np.ndim(base) != 0:
        unsupported("`np.logspace` takes one base in a kernel")
    return np.power(base, linspace(start, stop, num, endpoint))


@implements(np.eye)
def eye(N: int, M: Any = None, k: int = 0, dtype: Any = float) -> Any:
    columns = N if M is None else M
    if checking() and min(N, columns) < 0:
        raise ValueError("negative dimensions are not allowed")
    return (np.arange(N)[:, None] + k == np.arange(columns)).astype(dtype)


@implements(np.identity)
def identity(n: int, dtype: Any = float) -> Any:
    return eye(n, n, 0, dtype)


@implements(np.tril)
def tril(m: Any, k: int = 0) -> Any:
    return np.where(np.arange(m.shape[-2:][0])[:, None] + k >= np.arange(m.shape[-1]), m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Any, k: int = 0) -> Any:
    return np.where(np.arange(m.shape[-2:][0])[:, None] + k <= np.arange(m.shape[-1]), m, m.dtype.type(0))


@implements(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    v = np.asarray(v)
    if v.ndim not in (1, 2):
        unsupported("`np.diag` takes a vector or a matrix")
    if v.ndim == 2:
        return np.diagonal(v, k)
    result = np.zeros((len(v) + abs(k), len(v) + abs(k)), v.dtype)
    for i in range(len(v)):
        result[i + max(-k, 0), i + max(k, 0)] = v[i]
    return result


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim != 2 or np.ndim(val) > 1:
        unsupported("`np.fill_diagonal` fills a matrix from a number or a vector in a kernel")
    for i in range(min(a.shape)):
        a[i, i] = val if np.ndim(val) == 0 else val[i % len(val)]


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    columns = len(x) if N is None else N
    result = np.empty((len(x), columns), np.result_type(x, np.int64))
    for i in range(len(x)):
        power = result.dtype.type(1)
        for j in range(columns):
            result[i, j if increasing else columns - 1 - j] = power
            power *= x[i]
    return result


implements(np.shape)(Intrinsic(lambda code, a: tuple(map(python_number, arrays.as_array(code, a).shape))))
implements(np.ndim)(Intrinsic(lambda code, a: scalars.number(arrays.as_array(code, a).ndim)))
implements(np.size)(Intrinsic(lambda code, a: python_number(views.size_of(arrays.as_array(code, a)))))
