"""Has Numba turn a listing's functions into LLVM.

Printed code is already typed, inlined and free of arrays, so it needs only Numba's front end, type inference and
lowering. The other passes of Numba's pipeline would take longer than these three and change nothing.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import compiler, funcdesc, lowering, typed_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack

from gufunc.backend import hardware, intrinsics
from gufunc.backend.listing import Function, Listing
from gufunc.backend.values import EXACT, Flavour
from gufunc.errors import CompileError

if hasattr(os, "register_at_fork"):  # a child would wait for ever for a lock that another thread held
    _release = global_compiler_lock.release
    os.register_at_fork(before=global_compiler_lock.acquire, after_in_parent=_release, after_in_child=_release)


class Lowered(NamedTuple):
    """A function in Numba's calling convention."""

    llvm: ir.Function
    types: tuple[types.Type, ...]
    convention: Any

    def call(self, builder: ir.IRBuilder, arguments: list[ir.Value]) -> Any:
        """Returns the status, which says whether the function raised."""
        return self.convention.call_function(builder, self.llvm, types.none, self.types, arguments)[0]


class _Typing:
    """Numba's typing context, with a memory: it tries dozens of templates for each `+`, each time that it meets one."""

    def __init__(self) -> None:
        self._resolve = functools.cache(lambda f, kinds: cpu_target.typing_context.resolve_function_type(f, kinds, {}))

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_function_type(self, function: Any, kinds: Any, keywords: Any) -> Any:
        return self._resolve(function, tuple(kinds))


class _Lower(lowering.Lower):  # type: ignore[misc]
    def lower_binop(self, result: types.Type, expression: Any, operator: Any) -> ir.Value:
        """Takes the signature that inference found, where Numba would search for it again."""
        found, operands = self.fndesc.calltypes[expression], (expression.lhs, expression.rhs)
        return self.context.get_function(operator, found)(self.builder, list(map(self._cast_var, operands, found.args)))


def define(listing: Listing, flavour: Flavour, run_row: Callable[..., None] | None) -> dict[str, Any]:
    """The listing's Python functions, by name."""
    names = intrinsics.namespace(listing, flavour) | {"run_row": run_row, "__name__": "gufunc"}
    try:
        code = compile(listing.source, "<gufunc>", "exec")
    except SyntaxError as error:  # Python limits the depth of loops, of indentation and of parentheses
        fix = "nest loops and branches less deeply, and split long expressions into statements"
        raise CompileError(
            f"{listing.functions[0].name} is too deep once its helpers are inlined ({error.msg}); {fix}"
        ) from None
    exec(code, names)
    return names


def signature(function: Function) -> tuple[types.Type, ...]:
    return (*map(intrinsics.argument_type, function.arguments), types.int64, types.int64)


def lower(python: Callable[..., None], function: Function, library: Any, fastmath: bool | frozenset[str]) -> Lowered:
    """`library` gains whatever the function calls, but not the function itself. Hold Numba's compiler lock."""
    flags = compiler.Flags()
    flags.nrt, flags.error_model = True, "numpy"
    context = compiler._make_subtarget(cpu_target.target_context, flags)
    cpu_target.typing_context.refresh()
    context.refresh()
    kinds = signature(function)
    with ConfigStack().enter(flags), context.push_code_library(library):
        code = compiler.run_frontend(python)
        typed = typed_passes.type_inference_stage(_Typing(), context, code, kinds, types.none)
        description = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            code, *typed[:3], mangler=context.mangler, inline=False, noalias=False, abi_tags=()
        )
        lowerer = _Lower(context, library, description, code, metadata={})
        lowerer.lower_normal_function(description)
    _loosen(lowerer.function, ["fast"] if fastmath is True else sorted(fastmath or ()))
    return finished(lowerer.function, kinds, context.call_conv)


def _loosen(function: ir.Function, flags: list[str]) -> None:
    """Gives fast-math flags to the kernel's own arithmetic, and not to the steps inside an intrinsic."""
    for block in function.blocks if flags else ():
        for instruction in block.instructions:
            if instruction.opname in ("fadd", "fsub", "fmul", "fdiv") and not instruction.name.startswith(EXACT):
                instruction.flags = flags


def finished(llvm: ir.Function, kinds: tuple[types.Type, ...], convention: Any) -> Lowered:
    """Makes a function ready to be inlined into the entry point that calls it."""
    hardware.annotate(llvm)
    llvm.linkage = "internal"
    llvm.attributes.add("alwaysinline")
    return Lowered(llvm, kinds, convention)
