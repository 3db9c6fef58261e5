"""Hands a call to `__array_ufunc__`, except where a library's hook is known to take it for one of NumPy's own."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from gufunc.buffers import protocol
from gufunc.interrupts import load_module
from gufunc.ufunc import GeneralizedUFunc, definition_of


def hand_over(
    found: Sequence[Any], ufunc: GeneralizedUFunc, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """`found` has one value of each class that takes over ufuncs."""
    packages = {base.__module__.partition(".")[0] for value in found for base in type(value).__mro__}
    name, has_core = ufunc.__name__, any(definition_of(ufunc).layout.operands)
    if "pint" in packages:  # it would run NumPy's function of the kernel's name
        raise TypeError(
            f"{name}: a kernel knows nothing of units, so it cannot take a pint Quantity; "
            "pass `.m_as(unit)`, or declare the units with the registry's `wraps`"
        )
    if "sparse" in packages:
        _check_sparse(ufunc, method)
    if method == "__call__":
        if all(protocol.is_a(value, "polars", "Series") for value in found):
            return load_module("gufunc.arrays.polars").call(ufunc, inputs, keywords)
        if has_core and "awkward" in packages:
            return load_module("gufunc.arrays.awkward").call(ufunc, inputs, keywords)
        if has_core and "pandas" in packages:
            return load_module("gufunc.arrays.pandas").call(ufunc, inputs, keywords)
    if "pandas" in packages:
        if method == "accumulate":
            load_module("gufunc.arrays.pandas").refuse_missing(name, 0, inputs[0])
        ufunc = copy.copy(ufunc)
        # For a ufunc called `add` it would run its own addition.
        ufunc.__name__ = "gufunc " + name.removeprefix("gufunc ")
    return protocol.override(found, ufunc, method, inputs, keywords)


def _check_sparse(ufunc: GeneralizedUFunc, method: str) -> None:
    if ufunc.signature is not None:  # it would run its own function of the kernel's name
        raise TypeError(f"{ufunc.__name__}: a sparse array takes only what `vectorize` makes; pass `.todense()`")
    if method == "reduce" and definition_of(ufunc).identity is None:
        raise TypeError(
            f"{ufunc.__name__}.reduce: a sparse array folds its elements out of order; if the order does not matter, "
            "build the ufunc with identity= a value or 'reorderable', and otherwise pass `.todense()`"
        )
