"""Views any array as a NumPy or CuPy array without a copy, and turns results back into arrays of its library."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gufunc.buffers import jax_arrays, streams, tensors
from gufunc.buffers.memory import cupy, view_of_memory
from gufunc.buffers.operand import NUMBERS, is_device_array, is_plain
from gufunc.buffers.protocol import wrapping_input

_DLPACK_CUDA = (2, 13)  # device and managed memory


class PlainView(NamedTuple):
    """A plain argument that stands for the caller's."""

    array: Any
    read_only: bool = False  # where `array` itself does not say so
    producer: Any = None  # the stream on which its owner works


def is_on_device(value: Any) -> bool:
    if type(value) in NUMBERS or isinstance(value, np.ndarray):
        return False
    if tensors.is_tensor(value):
        return value.is_cuda
    if jax_arrays.is_jax_array(value):
        value = jax_arrays.first_shard(value)
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] in _DLPACK_CUDA
    return hasattr(value, "__cuda_array_interface__")


def device_number(value: Any) -> int | None:
    """Of a device array. An empty one may lie nowhere."""
    if jax_arrays.is_jax_array(value):
        value = jax_arrays.first_shard(value)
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


def view(value: Any, current: Any) -> PlainView:
    """`current` is the stream that was current when the call began."""
    if tensors.is_tensor(value):
        producer = streams.as_stream(tensors.current_stream(value)) if value.is_cuda else None
        return PlainView(tensors.view(value), tensors.is_copied_by_view(value), producer)
    if not is_on_device(value):
        return PlainView(host_view(value))
    if is_device_array(value):
        return PlainView(value if is_plain(value) else value.view(type=cupy().ndarray), False, current)
    if hasattr(value, "__dlpack__") and not _is_numba(value):
        of_jax = jax_arrays.is_jax_array(value)
        with cupy().cuda.Device(device_number(value)):
            return PlainView(cupy().from_dlpack(jax_arrays.gathered(value) if of_jax else value), of_jax)
    interface = value.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError("a masked device array is not supported; fill it first")
    # For other libraries None says that no work is pending, but Numba gives it for its default stream.
    producer = interface.get("stream") or (streams.LEGACY if _is_numba(value) else None)
    array = _from_interface(interface, value)
    return PlainView(array, bool(interface["data"][1]), None if producer is None else streams.as_stream(producer))


def wrapper(inputs: Sequence[Any], outs: Sequence[Any], stream: Any, subok: bool) -> Callable[[Any, Any], Any]:
    """What turns a plain result, and the context that `__array_wrap__` takes, into what the caller gets."""
    first = next(filter(is_on_device, (*inputs, *outs)), None)
    if _is_numba(first):
        return lambda result, context: _to_numba(result, stream)
    convert = _importer(first) if first is not None else next(filter(None, map(_importer, inputs)), None)
    if convert is not None:
        return lambda result, context: convert(result if is_device_array(result) else np.asarray(result))
    source = wrapping_input(inputs) if subok and first is None else None
    if source is None:
        return lambda result, context: result
    return lambda result, context: source.__array_wrap__(np.asarray(result), context, np.ndim(result) == 0)


def _importer(template: Any) -> Callable[[Any], Any] | None:
    """What makes an array of another library than NumPy and CuPy."""
    if tensors.is_tensor(template):
        return tensors.from_array
    if jax_arrays.is_jax_array(template):
        return lambda result: jax_arrays.from_array(result, template)
    if isinstance(template, np.ndarray | np.generic) or is_device_array(template):
        return None
    namespace = template.__array_namespace__() if hasattr(template, "__array_namespace__") else None
    return getattr(namespace, "from_dlpack", None)


def _to_numba(result: Any, stream: Any) -> Any:
    """`stream` is the one that the caller gave, or None."""
    cuda = sys.modules["numba.cuda"]
    interface = {**result.__cuda_array_interface__, "typestr": result.dtype}
    wrapped = cuda.from_cuda_array_interface(interface, owner=result, sync=False)
    if isinstance(stream, cuda.cudadrv.driver.Stream):
        wrapped.stream = stream
    elif interface["stream"] == streams.LEGACY:
        wrapped.stream = 0
    return wrapped


def _is_numba(value: Any) -> bool:
    return getattr(value, "__cuda_ndarray__", False) is True


def _from_interface(interface: dict[str, Any], owner: Any) -> Any:
    dtype = owner.dtype if _is_numba(owner) else np.dtype(interface["typestr"])
    if dtype.kind == "V" and not dtype.names and "descr" in interface:
        dtype = np.lib.format.descr_to_dtype(interface["descr"])
    strides = interface.get("strides")
    return view_of_memory(interface["data"][0], tuple(interface["shape"]), strides and tuple(strides), dtype, owner)
