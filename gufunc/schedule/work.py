"""Tells the calls that may repay a compile of their own from those that are too small to."""

from __future__ import annotations

import math

from gufunc.ir import walk
from gufunc.ir.nodes import Body, Const, For, If, Kernel, Space, While
from gufunc.ir.ops import is_op
from gufunc.schedule.geometry import Geometry

# In iterations: about a millisecond of a CPU, or a launch's own latency on a GPU. A compile takes 300 ms or more.
_MOST_WORK = 1_250_000
_ROW = 32  # what a row costs in loops that do not know their length


def is_small(kernel: Kernel, geometry: Geometry, cuda: bool) -> bool:
    """Depends on the call alone, and not on earlier ones, so that bits repeat."""
    if cuda and any(buffer.space is Space.SCRATCH and len(buffer.shape) > 1 for buffer in kernel.buffers):
        return False  # a matrix fits on the chip only if its bounds are tight
    sizes = sorted((value for _, value in geometry.sizes), reverse=True) or [1]
    return math.prod(geometry.loop_shape) * (_iterations(kernel.body, sizes) + _ROW) <= _MOST_WORK


def _iterations(body: Body, sizes: list[int], depth: int = 0) -> int:
    """Of the costliest nest, roughly: its loops take the sizes in turn, from the largest."""
    most = 1
    for statement in body:
        if isinstance(statement, For) and isinstance(statement.stop, Const):
            trips, inner = int(statement.stop.value), depth
        elif isinstance(statement, While) and statement.line and statement.line.function:
            trips, inner = sizes[0].bit_length(), depth  # the library's halve a range, or take a factor of a length
        elif isinstance(statement, For | While):
            trips, inner = sizes[depth % len(sizes)], depth + 1
        else:
            trips, inner = 1, depth
        is_settled = isinstance(statement, If) and any(is_op(p, "settle") for p in walk.subexpressions(statement.test))
        pick = min if is_settled else max  # the costlier method is there for the rare sizes
        inside = pick((_iterations(arm, sizes, inner) for arm in walk.bodies(statement)), default=1)
        most = max(most, trips * inside)
    return most
