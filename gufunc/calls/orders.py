"""Chooses the memory order of an output that the library allocates."""

from __future__ import annotations

from collections.abc import Sequence

from gufunc.buffers.memory import dense_strides
from gufunc.buffers.operand import Operand
from gufunc.calls.broadcast import Axes, Broadcast
from gufunc.calls.carriers import memory_order
from gufunc.calls.layout import Layout


def output_order(
    layout: Layout, broadcast: Broadcast, inputs: Sequence[Operand], position: int, order: str
) -> tuple[int, ...]:
    """The output's axes, outermost first."""
    output = broadcast.operands[position]
    axes = tuple(range(len(output.shape)))
    if order == "A":
        fortran = all(_is_dense(operand, -1) for operand in inputs)
        order = "F" if fortran and not all(_is_dense(operand, 1) for operand in inputs) else "C"
    if order != "K":
        return axes if order == "C" else axes[::-1]
    found = _like_an_input(layout, broadcast, inputs, position) or _rows_whole(broadcast, inputs, output)
    # Where an axis of length 1 lies makes no difference, and C order is the cheapest to allocate.
    long = [axis for axis in found if output.shape[axis] > 1]
    return axes if long == sorted(long) else found


def _like_an_input(layout: Layout, broadcast: Broadcast, inputs: Sequence[Operand], position: int) -> tuple[int, ...]:
    """Reads and writes are both contiguous only if the output lies as an input of its own shape does."""
    output = broadcast.operands[position]
    for operand, axes, core in zip(inputs, broadcast.operands, layout.inputs):
        if core and core == layout.operands[position] and axes.loop_shape == output.loop_shape and _is_full(operand):
            counterpart = dict(zip((*axes.loop, *axes.core), (*output.loop, *output.core)))
            return tuple(axis for old in memory_order(operand) if (axis := counterpart[old]) is not None)
    return ()


def _rows_whole(broadcast: Broadcast, inputs: Sequence[Operand], output: Axes) -> tuple[int, ...]:
    """NumPy's order: the loop dimensions as they lie in the first input that has them all, then the core."""
    loop = output.loop
    for operand, axes in zip(inputs, broadcast.operands):
        if axes.loop_shape == output.loop_shape and _is_full(operand):
            loop = tuple(output.loop[axes.loop.index(axis)] for axis in memory_order(operand) if axis in axes.loop)
            break
    core = tuple(axis for axis in output.core if axis is not None)
    return (*loop, *core, *(axis for axis in range(len(output.shape)) if axis not in loop + core))


def _is_full(operand: Operand) -> bool:
    return all(stride or length <= 1 for length, stride in zip(operand.shape, operand.strides))


def _is_dense(operand: Operand, direction: int) -> bool:
    dense = dense_strides(operand.shape, tuple(range(len(operand.shape)))[::direction], operand.dtype.itemsize)
    return all(length <= 1 or given == wanted for length, given, wanted in zip(operand.shape, operand.strides, dense))
