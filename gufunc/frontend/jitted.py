"""Reads Numba's functions and types, and other ufuncs, without importing Numba."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from gufunc.frontend.frozen import Function, Typed, Ufunc

_REGISTRIES = ("numba.core.typing.templates", "numba.cuda.typing.templates")


def is_numbas(value: Any) -> bool:
    module = value.__module__ if isinstance(value, type) else type(value).__module__
    return str(module).partition(".")[0] == "numba"


def python_function(value: Any) -> FunctionType | None:
    """The function inside a dispatcher."""
    return getattr(value, "py_func", None) if is_numbas(value) else None


def is_overloaded(function: FunctionType) -> bool:
    """Whether Numba compiles other code in the function's place, so that its body says nothing."""
    for name in _REGISTRIES:
        for target, typed in sys.modules[name].builtin_registry.globals if name in sys.modules else ():
            if target is function:
                makers = [getattr(template, "_overload_func", None) for template in getattr(typed, "templates", [None])]
                if not all(getattr(maker, "__qualname__", "").startswith("register_jitable.") for maker in makers):
                    return True
    return False


def meaning(value: Any, freeze: Callable[[FunctionType], Function]) -> Any:
    """What lowering should see in place of one of Numba's objects, or None if it cannot be honoured."""
    if value is getattr(sys.modules.get("numba"), "prange", None):
        return range
    try:
        if (function := python_function(value)) is not None:
            return _dispatcher(value, freeze(function))
        if hasattr(value, "gufunc_builder"):
            builder = value.gufunc_builder
            overloads = () if value.is_dynamic and not value._frozen else overloads_of(value.types)
            return Ufunc(freeze(builder.py_func), builder.signature, overloads)
        if hasattr(value, "_dispatcher"):
            return Ufunc(freeze(value._dispatcher.py_func), None, overloads_of(value.types) if value._frozen else ())
        return _dtype(value) if hasattr(value, "cast_python_value") else None
    except TypeError:
        return None


def overloads_of(types: list[str]) -> tuple[tuple[np.dtype, ...], ...]:
    """The dtypes in a ufunc's `types`."""
    return tuple(tuple(np.dtype(letter) for letter in each.replace("->", "")) for each in types)


def _dispatcher(dispatcher: Any, function: Function) -> Function | Typed:
    declared = () if getattr(dispatcher, "_can_compile", True) else _signatures(dispatcher)
    overloads = tuple(tuple(map(_declared, (each.return_type, *each.args))) for each in declared)
    variables = {name: _dtype(typed) for name, typed in (getattr(dispatcher, "locals", None) or {}).items()}
    return Typed(function, overloads, variables) if overloads or variables else function


def _signatures(dispatcher: Any) -> list[Any]:
    return [compiled.signature for compiled in dispatcher.overloads.values()]


def _declared(typed: Any) -> tuple[np.dtype | None, int]:
    """A dtype and a number of dimensions. What is neither a number nor an array is passed as it is."""
    if hasattr(typed, "ndim"):
        return _dtype(typed.dtype), typed.ndim
    if str(typed) == "none" or str(typed).startswith("omitted"):
        return None, 0
    if hasattr(typed, "count") and hasattr(typed, "dtype"):
        return _dtype(typed.dtype), 0
    return _dtype(typed), 0


def _dtype(typed: Any) -> np.dtype:
    """Raises TypeError unless `typed` is one of Numba's number types."""
    name = str(getattr(typed, "instance_type", typed))
    if not name.isalnum():
        raise TypeError(name)
    return np.dtype(name)
