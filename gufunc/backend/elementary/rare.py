"""Calls the C library for rare arguments, in a way that leaves the loop around the call vectorisable.

LLVM vectorises a call under a condition only if the function names masked variants of itself, one for each width of
vector. Those here return at once if no lane is set, and else call the scalar function for each lane that is.
"""

from __future__ import annotations

from llvmlite import ir
from numba.core import cgutils

from gufunc.backend.values import I64, OBJECT, RARE_BRANCH, Register, call

WIDTHS = (2, 4, 8, 16)
BIT = ir.IntType(1)
KEPT = "llvm.compiler.used"


def library_where(test: Register, name: str, x: Register, otherwise: Register) -> Register:
    """C's function `name` of `x` where `test` holds."""
    module, symbol = x.builder.module, name + "f" * (x.bits == 32)
    function = module.globals.get(f"gufunc.{symbol}") or _define(module, symbol, x.llvm.type)
    return otherwise.unless(test, lambda: x.new(x.builder.call(function, [x.llvm])), rare=True)


def _define(module: ir.Module, symbol: str, kind: ir.Type) -> ir.Function:
    """A wrapper, since LLVM would take the library's own name for an intrinsic, and run that for every lane."""
    scalar, builder = _function(module, f"gufunc.{symbol}", ir.FunctionType(kind, [kind]), "noinline")
    builder.ret(call(builder, symbol, kind, scalar.args, "readnone", "nounwind"))
    variants = [_masked(scalar, width) for width in WIDTHS]
    names = ",".join(f"_ZGV_LLVM_M{width}v_{scalar.name}({each.name})" for width, each in zip(WIDTHS, variants))
    set.add(scalar.attributes, f'"vector-function-abi-variant"="{names}"')  # llvmlite's `add` takes no string attribute
    _keep(module, variants)
    return scalar


def _masked(scalar: ir.Function, width: int) -> ir.Function:
    """Only the test is inlined, once the vectoriser has run, so that the usual path spills no register."""
    lanes = _lane_by_lane(scalar, width)
    variant, builder = _function(scalar.module, f"{scalar.name}.{width}", lanes.ftype, "alwaysinline")
    values, mask = variant.args
    bits = builder.bitcast(mask, ir.IntType(width))
    with builder.if_then(builder.icmp_unsigned("!=", bits, bits.type(0))):
        builder.ret(builder.call(lanes, [values, mask]))
    variant.entry_basic_block.terminator.set_weights(RARE_BRANCH)
    builder.ret(values)
    return variant


def _lane_by_lane(scalar: ir.Function, width: int) -> ir.Function:
    vector = ir.VectorType(scalar.return_value.type, width)
    kind = ir.FunctionType(vector, [vector, ir.VectorType(BIT, width)])
    function, builder = _function(scalar.module, f"{scalar.name}.{width}.lanes", kind, "noinline")
    values, mask = function.args
    results = cgutils.alloca_once_value(builder, values)
    with cgutils.for_range(builder, I64(width)) as loop, builder.if_then(builder.extract_element(mask, loop.index)):
        result = builder.call(scalar, [builder.extract_element(values, loop.index)])
        builder.store(builder.insert_element(builder.load(results), result, loop.index), results)
    builder.ret(builder.load(results))
    return function


def _function(module: ir.Module, name: str, kind: ir.FunctionType, inlining: str) -> tuple[ir.Function, ir.IRBuilder]:
    """Each launch's module has its own copy, and linking keeps one."""
    function = ir.Function(module, kind, name)
    function.linkage = "linkonce_odr"
    for attribute in inlining, "readnone", "nounwind":
        function.attributes.add(attribute)
    return function, ir.IRBuilder(function.append_basic_block())


def _keep(module: ir.Module, functions: list[ir.Function]) -> None:
    """Nothing calls them until the vectoriser has run, so LLVM must be told not to delete them."""
    if (kept := module.globals.get(KEPT)) is None:
        kept = ir.GlobalVariable(module, ir.ArrayType(OBJECT, 0), KEPT)
        kept.linkage, kept.section, kept.initializer = "appending", "llvm.metadata", kept.value_type([])
    pointers = [*kept.initializer.constant, *(function.bitcast(OBJECT) for function in functions)]
    kept.value_type = ir.ArrayType(OBJECT, len(pointers))
    kept.initializer = kept.value_type(pointers)
