"""A stable radix sort of 32-bit keys for the CPU, a byte at a time from the lowest."""

from __future__ import annotations

import numpy as np

from gufunc.ir.affine import minus, plus, times
from gufunc.ir.nodes import INDEX, Expr
from gufunc.ir.ops import cast, const, op
from gufunc.transform.order_merge import Items
from gufunc.transform.writer import Vector, Writer

MOST_KEYS = 2**31 - 1  # so that a count, and a position, fit in 32 bits
_BITS, _DIGITS = 8, 4
_VALUES = 2**_BITS
_COUNT = np.dtype(np.uint32)


def radix_sort(code: Writer, items: Items, count: Expr, spare: Expr) -> None:
    """In place, with as much room again at a distance of `spare`. If there are positions, only they end in order."""
    moved, lowest = items.keys, 0
    if items.positions:  # each takes its key along, in its upper half
        moved, lowest = items.positions, 32
        with code.loop("i", 0, count) as i:
            code.set(moved[i], op("bitor", moved[i], op("shl", cast(items.keys[i], INDEX), lowest)))
    starts = _starts(code, items.keys, count)
    side = code.let("side", 0)
    with code.loop("digit", 0, _DIGITS, unroll=True) as digit:
        shift = plus(times(digit, _BITS), lowest)

        def start(item: Expr) -> Expr:
            return plus(times(_digit(item, shift), _DIGITS), digit)

        first = code.let("first", start(moved[side]))
        with code.when(op("lt", cast(op("sub", starts[plus(first, _DIGITS)], starts[first]), INDEX), count)):
            with code.loop("i", 0, count) as i:
                item = code.let("item", moved.after(side)[i])
                place = code.let("place", starts[start(item)])
                code.set(starts[start(item)], op("add", place, const(1, _COUNT)))
                code.set(moved.after(minus(spare, side))[cast(place, INDEX)], item)
            code.set(side, minus(spare, side))
    if items.positions:
        with code.loop("i", 0, count) as i:
            code.set(moved[i], op("bitand", moved.after(side)[i], MOST_KEYS))
    else:
        with code.when(op("ne", side, 0)), code.loop("i", 0, count) as i:
            code.set(moved[i], moved.after(spare)[i])


def _starts(code: Writer, keys: Vector, count: Expr) -> Vector:
    """At `value * _DIGITS + digit`, how many keys have a smaller value in that digit."""
    starts, length = code.new_vector("starts", _COUNT, (_VALUES + 1) * _DIGITS), (_VALUES + 1) * _DIGITS
    with code.loop("i", 0, length) as i:
        code.set(starts[i], 0)
    with code.loop("i", 0, count) as i:
        key = code.let("key", keys[i])
        with code.loop("digit", 0, _DIGITS, unroll=True) as digit:
            tally = starts[plus(times(plus(_digit(key, times(digit, _BITS)), 1), _DIGITS), digit)]
            code.set(tally, op("add", tally, const(1, _COUNT)))
    with code.loop("i", _DIGITS, length, _DIGITS) as i, code.loop("digit", 0, _DIGITS, unroll=True) as digit:
        here = starts.after(i).after(digit)
        code.set(here[0], op("add", here[0], here[-_DIGITS]))
    return starts


def _digit(item: Expr, shift: Expr) -> Expr:
    return op("bitand", op("shr", cast(item, INDEX), shift), _VALUES - 1)
