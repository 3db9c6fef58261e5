"""Views any array as a NumPy or CuPy array without a copy, and turns results back into arrays of its library."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gufunc.arrays import streams
from gufunc.arrays.memory import cupy
from gufunc.arrays.operand import NUMBERS, Operand, is_device_array, is_plain, reach
from gufunc.arrays.protocol import is_a, wrapping_input

_DLPACK_CUDA = (2, 13)  # device and managed memory


class View(NamedTuple):
    """A plain argument that stands for the caller's."""

    array: Any
    read_only: bool = False  # said only of device memory, since a CuPy array has no such flag
    producer: Any = None  # the stream on which its owner works


def is_on_device(value: Any) -> bool:
    if type(value) in NUMBERS or isinstance(value, np.ndarray):
        return False
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] in _DLPACK_CUDA
    return hasattr(value, "__cuda_array_interface__")


def device_number(value: Any) -> int | None:
    """Of a device array. An empty one may lie nowhere."""
    if hasattr(value, "__dlpack_device__"):
        return int(value.__dlpack_device__()[1])
    address = value.__cuda_array_interface__["data"][0]
    return cupy().cuda.runtime.pointerGetAttributes(address).device if address else None


def host_view(value: Any) -> Any:
    """A plain argument. What had to be copied is read-only, since a write to the copy would be lost."""
    if is_plain(value):
        return value
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    array = np.asarray(value)
    if array.base is None and not hasattr(value, "__array__") or isinstance(value, np.generic):
        array = array.view()
        array.flags.writeable = False
    return array


def device_view(value: Any, current: Any) -> View:
    """`current` is the stream that was current when the call began."""
    if is_device_array(value):
        return View(value if is_plain(value) else value.view(type=cupy().ndarray), False, current)
    if hasattr(value, "__dlpack__") and not _is_numba(value):
        with cupy().cuda.Device(device_number(value)):
            return View(cupy().from_dlpack(value), is_a(value, "jax", "Array"))
    interface = value.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError("a masked device array is not supported; fill it first")
    producer = interface.get("stream")
    array = _from_interface(interface, value)
    return View(array, bool(interface["data"][1]), None if producer is None else streams.as_stream(producer))


def view_of_memory(
    address: int, shape: tuple[int, ...], strides: tuple[int, ...] | None, dtype: np.dtype, owner: Any, device: int = -1
) -> Any:
    """A CuPy array on another library's memory, which keeps `owner` alive. Without strides it is in C order."""
    cuda = cupy().cuda
    if 0 in shape:
        return cupy().ndarray(shape, dtype, cuda.alloc(0))
    low, high = reach(Operand(dtype, shape, strides)) if strides else (0, math.prod(shape) * dtype.itemsize)
    memory = cuda.MemoryPointer(cuda.UnownedMemory(address + low, high - low, owner, device), -low)
    return cupy().ndarray(shape, dtype, memory, strides or None)


def wrap_device_result(template: Any, result: Any, stream: Any) -> Any:
    """A CuPy array, as an array of the library of `template`. `stream` is the one that the caller gave, or None."""
    if is_device_array(template):
        return result
    if _is_numba(template):
        cuda = sys.modules["numba.cuda"]
        interface = {**result.__cuda_array_interface__, "typestr": result.dtype}
        wrapped = cuda.from_cuda_array_interface(interface, owner=result, sync=False)
        if isinstance(stream, cuda.cudadrv.driver.Stream):
            wrapped.stream = stream
        elif interface["stream"] == 1:
            wrapped.stream = 0
        return wrapped
    return _importer(template)(result)


def host_wrapper(inputs: Sequence[Any], subok: bool) -> Callable[[Any, Any], Any]:
    """What turns a NumPy result, and the context that `__array_wrap__` takes, into what the caller gets."""
    for value in inputs:
        if not isinstance(value, np.ndarray | np.generic) and (_namespace(value) or np) is not np:
            return lambda result, context: _importer(value)(np.asarray(result))
    source = wrapping_input(inputs) if subok else None
    if source is None:
        return lambda result, context: result
    return lambda result, context: source.__array_wrap__(np.asarray(result), context, np.ndim(result) == 0)


def _namespace(value: Any) -> Any:
    if is_a(value, "torch", "Tensor"):
        return sys.modules["torch"]
    return value.__array_namespace__() if hasattr(value, "__array_namespace__") else None


def _importer(template: Any) -> Callable[[Any], Any]:
    if is_a(template, "jax", "Array"):
        jax = sys.modules["jax"]
        return lambda result: (
            jax.dlpack.from_dlpack(result) if is_device_array(result) else jax.device_put(result, template.device)
        )
    return getattr(_namespace(template), "from_dlpack", lambda result: result)


def _is_numba(value: Any) -> bool:
    return getattr(value, "__cuda_ndarray__", False) is True


def _from_interface(interface: dict[str, Any], owner: Any) -> Any:
    dtype = owner.dtype if _is_numba(owner) else np.dtype(interface["typestr"])
    if dtype.kind == "V" and not dtype.names and "descr" in interface:
        dtype = np.lib.format.descr_to_dtype(interface["descr"])
    strides = interface.get("strides")
    return view_of_memory(interface["data"][0], tuple(interface["shape"]), strides and tuple(strides), dtype, owner)
