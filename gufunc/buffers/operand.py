"""What planning knows of an argument, and the cheap key that stands for it.

A *plain* argument is a NumPy array, a CuPy array, a Python or NumPy number, or None for an output to allocate.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

WIDEST_ACCESS = 16  # bytes; alignment beyond this changes no plan
WEAK = {int: np.dtype(np.int64), float: np.dtype(np.float64), complex: np.dtype(np.complex128)}
NUMBERS = frozenset({bool, *WEAK, *(np.dtype(code).type for code in "?bhilqBHILQefdFD")})

_WRITEABLE = 0x400  # read from `flags.num`, since `flags.writeable` warns on the results of np.broadcast_arrays


class Operand(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()  # in bytes
    device: int | None = None
    alignment: int = 1  # what the address of the first element is known to be a multiple of
    writeable: bool = False
    number: bool = False  # a scalar object, with no memory that a kernel could read
    weak: bool = False


def is_device_array(value: Any) -> bool:
    """Whether `value` is a CuPy array."""
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, cupy.ndarray)


def is_plain(value: Any) -> bool:
    """Whether `value` is a plain input."""
    return type(value) in NUMBERS or is_array(value)


def is_array(value: Any) -> bool:
    """Whether `value` is a NumPy or CuPy array, and of no subclass."""
    return type(value) is ndarray or type(value) is getattr(sys.modules.get("cupy"), "ndarray", None)


def fingerprint(values: Iterable[Any]) -> tuple[Any, ...]:
    """Equal for plain arguments that `describe` cannot tell apart, and empty if any argument is not plain."""
    key: tuple[Any, ...] = ()
    for value in values:
        kind = type(value)
        if kind is ndarray:
            key += (kind, value.dtype, value.shape, value.strides, value.flags.num)
        elif kind in NUMBERS or value is None:
            key += (kind,)
        elif is_array(value):
            data = value.data
            key += (kind, value.dtype, value.shape, value.strides, data.ptr % WIDEST_ACCESS, data.device_id)
        else:
            return ()
    return key


def describe(value: Any) -> Operand:
    kind = type(value)
    if kind in NUMBERS:
        return Operand(WEAK[kind] if kind in WEAK else np.dtype(kind), number=True, weak=kind in WEAK)
    if kind is ndarray:
        # Reading a host array's address costs as much as a whole small call, so only its flag is used.
        alignment = min(value.dtype.alignment, WIDEST_ACCESS) if value.flags.aligned else 1
        return Operand(value.dtype, value.shape, value.strides, None, alignment, bool(value.flags.num & _WRITEABLE))
    address = value.data.ptr | WIDEST_ACCESS
    return Operand(value.dtype, value.shape, value.strides, value.data.device_id, address & -address, True)


def reach(operand: Operand) -> tuple[int, int]:
    """The bytes that an array spans, as a half-open range of offsets from its first element."""
    steps = [(length - 1) * stride for length, stride in zip(operand.shape, operand.strides)]
    return sum(min(step, 0) for step in steps), sum(max(step, 0) for step in steps) + operand.dtype.itemsize


def is_addressable(operand: Operand) -> bool:
    """Whether a kernel, which counts in whole aligned elements, can reach every element."""
    return operand.alignment >= min(operand.dtype.alignment, WIDEST_ACCESS) and all(
        length <= 1 or stride % operand.dtype.itemsize == 0 for length, stride in zip(operand.shape, operand.strides)
    )
