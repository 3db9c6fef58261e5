"""Dask arrays: a call adds one task for each chunk of rows, and stays lazy."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np

from gufunc.arrays.deferred import merged
from gufunc.arrays.foreign import host_view
from gufunc.arrays.operand import NUMBERS, Operand, describe, is_device_array
from gufunc.calls.call import packed, unpacked
from gufunc.calls.forms import core_last, output_shapes, restate
from gufunc.calls.keywords import Arguments, Keywords

if TYPE_CHECKING:
    from gufunc.ufunc import GeneralizedUFunc


def call(ufunc: GeneralizedUFunc, inputs: tuple[Any, ...], outs: tuple[Any, ...], given: dict[str, Any]) -> Any:
    rechunk = given.pop("allow_rechunk", False)
    if "output_sizes" in given:  # Dask's own name
        given["sizes"] = given.pop("output_sizes")
    arguments = ufunc._arguments(inputs, outs, given)
    if any(out is not None for out in outs) or arguments.stream is not None or arguments.progress:
        raise TypeError(f"{ufunc.__name__}: out=, stream= and progress= do not apply to Dask arrays, which are lazy")
    numbers = {position: value for position, value in enumerate(inputs) if type(value) in NUMBERS}
    arrays = {position: _lazy(value) for position, value in enumerate(inputs) if position not in numbers}
    # The length of a loop dimension may be unknown, and matters to no choice made here.
    shapes = {k: tuple(1 if math.isnan(length) else length for length in array.shape) for k, array in arrays.items()}
    operands = [Operand(arrays[k].dtype, shapes[k]) if k in arrays else describe(inputs[k]) for k in range(ufunc.nin)]
    form = restate(ufunc._dispatcher, operands, arguments.keywords, "Dask")
    places, cores = form.keywords.axes or (), ufunc._definition.layout.operands
    rows = {k: core_last(da.moveaxis, array[form.expand[k]], places[k]) for k, array in arrays.items()}
    for position, array in rows.items():
        _check_chunks(ufunc, position, array, rechunk)

    keywords = form.keywords._replace(axes=None)
    one_row = [rows[k].shape[rows[k].ndim - len(cores[k]) :] if k in rows else () for k in range(ufunc.nin)]
    names = {dimension: f"d{k}" for k, dimension in enumerate(ufunc._definition.layout.dimensions)}
    spelled = [f"({','.join(names[dimension] for dimension in core)})" for core in cores]
    output_cores = zip(cores[ufunc.nin :], output_shapes(ufunc._dispatcher, keywords, one_row))
    metas = [array._meta for array in rows.values()]
    like = next((meta for meta in metas if is_device_array(meta)), metas[0])
    task = functools.partial(_run_chunk, ufunc, keywords, numbers)
    results = da.apply_gufunc(
        task,
        f"{','.join(spelled[k] for k in rows)}->{','.join(spelled[ufunc.nin :])}",
        *rows.values(),
        output_sizes={names[dimension]: size for core, shape in output_cores for dimension, size in zip(core, shape)},
        allow_rechunk=True,  # also brings the chunks of the loop dimensions into line
        meta=tuple(np.empty_like(like, dtype) for dtype in form.dtypes[ufunc.nin :]),
    )
    outputs = zip(unpacked(results, ufunc.nout), places[ufunc.nin :], form.restore)
    return packed([core_last(da.moveaxis, result, axes, back=True)[index] for result, axes, index in outputs])


def _lazy(value: Any) -> Any:
    known = isinstance(value, da.Array | np.ndarray) or is_device_array(value)
    return value if isinstance(value, da.Array) else da.from_array(value if known else host_view(value), chunks=-1)


def _check_chunks(ufunc: GeneralizedUFunc, position: int, array: Any, rechunk: bool) -> None:
    core = ufunc._definition.layout.inputs[position]
    for dimension, chunks in zip(core, array.chunks[array.ndim - len(core) :]):
        where = f"{ufunc.__name__}: core dimension {dimension!r} of argument {position}"
        if math.isnan(sum(chunks)):
            raise ValueError(f"{where} has an unknown length; call compute_chunk_sizes() first")
        if len(chunks) > 1 and not rechunk:
            raise ValueError(
                f"{where} is split into {len(chunks)} chunks; rechunk it into one, or pass allow_rechunk=True"
            )


def _run_chunk(ufunc: GeneralizedUFunc, keywords: Keywords, numbers: dict[int, Any], *chunks: Any) -> Any:
    return ufunc._call_with(Arguments(tuple(merged(chunks, numbers)), (None,) * ufunc.nout, keywords))
