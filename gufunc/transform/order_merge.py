"""A stable merge sort for the CPU, whose time does not depend on the keys: no branch does.

Short runs are sorted by counting the keys below each, in vectors. Runs are then merged from both ends at once.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gufunc.ir.affine import Operand, minus, plus, times
from gufunc.ir.nodes import INDEX, Expr, Op, Var
from gufunc.ir.ops import cast, const, op
from gufunc.transform.order_network import greatest
from gufunc.transform.writer import Vector, Writer

# Keys in a run, by their bytes. Counting is quadratic, and at about twice this a merge costs less: measured with AVX2.
LONGEST_RUN = {4: 64, 8: 32}
_COUNTED = 16  # keys whose counts rise together, in a few vectors
_COMPARED = 8  # keys that they meet between a load and a store of those counts


@dataclass(frozen=True)
class Records:
    """Keys, and the positions that move with them if an order is wanted."""

    keys: Vector
    positions: Vector | None = None

    def after(self, count: Operand) -> Records:
        return replace(self, keys=self.keys.after(count), positions=self.positions and self.positions.after(count))

    def store(self, code: Writer, index: Expr, key: Expr, source: Records, origin: Expr) -> None:
        """`key` is that of the record at `origin` in `source`."""
        code.set(self.keys[index], key)
        if self.positions and source.positions:
            code.set(self.positions[index], source.positions[origin])


def signed(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"i{dtype.itemsize}")


def flipped(key: Expr) -> Expr:
    """An unsigned key as a signed one of the same order, or back. AVX2 compares only signed integers."""
    other = np.dtype(f"{'i' if key.dtype.kind == 'u' else 'u'}{key.dtype.itemsize}")
    return op("bitxor", Op("bitcast", (key,), other), const(np.iinfo(signed(other)).min, other))


def sort_run(code: Writer, source: Records, target: Records, count: Expr) -> None:
    """For at most LONGEST_RUN keys. The target may be the source."""
    word, room = signed(source.keys.dtype), LONGEST_RUN[source.keys.dtype.itemsize]
    own = Records(code.new_vector("own", word, room), source.positions and code.new_vector("own", INDEX, room))
    below, ties = code.new_vector("below", word, room), code.new_vector("ties", word, room)
    with code.loop("i", 0, room) as i:
        code.set(own.keys[i], greatest(word))
        code.set(below[i], 0)
        code.set(ties[i], 0)
    with code.loop("i", 0, count) as i:
        own.store(code, i, flipped(source.keys[i]), source, i)
    with code.loop("first", 0, count, _COUNTED) as first, code.loop("other", 0, count, _COMPARED) as other:
        with code.loop("lane", 0, _COUNTED) as lane:
            total = code.let("total", below.after(first)[lane])
            with code.loop("j", 0, _COMPARED, unroll=True) as j:
                is_below = op("lt", own.keys.after(other)[j], own.keys.after(first)[lane])
                code.set(total, op("add", total, cast(is_below, word)))
            code.set(below.after(first)[lane], total)
    with code.loop("i", 0, count) as i:
        rank = code.let("rank", cast(below[i], INDEX))
        place = code.let("place", plus(rank, cast(ties[rank], INDEX)))
        code.set(ties[rank], op("add", ties[rank], const(1, word)))
        target.store(code, place, flipped(own.keys[i]), own, i)


def merge_sort(code: Writer, records: Records, count: Expr, spare: Expr) -> None:
    """In place, with as much room again at a distance of `spare`.

    On each level the keys lie in `2 ** level` runs, whose lengths differ by at most one.
    """
    level = code.let("level", 0)
    with code.repeat():
        code.leave_if(op("le", count, op("shl", LONGEST_RUN[records.keys.dtype.itemsize], level)))
        code.set(level, plus(level, 1))
    side = code.let("side", times(op("bitand", level, 1), spare))  # so that the last merge ends where the keys began
    with code.loop("run", 0, op("shl", 1, level)) as run:
        start, stop = (_boundary(code, count, level, plus(run, k)) for k in range(2))
        sort_run(code, records.after(start), records.after(plus(side, start)), minus(stop, start))
    with code.repeat():
        code.leave_if(op("eq", level, 0))
        with code.loop("run", 0, op("shl", 1, level), 2) as run:
            start, middle, stop = (_boundary(code, count, level, plus(run, k)) for k in range(3))
            _merge(code, records.after(side), records.after(minus(spare, side)), start, middle, stop)
        code.set(side, minus(spare, side))
        code.set(level, minus(level, 1))


def _boundary(code: Writer, count: Expr, level: Var, run: Expr) -> Var:
    """`run * count >> level`, without that product."""
    whole = op("shr", count, level)
    rest = minus(count, op("shl", whole, level))
    return code.let("boundary", plus(times(run, whole), op("shr", times(run, rest), level)))


def _merge(code: Writer, source: Records, target: Records, start: Var, middle: Var, stop: Var) -> None:
    """Each end takes as many keys as the shorter run has, and so needs no test for the end of a run."""
    left, right = code.let("left", start), code.let("right", middle)
    last_left, last_right = code.let("left", minus(middle, 1)), code.let("right", minus(stop, 1))
    steps = code.let("steps", op("idiv", minus(stop, start), 2))
    with code.loop("step", 0, steps) as step:
        p, q = code.let("p", source.keys[left]), code.let("q", source.keys[right])
        swapped = code.let("swapped", cast(op("lt", q, p), INDEX))
        target.store(code, plus(start, step), op("min", p, q), source, op("blend", op("lt", q, p), right, left))
        code.set(left, minus(plus(left, 1), swapped))
        code.set(right, plus(right, swapped))

        p, q = code.let("p", source.keys[last_left]), code.let("q", source.keys[last_right])
        swapped = code.let("swapped", cast(op("lt", q, p), INDEX))
        origin = op("blend", op("lt", q, p), last_left, last_right)
        target.store(code, minus(minus(stop, 1), step), op("max", p, q), source, origin)
        code.set(last_left, minus(last_left, swapped))
        code.set(last_right, plus(minus(last_right, 1), swapped))
    with code.when(op("lt", times(steps, 2), minus(stop, start))):
        odd = code.let("odd", op("blend", op("le", left, last_left), left, right))
        target.store(code, plus(start, steps), source.keys[odd], source, odd)
