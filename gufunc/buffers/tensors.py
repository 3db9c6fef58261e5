"""Views PyTorch's tensors as NumPy or CuPy arrays, and back. It never imports PyTorch itself."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from gufunc.buffers import streams
from gufunc.buffers.memory import view_of_memory
from gufunc.buffers.operand import is_device_array
from gufunc.buffers.protocol import is_a
from gufunc.interrupts import load_module


def is_tensor(value: Any) -> bool:
    return is_a(value, "torch", "Tensor")


def numpy_dtype(tensor: Any) -> np.dtype:
    name = str(tensor.dtype).removeprefix("torch.")
    return np.dtype(load_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


def current_stream(tensor: Any) -> int:
    """The handle of PyTorch's current stream on a tensor's device."""
    return sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream


def on_current_stream(tensor: Any) -> contextlib.AbstractContextManager[tuple[Any, Any]]:
    """As `streams.running_on`, for the device of a tensor and PyTorch's current stream there."""
    return streams.running_on(tensor.device.index, current_stream(tensor), functools.partial(_allocate, tensor.device))


def _allocate(device: Any, size: int) -> Any:
    """Memory for CuPy. During a capture PyTorch takes it from a pool that belongs to the graph."""
    torch = sys.modules["torch"]
    return view(torch.empty(size, dtype=torch.uint8, device=device)).data


def view(tensor: Any) -> Any:
    tensor, dtype = tensor.detach().resolve_conj().resolve_neg(), numpy_dtype(tensor)
    if tensor.is_cuda:
        strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
        return view_of_memory(tensor.data_ptr(), tuple(tensor.shape), strides, dtype, tensor, tensor.device.index)
    return (tensor.view(sys.modules["torch"].int16) if dtype.name == "bfloat16" else tensor).numpy().view(dtype)


def is_copied_by_view(tensor: Any) -> bool:
    return tensor.is_conj() or tensor.is_neg()


def from_array(array: Any) -> Any:
    """A tensor on the same memory, or on a copy of host memory that no tensor can describe."""
    torch = sys.modules["torch"]
    if is_device_array(array):
        return torch.from_dlpack(array)
    describable = all(stride >= 0 and stride % array.itemsize == 0 for stride in array.strides)
    if not (describable and array.flags.writeable and array.dtype.isnative):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def refuse_gradients(name: str, values: Iterable[Any]) -> None:
    """For a call that autograd cannot follow."""
    for tensor in filter(is_tensor, values):
        torch = sys.modules["torch"]
        if tensor.requires_grad and torch.is_grad_enabled():
            problem, fix = "requires a gradient", "detach the tensor, or call under torch.no_grad()"
        elif torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
            problem, fix = "has a tangent", "detach the tensor"
        else:
            continue
        raise TypeError(
            f"{name}: a tensor {problem}, but derivatives and defvjp serve only plain calls of a ufunc on tensors, "
            f"with no write to an argument and no stream=, progress= or where=; {fix}"
        )


def note_writes(values: Iterable[Any]) -> None:
    """Lets autograd notice that a tensor which it saved has changed."""
    for tensor in filter(is_tensor, values):
        sys.modules["torch"].autograd.graph.increment_version(tensor)
