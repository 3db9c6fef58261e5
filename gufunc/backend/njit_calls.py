"""Turns source into functions for Numba, and calls them from `numba.njit` code without counting references.

An atomic count for each view costs more than a short row does. Numba removes a pair of counts only if every path
between them is seen either to reach the second or to raise, and it does not see that a failed call raises.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Lines = list[str]

# Options for a function that only compiled code calls. It would inherit those that are not given.
INTERNAL = {"error_model": "numpy", "fastmath": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


@dataclass(frozen=True)
class Source:
    """The body of a function."""

    lines: Lines
    names: dict[str, Any]  # what it refers to

    def function(self, parameters: str) -> Any:
        """Numba wants the parameters spelled out.

        A cached caller can restore only a function that belongs to a module, so `names` are variables of a closure.
        """
        inner = [*indented(f"def call({parameters}):", self.lines), "return call"]
        scope: dict[str, Any] = {"__name__": __name__}
        exec("\n".join(indented(f"def make({', '.join(self.names)}):", inner)), scope)
        function = scope["make"](**self.names)
        function.__qualname__ = f"call_{unique_tag()}"
        return function


def unique_tag() -> str:
    """For a function's name. Numba's own are unique only within a process, and a cached caller comes from another."""
    return uuid.uuid4().hex


def indented(head: str, body: Iterable[str]) -> Lines:
    return [head, *(f"    {line}" for line in body)]


def through_python(bridge: Callable[..., tuple[Any, ...]], arguments: str, result: types.Type) -> Source:
    """Takes the GIL, and returns what `bridge` does."""
    block = indented("with objmode(made=result):", [f"made = bridge({arguments})"])
    return Source([*block, "return made"], {"objmode": numba.objmode, "result": result, "bridge": bridge})


def either(native: Source | None, slow: Source, parameters: str, kinds: Sequence[Any], result: types.Type) -> Any:
    """An intrinsic that runs `native`, and `slow` if that returns nothing. `native` must keep no argument."""
    arguments = tuple(types.none if kind is None else kind for kind in kinds)
    second = numba.njit(result(*arguments), **INTERNAL)(slow.function(parameters)).overloads[arguments]
    if native:
        inlined = numba.njit(types.Optional(result)(*arguments), forceinline=True, **INTERNAL)
        first = inlined(native.function(parameters)).overloads[arguments]

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        if not native:
            return _call(context, builder, second, values)[1]
        borrowed = [_borrowed(context, builder, kind, value) for kind, value in zip(arguments, values)]
        status, value = _call(context, builder, first, borrowed)
        cell = cgutils.alloca_once_value(builder, value)
        with cgutils.if_unlikely(builder, status.is_none):
            builder.store(_call(context, builder, second, values)[1], cell)
        return builder.load(cell)

    typer = Source(["return typed"], {"typed": (result(*arguments), generate)})
    return intrinsic(typer.function(f"typing, {parameters}"))


def _borrowed(context: Any, builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> ir.Value:
    if not isinstance(kind, types.Array):
        return value
    array = context.make_array(kind)(context, builder, value)
    array.meminfo = array.meminfo.type(None)
    return array._getvalue()


def _call(context: Any, builder: ir.IRBuilder, compiled: Any, values: Sequence[ir.Value]) -> tuple[Any, ir.Value]:
    """The status and the result. Outside a `try`, a failure leaves the caller as a `raise` of its own would."""
    context.add_linking_libs([compiled.library])
    status, value = context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, values)
    with cgutils.if_unlikely(builder, status.is_error):
        with builder.if_then(builder.not_(context.call_conv.check_try_status(builder).in_try)):
            report = builder.store(status.excinfoptr, context.call_conv._get_excinfo_argument(builder.function))
            report.set_metadata("numba_exception_output", builder.module.add_metadata([ir.IntType(1)(1)]))
            builder.ret(status.code)
        with builder.if_then(status.is_python_exc):  # Numba's `except` would leave it set
            python = context.get_python_api(builder)
            state = python.gil_ensure()
            python.err_clear()
            python.gil_release(state)
        context.call_conv.return_status_propagate(builder, status)
    return status, value
