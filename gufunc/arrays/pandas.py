"""Pandas' objects, for kernels with core dimensions.

Their own hook takes every ufunc for an elementwise one. It would align unrelated dimensions, give a result the labels
of an input, and show the kernel a frame's transposed blocks, a sparse array's stored values, or what lies under an NA.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gufunc.buffers.protocol import read_only
from gufunc.calls.broadcast import Axes
from gufunc.calls.call import packed, unpacked
from gufunc.calls.layout import Dimension
from gufunc.ufunc import GeneralizedUFunc, definition_of, inspect_call

_LABELLED = (pd.Series, pd.DataFrame)
_ARRAYS = (*_LABELLED, pd.Index, pd.api.extensions.ExtensionArray)


def call(ufunc: GeneralizedUFunc, inputs: Sequence[Any], keywords: dict[str, Any]) -> Any:
    name, layout = ufunc.__name__, definition_of(ufunc).layout
    outs = keywords.get("out", (None,) * ufunc.nout)
    if any(isinstance(out, _ARRAYS) for out in outs):
        raise TypeError(f"{name}: out= does not apply to pandas' objects; assign the result instead")
    inputs = _aligned(inputs, layout.inputs)
    arrays = tuple(_as_array(name, position, value) for position, value in enumerate(inputs))
    operands = inspect_call(ufunc, arrays, dict(keywords), lambda call, values: call.request.broadcast.operands)
    labels: dict[Hashable, Any] = {}
    for position, (value, axes, core) in enumerate(zip(inputs, operands, layout.inputs)):
        for dimension, index in zip(_dimensions(axes, core), value.axes) if isinstance(value, _LABELLED) else ():
            if not labels.setdefault(dimension, index).equals(index):
                raise ValueError(
                    f"{name}: argument {position} has other labels than an earlier one along a dimension that they "
                    "share; align them first, or pass `.to_numpy()`"
                )
    results = list(unpacked(ufunc(*arrays, **keywords), ufunc.nout))
    for k, (axes, core) in enumerate(zip(operands[ufunc.nin :], layout.outputs)):
        if outs[k] is None:
            results[k] = _labelled(results[k], [labels.get(each) for each in _dimensions(axes, core)], inputs)
    return packed(results)


def _aligned(inputs: Sequence[Any], cores: Sequence[tuple[Dimension, ...]]) -> list[Any]:
    """Two objects of the same dimensions are joined on their labels, as pandas does for any ufunc."""
    aligned = list(inputs)
    positions = [position for position, value in enumerate(inputs) if isinstance(value, _LABELLED)]
    if len(positions) == 2 and len({(inputs[k].ndim, cores[k]) for k in positions}) == 1:
        first, second = positions
        aligned[first], aligned[second] = inputs[first].align(inputs[second])
    return aligned


def refuse_missing(ufunc: str, position: int, value: Any) -> None:
    if any(_is_nullable(column) and column.isna().any() for column in _columns(value)):
        raise ValueError(f"{ufunc}: argument {position} has missing values, which a kernel cannot see; fill them")


def _as_array(ufunc: str, position: int, value: Any) -> Any:
    if not isinstance(value, _ARRAYS):
        return value
    refuse_missing(ufunc, position, value)
    if value.ndim == 2 and any(map(_is_nullable, _columns(value))):  # it would give objects
        return read_only(np.stack(list(map(np.asarray, _columns(value))), axis=1))
    return read_only(np.asarray(value))


def _columns(value: Any) -> list[Any]:
    return [column for _, column in value.items()] if isinstance(value, pd.DataFrame) else [value]


def _is_nullable(column: Any) -> bool:
    return isinstance(column, _ARRAYS) and getattr(column.dtype, "na_value", None) is pd.NA


def _dimensions(axes: Axes, core: tuple[Dimension, ...]) -> list[Hashable]:
    """What each axis of an operand is: a core dimension, a loop dimension counted from the last, or None."""
    meanings: dict[int | None, Hashable] = {axis: ("loop", k) for k, axis in enumerate(reversed(axes.loop))}
    meanings |= dict(zip(axes.core, core))
    return [meanings.get(axis) for axis in range(len(axes.shape))]


def _labelled(result: Any, labels: list[Any], inputs: Sequence[Any]) -> Any:
    """As an input of as many dimensions, if the inputs have labels for each of its axes."""
    alike = [value for value in inputs if isinstance(value, _LABELLED) and value.ndim == len(labels)]
    if not alike or any(index is None or len(index) != length for index, length in zip(labels, result.shape)):
        return result
    if result.ndim == 2:
        return alike[0]._constructor(result, *labels, copy=False).__finalize__(alike[0])
    series = alike[0]._constructor(result, *labels, copy=False).__finalize__(alike[0])
    series.name = alike[0].name if len({value.name for value in alike}) == 1 else None
    return series
