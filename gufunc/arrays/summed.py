"""Runs a restated call whose outputs are summed over loop dimensions, as the cotangent of a shared input is.

The rows go in pieces, and each piece is added to the totals before the next is made. The shapes and dtypes alone decide
the pieces, so the order of the additions is fixed.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gufunc.buffers import graphs
from gufunc.buffers.memory import cupy
from gufunc.buffers.operand import is_array, is_device_array
from gufunc.calls.broadcast import Shape
from gufunc.calls.dispatcher import Dispatcher
from gufunc.calls.forms import core_last
from gufunc.calls.keywords import Keywords

Summed = tuple[tuple[int, ...], ...]  # for each output, the loop dimensions that it is summed over; the last one is -1
Piece = tuple[slice, ...]  # a range of each loop dimension

# Of terms that wait to be added. A piece is then too large for a small call, and so gets a specialised program.
PIECE_BYTES = 16 << 20
FEW_TERMS = 32  # so few lose little in single precision, and to widen them would take longer than to add them


def run(dispatcher: Dispatcher, keywords: Keywords, summed: Summed, values: Sequence[Any]) -> None:
    """`values` are the plain inputs and outputs. An output has length 1 where it is summed, and holds nothing yet."""
    assert keywords.axes is not None and keywords.signature is not None
    nin, ranks = len(dispatcher.layout.inputs), list(map(len, keywords.axes))
    values = [core_last(_moved, value, axes) for value, axes in zip(values, keywords.axes)]
    loop_shape = np.broadcast_shapes(*(_split(value, rank)[0] for value, rank in zip(values[:nin], ranks)))
    on_device = is_device_array(values[-1])
    xp = cupy() if on_device else np

    dimensions = {position: over for position, over in enumerate(summed, nin) if over}
    cores = {k: _split(values[k], ranks[k])[1] for k in dimensions}
    dtypes = {k: np.dtype(keywords.signature[k]) for k in dimensions}
    row_bytes = sum(math.prod(cores[k]) * dtypes[k].itemsize for k in dimensions)
    steps = _steps(loop_shape, max(1, PIECE_BYTES // max(1, row_bytes)))
    of_a_piece = keywords._replace(axes=None, blank=True)

    with graphs.replayable() if on_device else contextlib.nullcontext():
        terms = {k: xp.empty(steps + cores[k], dtypes[k]) for k in dimensions}
        totals = {k: xp.zeros(values[k].shape, _wide(dtypes[k])) for k in dimensions}
        for piece in _pieces(loop_shape, steps):
            leading = tuple(slice(part.stop - part.start) for part in piece)
            parts = [terms[k][leading] if k in terms else _part(value, piece) for k, value in enumerate(values)]
            dispatcher.run(tuple(parts), of_a_piece)
            for k, over in dimensions.items():
                _add(_part(totals[k], piece), parts[k], tuple(len(loop_shape) + each for each in over))
        with np.errstate(all="ignore"):
            for k, total in totals.items():
                values[k][...] = total


def _steps(loop_shape: Shape, rows: int) -> Shape:
    """The shape of a piece of at most so many rows. The pieces along a dimension are about equally long."""
    steps: list[int] = []
    for length in reversed(loop_shape):
        count = max(1, math.ceil(length / rows))
        steps.insert(0, math.ceil(length / count))
        rows //= max(1, steps[0])
    return tuple(steps)


def _pieces(loop_shape: Shape, steps: Shape) -> Iterator[Piece]:
    """A call without rows has one empty piece, which raises what the call would."""

    def ranges(length: int, step: int) -> list[slice]:
        starts = range(0, length, step) if length else [0]
        return [slice(start, min(start + step, length)) for start in starts]

    return itertools.product(*map(ranges, loop_shape, steps))


def _part(value: Any, piece: Piece) -> Any:
    if not is_array(value):
        return value
    return value[tuple(slice(None) if length == 1 else part for length, part in zip(value.shape, piece))]


def _add(total: Any, terms: Any, axes: tuple[int, ...]) -> None:
    count = math.prod(terms.shape[axis] for axis in axes)
    narrow = count <= FEW_TERMS and terms.dtype.char in "fF"
    with np.errstate(all="ignore"):  # a kernel does not warn of an overflow either
        total += terms if count == 1 else terms.sum(axes, None if narrow else total.dtype, keepdims=True)


def _wide(dtype: np.dtype) -> np.dtype:
    """NumPy adds down a column one term after another, which in a narrower type would lose the later rows."""
    return np.dtype(np.complex128 if dtype.kind == "c" else np.float64)


def _split(value: Any, rank: int) -> tuple[Shape, Shape]:
    """The loop dimensions, and the `rank` core dimensions after them."""
    shape = value.shape if is_array(value) else ()
    return shape[: len(shape) - rank], shape[len(shape) - rank :]


def _moved(array: Any, source: Any, destination: Any) -> Any:
    return (cupy() if is_device_array(array) else np).moveaxis(array, source, destination)
