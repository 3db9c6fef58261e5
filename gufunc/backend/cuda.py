"""Compiles a listing to a cubin. This is the only module that uses numba-cuda."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
from cuda.core import Linker, LinkerOptions, ObjectCode
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from gufunc.backend import translate
from gufunc.backend.listing import Function, Listing
from gufunc.backend.values import I32, I64, VOID, Flavour, call

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    from numba.cuda import compiler, jit
    from numba.cuda.cudadrv import nvvm

TRIPLE = "nvptx64-nvidia-cuda"
MOST_BLOCKS = 2**31 - 1


def device_function(function: Callable[..., Any], **options: Any) -> Any:
    return jit(device=True, **options)(function)


@global_compiler_lock
def compile_listing(
    listing: Listing, capability: tuple[int, int], fastmath: bool, run_row: Callable[..., None] | None = None
) -> bytes:
    """The cubin, in which the kernel of launch `k` is `launch_{k}`."""
    ptx = compile_ptx(listing, capability, fastmath, run_row)
    options = LinkerOptions(arch="sm_{}{}".format(*capability))
    return bytes(Linker(ObjectCode.from_ptx(ptx), options=options).link("cubin").code)


@global_compiler_lock
def compile_ptx(
    listing: Listing, capability: tuple[int, int], fastmath: bool, run_row: Callable[..., None] | None = None
) -> bytes:
    names = translate.define(listing, Flavour(cuda=True, fastmath=fastmath), run_row)
    modules: dict[ir.Module, None] = {}
    for k, function in enumerate(listing.functions):
        if listing.standalone:
            body = _lower_alone(names[function.name], function)
        else:
            body, called = _lower_with_callees(names[function.name], function, capability, fastmath)
            modules.update(dict.fromkeys(called))
        _add_kernel(f"launch_{k}", body, function)
        modules[body.llvm.module] = None
    # Without `fma`, products are `mul.rn`, which neither NVVM nor the assembler fuses with an addition.
    options = {"arch": "compute_{}{}".format(*capability), "opt": 3, "fma": False, "fastmath": fastmath}
    return bytes(nvvm.compile_ir([_exact_remainders(str(module)) for module in modules], **options)).rstrip(b"\0")


def _exact_remainders(module: str) -> str:
    """NVVM computes `frem`, on which Numba builds `%` and `//`, from a rounded quotient."""
    for kind, function in (("float", "__nv_fmodf"), ("double", "__nv_fmod")):
        module, count = re.subn(
            rf"= frem [a-z ]*{kind} (\S+), (\S+)", rf"= call {kind} @{function}({kind} \1, {kind} \2)", module
        )
        if count and f'@"{function}"' not in module:
            module += f"\ndeclare {kind} @{function}({kind}, {kind})\n"
    return module


def _lower_alone(python: Callable[..., None], function: Function) -> translate.Lowered:
    """Code that only calls our intrinsics is the same for any processor, and needs none of numba-cuda's registries."""
    body = translate.lower(python, function, cpu_target.target_context.codegen().create_library(function.name), False)
    module = body.llvm.module
    module.triple, module.data_layout = TRIPLE, nvvm.NVVM().data_layout
    nvvm.add_ir_version(module)
    for parameter in body.llvm.args:
        parameter.attributes.clear()  # NVVM reads an older dialect of LLVM
    return body


def _lower_with_callees(
    python: Callable[..., None], function: Function, capability: tuple[int, int], fastmath: bool
) -> tuple[translate.Lowered, list[ir.Module]]:
    kinds = translate.signature(function)
    with compiling_for(capability):
        result = compiler.compile_cuda(python, types.void, kinds, fastmath=fastmath, cc=capability)
    llvm = result.library.get_function(result.fndesc.llvm_func_name)
    return translate.finished(llvm, kinds, result.fndesc.call_conv), result.library.modules


@contextlib.contextmanager
def compiling_for(capability: tuple[int, int]) -> Iterator[None]:
    """Keeps numba-cuda from asking the driver for a device, and lends it `np.row_stack`, which NumPy 2.5 lacks."""
    device = SimpleNamespace(compute_capability=capability)
    with (
        mock.patch("numba.cuda.dispatcher.get_current_device", lambda: device),
        mock.patch.object(np, "row_stack", vars(np).get("row_stack", lambda arrays: np.vstack(arrays)), create=True),
    ):
        yield


def _add_kernel(name: str, body: translate.Lowered, function: Function) -> None:
    models = [cpu_target.target_context.data_model_manager[kind] for kind in body.types[:-2]]
    kinds = [model.get_data_type() for model in models]
    kernel = ir.Function(body.llvm.module, ir.FunctionType(VOID, kinds), name)
    builder, arguments = ir.IRBuilder(kernel.append_basic_block()), []
    for parameter, model, argument in zip(kernel.args, models, function.arguments):
        if argument.exclusive:
            parameter.add_attribute("noalias")  # NVVM then loads what is never written through the read-only cache
        arguments.append(model.from_data(builder, parameter))
    thread, block = _register(builder, "tid", function.threads), _register(builder, "ctaid", MOST_BLOCKS)
    body.call(builder, [*arguments, thread, block])
    builder.ret_void()
    annotations = kernel.module.add_named_metadata("nvvm.annotations", [kernel, "kernel", I32(1)])
    for bound, value in (("maxntidx", function.threads), ("minctasm", function.resident)):
        annotations.add(kernel.module.add_metadata([kernel, bound, I32(value)]))


def _register(builder: ir.IRBuilder, name: str, limit: int) -> ir.Value:
    value = call(builder, f"llvm.nvvm.read.ptx.sreg.{name}.x", I32, [])
    value.set_metadata("range", builder.module.add_metadata([I32(0), I32(limit)]))
    return builder.zext(value, I64)
