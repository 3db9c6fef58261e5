"""Dask arrays: a call adds one task for each chunk of rows, and stays lazy."""

from __future__ import annotations

import functools
import math
import operator
import uuid
from typing import Any

import dask.array as da
import numpy as np

from gufunc.arrays.deferred import merged
from gufunc.buffers.foreign import host_view
from gufunc.buffers.operand import NUMBERS, Operand, describe, is_device_array
from gufunc.calls.call import packed, unpacked
from gufunc.calls.forms import core_last, output_shapes, restate
from gufunc.calls.keywords import Arguments, Keywords
from gufunc.ufunc import GeneralizedUFunc, call_with, definition_of, dispatcher_of, read_arguments


def call(ufunc: GeneralizedUFunc, inputs: tuple[Any, ...], outs: tuple[Any, ...], given: dict[str, Any]) -> Any:
    rechunk = given.pop("allow_rechunk", False)
    if "output_sizes" in given:  # Dask's own name
        given["sizes"] = given.pop("output_sizes")
    arguments = read_arguments(ufunc, inputs, outs, given)
    if any(out is not None for out in outs) or arguments.stream is not None or arguments.progress:
        raise TypeError(f"{ufunc.__name__}: out=, stream= and progress= do not apply to Dask arrays, which are lazy")
    numbers = {position: value for position, value in enumerate(inputs) if type(value) in NUMBERS}
    arrays = {position: _lazy(value) for position, value in enumerate(inputs) if position not in numbers}
    operands = merged(list(map(_describe, arrays.values())), {k: describe(value) for k, value in numbers.items()})
    form = restate(dispatcher_of(ufunc), operands, arguments.keywords, "Dask")
    places, keywords = form.keywords.axes or (), form.keywords._replace(axes=None)
    rows = [
        _with_whole_rows(
            ufunc, position, core_last(da.moveaxis, array[form.expand[position]], places[position]), rechunk
        )
        for position, array in arrays.items()
    ]
    cores = [len(places[position]) for position in arrays]
    one_row = merged([row.shape[row.ndim - core :] for row, core in zip(rows, cores)], dict.fromkeys(numbers, ()))
    shapes = output_shapes(dispatcher_of(ufunc), keywords, one_row)
    task = functools.partial(_run_chunk, ufunc, keywords, numbers)
    # Dask runs tasks of one name only once, and makes the name from the ufunc and its arguments.
    unique = f"{ufunc.__name__}-{uuid.uuid4().hex}" if form.is_random else None
    results = _map_rows(task, ufunc.__name__, unique, rows, rows[0].ndim - cores[0], shapes, form.dtypes[ufunc.nin :])
    outputs = zip(results, places[ufunc.nin :], form.restore)
    return packed([core_last(da.moveaxis, result, axes, back=True)[index] for result, axes, index in outputs])


def _lazy(value: Any) -> Any:
    if isinstance(value, da.Array):
        return value
    known = isinstance(value, np.ndarray) or is_device_array(value)
    return da.from_array(value if known else host_view(value), chunks=-1)


def _describe(array: Any) -> Operand:
    """The length of a loop dimension may be unknown, and matters to no choice made here."""
    return Operand(array.dtype, tuple(1 if math.isnan(length) else length for length in array.shape))


def _with_whole_rows(ufunc: GeneralizedUFunc, position: int, array: Any, rechunk: bool) -> Any:
    core = definition_of(ufunc).layout.inputs[position]
    split: dict[int, Any] = {}
    for axis, dimension in enumerate(core, array.ndim - len(core)):
        where, count = f"{ufunc.__name__}: core dimension {dimension!r} of argument {position}", array.numblocks[axis]
        if math.isnan(array.shape[axis]):
            raise ValueError(f"{where} has an unknown length; call compute_chunk_sizes() first")
        if count > 1 and not rechunk:
            raise ValueError(f"{where} is split into {count} chunks; rechunk it into one, or pass allow_rechunk=True")
        split |= {axis: -1} if count > 1 else {}
    # Joining chunks along the core makes them larger, so the loop dimensions are cut to Dask's usual chunk size.
    loop = dict.fromkeys(range(array.ndim - len(core)), "auto") if array.size > 0 else {}
    return array.rechunk(loop | split) if split else array


def _map_rows(
    task: Any, name: str, unique: str | None, rows: list[Any], depth: int, shapes: list[Any], dtypes: Any
) -> list[Any]:
    """`rows` have `depth` loop dimensions, then their core. `task` returns a chunk of each output."""
    loop = [f"loop {k}" for k in range(depth)]
    indexed = [(row, (*loop, *(f"core {n} {k}" for k in range(depth, row.ndim)))) for n, row in enumerate(rows)]
    like = next((row._meta for row in rows if is_device_array(row._meta)), rows[0]._meta)
    together = da.blockwise(
        task, loop, *(part for pair in indexed for part in pair), concatenate=True, meta=like, token=name, name=unique
    )
    outputs = []
    for index, (shape, dtype) in enumerate(zip(shapes, dtypes)):
        core = {f"core {k}": length for k, length in enumerate(shape)}
        meta = np.empty_like(like, dtype, shape=(0,) * (depth + len(core)))
        pick = operator.getitem, [*loop, *core], together, loop, index, None
        outputs.append(da.blockwise(*pick, new_axes=core, meta=meta, token=f"{name}_{index}"))
    return outputs


def _run_chunk(ufunc: GeneralizedUFunc, keywords: Keywords, numbers: dict[int, Any], *chunks: Any) -> Any:
    """A pickled graph names this function, so its module, name and parameters stay as they are."""
    arguments = Arguments(tuple(merged(chunks, numbers)), (None,) * ufunc.nout, keywords)
    return unpacked(call_with(ufunc, arguments), ufunc.nout)
