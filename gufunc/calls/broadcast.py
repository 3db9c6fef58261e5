"""Matches the shapes of a call to its layout, by NumPy's rules for generalized ufuncs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from numpy.exceptions import AxisError

from gufunc.calls.keywords import Keywords
from gufunc.calls.layout import LARGEST_SIZE, Dimension, Layout, compute, is_name

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Axes:
    """The part that each axis of one operand plays. An axis that `keepdims` added plays none."""

    shape: Shape
    loop: tuple[int, ...]  # aligned with the last of the call's loop dimensions
    core: tuple[int | None, ...]  # one for each core dimension of the layout; None for an optional one that is absent

    @property
    def loop_shape(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.loop)


@dataclass(frozen=True)
class Broadcast:
    """The loop shape and the core sizes of a call, and where each operand has them."""

    loop_shape: Shape
    sizes: dict[Dimension, int]
    operands: tuple[Axes, ...]

    @property
    def rows(self) -> int:
        return math.prod(self.loop_shape)


def match_shapes(layout: Layout, shapes: Sequence[Shape | None], keywords: Keywords) -> Broadcast:
    """`shapes` has an entry for each operand: None for an output that is yet to be allocated."""
    absent = absent_dimensions(layout, shapes)
    counts = [sum(dimension not in absent for dimension in core) for core in layout.operands]
    if keywords.keepdims:
        counts[len(layout.inputs) :] = [len(layout.inputs[0])] * len(layout.outputs)
    _check_ranks(layout, shapes, counts)
    if keywords.axes is not None:
        _check_axes(layout, keywords.axes)
    depth = max(len(shape) - count for shape, count in zip(shapes, counts) if shape is not None)
    ranks = [depth + count if shape is None else len(shape) for shape, count in zip(shapes, counts)]
    places = [_core_axes(layout, k, ranks[k], counts[k], keywords) for k in range(len(shapes))]

    def axes(position: int, shape: Shape) -> Axes:
        present = iter(places[position])
        core = tuple(None if dimension in absent else next(present) for dimension in layout.operands[position])
        return Axes(shape, tuple(axis for axis in range(len(shape)) if axis not in places[position]), core)

    given = {position: axes(position, shape) for position, shape in enumerate(shapes) if shape is not None}
    sizes = _core_sizes(layout, given, absent, keywords)
    loop_shape = _loop_shape(layout, given, depth)
    operands = [given[position] for position in range(len(layout.inputs))]
    for position in range(len(layout.inputs), len(shapes)):
        core = [sizes[dimension] for dimension in layout.operands[position] if dimension not in absent]
        lengths, loop = dict(zip(places[position], core or [1] * counts[position])), iter(loop_shape)
        missing = depth + counts[position] - ranks[position]
        dropped = [next(loop) for _ in range(missing)]
        shape = tuple(lengths[axis] if axis in lengths else next(loop) for axis in range(ranks[position]))
        if shapes[position] not in (None, shape) or any(length != 1 for length in dropped):
            raise ValueError(
                f"{layout.role(position)} has shape {shapes[position]}, but the result has shape {(*dropped, *shape)}"
            )
        operands.append(axes(position, shape))
    return Broadcast(loop_shape, sizes, tuple(operands))


def absent_dimensions(layout: Layout, shapes: Sequence[Shape | None]) -> set[Dimension]:
    """An operand with too few axes gives up its optional dimensions from the left, and all others lose them too."""
    absent: set[Dimension] = set()
    for core, shape in zip(layout.operands, shapes):
        for dimension in core:
            if dimension in layout.optional and shape is not None and len(shape) < sum(d not in absent for d in core):
                absent.add(dimension)
    return absent


def _check_ranks(layout: Layout, shapes: Sequence[Shape | None], counts: Sequence[int]) -> None:
    for position, (shape, count) in enumerate(zip(shapes, counts)):
        if shape is not None and len(shape) < count:
            raise ValueError(f"{layout.role(position)}, shape {shape}, needs at least {count} dimensions")


def _check_axes(layout: Layout, axes: Sequence[object]) -> None:
    if len(axes) != len(layout.operands) and (len(axes) != len(layout.inputs) or any(layout.outputs)):
        raise ValueError(
            f"axes= has {len(axes)} entries, but needs one for each of the {len(layout.operands)} operands; those of "
            "the outputs may be left out only if none has core dimensions"
        )


def _core_axes(layout: Layout, position: int, rank: int, count: int, keywords: Keywords) -> tuple[int, ...]:
    role = layout.role(position)
    if keywords.axis is not None:
        axes = (keywords.axis,) * count
    elif keywords.axes is not None and position < len(keywords.axes):
        axes = keywords.axes[position]
    else:
        return tuple(range(rank - count, rank))
    if len(axes) != count:
        raise AxisError(f"{role} has {count} core dimensions, but axes= gives it {len(axes)}")
    found: list[int] = []
    for axis in axes:
        if not -rank <= axis < rank:
            raise AxisError(f"axis {axis} is out of bounds for {role}, which has {rank} dimensions")
        if axis % rank in found:
            raise ValueError(f"axes= gives {role} the axis {axis % rank} twice")
        found.append(axis % rank)
    return tuple(found)


def _core_sizes(
    layout: Layout, given: dict[int, Axes], absent: set[Dimension], keywords: Keywords
) -> dict[Dimension, int]:
    known: dict[Dimension, tuple[int, str]] = {dimension: (1, "a call that leaves it out") for dimension in absent}

    def meet(dimension: Dimension, size: int, source: str) -> None:
        first, origin = known.setdefault(dimension, (size, source))
        if first != size:
            raise ValueError(f"core dimension {dimension!r} is {first} in {origin}, but {size} in {source}")

    for position, axes in given.items():
        for dimension, axis in zip(layout.operands[position], axes.core):
            if axis is not None:
                meet(dimension, axes.shape[axis], f"{layout.role(position)}, shape {axes.shape}")
    for name, size in keywords.sizes:
        meet(name, size, "sizes=")
    for dimension in filter(is_name, layout.dimensions):
        if dimension not in known:
            raise ValueError(
                f"no argument sets core dimension {dimension!r}; pass sizes={{{dimension!r}: ...}} or out="
            )
    named = {dimension: size for dimension, (size, _) in known.items() if is_name(dimension)}
    for dimension in layout.dimensions:
        if not is_name(dimension) and dimension not in absent:
            meet(dimension, _computed(dimension, named), "the layout")
    return {dimension: known[dimension][0] for dimension in layout.dimensions}


def _computed(dimension: Dimension, named: dict[Dimension, int]) -> int:
    try:
        if 0 <= (size := compute(dimension, named)) <= LARGEST_SIZE:
            return size
        problem = f"is {size}"
    except ZeroDivisionError:
        problem = "divides by zero"
    values = ", ".join(f"{name} = {size}" for name, size in named.items())
    raise ValueError(f"core dimension {dimension!r} {problem} when {values}")


def _loop_shape(layout: Layout, given: dict[int, Axes], depth: int) -> Shape:
    lengths, owners = [1] * depth, [0] * depth
    for position, axes in given.items():
        for index, length in enumerate(axes.loop_shape, depth - len(axes.loop)):
            if lengths[index] == 1:
                lengths[index], owners[index] = length, position
            elif length not in (1, lengths[index]):
                one, other = (
                    f"{given[k].loop_shape} in {layout.role(k)}, shape {given[k].shape}"
                    for k in (owners[index], position)
                )
                raise ValueError(f"loop dimensions cannot be broadcast together: {one}, and {other}")
    return tuple(lengths)
