"""Allocates dense arrays on the host or the current device, and moves them between the two on the current stream.

CuPy refuses to allocate or copy dates and some records, so device memory is handled as bytes.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from gufunc.buffers.operand import WIDEST_ACCESS, Operand, describe, is_addressable, is_device_array, reach
from gufunc.interrupts import load_module


@functools.cache
def cupy() -> Any:
    return load_module("cupy")


def library(array: Any) -> Any:
    """NumPy or CuPy."""
    return cupy() if is_device_array(array) else np


def to_host(array: Any) -> np.ndarray:
    if not is_device_array(array):
        return np.asarray(array)
    return download(cupy().ascontiguousarray(as_bytes(array)), np.empty(array.shape, array.dtype))


def dense_strides(shape: tuple[int, ...], order: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """The strides of an array without gaps whose axes lie in `order`, outermost first."""
    strides, step = [0] * len(shape), itemsize
    for axis in reversed(order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def on_device(shape: tuple[int, ...], dtype: np.dtype, zeroed: bool, strides: tuple[int, ...] | None = None) -> Any:
    size = math.prod(shape) * dtype.itemsize
    memory = cupy().cuda.alloc(size)
    if zeroed and size:
        memory.memset_async(0, size, cupy().cuda.get_current_stream())
    return cupy().ndarray(shape, dtype, memory, strides)


def view_of_memory(
    address: int, shape: tuple[int, ...], strides: tuple[int, ...] | None, dtype: np.dtype, owner: Any, device: int = -1
) -> Any:
    """A CuPy array on another library's memory, which keeps `owner` alive. Without strides it is in C order."""
    cuda = cupy().cuda
    if 0 in shape:
        nowhere = cuda.UnownedMemory(0, 0, None, cuda.runtime.getDevice())
        return cupy().ndarray(shape, dtype, cuda.MemoryPointer(nowhere, 0))
    low, high = reach(Operand(dtype, shape, strides)) if strides else (0, math.prod(shape) * dtype.itemsize)
    memory = cuda.MemoryPointer(cuda.UnownedMemory(address + low, high - low, owner, device), -low)
    return cupy().ndarray(shape, dtype, memory, strides or None)


def upload(dense: np.ndarray, awaited: bool = False) -> Any:
    """A copy of a C-contiguous host array, which may change once this returns. It does not wait for the device.

    `awaited` promises a wait for the stream before the array can change.
    """
    source = _host_bytes(dense)
    # CuPy copies pageable memory to a pinned buffer at once, but has the device read pinned memory where it lies.
    if not awaited and source.size and cupy().cuda.pinned_memory.is_memory_pinned(source.ctypes.data):
        staged = np.frombuffer(cupy().cuda.alloc_pinned_memory(source.size), np.uint8, source.size)
        staged[:] = source
        source = staged
    return cupy().ndarray(dense.shape, dense.dtype, cupy().asarray(source).data)


def download(array: Any, dense: np.ndarray) -> np.ndarray:
    """Waits for a device array without gaps, and copies its bytes into a C-contiguous host array."""
    if dense.size:
        cupy().ndarray((array.nbytes,), np.uint8, array.data).get(out=_host_bytes(dense))
    return dense


def copy_on_device(target: Any, source: Any, where: Any = None) -> None:
    """Between arrays of one dtype. CuPy's kernels fault on elements that are not aligned, so those go as bytes."""
    if not (is_addressable(describe(target)) and is_addressable(describe(source))):
        target, source, where = as_bytes(target), as_bytes(source), None if where is None else where[..., np.newaxis]
    cupy().copyto(target, source, where=where)


def twin(array: Any) -> Any:
    """A copy with the same strides and alignment, so that it gets the same plan."""
    if not array.size or array.dtype.hasobject:
        return array.copy(order="K")
    xp, (low, high) = library(array), reach(describe(array))
    memory = xp.empty(high - low + WIDEST_ACCESS, np.uint8)
    first = (_address(array) + low - _address(memory)) % WIDEST_ACCESS - low
    if xp is np:
        copy = np.ndarray(array.shape, array.dtype, memory, first, array.strides)
    else:
        copy = xp.ndarray(array.shape, array.dtype, memory.data + first, array.strides)
    xp.copyto(as_bytes(copy), as_bytes(array))
    return copy


def _address(array: Any) -> int:
    return int(array.data.ptr if is_device_array(array) else array.ctypes.data)


def as_bytes(array: Any) -> Any:
    """A view with one more axis, along which lie the bytes of each element."""
    if isinstance(array, np.ndarray):
        return array[..., np.newaxis].view(np.uint8)
    return cupy().ndarray((*array.shape, array.itemsize), np.uint8, array.data, (*array.strides, 1))


def _host_bytes(dense: np.ndarray) -> np.ndarray:
    return dense.reshape(-1).view(np.uint8)
