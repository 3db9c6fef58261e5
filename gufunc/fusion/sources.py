"""The memory of a source array, whatever its library."""

from __future__ import annotations

import array
import contextlib
from typing import Any

import numpy as np

from gufunc.arrays import libraries
from gufunc.buffers import foreign, protocol, tensors
from gufunc.buffers.exchange import viewed
from gufunc.buffers.memory import to_host
from gufunc.buffers.operand import is_array, is_device_array, is_plain
from gufunc.calls import masked
from gufunc.calls.overlap import overlap

BUFFERS = (bytearray, memoryview, array.array)


def plain_view(array: Any) -> Any:
    if is_plain(array):
        return array
    # A class that takes over ufuncs has rules of its own, for units, labels or nulls, which fusion would drop.
    has_rules = protocol.overriders([array]) and (isinstance(array, np.ndarray) or not _offers_memory(array))
    if has_rules or masked.is_masked_array(array) or libraries.library_of(array) not in (None, "torch"):
        raise TypeError(f"a {type(array).__name__} cannot be part of a fused computation; pass a plain array")
    with viewed("lazy", (array,), (), None) as (views, _):
        return views[0].array


def snapshot(array: Any) -> Any:
    """A copy: a tensor of a tensor, and a plain array of any other."""
    if tensors.is_tensor(array):
        return array.clone()
    if isinstance(array, np.ndarray) or is_array(array):
        return array.copy(order="K")
    with viewed("lazy", (array,), (), None) as (views, _):
        return views[0].array.copy(order="K")


def contents(array: Any) -> bytes:
    with viewed("lazy", (array,), (), None) as (views, _):
        return to_host(views[0].array).tobytes()


def share_memory(one: Any, other: Any) -> bool:
    one, other = _memory(one), _memory(other)
    return is_array(one) and is_array(other) and is_device_array(one) == is_device_array(other) and overlap(one, other)


def _memory(value: Any) -> Any:
    """A plain view, if there is one that loads and computes nothing."""
    if isinstance(value, (np.ndarray, *BUFFERS)):
        return foreign.host_view(value)
    with contextlib.suppress(TypeError, RuntimeError, BufferError):  # as for a sparse tensor, which no kernel can read
        return plain_view(value) if _offers_memory(value) else None
    return None


def _offers_memory(array: Any) -> bool:
    return any(hasattr(type(array), name) for name in ("__dlpack__", "__cuda_array_interface__"))
