"""LLVM for a `Transpose`: a square of elements that turns in vector registers."""

from __future__ import annotations

import numpy as np
from llvmlite import ir

from gufunc.backend.values import I32, I64

_GROUP_BYTES = 16  # shuffles within this many are the cheap ones on every CPU


def transpose(
    builder: ir.IRBuilder,
    to: ir.Value,
    to_pitch: ir.Value,
    at: ir.Value,
    at_pitch: ir.Value,
    dtype: np.dtype,
    width: int,
) -> None:
    """The loads put pieces of several lines side by side, which leaves only shuffles within groups."""
    element = at.type.pointee if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)
    group = min(width, _GROUP_BYTES // dtype.itemsize)

    def vector(first: ir.Value, pitch: ir.Value, line: int, column: int, length: int) -> ir.Value:
        address = builder.gep(first, [builder.add(builder.mul(pitch, I64(line)), I64(column))])
        return builder.bitcast(address, ir.VectorType(element, length).as_pointer())

    for column in range(0, width, group):
        pieces = [builder.load(vector(at, at_pitch, line, column, group), align=1) for line in range(width)]
        lines = [_joined(builder, pieces[k::group]) for k in range(group)]
        for _ in range(group.bit_length() - 1):
            pairs = zip(lines, lines[group // 2 :])
            lines = [_zipped(builder, *pair, group, half) for pair in pairs for half in (0, 1)]
        for k, line in enumerate(lines):
            builder.store(line, vector(to, to_pitch, column + k, 0, width), align=1)


def _shuffled(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, places: list[int]) -> ir.Value:
    return builder.shuffle_vector(left, right, ir.VectorType(I32, len(places))(places))


def _joined(builder: ir.IRBuilder, pieces: list[ir.Value]) -> ir.Value:
    while len(pieces) > 1:
        places = list(range(2 * pieces[0].type.count))
        pieces = [_shuffled(builder, *pair, places) for pair in zip(pieces[::2], pieces[1::2])]
    return pieces[0]


def _zipped(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, group: int, half: int) -> ir.Value:
    """In each group, the elements of its lower or upper half, from the two vectors in turn."""
    width = left.type.count
    taken = (first + half * group // 2 + k for first in range(0, width, group) for k in range(group // 2))
    return _shuffled(builder, left, right, [place + side for place in taken for side in (0, width)])
