"""Selects on the CPU by bisecting the range of the keys. Each step counts them in vectors, and moves none."""

from __future__ import annotations

import numpy as np

from gufunc.ir.affine import ceil_div, minus, plus, times
from gufunc.ir.nodes import INDEX, Expr, Op, Var
from gufunc.ir.ops import cast, const, op
from gufunc.transform.order_merge import signed
from gufunc.transform.order_network import greatest
from gufunc.transform.writer import Vector, Writer

PADDING = 32  # keys: whole passes of LLVM's unrolled vector loops leave no scalar remainder
_STEPS = 12  # between two passes that shrink the range to the keys in it, which is what ends a search among ties


def bisect(code: Writer, keys: Vector, count: Expr, rank: Expr, picked: Vector, counting: np.dtype) -> None:
    """`keys` has room for PADDING more, and `counting` holds their number.

    The wanted key stays between `low` and `high`, and `up_to` keys are at most `high`. Once the wanted key is the
    last of those, or the range is one value, a last pass finds the nearest key on each side of `high`.
    """
    word = keys.dtype
    padded = code.let("padded", times(ceil_div(count, PADDING), PADDING))
    filler = code.let("filler", keys[0])
    with code.loop("i", 0, PADDING) as i:
        code.set(keys.after(count)[i], filler)
    with code.loop("i", 0, padded) as i:
        code.set(keys[i], _top_flipped(keys[i]))
    low, high, up_to = code.let("low", const(0, word)), code.let("high", greatest(word)), code.let("up_to", count)
    is_found = op("or", op("eq", low, high), op("eq", up_to, plus(rank, 1)))
    with code.repeat():
        is_last = code.let("is_last", is_found)
        with code.when(is_last):
            code.set(low, op("add", high, const(1, word)))
        _shrink(code, keys, padded, low, high)
        code.leave_if(is_last)
        with code.loop("step", 0, _STEPS):
            code.leave_if(is_found)
            pivot = code.let("pivot", op("add", low, op("shr", op("sub", high, low), const(1, word))))
            fillers = times(minus(padded, count), cast(op("gt", filler, pivot), INDEX))
            at_most = code.let("at_most", minus(plus(count, fillers), _above(code, keys, padded, pivot, counting)))
            is_lower = op("lt", rank, at_most)
            code.set(low, op("blend", is_lower, low, op("add", pivot, const(1, word))))
            code.set(high, op("blend", is_lower, pivot, high))
            code.set(up_to, op("blend", is_lower, at_most, up_to))
    code.set(picked[0], high)
    code.set(picked[1], op("blend", op("lt", op("min", plus(rank, 1), minus(count, 1)), up_to), high, low))


def _top_flipped(key: Expr) -> Expr:
    """Such keys keep their differences, and keep their order as signed integers, which AVX2 compares."""
    return op("bitxor", key, const(np.iinfo(signed(key.dtype)).min, key.dtype))


def _above(code: Writer, keys: Vector, count: Var, pivot: Var, counting: np.dtype) -> Expr:
    def as_signed(key: Expr) -> Expr:
        return Op("bitcast", (key,), signed(key.dtype))

    above = code.let("above", const(0, counting))
    with code.loop("i", 0, count) as i:
        is_above = op("gt", as_signed(keys[i]), as_signed(_top_flipped(pivot)))
        code.set(above, op("add", above, cast(is_above, counting)))
    return cast(above, INDEX)


def _shrink(code: Writer, keys: Vector, count: Var, low: Var, high: Var) -> None:
    """Raises `low` and lowers `high` to the nearest keys. The distance to a key on the wrong side wraps round."""
    rise, fall = code.let("rise", greatest(keys.dtype)), code.let("fall", greatest(keys.dtype))
    with code.loop("i", 0, count) as i:
        code.set(rise, op("min", rise, op("sub", keys[i], _top_flipped(low))))
        code.set(fall, op("min", fall, op("sub", _top_flipped(high), keys[i])))
    code.set(low, op("add", low, rise))
    code.set(high, op("sub", high, fall))
