"""A user's ufunc as an operation of a graph."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gufunc.buffers.operand import Operand
from gufunc.calls.broadcast import Axes, Broadcast, match_shapes
from gufunc.calls.call import unpacked
from gufunc.calls.keywords import parse_keywords
from gufunc.calls.orders import output_order
from gufunc.fusion import graph
from gufunc.fusion.arithmetic import Value, cast, copied, node_of, number_type
from gufunc.fusion.graph import Node, Opaque, Output, Pick, Shape
from gufunc.fusion.operation import Operation, normalised, on_copies
from gufunc.ir.rooms import room_count
from gufunc.recursion import within_the_stack
from gufunc.runtime import Routine
from gufunc.schedule.classes import capacities
from gufunc.ufunc import GeneralizedUFunc, definition_of, dispatcher_of

_KEYWORDS = ("axis", "axes", "keepdims", "dtype", "signature", "casting", "sizes")


@within_the_stack("fused")
def build(ufunc: GeneralizedUFunc, *values: Value, **keywords: Any) -> tuple[Node, ...]:
    """The outputs, and then the new value of each input that the kernel changes."""
    dispatcher, nin = dispatcher_of(ufunc), ufunc.nin
    nodes, missing = list(map(node_of, values)), [None] * ufunc.nout
    try:
        if unknown := keywords.keys() - set(_KEYWORDS):
            raise TypeError(f"{min(unknown)}= is not supported on a LazyArray; the keywords are {', '.join(_KEYWORDS)}")
        parsed = parse_keywords(dispatcher.layout, keywords)
        operands = list(map(operand_of, nodes))
        routine = dispatcher.routine_for([*operands, *missing], parsed)
        broadcast = match_shapes(dispatcher.layout, [*(node.shape for node in nodes), *missing], parsed)
        written, dtypes = sorted(routine.written_inputs), list(map(number_type, routine.dtypes))
        for k in (k for k in written if nodes[k].shape or not ufunc.nout):  # each row gets a copy of a number
            if math.prod(broadcast.operands[k].loop_shape) < broadcast.rows or nodes[k].dtype != dtypes[k]:
                raise ValueError(f"the kernel writes to argument {k}, so it needs the full shape and dtype {dtypes[k]}")
    except (TypeError, ValueError) as error:
        raise dispatcher.in_context(error) from error.__cause__
    inputs = [_as_rows(cast(*each), axes, broadcast) for *each, axes in zip(values, dtypes, broadcast.operands)]
    results = [*range(nin, len(dtypes)), *written]
    outputs = [(_core_shape(broadcast.operands[k]), dtypes[k]) for k in results]
    made = _applied(_operation(ufunc.__name__, routine), inputs, broadcast, outputs)
    return tuple(_restored(node, broadcast.operands[k]) for node, k in zip(made, results))


@within_the_stack("fused")
def effects(
    ufunc: GeneralizedUFunc, operands: Sequence[Operand], keywords: dict[str, Any]
) -> tuple[list[tuple[int, ...]], list[int]]:
    """The memory order of each output of a call that is not fused, and the inputs that the call changes."""
    layout, missing = dispatcher_of(ufunc).layout, [None] * ufunc.nout
    parsed = parse_keywords(layout, keywords)
    broadcast = match_shapes(layout, [*(operand.shape for operand in operands), *missing], parsed)
    orders = [output_order(layout, broadcast, operands, k, "K") for k in range(ufunc.nin, ufunc.nargs)]
    written = sorted(dispatcher_of(ufunc).inputs_written_for([*operands, *missing], parsed))
    for k in written:
        if not (operands[k].shape or operands[k].number or broadcast.rows == 1):
            raise ValueError(f"{ufunc.__name__}: the kernel writes to argument {k}, so it needs the full shape")
    return orders, written


def operand_of(value: Value) -> Operand:
    node = node_of(value)
    return Operand(node.dtype, node.shape, number=not node.shape, weak=node.weak)


def interpret(ufunc: GeneralizedUFunc, *values: Any, **keywords: Any) -> Any:
    plain = _as_python(ufunc)
    dispatcher = dispatcher_of(plain)
    written = sorted(dispatcher.written_inputs(values, parse_keywords(dispatcher.layout, keywords)))
    arguments = [
        np.array(value) if k in written and not (ufunc.nout and np.isscalar(value)) else value
        for k, value in enumerate(values)
    ]
    return (*unpacked(plain(*arguments, **keywords), ufunc.nout), *(arguments[k] for k in written))


@functools.lru_cache(maxsize=64)
def _as_python(ufunc: GeneralizedUFunc) -> GeneralizedUFunc:
    definition = definition_of(ufunc)
    options = dataclasses.replace(definition.options, target="python")
    return GeneralizedUFunc(definition._replace(kernel=dispatcher_of(ufunc).captured, options=options))


@functools.lru_cache(maxsize=512)
def _operation(name: str, routine: Routine) -> Operation | Opaque:
    if routine.interpreted:
        return Opaque(name, routine, "runs as Python")
    if routine.seeds_rows:
        return Opaque(name, routine, "draws from np.random's global generator, once for each row")
    if (kernel := routine.lowered) is None:
        return Opaque(name, routine, "is compiled whole by Numba")
    if capacities(kernel):
        return Opaque(name, routine, "has arrays whose sizes follow the values of its arguments")
    if room_count(kernel):
        return Opaque(name, routine, "has arrays whose sizes come from its data")
    kernel = normalised(on_copies(kernel, sorted(routine.written_inputs)))
    return Operation(name, kernel, len(routine.interface.inputs), routine.options)


def _applied(
    operation: Operation | Opaque, inputs: list[Node], broadcast: Broadcast, outputs: list[tuple[Shape, np.dtype]]
) -> Sequence[Output]:
    loop_shape, sizes = broadcast.loop_shape, {k: n for k, n in broadcast.sizes.items() if isinstance(k, str)}
    if isinstance(operation, Opaque):
        written = operation.routine.written_inputs
        inputs = [copied(node, contiguous=True) if k in written else node for k, node in enumerate(inputs)]
        return graph.apply(operation, inputs, loop_shape, outputs, sizes, contiguous=True)
    if operation.as_map is None:
        return graph.apply(operation, inputs, loop_shape, outputs, sizes)
    (core, dtype), depth, (scalar, follows) = outputs[0], len(loop_shape), operation.as_map
    dims = [(*range(depth), *(depth + axis for axis in axes)) for axes in follows]
    elements = [graph.view(node, loop_shape + core, tuple(map(Pick, each))) for node, each in zip(inputs, dims)]
    return graph.apply(scalar, elements, loop_shape + core, [((), dtype)])


def _core_shape(axes: Axes) -> Shape:
    return tuple(1 if axis is None else axes.shape[axis] for axis in axes.core)


def _as_rows(node: Node, axes: Axes, broadcast: Broadcast) -> Node:
    """With every loop dimension of the call, then every core dimension of the layout."""
    places = (*[None] * (len(broadcast.loop_shape) - len(axes.loop)), *axes.loop, *axes.core)
    picks = graph.along([places.index(axis) for axis in range(node.ndim)], node.shape)
    return graph.view(node, broadcast.loop_shape + _core_shape(axes), picks)


def _restored(node: Node, axes: Axes) -> Node:
    """The reverse of `_as_rows`. Of a number that was broadcast, it gives the first row."""
    places = (*axes.loop, *axes.core)
    return graph.view(node, axes.shape, tuple(map(Pick, (*[None] * (node.ndim - len(places)), *places))))
