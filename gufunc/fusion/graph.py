"""The values of a computation on arrays of known shapes. Nodes are never changed, and compare by identity."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gufunc.buffers.memory import dense_strides
from gufunc.fusion.operation import Operation
from gufunc.runtime import Routine

Shape = tuple[int, ...]

_serials = itertools.count()  # a node's is above those of all that it reads


class Pick(NamedTuple):
    """The index along one axis: `start + step * i`, where `i` runs along dimension `dim` of the reader."""

    dim: int | None = None
    start: int = 0
    step: int = 1


Picks = tuple[Pick, ...]


@dataclass(eq=False, repr=False)
class Node:
    shape: Shape
    dtype: np.dtype
    strides: tuple[int, ...]  # in elements, if it is ever in memory
    weak: bool = field(default=False, kw_only=True)  # a Python number
    serial: int = field(default_factory=_serials.__next__, kw_only=True)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def order(self) -> tuple[int, ...]:
        """The axes from the outermost in memory to the innermost. Those of length 1 come first."""
        return tuple(sorted(range(self.ndim), key=lambda k: -abs(self.strides[k]) if self.shape[k] > 1 else -math.inf))

    @property
    def is_full(self) -> bool:
        return all(stride or length <= 1 for length, stride in zip(self.shape, self.strides))

    @property
    def is_contiguous(self) -> bool:
        return all(n <= 1 or given == dense for n, given, dense in zip(self.shape, self.strides, c_strides(self.shape)))


@dataclass(eq=False, repr=False)
class SourceNode(Node):
    """An array or a number that each run is given."""

    slot: int
    alignment: int
    by_value: bool


@dataclass(eq=False, repr=False)
class Number(Node):
    """A number that the host works out before any launch: a literal, or a function of other numbers."""

    function: Callable[..., Any]
    inputs: tuple[Node, ...]


@dataclass(eq=False, repr=False)
class View(Node):
    base: Node  # never a view
    picks: Picks  # for each axis of `base`


@dataclass(eq=False, repr=False)
class Reshape(Node):
    base: Node  # contiguous, and no view


@dataclass(eq=False, repr=False)
class Assembly(Node):
    """An array that is filled piece by piece, in order. Nothing else reads a piece."""

    pieces: tuple[tuple[Output, Picks], ...]


class Opaque(NamedTuple):
    """A kernel that cannot be composed with others, and runs as its ufunc would run it."""

    name: str
    routine: Routine
    reason: str


@dataclass(eq=False, repr=False)
class Apply:
    """A kernel over rows. Each operand's shape is `loop_shape`, followed by its core shape."""

    operation: Operation | Opaque
    inputs: tuple[Node, ...]
    loop_shape: Shape
    sizes: Mapping[str, int]
    outputs: list[Output] = field(default_factory=list)
    serial: int = field(default_factory=_serials.__next__)


@dataclass(eq=False, repr=False)
class Output(Node):
    apply: Apply


def c_strides(shape: Shape) -> tuple[int, ...]:
    return dense_strides(shape, tuple(range(len(shape))), 1)


def along(dims: Sequence[int | None], shape: Shape) -> Picks:
    """Each axis of `shape` whole, along its dimension."""
    return tuple(Pick(dim if length != 1 else None) for dim, length in zip(dims, shape))


def whole(shape: Shape) -> Picks:
    return along(range(len(shape)), shape)


def resolve(node: Node, picks: Picks) -> tuple[Node, Picks]:
    """The same elements, of a node that is no view."""
    if not isinstance(node, View):
        return node, picks

    def through(pick: Pick) -> Pick:
        if pick.dim is None:
            return pick
        dim, start, step = picks[pick.dim]
        return Pick(dim, pick.start + pick.step * start, 1 if dim is None else pick.step * step)

    return node.base, tuple(map(through, node.picks))


def strides_along(node: Node, picks: Picks, dims: Sequence[int]) -> tuple[int, ...]:
    steps = {pick.dim: pick.step * stride for pick, stride in zip(picks, node.strides)}
    return tuple(steps.get(dim, 0) for dim in dims)


def view(node: Node, shape: Shape, picks: Picks) -> Node:
    picks = tuple(Pick(None, pick.start) if pick.dim is None or shape[pick.dim] == 1 else pick for pick in picks)
    base, picks = resolve(node, picks)
    if shape == base.shape and picks == whole(shape):
        return base
    return View(shape, base.dtype, strides_along(base, picks, range(len(shape))), base, picks)


def spread(node: Node, shape: Shape) -> Node:
    """Broadcasts to a shape that is known to fit."""
    return view(node, shape, along(range(len(shape) - node.ndim, len(shape)), node.shape))


def apply(
    operation: Operation | Opaque,
    inputs: Sequence[Node],
    loop_shape: Shape,
    outputs: Sequence[tuple[Shape, np.dtype]],
    sizes: Mapping[str, int] | None = None,
    contiguous: bool = False,
) -> list[Output]:
    """`outputs` gives core shapes. Unless `contiguous`, an output lies in memory as the inputs of its shape do."""
    applied = Apply(operation, tuple(inputs), loop_shape, sizes or {})
    for core, dtype in outputs:
        shape = loop_shape + core
        alike = [node for node in inputs if node.shape == shape and node.is_full and len(core) < 2 and not contiguous]
        plain = not alike or any(node.is_contiguous for node in alike)
        strides = c_strides(shape) if plain else dense_strides(shape, alike[0].order, 1)
        applied.outputs.append(Output(shape, dtype, strides, applied))
    return applied.outputs
