"""Polars' series. Their own hook would guess the output's type from the inputs', and misses some nulls."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from gufunc.buffers.protocol import read_only
from gufunc.calls.call import packed, unpacked
from gufunc.ufunc import GeneralizedUFunc, definition_of


def call(ufunc: GeneralizedUFunc, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    outs = keywords.get("out", (None,) * ufunc.nout)
    if any(isinstance(out, pl.Series) for out in outs):
        raise TypeError(f"{ufunc.__name__}: a Polars Series cannot be written to; leave out=, or pass a NumPy array")
    cores = definition_of(ufunc).layout.inputs
    arrays = [_as_array(ufunc.__name__, value, bool(core)) for value, core in zip(inputs, cores)]
    results = ufunc(*arrays, **{name: _as_array(ufunc.__name__, value, False) for name, value in keywords.items()})
    name = next((value.name for value in inputs if isinstance(value, pl.Series)), "")
    pairs = zip(unpacked(results, ufunc.nout), outs)
    return packed([_as_series(ufunc.__name__, name, result) if out is None else out for result, out in pairs])


def _as_array(ufunc: str, value: Any, has_core: bool) -> Any:
    if not isinstance(value, pl.Series):
        return value
    elements = value
    while isinstance(elements.dtype, pl.Array) and not elements.has_nulls():
        elements = elements.arr.explode()
    if elements.has_nulls() and (has_core or isinstance(value.dtype, pl.Array)):
        raise ValueError(f"{ufunc}: the Series {value.name!r} has nulls, which a kernel cannot see; fill or drop them")
    dtype = elements.dtype
    is_time = dtype in (pl.Date, pl.Datetime, pl.Duration) and getattr(dtype, "time_zone", None) is None
    if not (dtype.is_float() or dtype.is_integer() or dtype == pl.Boolean or is_time):
        raise TypeError(
            f"{ufunc}: the Series {value.name!r} has dtype {value.dtype}, which NumPy has no match for; "
            "cast it to numbers, or to an Array if it has lists of equal length"
        )
    if not value.has_nulls():
        return read_only(value.to_numpy())
    # The kernel also runs in place of the nulls, where it is least likely to raise on a neighbour's value.
    filled = value.fill_null(strategy="forward").fill_null(strategy="backward")
    filled = filled.to_physical().fill_null(strategy="zero").cast(dtype)
    return np.ma.MaskedArray(read_only(filled.to_numpy()), value.is_null().to_numpy())


def _as_series(ufunc: str, name: str, result: Any) -> Any:
    if np.ndim(result) == 0:
        return result
    nulls: Any = np.ma.getmaskarray(result).any(axis=tuple(range(1, result.ndim)))
    if result.dtype.kind == "c" or np.ma.count_masked(result) != nulls.sum() * result[:1].size:
        raise TypeError(f"{ufunc}: a Series cannot hold this {result.dtype} result of shape {result.shape}")
    series = pl.Series(name, np.ma.getdata(result))
    return pl.select(pl.when(pl.Series(~nulls)).then(series).alias(name)).to_series() if nulls.any() else series
