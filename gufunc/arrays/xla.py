"""Handlers for XLA's foreign function interface, which run a deferred call on XLA's own buffers and stream.

The structures are the leading fields of those in `xla/ffi/api/c_api.h`, which ships with jaxlib.
"""

from __future__ import annotations

import ctypes
import math
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

import jax
import ml_dtypes
import numpy as np

from gufunc.arrays import deferred
from gufunc.buffers import memory, streams

TARGET = "gufunc"

_VERSION = 0, 1  # the oldest that has all that is used here
_METADATA_EXTENSION = 1
_UNKNOWN_ERROR = 2
_CREATE_ERROR, _GET_STREAM, _GET_DEVICE = 0, 4, 17  # places in the table of XLA's functions
DTYPES = {
    **dict(enumerate(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()), 1)),
    **{15: np.dtype("c8"), 16: np.dtype(ml_dtypes.bfloat16), 18: np.dtype("c16")},
}

_Function = ctypes.CFUNCTYPE(c_void_p, c_void_p)  # takes a structure, and returns an error or null


def _structure(**fields: Any) -> Any:
    """Each begins with its size and a list of extensions."""
    listed = [("size", c_size_t), ("extension", c_void_p), *fields.items()]
    return type("Structure", (ctypes.Structure,), {"_fields_": listed})


class _Metadata(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("version", _structure(major=c_int32, minor=c_int32))]


class _Extension(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("kind", c_int32), ("next", c_void_p), ("metadata", POINTER(_Metadata))]


class _Scalar(ctypes.Structure):
    _fields_ = [("dtype", c_int32), ("value", POINTER(c_int64))]


Buffer = _structure(dtype=c_int32, data=c_void_p, rank=c_int64, shape=POINTER(c_int64))
_Buffers = _structure(count=c_int64, kinds=c_void_p, items=POINTER(POINTER(Buffer)))
_Attributes = _structure(count=c_int64, kinds=c_void_p, names=c_void_p, items=POINTER(POINTER(_Scalar)))
_Api = _structure(version=_structure(major=c_int32, minor=c_int32), internal=c_void_p, functions=_Function * 18)
Frame = _structure(
    api=POINTER(_Api), context=c_void_p, stage=c_int32, inputs=_Buffers, outputs=_Buffers, attributes=_Attributes
)
_Error = _structure(message=c_char_p, code=c_int32)
StreamQuery = _structure(context=c_void_p, answer=c_void_p)
DeviceQuery = _structure(context=c_void_p, answer=c_int32)


def _handler(run: Any) -> Any:
    def handle(address: int) -> int | None:
        frame = Frame.from_address(address)
        if frame.extension and (extension := _Extension.from_address(frame.extension)).kind == _METADATA_EXTENSION:
            version = extension.metadata.contents.version
            version.major, version.minor = _VERSION
            return None
        try:
            run(frame, deferred.work_of(frame.attributes.items[0].contents.value[0]))
        except BaseException as error:  # ctypes would print it, and report success
            report = _Error(ctypes.sizeof(_Error), None, f"{type(error).__name__}: {error}".encode(), _UNKNOWN_ERROR)
            return frame.api.contents.functions[_CREATE_ERROR](ctypes.addressof(report))
        return None

    return _Function(handle)


def _run_on_host(frame: Any, work: deferred.Work) -> None:
    def view(address: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        data = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
        return np.frombuffer(memoryview(data), dtype).reshape(shape) if len(data) else np.empty(shape, dtype)

    work(_views(frame.inputs, view), _views(frame.outputs, view))


def _run_on_device(frame: Any, work: deferred.Work) -> None:
    device, stream = _ask(frame, _GET_DEVICE, DeviceQuery), _ask(frame, _GET_STREAM, StreamQuery)

    def view(address: int, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        return memory.view_of_memory(address, shape, None, dtype, None, device)

    with streams.running_on(device, stream):
        work(_views(frame.inputs, view), _views(frame.outputs, view))


def _views(buffers: Any, view: Any) -> list[Any]:
    found = (pointer.contents for pointer in buffers.items[: buffers.count])
    return [view(buffer.data or 0, tuple(buffer.shape[: buffer.rank]), DTYPES[buffer.dtype]) for buffer in found]


def _ask(frame: Any, function: int, kind: Any) -> int:
    query = kind(ctypes.sizeof(kind), None, frame.context)
    if frame.api.contents.functions[function](ctypes.addressof(query)):
        raise RuntimeError("XLA did not tell its device and stream")
    return query.answer or 0


HANDLERS = {"cpu": _handler(_run_on_host), "CUDA": _handler(_run_on_device)}

for _platform, _each in HANDLERS.items():
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(_each), platform=_platform)
