"""NumPy's two hooks for other classes of array: `__array_ufunc__` and `__array_wrap__`."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gufunc.buffers.operand import NUMBERS


def is_a(value: Any, module: str, name: str) -> bool:
    """`isinstance`, for a class of a library that may not be imported."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def overriders(values: Sequence[Any]) -> list[Any]:
    """One value of each class that takes over ufuncs: subclasses before their bases, else from left to right."""
    # CuPy's hook would run its own function of the kernel's name.
    ignored = [
        getattr(sys.modules[name].ndarray, "__array_ufunc__") for name in ("numpy", "cupy") if name in sys.modules
    ]
    found: list[Any] = []
    for value in values:
        kind = type(value)
        if getattr(kind, "__array_ufunc__", ignored[0]) in ignored or kind in map(type, found):
            continue
        bases = [index for index, other in enumerate(found) if isinstance(value, type(other))]
        found.insert(min(bases, default=len(found)), value)
    return found


def override(found: Sequence[Any], ufunc: Any, method: str, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    for value in found:
        if type(value).__array_ufunc__ is None:
            raise TypeError(f"{ufunc.__name__}: {type(value).__name__} does not support ufuncs (__array_ufunc__=None)")
    for value in found:
        result = type(value).__array_ufunc__(value, ufunc, method, *inputs, **keywords)
        if result is not NotImplemented:
            return result
    names = ", ".join(type(value).__name__ for value in found)
    raise TypeError(f"{ufunc.__name__}: __array_ufunc__ returned NotImplemented for each of {names}")


def wrapping_input(inputs: Sequence[Any]) -> Any:
    """The input whose `__array_wrap__` makes the results, or None for plain arrays."""
    best, highest = None, -np.inf
    for value in inputs:
        if type(value) is np.ndarray:
            if highest < 0:
                best, highest = None, 0
        elif type(value) not in NUMBERS and not isinstance(value, np.generic) and hasattr(value, "__array_wrap__"):
            priority = getattr(value, "__array_priority__", 0)
            if priority > highest or (priority == highest and best is None):
                best, highest = value, priority
    return best


def read_only(array: np.ndarray) -> np.ndarray:
    """For what may be a copy of another library's data, where a kernel's write would be lost."""
    view = array.view()
    view.flags.writeable = False
    return view
