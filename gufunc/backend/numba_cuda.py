"""Lowers printed code with Numba's CUDA target, through the passes that it needs. Nothing else imports numba-cuda."""

from __future__ import annotations

import contextlib
import importlib
import warnings
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.target_extension import target_override

from gufunc.backend import translate
from gufunc.backend.listing import LaunchFunction

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    from numba.cuda import compiler, dispatcher, jit, lowering
    from numba.cuda.core import compiler_machinery, typed_passes
    from numba.cuda.cudadrv import nvvm
    from numba.cuda.descriptor import cuda_target
    from numba.cuda.flags import CUDAFlags


def _import_arrays() -> None:
    """This module of numba-cuda's reads `np.row_stack` once, as it is imported. NumPy 2.5 has no such name."""
    lacking = "row_stack" not in vars(np)
    vars(np).setdefault("row_stack", lambda arrays: np.vstack(arrays))
    try:
        importlib.import_module("numba.cuda.np.arrayobj")
    finally:
        if lacking:
            del vars(np)["row_stack"]


with global_compiler_lock:  # numba-cuda finishes its own import here, which an interrupt must not cut short
    _import_arrays()
    cuda_target.target_context.refresh()


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _InferTypes(compiler_machinery.FunctionPass):  # type: ignore[misc]
    _name = "gufunc_infer_types"

    def __init__(self) -> None:  # abstract in the base class
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        typing = translate.CachingTypingContext(state.typingctx)
        typed = typed_passes.type_inference_stage(typing, state.targetctx, state.func_ir, state.args, types.none)
        state.typemap, state.calltypes = typed.typemap, typed.calltypes
        return True


class _Lowerer(translate.DirectOperators, lowering.CUDALower):  # type: ignore[misc]
    def emit_environment_object(self) -> None:
        """No global variable for Python objects, which device code never has."""


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _LowerPass(compiler.CUDANativeLowering):  # type: ignore[misc]
    _name = "gufunc_lower"
    lowering_class = _Lowerer


class _Pipeline(compiler.CUDACompiler):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        manager = compiler_machinery.PassManager("gufunc")
        for each in (
            compiler.CUDATranslateBytecode,
            _InferTypes,
            compiler.CreateLibrary,
            _LowerPass,
            compiler.CUDABackend,
        ):
            manager.add_pass(each, each.name())
        manager.finalize()
        return [manager]


def lower(
    python: Callable[..., None], function: LaunchFunction, capability: tuple[int, int]
) -> tuple[translate.Lowered, list[ir.Module]]:
    """The function, and the modules of it and of all that it calls. Hold Numba's compiler lock."""
    flags, kinds = CUDAFlags(), translate.signature(function)
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.compute_capability = "numpy", capability
    contexts = cuda_target.typing_context, cuda_target.target_context
    with target_override("cuda"), _compiling_for(capability):
        result = compiler.compile_extra(*contexts, python, kinds, types.none, flags, {}, pipeline_class=_Pipeline)
    result.library.finalize()
    llvm = result.library.get_function(result.fndesc.llvm_func_name)
    return translate.finished(llvm, kinds, result.fndesc.call_conv), result.library.modules


@contextlib.contextmanager
def _compiling_for(capability: tuple[int, int]) -> Iterator[None]:
    """For each function that is called, numba-cuda would ask the driver for a device, and start a context on it."""
    original = dispatcher.get_current_device
    try:
        dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=capability)
        yield
    finally:
        dispatcher.get_current_device = original


def device_function(function: Callable[..., Any], **options: Any) -> Any:
    return jit(device=True, **options)(function)


def data_model(kind: types.Type) -> Any:
    return cuda_target.target_context.data_model_manager[kind]


def to_ptx(modules: list[str], options: dict[str, Any]) -> bytes:
    return bytes(nvvm.compile_ir(modules, **options)).rstrip(b"\0")
