"""What the two targets share in having Numba turn a listing's functions into LLVM.

Printed code is already typed, inlined and free of arrays, so it needs only Numba's front end, type inference and
lowering. The other passes of Numba's pipelines would take longer than these three and change nothing.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from gufunc.backend import hardware, intrinsics
from gufunc.backend.listing import LaunchFunction, Listing
from gufunc.backend.values import Flavour

if hasattr(os, "register_at_fork"):  # a child would wait for ever for a lock that another thread held
    _release = global_compiler_lock.release
    os.register_at_fork(before=global_compiler_lock.acquire, after_in_parent=_release, after_in_child=_release)


class Lowered(NamedTuple):
    """A function in Numba's calling convention."""

    llvm: ir.Function
    types: tuple[types.Type, ...]
    convention: Any
    result: types.Type

    def call(self, builder: ir.IRBuilder, arguments: list[ir.Value]) -> Any:
        """Returns the status, which says whether the function raised, and its result."""
        return self.convention.call_function(builder, self.llvm, self.result, self.types, arguments)


class CachingTypingContext:
    """Stands for a typing context, which tries dozens of templates for each `+`, each time that it meets one."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, kinds: Any, keywords: Any) -> Any:
        return _resolve(self._context, function, tuple(kinds))


@functools.lru_cache(maxsize=4096)
def _resolve(context: Any, function: Any, kinds: tuple[types.Type, ...]) -> Any:
    return context.resolve_function_type(function, kinds, {})


class DirectOperators:
    """Mixed into a target's lowering: takes the signature that inference found, where Numba would search again."""

    def lower_binop(self: Any, result: types.Type, expression: Any, operator: Any) -> ir.Value:
        found, operands = self.fndesc.calltypes[expression], (expression.lhs, expression.rhs)
        values = [
            self.context.cast(self.builder, self.loadvar(operand.name), self.typeof(operand.name), kind)
            for operand, kind in zip(operands, found.args)
        ]
        return self.context.get_function(operator, found)(self.builder, values)


def define(listing: Listing, flavour: Flavour, run_row: Callable[..., None] | None) -> dict[str, Any]:
    """The listing's Python functions, by name."""
    names = intrinsics.namespace(listing, flavour) | {"run_row": run_row, "__name__": "gufunc"}
    exec(compile(listing.source, "<gufunc>", "exec"), names)
    return names


def signature(function: LaunchFunction) -> tuple[types.Type, ...]:
    return (*map(intrinsics.argument_type, function.arguments), types.int64, types.int64)


def finished(
    llvm: ir.Function, kinds: tuple[types.Type, ...], convention: Any, result: types.Type = types.none
) -> Lowered:
    """Makes a function ready to be inlined into the entry point that calls it."""
    hardware.annotate(llvm)
    llvm.linkage = "internal"
    llvm.attributes.add("alwaysinline")
    return Lowered(llvm, kinds, convention, result)
