"""The two sets of typing rules: Numba's for scalars on the CPU, and NumPy 2's."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gufunc.ir.nodes import BOOL, INDEX

UINT64, FLOAT16, FLOAT32, FLOAT64, COMPLEX128 = (np.dtype(name) for name in ("u8", "f2", "f4", "f8", "c16"))
COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)

_PYTHON: dict[str, Any] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}

Loop = tuple[np.dtype, ...]  # the dtypes in which an operation takes its arguments, then those of its results


class Nominal(NamedTuple):
    """The type that NumPy 2 would give a value. A weak one is that of a Python number."""

    dtype: np.dtype
    weak: bool = False


def kind(dtype: np.dtype) -> str:
    return "f" if dtype.kind == "V" and dtype.name == "bfloat16" else dtype.kind


def is_number(dtype: np.dtype) -> bool:
    return kind(dtype) in _PYTHON and dtype.itemsize <= (16 if dtype.kind == "c" else 8)


def is_half(dtype: np.dtype) -> bool:
    return dtype.itemsize == 2 and kind(dtype) == "f"


def computing(dtype: np.dtype) -> np.dtype:
    """The type in which values of `dtype` are held and computed."""
    return FLOAT32 if is_half(dtype) else dtype


def real_part(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def summing(dtype: np.dtype) -> np.dtype:
    """The type of `np.sum`."""
    return {"b": INDEX, "i": INDEX, "u": UINT64}.get(dtype.kind, dtype)


def floating(dtype: np.dtype) -> np.dtype:
    """The type of `np.mean`."""
    return FLOAT64 if kind(dtype) in "biu" else dtype


def weak(dtype: np.dtype) -> Nominal:
    """The type of the Python number that would hold a value of `dtype`."""
    return Nominal(np.dtype(_PYTHON[kind(dtype)]), dtype != BOOL)


def common(nominals: Iterable[Nominal]) -> Nominal:
    """NumPy's `result_type`."""
    return _common(frozenset(nominals))


@functools.cache
def _common(nominals: frozenset[Nominal]) -> Nominal:
    strong = [each.dtype for each in nominals if not each.weak]
    numbers = [_PYTHON[each.dtype.kind]() for each in nominals if each.weak]
    result = _restore_half(np.result_type(*map(_as_float16, strong), *numbers), strong)
    return Nominal(result, not strong)


def unify(dtypes: Iterable[np.dtype]) -> np.dtype:
    """Numba's type for a variable that holds any of these."""
    return functools.reduce(np.promote_types, dtypes)


def meeting(dtypes: Iterable[np.dtype]) -> np.dtype:
    """Numba's type for arithmetic on these, if any is inexact. It does not take float32 to hold every uint16."""
    return unify(np.dtype(np.uint32) if dtype == np.uint16 else dtype for dtype in dtypes)


@functools.cache
def numpy_loop(ufunc: np.ufunc, nominals: tuple[Nominal, ...]) -> Loop | None:
    """How NumPy runs `ufunc`, or None if it refuses."""
    given = [_PYTHON[dtype.kind] if is_weak and dtype != BOOL else _as_float16(dtype) for dtype, is_weak in nominals]
    if ufunc in COMPARISONS and any(each is int for each in given) and all(n.dtype.kind in "biu" for n in nominals):
        # NumPy compares with a Python integer by value, even where the array's type cannot hold it.
        given = [each.dtype for each in nominals]
    try:
        loop = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
    except TypeError:
        return None
    return tuple(_restore_half(dtype, [each.dtype for each in nominals]) for dtype in loop)


def _as_float16(dtype: np.dtype) -> np.dtype:
    return FLOAT16 if is_half(dtype) else dtype


def _restore_half(result: np.dtype, dtypes: list[np.dtype]) -> np.dtype:
    """bfloat16 promotes as float16 does, and the two together give float32."""
    halves = {dtype for dtype in dtypes if is_half(dtype)}
    if result != FLOAT16 or not halves:
        return result
    return halves.pop() if len(halves) == 1 else FLOAT32


@functools.cache
def numba_ufunc_loop(ufunc: np.ufunc, dtypes: tuple[np.dtype, ...]) -> Loop | None:
    """How Numba runs a NumPy function on scalars: by its first loop that fits, where any float takes any integer."""
    mixed = any(dtype.kind in "fc" for dtype in dtypes)
    for types in ufunc.types:
        letters = types.replace("->", "")
        if not set(letters) & set("egGOmM"):
            loop = tuple(np.dtype(np.dtype(letter).str) for letter in letters)
            pairs = zip(dtypes, loop)
            if all(np.can_cast(a, b) or (mixed and a.kind in "iu" and b.kind in "fc") for a, b in pairs):
                return loop
    return None


@functools.cache
def numba_operator_loop(ufunc: np.ufunc, dtypes: tuple[np.dtype, ...]) -> Loop | None:
    """How Numba runs on scalars the Python operator that stands for `ufunc`."""
    kinds = {dtype.kind for dtype in dtypes}
    integers = kinds <= set("biu")
    shared = meeting(dtypes)
    if ufunc in COMPARISONS:
        return unify(dtypes), unify(dtypes), BOOL
    if ufunc in (np.left_shift, np.right_shift):
        return (summing(dtypes[0]),) * 3 if integers else None
    if ufunc in (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert):
        if not integers:
            return None
        if kinds == {"b"}:
            return (BOOL,) * (len(dtypes) + 1)
    if integers:
        shared = FLOAT64 if ufunc is np.divide else UINT64 if kinds == {"u"} else INDEX
    elif ufunc is np.power and dtypes[0].kind == "f" and dtypes[1].kind in "biu":
        return dtypes[0], INDEX, dtypes[0]
    elif "c" in kinds and ufunc in (np.floor_divide, np.remainder):
        return None
    return (shared,) * (len(dtypes) + 1)
