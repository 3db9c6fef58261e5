"""LLVM for what is no arithmetic: memory, vector accesses, atomics, shuffles, barriers and unrolling."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir

from gufunc.backend.values import I8, I32, I64, VOID, Register, assembly, call, llvm_type

GLOBAL, SHARED = 1, 3  # NVVM's address spaces
ALIGNMENT = 16
CPU_ALIGNMENT = 64  # a cache line, and the widest vector
UNROLL, VECTOR = "gufunc.unroll", "gufunc.vector"
SHUFFLE_MODES = {"shuffle_from": (0, 31), "shuffle_up": (1, 0), "shuffle_xor": (3, 31)}  # with the lane to clamp to


def zero(builder: ir.IRBuilder, dtype: np.dtype, negative: bool, cuda: bool) -> ir.Value:
    """A float zero that LLVM does not know for one: it turns `0.0 if x > 0.0 else x` into code that loses a -0.0."""
    bits = 8 * dtype.itemsize
    pattern = ir.IntType(bits)(negative << bits - 1)
    with builder.goto_entry_block():
        if cuda:
            letter = "f" if bits == 32 else "d"
            move = f"mov.f{bits} $0, 0{letter}{pattern.constant:0{bits // 4}X};"
            return assembly(builder, move, f"={letter}", llvm_type(dtype), [])
        return builder.bitcast(assembly(builder, "", "=r,0", pattern.type, [pattern]), llvm_type(dtype))


def private(builder: ir.IRBuilder, dtype: np.dtype, length: int, cuda: bool) -> ir.Value:
    with builder.goto_entry_block():
        array = builder.alloca(ir.ArrayType(llvm_type(dtype), max(length, 1)))
    array.align = ALIGNMENT if cuda else CPU_ALIGNMENT
    return builder.gep(array, [I32(0), I32(0)], inbounds=True)


def shared(builder: ir.IRBuilder, dtype: np.dtype, length: int) -> ir.Value:
    kind = ir.ArrayType(llvm_type(dtype), max(length, 1))
    return _first(builder, _variable(builder, kind(ir.Undefined), SHARED), dtype)


def table(builder: ir.IRBuilder, dtype: np.dtype, data: bytes, cuda: bool) -> ir.Value:
    """Constant elements. Small tables of numbers keep their type, so that LLVM can fold loads from them."""
    if dtype.kind != "c" and 0 < len(data) <= 4096 and np.isfinite(elements := np.frombuffer(data, dtype)).all():
        contents = ir.ArrayType(llvm_type(dtype), len(elements))(elements.tolist())
    else:
        contents = ir.ArrayType(I8, len(data) + 1)(bytearray(data + b"\0"))
    variable = _variable(builder, contents, GLOBAL if cuda else 0)
    variable.global_constant = True
    return _first(builder, variable, dtype)


def _variable(builder: ir.IRBuilder, contents: ir.Constant, space: int) -> ir.GlobalVariable:
    name = f"{builder.function.name}_{len(builder.module.globals)}"
    variable = ir.GlobalVariable(builder.module, contents.type, name, space)
    variable.initializer, variable.linkage, variable.align = contents, "internal", ALIGNMENT
    return variable


def _first(builder: ir.IRBuilder, variable: ir.GlobalVariable, dtype: np.dtype) -> ir.Value:
    element = llvm_type(dtype)
    pointer = builder.bitcast(variable, element.as_pointer(variable.addrspace))
    return builder.addrspacecast(pointer, element.as_pointer()) if variable.addrspace else pointer


def copy(
    builder: ir.IRBuilder, to: ir.Value, at: ir.Value, dtype: np.dtype, width: int, wide: tuple[bool, bool], cuda: bool
) -> None:
    """`wide` says which of the two sides is one access. A private side goes by element, to end up in registers."""
    if dtype.kind == "c":
        dtype, width = np.finfo(dtype).dtype, 2 * width
    element, size = llvm_type(dtype), dtype.itemsize * width
    vector = ir.VectorType(element, width)
    # PTX has no vectors of more than four elements, so bytes and halves travel as 32-bit words.
    moved = ir.VectorType(I32, size // 4) if cuda and width > 4 else vector
    align = size if cuda else dtype.itemsize

    def cell(pointer: ir.Value, k: int) -> ir.Value:
        return builder.gep(builder.bitcast(pointer, element.as_pointer()), [I64(k)], inbounds=True)

    if wide[1]:
        value = builder.bitcast(builder.load(builder.bitcast(at, moved.as_pointer()), align=align), vector)
    else:
        value = vector(ir.Undefined)
        for k in range(width):
            value = builder.insert_element(value, builder.load(cell(at, k)), I32(k))
    if wide[0]:
        builder.store(builder.bitcast(value, moved), builder.bitcast(to, moved.as_pointer()), align=align)
    else:
        for k in range(width):
            builder.store(builder.extract_element(value, I32(k)), cell(to, k))


def atomic(builder: ir.IRBuilder, operation: str, pointer: ir.Value, value: ir.Value, dtype: np.dtype) -> None:
    """It orders no other access: barriers do that."""
    unsigned = dtype.kind == "u" and operation in ("min", "max")
    builder.atomic_rmw("u" * unsigned + operation.removeprefix("bit"), pointer, value, "monotonic")


def shuffle(name: str, value: Register, lane: Register, mask: Register) -> Register:
    """A 64-bit value goes as the two words of a vector, which takes fewer instructions than shifts do."""
    if value.kind == "c":
        return shuffle(name, value.real, lane, mask).paired(shuffle(name, value.imag, lane, mask))
    builder = value.builder
    if value.bits < 32:
        moved = shuffle(name, value.resized("int32"), lane, mask)
        return ~moved.equals(0) if value.kind == "b" else moved.resized(value.dtype)
    mode, clamp = map(I32, SHUFFLE_MODES[name])
    lanes, other = mask.resized("int32").llvm, lane.resized("int32").llvm
    result = ir.LiteralStructType([I32, ir.IntType(1)])

    def move(word: ir.Value) -> ir.Value:
        pair = call(builder, "llvm.nvvm.shfl.sync.i32", result, [lanes, mode, word, other, clamp])
        return builder.extract_value(pair, 0)

    if value.bits == 32:
        return value.new(builder.bitcast(move(builder.bitcast(value.llvm, I32)), value.llvm.type))
    words = builder.bitcast(value.llvm, ir.VectorType(I32, 2))
    for k in map(I32, range(2)):
        words = builder.insert_element(words, move(builder.extract_element(words, k)), k)
    return value.new(builder.bitcast(words, value.llvm.type))


def barrier(builder: ir.IRBuilder, mask: ir.Value | None = None) -> None:
    if mask is None:
        call(builder, "llvm.nvvm.barrier0", VOID, [])
    else:
        call(builder, "llvm.nvvm.bar.warp.sync", VOID, [builder.trunc(mask, I32)])


def mark_unrolled(builder: ir.IRBuilder) -> None:
    """Marks the end of a loop's body. The jump that must carry the request does not exist yet: see `annotate`."""
    builder.or_(I32(0), I32(0), name=UNROLL)


