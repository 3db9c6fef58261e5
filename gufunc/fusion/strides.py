"""The strides that a value would have in NumPy, which decide whether a reshape is a view. They are in bytes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gufunc.buffers.memory import dense_strides
from gufunc.buffers.operand import Operand
from gufunc.calls.carriers import memory_order
from gufunc.fusion import trace
from gufunc.fusion.graph import Node, Shape

Strides = tuple[int, ...]


def in_order(node: Node | Operand, order: tuple[int, ...] | None = None) -> Strides:
    """Of a new array whose axes lie in `order`, or else in C order."""
    return dense_strides(node.shape, order or tuple(range(len(node.shape))), node.dtype.itemsize)


def is_dense(array: Operand, order: tuple[int, ...] | None = None) -> bool:
    triples = zip(array.shape, array.strides, in_order(array, order))
    return all(length <= 1 or given == dense for length, given, dense in triples)


def of_view(function: Callable[..., Any], array: Operand, args: tuple[Any, ...], keywords: dict[str, Any]) -> Strides:
    return trace.builder(function)(Node(array.shape, array.dtype, array.strides), *args, **keywords).strides


def of_reshape(array: Operand, shape: Shape) -> Strides | None:
    """None if no strides step through the elements in this shape, so that NumPy copies them."""
    runs: list[tuple[int, int]] = []  # the length and stride of each stretch of evenly spaced axes, innermost last
    for length, stride in zip(array.shape, array.strides):
        if length != 1:
            joins = runs and runs[-1][1] == length * stride
            runs.append((runs.pop()[0] * length if joins else length, stride))
    strides = [0] * len(shape)
    for axis in reversed(range(len(shape))):
        if shape[axis] > 1 and 0 not in shape:
            length, strides[axis] = runs.pop()
            if length % shape[axis]:
                return None
            if length > shape[axis]:
                runs.append((length // shape[axis], strides[axis] * shape[axis]))
    return tuple(strides)


def of_result(result: Node, function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Strides:
    """Of the new array that one of NumPy's functions makes. Its arguments hold an `Operand` for each array."""
    arrays = trace.instances((args, keywords), Operand)
    if result.ndim < 2 or any(0 in array.shape for array in arrays) or all(map(is_dense, arrays)):
        return in_order(result)
    # Each function has its own rule for the order of its result, so NumPy is asked.
    small, named = trace.replaced((args, keywords), Operand, _miniature)
    with np.errstate(all="ignore"):
        made = trace.interpreter(function)(*small, **named)
    made = made[0] if isinstance(made, tuple) else made
    return in_order(result, memory_order(Operand(made.dtype, made.shape, made.strides)))


def _miniature(array: Operand) -> np.ndarray:
    """No axis is longer than 2. They lie in the same order, and have gaps if the array has."""
    shape, order = tuple(min(length, 2) for length in array.shape), memory_order(array)
    spacing = 1 if is_dense(array, order) else 2
    dense = dense_strides(shape, order, spacing * array.dtype.itemsize)
    strides = [new if old else 0 for new, old in zip(dense, array.strides)]
    return as_strided(np.ones(spacing * math.prod(shape), array.dtype), shape, strides)
