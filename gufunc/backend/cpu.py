"""Compiles a listing for the CPU. `native.py` describes the entry points, and loads the result."""

from __future__ import annotations

import ctypes
import pickle
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import bytecode, compiler, funcdesc, interpreter, lowering, serialize, typed_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import Environment, lookup_environment
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.targetconfig import ConfigStack

from gufunc.backend import native, translate
from gufunc.backend.entry import add_entry
from gufunc.backend.listing import LaunchFunction, Listing
from gufunc.backend.values import EXACT, Flavour

with global_compiler_lock:  # Numba finishes its own import here, which an interrupt must not cut short
    cpu_target.target_context.refresh()


class _Lowerer(translate.DirectOperators, lowering.Lower):  # type: ignore[misc]
    pass


@global_compiler_lock
def compile_listing(
    listing: Listing, symbol: str, fastmath: bool | frozenset[str], run_row: Callable[..., None] | None = None
) -> tuple[bytes, bool]:
    """The code, and whether another process could use it. The entry point of launch `k` is `{symbol}_{k}`."""
    if listing.standalone:
        return native.target_machine().emit_object(optimised(listing, symbol, fastmath)), True
    library, modules = _lowered(listing, symbol, fastmath, run_row)
    library.enable_object_caching()
    rtsys.initialize(cpu_target.target_context)
    for module in modules:
        library.add_ir_module(module)
    library.add_linking_library(rtsys.library)
    library.finalize()
    found = (lookup_environment(variable.name) for variable in library._final_module.global_variables)
    environments = [(each.env_name, each.consts) for each in found if each is not None]
    return serialize.dumps((library.serialize_using_object_code(), environments)), not library.has_dynamic_globals


@global_compiler_lock
def load_hosted(code: bytes) -> Callable[[str], int]:
    """Loads code that needs Numba's run-time support, and returns the function that finds its symbols."""
    context = cpu_target.target_context
    context.refresh()
    rtsys.initialize(context)
    serialized, environments = pickle.loads(code)
    library = context.codegen().unserialize_library(serialized)
    for name, constants in environments:
        if (environment := lookup_environment(name)) is None:
            environment = Environment({})
            environment.consts[:] = constants
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(environment))  # the code, which is never unloaded, points to it
        context.codegen().set_env(name, environment)
    return library.get_pointer_to_function  # type: ignore[no-any-return]


@global_compiler_lock
def optimised(listing: Listing, symbol: str = "gufunc", fastmath: bool | frozenset[str] = False) -> llvm.ModuleRef:
    """The LLVM module of a listing that stands alone."""
    machine, (_, modules) = native.target_machine(), _lowered(listing, symbol, fastmath, None)
    whole, *others = (llvm.parse_assembly(str(module)) for module in modules)
    for other in others:
        whole.link_in(other)
    whole.verify()
    # Numba leaves the SLP vectoriser off, but it is what turns an unrolled loop over a private array into vectors.
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.slp_vectorization = True
    passes = llvm.create_pass_builder(machine, tuning)
    manager = passes.getModulePassManager()
    manager.add_always_inliner_pass()  # for the calls that the vectoriser makes: see `elementary/rare.py`
    manager.run(whole, passes)
    return whole


def _lowered(
    listing: Listing, symbol: str, fastmath: bool | frozenset[str], run_row: Callable[..., None] | None
) -> tuple[Any, list[ir.Module]]:
    """Numba's library of what the launches call, and a module for each launch."""
    context = cpu_target.target_context
    library = context.codegen().create_library(symbol)
    flavour = Flavour(cuda=False, fastmath=bool(fastmath), has_fma=native.has_fma())
    names, modules = translate.define(listing, flavour, run_row), []
    for k, function in enumerate(listing.functions):
        body = _lower(names[function.name], function, library, fastmath)
        add_entry(f"{symbol}_{k}", body, function, context if run_row else None)
        modules.append(body.llvm.module)
    return library, modules


def _lower(
    python: Callable[..., None], function: LaunchFunction, library: Any, fastmath: bool | frozenset[str]
) -> translate.Lowered:
    """`library` gains whatever the function calls, but not the function itself."""
    flags = compiler.Flags()
    flags.nrt, flags.error_model = True, "numpy"
    context = compiler._make_subtarget(cpu_target.target_context, flags)
    context.refresh()
    kinds, typing = translate.signature(function), translate.CachingTypingContext(cpu_target.typing_context)
    result = types.none if function.span is None else types.int64
    with ConfigStack().enter(flags), context.push_code_library(library):
        identity = bytecode.FunctionIdentity.from_function(python)
        code = interpreter.Interpreter(identity).interpret(bytecode.ByteCode(identity))
        typed = typed_passes.type_inference_stage(typing, context, code, kinds, result)
        description = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            code, *typed[:3], mangler=context.mangler, inline=False, noalias=False, abi_tags=()
        )
        lowerer = _Lowerer(context, library, description, code, metadata={})
        lowerer.lower_normal_function(description)
    _set_fastmath_flags(lowerer.function, ["fast"] if fastmath is True else sorted(fastmath or ()))
    return translate.finished(lowerer.function, kinds, context.call_conv, result)


def _set_fastmath_flags(function: ir.Function, flags: list[str]) -> None:
    """On the kernel's own arithmetic, and not on the steps inside an intrinsic."""
    for block in function.blocks if flags else ():
        for instruction in block.instructions:
            if instruction.opname in ("fadd", "fsub", "fmul", "fdiv") and not instruction.name.startswith(EXACT):
                instruction.flags = flags
