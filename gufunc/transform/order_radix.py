"""Stable radix sorts for the CPU, by 32 bits of each key, a byte at a time from the lowest."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gufunc.ir.affine import minus, plus, times
from gufunc.ir.nodes import INDEX, Expr, Var
from gufunc.ir.ops import cast, const, op
from gufunc.transform.order_merge import Records, merge_sort
from gufunc.transform.writer import Vector, Writer

MOST_KEYS = 2**31 - 1  # so that a count, and a position, fit in 32 bits
LONGEST_MERGED = 256  # more keys repay the tables of a radix sort: measured with AVX2
_BITS, _DIGITS = 8, 4
_VALUES = 2**_BITS
_COUNT = np.dtype(np.uint32)

Prefix = Callable[[Expr], Expr]  # the 32 bits of a key that it is sorted by, as an int64


def radix_sort(code: Writer, records: Records, count: Expr, spare: Expr) -> None:
    """In place, with as much room again at a distance of `spare`. If there are positions, only they end in order."""
    if records.keys.dtype.itemsize == 8:
        return _sort_wide(code, records, count, spare)
    with code.when(op("le", count, LONGEST_MERGED)):
        merge_sort(code, records, count, spare)
    with code.otherwise():
        if records.positions:
            _sort_packed(code, records.keys, records.positions, count, spare)
        else:
            _sort_by(code, records, count, spare, lambda key: cast(key, INDEX))


def _sort_packed(code: Writer, keys: Vector, positions: Vector, count: Expr, spare: Expr) -> None:
    """Each position takes its key along in its upper half, so that a pass moves one word."""
    with code.loop("i", 0, count) as i:
        code.set(positions[i], op("bitor", positions[i], op("shl", cast(keys[i], INDEX), 32)))
    _sort_by(code, Records(positions), count, spare, lambda packed: op("shr", packed, 32))
    with code.loop("i", 0, count) as i:
        code.set(positions[i], op("bitand", positions[i], MOST_KEYS))


def _sort_wide(code: Writer, records: Records, count: Expr, spare: Expr) -> None:
    """Sorts by the leading bits of the keys' range, and merges each group that those leave out of order."""
    keys, is_long = records.keys, op("gt", count, LONGEST_MERGED)
    least, shift = code.let("least", keys[0]), code.let("shift", const(0, keys.dtype))

    def prefix(key: Expr) -> Expr:
        return cast(op("shr", op("sub", key, least), op("bitand", shift, const(63, keys.dtype))), INDEX)

    with code.when(is_long):
        _scale(code, keys, count, least, shift)
        _sort_by(code, records, count, spare, prefix)
    start, stop = code.let("start", 0), code.let("stop", op("select", is_long, 0, count))
    with code.repeat():
        with code.when(is_long):
            _next_group(code, keys, count, prefix, start, stop)
        code.leave_if(op("ge", start, count))
        merge_sort(code, records.after(start), minus(stop, start), spare)
        code.set(start, stop)


def _scale(code: Writer, keys: Vector, count: Expr, least: Var, shift: Var) -> None:
    """Finds the least key, and the least shift that leaves 32 bits of any key's distance from it."""
    most = code.let("most", least)
    with code.loop("i", 0, count) as i:
        code.set(least, op("min", least, keys[i]))
        code.set(most, op("max", most, keys[i]))
    with code.repeat():
        code.leave_if(op("lt", op("shr", op("sub", most, least), shift), const(2**32, keys.dtype)))
        code.set(shift, op("add", shift, const(1, keys.dtype)))


def _next_group(code: Writer, keys: Vector, count: Expr, prefix: Prefix, start: Var, stop: Var) -> None:
    """Moves `start` and `stop` on to the next keys of one prefix that are out of order, or `start` past the end."""
    with code.repeat():
        code.set(stop, plus(stop, 1))
        code.leave_if(op("or", op("ge", stop, count), op("lt", keys[stop], keys[minus(stop, 1)])))
    code.set(start, stop)
    with code.when(op("lt", stop, count)):
        shared = code.let("shared", prefix(keys[stop]))
        with code.repeat():
            code.leave_if(op("or", op("eq", start, 0), op("ne", prefix(keys[minus(start, 1)]), shared)))
            code.set(start, minus(start, 1))
        with code.repeat():
            code.leave_if(op("or", op("eq", stop, count), op("ne", prefix(keys[stop]), shared)))
            code.set(stop, plus(stop, 1))


def _sort_by(code: Writer, records: Records, count: Expr, spare: Expr, prefix: Prefix) -> None:
    """It skips a digit that all the keys share."""
    starts, side = _starts(code, records.keys, count, prefix), code.let("side", 0)
    with code.loop("digit", 0, _DIGITS, unroll=True) as digit:
        source, target = records.after(side), records.after(minus(spare, side))
        first = starts.after(code.let("first", _slot(prefix(source.keys[0]), digit)))
        with code.when(op("lt", cast(op("sub", first[_DIGITS], first[0]), INDEX), count)):
            with code.loop("i", 0, count) as i:
                key = code.let("key", source.keys[i])
                cursor = starts[_slot(prefix(key), digit)]
                place = code.let("place", cursor)
                code.set(cursor, op("add", place, const(1, _COUNT)))
                target.store(code, cast(place, INDEX), key, source, i)
            code.set(side, minus(spare, side))
    with code.when(op("ne", side, 0)), code.loop("i", 0, count) as i:
        records.store(code, i, records.after(spare).keys[i], records.after(spare), i)


def _starts(code: Writer, keys: Vector, count: Expr, prefix: Prefix) -> Vector:
    """In the slot of each value of each digit, how many keys have a smaller value there."""
    length = (_VALUES + 1) * _DIGITS
    starts = code.new_vector("starts", _COUNT, length)
    with code.loop("i", 0, length) as i:
        code.set(starts[i], 0)
    with code.loop("i", 0, count) as i:
        bits = code.let("bits", prefix(keys[i]))
        with code.loop("digit", 0, _DIGITS, unroll=True) as digit:
            tally = starts.after(_DIGITS)[_slot(bits, digit)]
            code.set(tally, op("add", tally, const(1, _COUNT)))
    with code.loop("i", _DIGITS, length, _DIGITS) as i, code.loop("digit", 0, _DIGITS, unroll=True) as digit:
        here = starts.after(i).after(digit)
        code.set(here[0], op("add", here[0], here[-_DIGITS]))
    return starts


def _slot(bits: Expr, digit: Var) -> Expr:
    """The digits' tables are interleaved, so that one vector sums them all."""
    return plus(times(op("bitand", op("shr", bits, times(digit, _BITS)), _VALUES - 1), _DIGITS), digit)
