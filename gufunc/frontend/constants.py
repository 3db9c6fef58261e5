"""Turns a captured object into the value that a kernel sees."""

from __future__ import annotations

import builtins
import functools
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from gufunc.frontend import arrays, promotion, scalars
from gufunc.frontend.capture import defaults_of
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.frozen import Error, Foreign, Function, Module
from gufunc.frontend.source import find_source
from gufunc.frontend.values import Element, Fields, Listed, Range, Value, describe
from gufunc.interrupts import load_module
from gufunc.ir.ops import const

_UNCHANGING = ("numpy", "math", "cmath", "operator")
_ABSTRACT: set[type] = {np.generic, np.number, np.integer, np.signedinteger, np.unsignedinteger}
_ABSTRACT |= {np.inexact, np.floating, np.complexfloating}


def lift(code: Emitter, value: Any) -> Value:
    match value:
        case str():
            return value
        case np.generic() | np.dtype() if not promotion.is_number(np.result_type(value)):
            raise code.outside(f"`{value!r}` has a type that kernels lack")
        case bool() | int() | float() | complex() | np.generic():
            return scalars.number(value)
        case np.ndarray():
            return arrays.as_operand(code, arrays.table(code, value))
        case np.dtype():
            return Element.of(value)
        case type() if issubclass(value, np.generic) and value not in _ABSTRACT:
            return lift(code, np.dtype(value))
        case type() if issubclass(value, BaseException):
            return Error(value)
        case tuple():
            return tuple(lift(code, each) for each in value)
        case slice():
            return slice(*lift(code, (value.start, value.stop, value.step)))
        case range():
            return Range(const(value.start), const(value.stop), const(value.step))
        case ModuleType():
            return Module(value.__name__, installed=True)
        case Foreign(meaning=tuple() as items):
            return _sequence(code, value, items)
        case Foreign() if value.meaning is not None:
            return lift(code, value.meaning)
    return value


def _sequence(code: Emitter, value: Foreign, items: tuple[Any, ...]) -> tuple[Value, ...]:
    if value.name == "builtins.list":
        return Listed(lift(code, items))
    fields = Fields(lift(code, items))
    fields.names = dict(zip(value.attributes, fields))
    return fields


def attribute(code: Emitter, owner: Module | Foreign, name: str) -> Value:
    if name in owner.attributes:
        return lift(code, owner.attributes[name])
    if isinstance(owner, Module) and owner.name.partition(".")[0] in _UNCHANGING:
        if hasattr(module := load_module(owner.name), name):
            return lift(code, getattr(module, name))
        raise code.wrong(f"module `{owner.name}` has no attribute `{name}`")
    raise code.outside(
        f"`{name}` could not be read from {describe(owner)} when the kernel was captured",
        "Check the name, and reach it from a global, as in `module.name`.",
    )


@functools.cache
def library_function(function: FunctionType) -> Function:
    """One of the library's own loops. Its globals never change, so they need no freezing."""
    names = vars(builtins) | function.__globals__
    return Function(function.__code__, find_source(function), names, defaults_of(function), library=True)
