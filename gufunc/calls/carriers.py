"""The ways in which an operand reaches a plan, and what is done with it afterwards.

Each carrier knows, before any array exists, the strides in bytes and the alignment of what the plan will be given.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gufunc.buffers import memory
from gufunc.buffers.operand import WIDEST_ACCESS, Operand, is_addressable, reach
from gufunc.calls.casts import cast_on_device, cast_on_host


class Carrier:
    """Hands the caller's own array to the plan."""

    def __init__(self, strides: tuple[int, ...], alignment: int) -> None:
        self.strides = strides
        self.alignment = alignment

    def enter(self, value: Any, overwritten: bool) -> Any:
        """What the plan is given. It reads nothing of an operand that is `overwritten`."""
        return value

    def leave(self, value: Any, array: Any, overwritten: bool) -> Any:
        """The result for the caller, once the plan has written to `array`."""
        return value


class ByValue(Carrier):
    """Passes a single host value with the launch."""

    def __init__(self, dtype: np.dtype) -> None:
        super().__init__((), 1)
        self.convert = dtype.type

    def enter(self, value: Any, overwritten: bool) -> Any:
        return self.convert(value)


class Fresh(Carrier):
    """Allocates an output whose axes lie in `order`, outermost first."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, order: tuple[int, ...], cuda: bool, stays: bool):
        super().__init__(memory.dense_strides(shape, order, dtype.itemsize), _fresh_alignment(dtype, cuda))
        self.shape, self.dtype, self.cuda, self.stays = shape, dtype, cuda, stays
        self.dense_shape = tuple(shape[axis] for axis in order)
        self.restore = None if order == tuple(sorted(order)) else tuple(np.argsort(order).tolist())

    def enter(self, value: Any, overwritten: bool) -> Any:
        if self.cuda:
            return memory.on_device(self.shape, self.dtype, not overwritten, self.restore and self.strides)
        return self._arranged((np.empty if overwritten else np.zeros)(self.dense_shape, self.dtype))

    def leave(self, value: Any, array: Any, overwritten: bool) -> Any:
        if self.stays:
            return array
        if self.cuda:
            array = self._arranged(memory.download(array, np.empty(self.dense_shape, self.dtype)))
        return array if self.shape else array[()]

    def result_of_zeros(self) -> Any:
        """An array like the one that the caller gets, for pieces of the call to fill."""
        return self.enter(None, False) if self.stays else self._arranged(np.zeros(self.dense_shape, self.dtype))

    def _arranged(self, dense: np.ndarray) -> np.ndarray:
        return dense if self.restore is None else dense.transpose(self.restore)


class Copied(Carrier):
    """Gives the plan a dense copy of `dtype`, in the operand's own memory order. A broadcast axis is not expanded."""

    def __init__(self, operand: Operand, dtype: np.dtype, cuda: bool, awaited: bool = False) -> None:
        """`awaited` tells that the call waits for the device before it returns."""
        self.dtype, self.cuda, self.from_host, self.awaited = dtype, cuda, operand.device is None, awaited
        self.number, self.order = operand.number, memory_order(operand)
        self.distinct = tuple(slice(None if stride else 1) for stride in operand.strides)
        shape = tuple(length if stride else min(length, 1) for length, stride in zip(operand.shape, operand.strides))
        dense = memory.dense_strides(shape, self.order, dtype.itemsize)
        strides = tuple(new if old else 0 for new, old in zip(dense, operand.strides))
        super().__init__(strides, _fresh_alignment(dtype, cuda))

    def enter(self, value: Any, overwritten: bool) -> Any:
        view = self._view(np.asarray(value, self.dtype) if self.number else value)
        if overwritten:
            return memory.on_device(view.shape, self.dtype, False) if self.cuda else np.empty(view.shape, self.dtype)
        dense = self._dense(view)
        return memory.upload(dense, self.awaited) if self.cuda and self.from_host else dense

    def leave(self, value: Any, array: Any, overwritten: bool) -> Any:
        view = self._view(value)
        if self.cuda and self.from_host:
            if view.dtype == self.dtype and view.flags.c_contiguous:
                memory.download(array, view)
                return value
            array = memory.download(array, np.empty(view.shape, self.dtype))
        changed = None
        if not (overwritten or view.dtype == self.dtype):
            # The way there and back would round the elements that the kernel left alone.
            changed = (memory.as_bytes(array) != memory.as_bytes(self._dense(view))).any(axis=-1)
        if self.from_host:
            np.copyto(view, array, "unsafe", True if changed is None else changed)
        else:
            array = array if array.dtype == view.dtype else cast_on_device(array, view.dtype)
            memory.copy_on_device(view, array, changed)
        return value

    def _view(self, value: Any) -> Any:
        return value[(*self.distinct, ...)].transpose(self.order)

    def _dense(self, view: Any) -> Any:
        if self.from_host:
            return cast_on_host(view, self.dtype, copy=not self.cuda)  # sending it makes a copy anyway
        return cast_on_device(view, self.dtype)


class Spanned(Carrier):
    """Copies the stretch of memory that a host input covers, where sliding windows would make a dense copy larger."""

    def __init__(self, operand: Operand, dtype: np.dtype, cuda: bool) -> None:
        low, high = reach(operand)
        self.dtype, self.cuda = dtype, cuda
        self.first, self.length = -low // operand.dtype.itemsize, (high - low) // operand.dtype.itemsize
        self.lowest = tuple(slice(-1, None) if stride < 0 else slice(1) for stride in operand.strides)
        strides = tuple(stride // operand.dtype.itemsize * dtype.itemsize for stride in operand.strides)
        super().__init__(strides, math.gcd(self.first * dtype.itemsize, _fresh_alignment(dtype, cuda)))

    def enter(self, value: Any, overwritten: bool) -> Any:
        with np.errstate(invalid="ignore", over="ignore"):  # the gaps may hold anything
            span = as_strided(value[self.lowest], (self.length,), (value.itemsize,)).astype(self.dtype)
        return (memory.upload(span) if self.cuda else span)[self.first :]


def memory_order(operand: Operand) -> tuple[int, ...]:
    """The axes from the outermost in memory to the innermost."""
    return tuple(sorted(range(len(operand.shape)), key=lambda axis: -abs(operand.strides[axis])))


def is_windowed(operand: Operand) -> bool:
    """Whether a host array has more elements than fit in the memory that it covers, even without its broadcast axes."""
    if operand.device is not None or operand.dtype.hasobject or not is_addressable(operand):
        return False
    low, high = reach(operand)
    count = math.prod(length for length, stride in zip(operand.shape, operand.strides) if stride or not length)
    return 0 < high - low < count * operand.dtype.itemsize


def _fresh_alignment(dtype: np.dtype, cuda: bool) -> int:
    return WIDEST_ACCESS if cuda else min(dtype.alignment, WIDEST_ACCESS)
