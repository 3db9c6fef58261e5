"""Restates a call for libraries that build a graph and run it later.

In its *form* every operand has all loop dimensions and all core dimensions, and axes count from the end. So one more
leading axis on each operand, as `vmap` adds, is one more loop dimension. Only axes of length 1 are added or dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gufunc.buffers.operand import Operand
from gufunc.calls.broadcast import Axes, Shape, match_shapes
from gufunc.calls.dispatcher import Dispatcher
from gufunc.calls.keywords import Keywords
from gufunc.calls.numbers import changed_numbers

Index = tuple[Any, ...]
Rule = Callable[..., Any]


class Form(NamedTuple):
    keywords: Keywords  # of the restated call, with its overload fixed
    dtypes: tuple[np.dtype, ...]
    expand: tuple[Index, ...]  # takes each input to its form
    restore: tuple[Index, ...]  # takes each output back from its form
    is_random: bool  # the kernel draws from a global generator, so the library must not merge equal calls


class Algebra(NamedTuple):
    """The few operations that gradients need of a library, and that libraries spell differently."""

    moveaxis: Callable[[Any, Any, Any], Any]
    sum: Callable[[Any, tuple[int, ...]], Any]  # keeps the dimensions


def restate(dispatcher: Dispatcher, inputs: Sequence[Operand], keywords: Keywords, library: str) -> Form:
    layout, nin = dispatcher.layout, len(inputs)
    operands = (*inputs, *[None] * len(layout.outputs))
    try:
        routine = dispatcher.routine_for(operands, keywords)
        if written := routine.written_inputs - changed_numbers(routine, operands):
            role = layout.role(min(written))
            raise ValueError(f"the kernel writes to {role}, which {library} does not allow; write to an output instead")
        broadcast = match_shapes(layout, [None if operand is None else operand.shape for operand in operands], keywords)
    except (TypeError, ValueError) as error:
        raise dispatcher.in_context(error) from error.__cause__
    depth = len(broadcast.loop_shape)
    expand = tuple(
        (*[None] * (depth - len(a.loop)), ..., *[None] * a.core.count(None)) for a in broadcast.operands[:nin]
    )
    restore = tuple(map(_restoring, broadcast.operands[nin:]))
    # Without signatures a Python scalar is left open, since to fix its type would make it strong.
    left_open = [not dispatcher.overloads and op is not None and op.weak and op.number for op in operands]
    restated = Keywords(
        axes=tuple(map(_from_the_end, broadcast.operands)),
        signature=tuple(None if is_open else dtype for is_open, dtype in zip(left_open, routine.dtypes)),
        casting="unsafe",
        sizes=keywords.sizes,
        schedule=keywords.schedule,
        tile=keywords.tile,
    )
    return Form(restated, tuple(routine.dtypes), expand, restore, routine.is_random)


def output_shapes(
    dispatcher: Dispatcher, keywords: Keywords, shapes: Sequence[Shape], summed: Sequence[tuple[int, ...]] = ()
) -> list[Shape]:
    """Those of a restated call. `summed` has the loop dimensions, from the end, that each output is summed over."""
    broadcast = match_shapes(dispatcher.layout, [*shapes, *[None] * len(dispatcher.layout.outputs)], keywords)
    loop = list(enumerate(broadcast.loop_shape, -len(broadcast.loop_shape)))
    outputs = broadcast.operands[len(shapes) :]
    return [
        with_loop_shape(axes, [1 if dimension in over else length for dimension, length in loop])
        for axes, over in zip(outputs, summed or [()] * len(outputs))
    ]


def with_loop_shape(axes: Axes, loop_shape: Sequence[int]) -> Shape:
    """The shape of an operand in its form, if its loop dimensions had these lengths."""
    lengths = dict(zip(axes.loop, loop_shape))
    return tuple(lengths.get(axis, length) for axis, length in enumerate(axes.shape))


def core_last(moveaxis: Callable[[Any, Any, Any], Any], array: Any, axes: tuple[int, ...], back: bool = False) -> Any:
    last = tuple(range(-len(axes), 0))
    return array if axes == last else moveaxis(array, last, axes) if back else moveaxis(array, axes, last)


def pull_back(
    name: str,
    rule: Rule,
    algebra: Algebra,
    keywords: Keywords,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    cotangents: Sequence[Any],
) -> list[Any]:
    """The cotangent of each input of a restated call, or None where the rule gives none or the input is a number."""
    assert keywords.axes is not None
    places = keywords.axes + keywords.axes[len(inputs) :]
    arguments = [core_last(algebra.moveaxis, *both) for both in zip((*inputs, *outputs, *cotangents), places)]
    results = rule(*arguments)
    results = list(results) if isinstance(results, tuple | list) else [results]
    if len(results) != len(inputs):
        raise TypeError(f"the rule given to {name}.defvjp returned {len(results)} cotangents for {len(inputs)} inputs")
    for position, (result, given, axes) in enumerate(zip(results, arguments, places)):
        if result is None or not hasattr(given, "shape"):
            results[position] = None
            continue
        summed = _summed_to(algebra, result, tuple(given.shape), len(axes))
        if tuple(summed.shape) != tuple(given.shape):
            raise ValueError(
                f"the rule given to {name}.defvjp returned shape {tuple(result.shape)} for argument {position}, "
                f"which has shape {tuple(given.shape)}"
            )
        results[position] = core_last(algebra.moveaxis, summed, axes, back=True)
    return results


def _summed_to(algebra: Algebra, array: Any, shape: Shape, core: int) -> Any:
    array = array[(None,) * (len(shape) - array.ndim)]
    broadcast = tuple(k for k in range(len(shape) - core) if shape[k] == 1 and array.shape[k] != 1)
    return algebra.sum(array, broadcast) if broadcast else array


def _from_the_end(axes: Axes) -> tuple[int, ...]:
    """The core axes in the form, where absent ones come last and those that `keepdims` added are gone."""
    kept = sorted((*axes.loop, *(axis for axis in axes.core if axis is not None)))
    rank, absent = len(axes.loop) + len(axes.core), iter(range(len(kept), len(axes.loop) + len(axes.core)))
    return tuple((next(absent) if axis is None else kept.index(axis)) - rank for axis in axes.core)


def _restoring(axes: Axes) -> Index:
    present = (slice(None) if axis in axes.loop or axis in axes.core else None for axis in range(len(axes.shape)))
    return (*present, *[0] * axes.core.count(None))
