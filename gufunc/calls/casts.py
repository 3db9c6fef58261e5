"""Casts arrays, without NumPy's warnings, and without CuPy's flushing of float32 subnormals to zero."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gufunc.buffers.memory import copy_on_device, on_device
from gufunc.buffers.operand import Operand, describe, is_addressable
from gufunc.frontend import capture
from gufunc.frontend.interface import Interface, Parameter
from gufunc.options import Options
from gufunc.runtime import Plan, Routine
from gufunc.schedule.geometry import Geometry, Placement

_FLUSHED = "fF"  # the type codes of float32 and complex64


def cast_on_host(array: np.ndarray, dtype: np.dtype, copy: bool = True) -> np.ndarray:
    """In C order."""
    with np.errstate(invalid="ignore", over="ignore"):  # an output may hold anything
        return np.asarray(_castable(array, dtype)).astype(dtype, order="C", copy=copy)


def cast_on_device(array: Any, dtype: np.dtype) -> Any:
    """A copy in C order."""
    if not is_addressable(describe(array)):
        aligned = on_device(array.shape, array.dtype, False)
        copy_on_device(aligned, array)
        array = aligned
    array = _castable(array, dtype)
    if array.dtype == dtype or not array.size or not {array.dtype.char, dtype.char} & set(_FLUSHED):
        return array.astype(dtype, order="C")
    result = on_device(array.shape, dtype, False)
    _plan(describe(array), describe(result)).run(array, result)
    return result


def _castable(array: Any, dtype: np.dtype) -> Any:
    """Drops the imaginary parts that `dtype` cannot hold."""
    if array.dtype.kind != "c" or dtype.kind == "c":
        return array
    return array != 0 if dtype.kind == "b" else array.real


def cast(value: Any, out: Any) -> None:
    out[0] = value


@functools.lru_cache(256)
def _plan(source: Operand, result: Operand) -> Plan:
    def placement(operand: Operand) -> Placement:
        return Placement(tuple(stride // operand.dtype.itemsize for stride in operand.strides), (), operand.alignment)

    geometry = Geometry(source.shape, (), (placement(source), placement(result)))
    return _routine(source.dtype, result.dtype).plan(geometry, source.device)


@functools.cache
def _routine(source: np.dtype, result: np.dtype) -> Routine:
    interface = Interface((Parameter(source, (), scalar=True),), (Parameter(result, ()),))
    return Routine(capture(cast), interface, Options("cuda"))
