"""Carries masks through a call: a row that holds a masked value has all of its results masked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gufunc.buffers.protocol import is_a
from gufunc.calls.broadcast import Axes, Broadcast


def is_masked_array(value: Any) -> bool:
    return is_a(value, "numpy.ma", "MaskedArray")


def masked_rows(inputs: Sequence[Any], broadcast: Broadcast) -> np.ndarray:
    rows = np.zeros(broadcast.loop_shape, bool)
    for value, axes in zip(inputs, broadcast.operands):
        if is_masked_array(value):
            mask = np.ma.getmaskarray(value)
            if mask.dtype.names:
                mask = mask != np.zeros((), mask.dtype)
            rows |= mask.any(axis=tuple(axis for axis in axes.core if axis is not None))
    return rows


def call_masked(
    name: str,
    inputs: Sequence[Any],
    outs: Sequence[Any],
    broadcast: Broadcast,
    on_device: bool,
    run: Callable[[], Sequence[Any]],
) -> list[Any]:
    """`run` makes the call on the bare data."""
    rows = masked_rows(inputs, broadcast)
    if rows.any() and (on_device or not all(out is None or is_masked_array(out) for out in outs)):
        raise TypeError(
            f"{name}: an input has masked values, but the result would go to an array that cannot hold a mask; "
            "pass masked host arrays only, or fill the input with .filled()"
        )
    results = list(run())
    for index, (out, axes) in enumerate(zip(outs, broadcast.operands[len(inputs) :])):
        if is_masked_array(out):
            out.mask = _spread(rows, axes)
        elif out is None and not on_device:
            masked = np.ma.MaskedArray(results[index], _spread(rows, axes))
            results[index] = masked if axes.shape else masked[()]
    return results


def _spread(rows: np.ndarray, axes: Axes) -> np.ndarray:
    shape = [length if axis in axes.loop else 1 for axis, length in enumerate(axes.shape)]
    return np.broadcast_to(rows.reshape(shape), axes.shape).copy()
