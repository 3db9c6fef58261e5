"""Sees an operand as its geometry describes it, whatever the shape of the array that holds it."""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend.interface import Parameter
from gufunc.runtime.devices import cupy
from gufunc.schedule.geometry import Geometry, Placement


def core_shape(parameter: Parameter, geometry: Geometry) -> tuple[int, ...]:
    sizes = dict(geometry.sizes)
    return tuple(sizes[each] if isinstance(each, str) else each for each in parameter.dimensions)


def is_contiguous(shape: tuple[int, ...], placement: Placement) -> bool:
    """Whether a row lies in C order without gaps."""
    step = 1
    for length, stride in zip(reversed(shape), reversed(placement.core_strides)):
        if length > 1 and stride != step:
            return False
        step *= length
    return True


def strided(array: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    """A view from the array's first element, with strides that count elements."""
    steps = tuple(stride * array.dtype.itemsize for stride in strides)
    if isinstance(array, np.ndarray | np.generic):
        return np.lib.stride_tricks.as_strided(np.asarray(array), shape, steps)
    return cupy().ndarray(shape, array.dtype, array.data, steps)
