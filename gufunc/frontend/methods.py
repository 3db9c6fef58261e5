"""Turns a bound method or a callable object into a closure, whose cell holds the instance."""

from __future__ import annotations

import inspect
from types import CellType, FunctionType, MethodType
from typing import Any

from gufunc.frontend import jitted
from gufunc.frontend.source import Source, find_source


def function_of(method: Any) -> FunctionType | None:
    """The Python function that a function, a dispatcher or a method of either runs."""
    function = method.__func__ if isinstance(method, MethodType) else method
    function = jitted.python_function(function) or function
    return function if isinstance(function, FunctionType) else None


def closure_of(method: MethodType) -> tuple[FunctionType, Source] | None:
    """The method without its first parameter. None if that has no name, or if the method has no source."""
    function = function_of(method)
    if function is None or not function.__code__.co_argcount or (source := find_source(function)) is None:
        return None
    original = function.__code__
    cells = dict(zip(original.co_freevars, function.__closure__ or ()))
    cells[original.co_varnames[0]] = CellType(method.__self__)
    source = source.bound()
    code = source.code(tuple(cells))
    defaults = (function.__defaults__ or ())[::-1][: code.co_argcount][::-1]
    closure = FunctionType(code, function.__globals__, None, defaults, tuple(cells[name] for name in code.co_freevars))
    closure.__kwdefaults__ = function.__kwdefaults__
    return closure, source


def signature_of(kernel: Any) -> inspect.Signature:
    """A decorator's `wrapper(*args)` takes what the function that it wraps does."""
    function = function_of(kernel)
    assert function is not None
    plain = MethodType(function, kernel.__self__) if isinstance(kernel, MethodType) else function
    return inspect.signature(plain, follow_wrapped=bool(function.__code__.co_flags & inspect.CO_VARARGS))
