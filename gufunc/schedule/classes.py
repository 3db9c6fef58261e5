"""Sorts a call into a class of calls that share compiled code, and gives the values that tell them apart."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from gufunc.ir import walk
from gufunc.ir.evaluate import evaluate
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import INDEX, Buffer, Call, Const, Effect, Expr, Kernel, Space, Var, size
from gufunc.ir.ops import const
from gufunc.schedule.geometry import Geometry, Placement
from gufunc.transform.bind import ROWS
from gufunc.transform.memory import WIDEST
from gufunc.transform.streams import MOST_ELEMENTS

_COMPILED_IN = frozenset({0, 1, 2, 3, 4, 8, 16})
_LEAST = 5  # of the other sizes
_LARGEST_CLASS = 2**14  # no longer row fits in registers
_LONG = 2**28  # up to here, a count of a row's elements has bits to spare in 32
_UNBOUNDED = 2**48
# The least and the most of each general class. The bounds let rows and scratch lie on the chip or the stack.
_GENERAL = (0, 0), (1, 1), (2, _LEAST - 1), *((_LEAST, most) for most in (64, 1024, 4096, _LARGEST_CLASS, _LONG))


class SizeClass(NamedTuple):
    var: Var
    least: int
    most: int
    multiple: int


class OperandClass(NamedTuple):
    loop_strides: tuple[Expr, ...]  # one alone if the operand steps evenly through all the rows
    core_strides: tuple[Expr, ...]
    aligned: bool
    by_value: bool


@dataclass(frozen=True)
class CallClass:
    sizes: tuple[SizeClass, ...]
    loop_shape: tuple[Var, ...]
    operands: tuple[OperandClass, ...]
    multiples: tuple[Var, ...]  # the strides that MOST_ELEMENTS divides
    general: bool = False


def facts_of(sizes: tuple[SizeClass, ...]) -> Facts:
    facts = Facts()
    for each in sizes:
        facts = facts.given(*each)
    return facts


def capacities(kernel: Kernel) -> tuple[tuple[str, Expr], ...]:
    """The scratch sizes that depend on scalar inputs, each with the dimension name under which a call gives it."""
    lengths = dict.fromkeys(n for b in kernel.buffers if b.space == Space.SCRATCH for n in b.shape if walk.loads(n))
    return tuple((f"capacity.{number}", length) for number, length in enumerate(lengths))


def classify(
    kernel: Kernel, geometry: Geometry, general: bool = False, cuda: bool = False
) -> tuple[CallClass, dict[str, int]]:
    """A `general` class is a wide one: it knows nothing of alignment, and little of the sizes."""
    effects = [s.action for s in walk.statements(kernel.body) if isinstance(s, Effect)]
    geometry = _merged(geometry if effects else _reordered(geometry, kernel))
    opaque = any(isinstance(action, Call) for action in effects)
    if general and geometry.loop_shape == (1,):
        geometry = _as_first_of_many(geometry, kernel)
    exact = not (general or opaque)
    compiled_in = _sides_of_small_matrices(kernel, geometry) if cuda and exact else set()
    compiled_in |= set() if opaque else _lengths_of_tuples(kernel, geometry)
    sizes = tuple(
        SizeClass(var, value, value, 1) if var in compiled_in else _size_class(var, value, general, opaque)
        for var, value in ((size(name), value) for name, value in geometry.sizes)
    )
    loop_shape = tuple(Var(f"loop.{k}", INDEX) for k in range(len(geometry.loop_shape)))
    values = {size(name).name: value for name, value in geometry.sizes} | {ROWS.name: math.prod(geometry.loop_shape)}
    values |= {var.name: length for var, length in zip(loop_shape, geometry.loop_shape)}
    fixed = {each.var: each.least for each in sizes if each.least == each.most}
    multiples = []

    def stride(name: str, value: int, dense: int | None) -> Expr:
        if value in (0, 1, dense) and not opaque:
            return const(value)
        values[name] = value
        if value % MOST_ELEMENTS == 0 and exact:
            multiples.append(Var(name, INDEX))
        return Var(name, INDEX)

    def operand(buffer: Buffer, place: Placement) -> OperandClass:
        core: list[Expr] = []
        dense: int | None = 1  # the stride that a contiguous array would have, while that is a constant
        for k, length in reversed(list(enumerate(buffer.shape))):
            known = (
                length.value if isinstance(length, Const) else fixed.get(length) if isinstance(length, Var) else None
            )
            core.insert(
                0, const(0) if known == 1 else stride(f"{buffer.name}.stride.{k}", place.core_strides[k], dense)
            )
            dense = None if dense is None or known is None else dense * known
        steps = place.loop_strides
        steps = steps[-1:] if all(_continues(steps, geometry.loop_shape, k) for k in range(len(steps) - 1)) else steps
        loop = tuple(stride(f"{buffer.name}.step.{k}", value, dense) for k, value in enumerate(steps))
        aligned = place.alignment >= min(WIDEST, MOST_ELEMENTS * buffer.dtype.itemsize) and bool(buffer.shape)
        return OperandClass(loop, tuple(core), aligned and exact, place.by_value)

    operands = tuple(map(operand, kernel.buffers, geometry.operands))
    return CallClass(sizes, loop_shape, operands, tuple(multiples), general), values


def _sides_of_small_matrices(kernel: Kernel, geometry: Geometry) -> set[Var]:
    """Of those in scratch. Rounded up to a class, a matrix could take three times its room on the chip."""
    small = {size(name) for name, value in geometry.sizes if value <= max(_COMPILED_IN)}
    matrices = (buffer for buffer in kernel.buffers if buffer.space == Space.SCRATCH and len(buffer.shape) > 1)
    return {var for matrix in matrices if (sides := walk.variables(*matrix.shape)) <= small for var in sides}


def _lengths_of_tuples(kernel: Kernel, geometry: Geometry) -> set[Var]:
    """Tiny sizes of a kernel without loops. It names each element, as a cross product does, so they hardly vary."""
    if any(walk.loops(kernel.body)):
        return set()
    return {size(name) for name, value in geometry.sizes if value < _LEAST}


def _size_class(var: Var, value: int, general: bool, opaque: bool) -> SizeClass:
    if opaque:
        return SizeClass(var, 0, _UNBOUNDED, 1)
    if general and value <= _LONG:
        least, most = next(bounds for bounds in _GENERAL if value <= bounds[1])
        return SizeClass(var, least, most, 1)
    if value in _COMPILED_IN:
        return SizeClass(var, value, value, 1)
    most = 1 << (value - 1).bit_length() if value <= _LARGEST_CLASS else _LONG if value <= _LONG else _UNBOUNDED
    return SizeClass(var, _LEAST, most, 1 if value % MOST_ELEMENTS else MOST_ELEMENTS)


def _as_first_of_many(geometry: Geometry, kernel: Kernel) -> Geometry:
    """A lone row with the steps of a contiguous array, which it never takes, so that it shares their class."""
    sizes = {size(name).name: value for name, value in geometry.sizes}

    def stepped(buffer: Buffer, place: Placement) -> Placement:
        step = math.prod(int(evaluate(length, sizes)) for length in buffer.shape)
        return place if place.by_value else replace(place, loop_strides=(step,))

    return replace(geometry, operands=tuple(map(stepped, kernel.buffers, geometry.operands)))


def _continues(strides: tuple[int, ...], shape: tuple[int, ...], k: int) -> bool:
    return strides[k] == strides[k + 1] * shape[k + 1]


def _picked(geometry: Geometry, shape: list[int], axes: list[int]) -> Geometry:
    operands = (replace(place, loop_strides=tuple(place.loop_strides[k] for k in axes)) for place in geometry.operands)
    return replace(geometry, loop_shape=tuple(shape), operands=tuple(operands))


def _reordered(geometry: Geometry, kernel: Kernel) -> Geometry:
    """With the loop dimensions in the order that the operands with the most core dimensions have in memory."""
    places = [
        place for _, place in sorted(zip(kernel.buffers, geometry.operands), key=lambda pair: -len(pair[0].shape))
    ]
    lead = next((place for place in places if all(place.loop_strides)), None)
    if lead is None:
        return geometry
    axes = sorted(range(len(geometry.loop_shape)), key=lambda k: -abs(lead.loop_strides[k]))
    return _picked(geometry, [geometry.loop_shape[k] for k in axes], axes)


def _merged(geometry: Geometry) -> Geometry:
    """With as few loop dimensions as the strides allow, and at least one."""
    axes = [k for k, length in enumerate(geometry.loop_shape) if length > 1]
    if not axes:
        return replace(
            geometry, loop_shape=(1,), operands=tuple(replace(p, loop_strides=(0,)) for p in geometry.operands)
        )
    geometry = _picked(geometry, [geometry.loop_shape[k] for k in axes], axes)
    shape, axes = [geometry.loop_shape[0]], [0]
    for k, length in enumerate(geometry.loop_shape[1:]):
        if all(_continues(place.loop_strides, geometry.loop_shape, k) for place in geometry.operands):
            length *= shape.pop()
            axes.pop()
        shape.append(length)
        axes.append(k + 1)
    return _picked(geometry, shape, axes)
