"""Tells which array library has a say in a call. Each has a module here, with a function `call`.

This module is the `registry.Libraries` of every ufunc.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from gufunc.arrays import hooks
from gufunc.buffers.foreign import is_on_device
from gufunc.buffers.protocol import is_a, overriders
from gufunc.calls.dispatcher import Dispatcher
from gufunc.calls.keywords import Arguments
from gufunc.calls.masked import is_masked_array
from gufunc.interrupts import load_module
from gufunc.ufunc import GeneralizedUFunc

# In order of precedence: an xarray object may hold a Dask array.
_CLASSES = {
    "xarray": [("xarray", "DataArray"), ("xarray", "Dataset"), ("xarray", "Variable")],
    "dask": [("dask.array", "Array")],
    "jax": [("jax.core", "Tracer")],
    "torch": [("torch", "Tensor")],
}

hand_over = hooks.hand_over


def library_of(value: Any) -> str | None:
    return next((name for name, classes in _CLASSES.items() if any(is_a(value, *each) for each in classes)), None)


def caller_for(inputs: Sequence[Any], outs: Sequence[Any]) -> Callable[..., Any] | None:
    values = (*inputs, *outs)
    hooked = [value for value in overriders(values) if not library_of(value)]
    if hooked and "xarray" not in map(library_of, inputs):
        return functools.partial(_call_hook, hooked)
    name = _leading_library(values)
    return load_module(f"gufunc.arrays.{name}").call if name else None


def run_in_xla(dispatcher: Dispatcher, arguments: Arguments) -> list[Any] | None:
    return load_module("gufunc.arrays.jax_eager").run(dispatcher, arguments)


def call_while_compiling(ufunc: GeneralizedUFunc, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    from gufunc.arrays.torch import call_while_compiling  # Dynamo follows this statement, but not `load_module`

    return call_while_compiling(ufunc, args, keywords)


def _call_hook(
    found: list[Any], ufunc: GeneralizedUFunc, inputs: tuple[Any, ...], outs: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    given = {"out": outs} if any(out is not None for out in outs) else {}
    return hand_over(found, ufunc, "__call__", inputs, keywords | given)


def _leading_library(values: Sequence[Any]) -> str | None:
    found = set(map(library_of, values))
    name = next((name for name in _CLASSES if name in found), None)
    if name == "torch":
        first = next(filter(is_on_device, values), None)
        # The results belong to the library of the first device array, and a tensor cannot hold a mask.
        if (first is not None and library_of(first) != name) or any(map(is_masked_array, values)):
            return None
    return name
