"""Awkward arrays, for kernels with core dimensions. Their own hook would join all rows into one."""

from __future__ import annotations

from typing import Any

import awkward as ak
import numpy as np

from gufunc.buffers.protocol import overriders, read_only
from gufunc.calls.call import packed, unpacked
from gufunc.ufunc import GeneralizedUFunc


def call(ufunc: GeneralizedUFunc, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    outs = keywords.get("out", (None,) * ufunc.nout)
    if overriders(outs):
        raise TypeError(f"{ufunc.__name__}: beside an Awkward array, out= must be a NumPy array")
    arrays = [_as_array(ufunc.__name__, position, value) for position, value in enumerate(inputs)]
    results = unpacked(ufunc(*arrays, **keywords), ufunc.nout)
    return packed([_as_awkward(result) if out is None else out for result, out in zip(results, outs)])


def _as_array(ufunc: str, position: int, value: Any) -> Any:
    """Missing values become a mask."""
    if not isinstance(value, ak.Array | ak.Record):
        return value
    try:
        return read_only(ak.to_numpy(value))
    except ValueError as error:
        raise ValueError(
            f"{ufunc}: argument {position}, of type {value.type}, is ragged, but a kernel's rows have one length; "
            "pad it with ak.pad_none and ak.fill_none, or make a call for each length"
        ) from error


def _as_awkward(result: Any) -> Any:
    if result is np.ma.masked:
        return None
    return ak.from_numpy(result) if np.ndim(result) else result