def mark_vector(builder: ir.IRBuilder) -> None:
    """The same for a loop that must stay whole until LLVM's loop vectoriser has seen it, which copes with branches."""
    builder.or_(I32(0), I32(0), name=VECTOR)


def keep_scalar(builder: ir.IRBuilder) -> None:
    """Keeps LLVM from vectorising the loop in hand. Under fast-math, vectors and their remainder may round apart."""
    builder.asm(ir.FunctionType(VOID, []), "", "", [], side_effect=True)


def annotate(function: ir.Function) -> None:
    """Tell LLVM what Numba cannot: that addresses stay in bounds, and which loops to unroll or vectorise."""
    repeats = _back_edges(function)
    for block in function.blocks:
        for instruction in block.instructions:
            if isinstance(instruction, ir.GEPInstr):
                instruction.inbounds = True
            elif instruction.name.startswith((UNROLL, VECTOR)):
                latch = block
                while (latch, successor := _successors(latch)[0]) not in repeats:
                    latch = successor
                request = _unroll_request if instruction.name.startswith(UNROLL) else _vector_request
                latch.terminator.set_metadata("llvm.loop", request(function.module))


def _successors(block: ir.Block) -> list[ir.Block]:
    return [operand for operand in block.terminator.operands if isinstance(operand, ir.Block)]


def _back_edges(function: ir.Function) -> set[tuple[ir.Block, ir.Block]]:
    entry = function.blocks[0]
    edges, seen, path = set(), {entry}, {entry: iter(_successors(entry))}
    while path:
        block = next(reversed(path))
        if (successor := next(path[block], None)) is None:
            del path[block]
        elif successor in path:
            edges.add((block, successor))
        elif successor not in seen:
            seen.add(successor)
            path[successor] = iter(_successors(successor))
    return edges


def _unroll_request(module: ir.Module) -> Any:
    return _loop_metadata(module, module.add_metadata(["llvm.loop.unroll.full"]))


def _vector_request(module: ir.Module) -> Any:
    """LLVM prints a warning if it cannot obey a forced width. So this only puts unrolling off until it has tried."""
    done = module.add_metadata(["llvm.loop.isvectorized", I32(1)])
    afterwards = module.add_metadata(["llvm.loop.vectorize.followup_all", done])
    return _loop_metadata(module, module.add_metadata(["llvm.loop.unroll.disable"]), afterwards)


def _loop_metadata(module: ir.Module, *properties: Any) -> Any:
    loop = ir.values.MDValue(module, properties, name=str(len(module.metadata)))
    loop.operands = (loop, *properties)  # a loop's metadata names itself first
    return loop
