"""Tells which array library has a say in a call. Each has a module here, with a function `call`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gufunc.arrays.foreign import is_on_device
from gufunc.arrays.masked import is_masked_array
from gufunc.arrays.protocol import is_a
from gufunc.interrupts import load_module

# In order of precedence: an xarray object may hold a Dask array.
_CLASSES = {
    "xarray": [("xarray", "DataArray"), ("xarray", "Dataset"), ("xarray", "Variable")],
    "dask": [("dask.array", "Array")],
    "jax": [("jax.core", "Tracer")],
    "torch": [("torch", "Tensor")],
}


def library_of(value: Any) -> str | None:
    return next((name for name, classes in _CLASSES.items() if any(is_a(value, *each) for each in classes)), None)


def adapter(values: Sequence[Any]) -> Any:
    """The module that makes a call on these arguments, or None."""
    found = set(map(library_of, values))
    name = next((name for name in _CLASSES if name in found), None)
    if name == "torch":
        first = next(filter(is_on_device, values), None)
        # The results belong to the library of the first device array, and a tensor cannot hold a mask.
        if (first is not None and library_of(first) != name) or any(map(is_masked_array, values)):
            return None
    return name and load_module(f"gufunc.arrays.{name}")
