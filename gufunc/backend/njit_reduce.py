"""Writes the source of `ufunc.reduce(array, axis, dtype, initial)` for `numba.njit` code."""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from numba import types
from numba.np.numpy_support import as_dtype

from gufunc.backend.njit_calls import Source, either, indented, through_python
from gufunc.backend.njit_native import native_call
from gufunc.backend.njit_operands import example, operands_of, result_type

REDUCE_PARAMETERS = "ufunc, array, axis=0, dtype=None, initial=None"  # as for Numba's own ufuncs
REDUCE_ARGUMENTS = "array, axis, dtype, initial"
_AT_RUN_TIME = "array, axis, initial"


def reduction(ufunc: Any, kinds: list[Any]) -> Source:
    """`kinds` are the types of REDUCE_ARGUMENTS."""
    _check(ufunc, *kinds)
    array, axis, dtype, initial = kinds
    asked = None if dtype is None else as_dtype(dtype.dtype)
    dispatcher, routine, identity = ufunc._methods.reducer(example(array), asked, has_initial=initial is not None)
    folded = array.ndim if axis is None else len(axis) if isinstance(axis, types.BaseTuple) else 1
    made = types.Tuple([result_type(routine.dtypes[-1], max(0, array.ndim - folded))])
    native = None
    if array.ndim > 0 and folded == 1:
        seeds = {"initial": initial} if identity is None else {"identity": numba.typeof(identity)}
        given = {"rows": array if array.ndim == 1 else array.copy(layout="A")}
        given |= {name: kind for name, kind in seeds.items() if kind is not None} | {"out": None}
        operands = operands_of(dispatcher.layout, routine, list(given), list(given.values()))
        if rows := native_call(dispatcher.layout, routine, operands):
            native = Source(_along_an_axis(array.ndim, axis, rows.lines), rows.names | {"identity": identity})
    slow = through_python(_Bridge(ufunc, asked), _AT_RUN_TIME, made)
    run = either(native, slow, _AT_RUN_TIME, [array, axis, initial], made)
    return Source([f"return run({_AT_RUN_TIME})[0]"], {"run": run})


def _along_an_axis(rank: int, axis: Any, on_rows: list[str]) -> list[str]:
    """Moves the axis last. Python deals with a bad axis, and with an array that has no first element."""
    along = "0" if axis is None else "axis[0]" if isinstance(axis, types.BaseTuple) else "axis"
    others = "".join(f"{k} + ({k} >= last), " for k in range(rank - 1))
    moved = [f"last = np.int64({along}) % {rank}", f"rows = array.transpose(({others}last))"]
    body = [*(moved if rank > 1 else ["rows = array"]), *on_rows]
    return indented(f"if {-rank} <= {along} < {rank} and array.size > 0:", body)


def _check(ufunc: Any, array: Any, axis: Any, dtype: Any, initial: Any) -> None:
    name = f"{ufunc.__name__}.reduce"
    if ufunc.signature is not None:
        raise TypeError(f"{name}: only a ufunc that vectorize made has reduce")
    ufunc._require_inputs("reduce", 2)
    if not isinstance(array, types.Array):
        raise TypeError(f"{name} takes an array, not {array}")
    axes = axis if isinstance(axis, types.BaseTuple) else [] if axis is None else [axis]
    if not all(isinstance(each, types.Integer) for each in axes):
        raise TypeError(f"{name}: axis must be an integer, a tuple of integers or None, not {axis}")
    if dtype is not None and not isinstance(dtype, types.DTypeSpec):
        raise TypeError(f"{name}: dtype must be a type such as np.float64, not {dtype}")
    if initial is not None and not isinstance(initial, types.Number | types.Boolean):
        raise TypeError(f"{name}: initial must be a number, not {initial}")


class _Bridge:
    def __init__(self, ufunc: Any, dtype: np.dtype | None) -> None:
        self.ufunc, self.dtype = ufunc, dtype

    def __call__(self, array: np.ndarray, axis: Any, initial: Any) -> tuple[Any]:
        result = self.ufunc.reduce(array, axis, self.dtype, **({} if initial is None else {"initial": initial}))
        return (np.ascontiguousarray(result) if np.ndim(result) else result,)
