"""Compiles a listing to a cubin.: numba-cuda lowers it, NVVM makes PTX of that, and nvJitLink machine code."""

from __future__ import annotations

import re
from collections.abc import Callable

from cuda.core import Linker, LinkerOptions, ObjectCode
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock

from gufunc.backend import numba_cuda, translate
from gufunc.backend.listing import LaunchFunction, Listing
from gufunc.backend.values import I32, I64, VOID, Flavour, call

MOST_BLOCKS = 2**31 - 1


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
        body, needed = numba_cuda.lower(names[function.name], function, capability)
        _add_kernel(f"launch_{k}", body, function)
        modules.update(dict.fromkeys(needed))
    # Without `fma`, products are `mul.rn`, which neither NVVM nor the assembler fuses with an addition.
    options = {"arch": "compute_{}{}".format(*capability), "opt": 3, "fma": False, "fastmath": fastmath}
    return numba_cuda.to_ptx([_exact_remainders(str(module)) for module in modules], options)


def _exact_remainders(module: str) -> str:
    """NVVM computes `frem`, on which Numba builds `%` and `//`, from a rounded quotient."""
    for kind, function in (("float", "__nv_fmodf"), ("double", "__nv_fmod")):
        module, count = re.subn(
            rf"= frem [a-z ]*{kind} (\S+), (\S+)", rf"= call {kind} @{function}({kind} \1, {kind} \2)", module
        )
        if count and f'@"{function}"' not in module:
            module += f"\ndeclare {kind} @{function}({kind}, {kind})\n"
    return module


def _add_kernel(name: str, body: translate.Lowered, function: LaunchFunction) -> None:
    models = [numba_cuda.data_model(kind) for kind in body.types[:-2]]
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
