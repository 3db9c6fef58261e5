"""Tests exactly whether arrays share memory, on the host or on a device."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from gufunc.buffers.operand import Operand

_MOST_WORK = 1_000_000  # steps of NumPy's exact solver; strides that need more are taken to overlap


def overlap(one: Any, other: Any) -> bool:
    """Of two NumPy arrays, or two CuPy arrays."""
    if not one.size or not other.size:  # an empty device array's address is 0, which older NumPy takes for no array
        return False
    if not isinstance(one, np.ndarray):
        one, other = (_shadow(a.data.ptr, a.shape, a.strides, a.itemsize) for a in (one, other))
    try:
        return np.shares_memory(one, other, max_work=_MOST_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def overlaps_itself(operand: Operand) -> bool:
    if 0 in operand.shape:
        return False
    rest = _shadow(1 << 48, operand.shape, operand.strides, operand.dtype.itemsize)
    while rest.ndim:
        # Two elements that share bytes differ first along some axis, and can be shifted so that one has index 0 there.
        if overlap(rest[:1], rest[1:]):
            return True
        rest = rest[0, ...]
    return False


def _shadow(address: int, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> np.ndarray:
    """A NumPy array at an address that must never be read."""
    interface = {"version": 3, "data": (address, True), "shape": shape, "strides": strides, "typestr": f"|V{itemsize}"}
    return np.asarray(SimpleNamespace(__array_interface__=interface))
