"""Shares a long sort or selection among the CPU's tasks. A sample of the keys divides the work.

What comes out is parallel loops over parts of the keys, around shorter sorts and selections.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, times
from gufunc.ir.nodes import INDEX, Body, Expr, If, Ordering, Select, Sort, Space, Stmt, Var
from gufunc.ir.ops import TRUE, all_of, cast, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import Memory
from gufunc.transform.order_cpu import make_room, sort_records
from gufunc.transform.order_merge import Records
from gufunc.transform.order_network import greatest, most_keys
from gufunc.transform.order_serial import expand
from gufunc.transform.writer import Vector, Writer

_LONGEST_ALONE = 2**15  # keys: the work on a sample would outweigh the gain
_PARTS = 64
_SAMPLE = 4096
_MARGIN = 128  # four standard deviations of a rank in the sample, which leaves 6% of the keys between the two bounds
_BUCKETS = 256  # numbered in a byte
_GOLDEN = 0x9E3779B9  # 2 ** 32 over the golden ratio, whose multiples spread evenly


def outside_orderings(body: Body) -> list[Ordering]:
    """The sorts and selections that stand in no loop."""
    found: list[Ordering] = []
    for statement in body:
        if isinstance(statement, Ordering):
            found.append(statement)
        elif isinstance(statement, If):
            found += outside_orderings(statement.then + statement.orelse)
    return found


def shareable(body: Body, memory: Memory) -> list[Ordering]:
    return [each for each in outside_orderings(body) if most_keys(each, memory) > _LONGEST_ALONE]


@compiler_pass(Dialect.SCHEDULED)
def in_tasks(body: Body, memory: Memory) -> tuple[Body, list[Var]]:
    """Also returns the counters of the new parallel loops."""
    chosen, before = shareable(body, memory), {loop.counter for loop in walk.loops(body)}

    def code(ordering: Ordering, memory: Memory) -> Body:
        writer = Writer(memory)
        if isinstance(ordering, Sort):
            _sample_sort(writer, ordering)
        else:
            _narrowed_select(writer, ordering)
        return writer.body

    def shared(statement: Stmt) -> Body:
        return expand((statement,), code, memory) if any(statement is each for each in chosen) else (statement,)

    body = walk.rewrite_statements(body, shared)
    return body, [loop.counter for loop in walk.loops(body) if loop.folds is not None and loop.counter not in before]


def _draw(code: Writer, sample: Vector, keys: Vector, count: Expr) -> None:
    """A key from each of as many stretches, at places that no period of the data is likely to match."""
    stretch = op("max", op("idiv", count, _SAMPLE), 1)
    with code.loop("i", 0, _SAMPLE) as i:
        jitter = op("imod", op("shr", times(times(i, i), _GOLDEN), 16), stretch)
        code.set(sample[i], keys[plus(op("idiv", times(i, count), _SAMPLE), jitter)])


def _part(code: Writer, part: Var, count: Expr) -> tuple[Var, Var]:
    start, stop = (op("idiv", times(plus(part, k), count), _PARTS) for k in range(2))
    return code.let("start", start), code.let("stop", stop)


def _add(code: Writer, total: Var, term: Expr) -> None:
    code.set(total, plus(total, cast(term, INDEX)))


def _bracket(code: Writer, select: Select) -> tuple[Var, Var]:
    """Two keys that very likely have the wanted ones between them, as in Floyd and Rivest's selection."""
    keys = code.vector(select.keys)
    sample = code.new_vector("sample", keys.dtype, _SAMPLE, Space.SCRATCH)
    picked, ends = (code.new_vector(stem, keys.dtype, 2, Space.SCRATCH) for stem in ("picked", "ends"))
    middle = code.let("middle", op("idiv", times(select.rank, _SAMPLE), select.count))
    with code.loop("end", 0, 2) as end:
        _draw(code, sample, keys, select.count)
        rank = op("min", op("max", plus(middle, times(end, 2 * _MARGIN), -_MARGIN), 0), _SAMPLE - 1)
        code.add(Select(sample.buffer, const(_SAMPLE), rank, picked.buffer))
        code.set(ends[end], picked[0])
    low = op("select", op("lt", middle, _MARGIN), const(0, keys.dtype), ends[0])
    high = op("select", op("ge", middle, _SAMPLE - _MARGIN), greatest(keys.dtype), ends[1])
    return code.let("low", low), code.let("high", high)


def _narrowed_select(code: Writer, select: Select) -> None:
    """Selects among the keys inside a bracket, and one of each of its ends. If the bracket misses, among them all."""
    keys, picked, (low, high) = code.vector(select.keys), code.vector(select.picked), _bracket(code, select)
    inside = code.new_vector("inside", keys.dtype, code.memory.buffers[select.keys].shape[0], Space.SCRATCH)
    tests = ("lt", low), ("le", low), ("le", high)
    found, *tallies = (code.new_vector("tally", INDEX, _PARTS, Space.SCRATCH) for _ in range(1 + len(tests)))
    with code.loop("part", 0, _PARTS, parallel=True) as part:
        start, stop = _part(code, part, select.count)
        counts, end = [code.let("count", 0) for _ in tests], code.let("end", start)
        with code.loop("i", start, stop) as i:
            for count, (test, bound) in zip(counts, tests):
                _add(code, count, op(test, keys[i], bound))
        with code.loop("i", start, stop) as i:
            key = code.let("key", keys[i])
            code.set(inside[end], key)
            _add(code, end, op("bitand", op("gt", key, low), op("lt", key, high)))
        for tally, value in zip((found, *tallies), (minus(end, start), *counts)):
            code.set(tally[part], value)

    between, below_low, to_low, to_high = totals = [code.let("total", 0) for _ in range(1 + len(tests))]
    with code.loop("part", 0, _PARTS) as part:
        for total, tally in zip(totals, (found, *tallies)):
            _add(code, total, tally[part])
    following = op("min", plus(select.rank, 1), minus(select.count, 1))
    has_room = op("le", plus(between, 2), select.count)
    holds = code.let("holds", all_of(op("le", below_low, select.rank), op("lt", following, to_high), has_room))
    count, rank = code.let("count", select.count), code.let("rank", select.rank)
    with code.when(holds):
        code.set(keys[0], low)
        code.set(count, 1)
        with code.loop("part", 0, _PARTS) as part:
            start, length = _part(code, part, select.count)[0], code.let("length", found[part])
            with code.loop("i", 0, length) as i:
                code.set(keys.after(count)[i], inside.after(start)[i])
            _add(code, count, length)
        code.set(keys[count], high)
        code.set(rank, op("min", op("max", plus(minus(rank, to_low), 1), 0), count))
        code.set(count, plus(count, 1))
    code.add(replace(select, count=count, rank=rank))
    with code.when(op("and", holds, op("or", op("lt", following, to_low), op("eq", following, select.rank)))):
        code.set(picked[1], picked[0])


def _splitters(code: Writer, keys: Vector, count: Expr) -> Vector:
    """The least key of each bucket but the first. A key that would start two buckets gets one to itself."""
    sample = code.new_vector("sample", keys.dtype, _SAMPLE, Space.SCRATCH)
    splitters = code.new_vector("splitters", keys.dtype, _BUCKETS, Space.SCRATCH)
    _draw(code, sample, keys, count)
    code.add(Sort(sample.buffer, const(_SAMPLE)))
    with code.loop("bucket", 1, _BUCKETS) as bucket:
        key, previous = (sample[times(minus(bucket, k), _SAMPLE // _BUCKETS)] for k in range(2))
        is_repeated = op("and", op("eq", key, previous), op("lt", key, greatest(keys.dtype)))
        code.set(splitters[bucket], op("add", key, cast(is_repeated, keys.dtype)))
    return splitters


def _sample_sort(code: Writer, sort: Sort) -> None:
    """Each part deals its keys to buckets, in their order, and then each bucket is sorted."""
    memory, count = code.memory, sort.count
    most, (capacity,) = most_keys(sort, memory), memory.buffers[sort.keys].shape
    make_room(sort, memory)
    records = Records(code.vector(sort.keys), code.vector(sort.order) if sort.order else None)
    dealt, splitters = records.after(count), _splitters(code, records.keys, count)
    buckets = code.new_vector("buckets", np.dtype(np.uint8), capacity, Space.SCRATCH)
    starts = code.new_vector("starts", INDEX, _BUCKETS * _PARTS + 1, Space.SCRATCH)  # of each part's share of a bucket
    own = code.new_vector("own", INDEX, _BUCKETS)

    with code.loop("part", 0, _PARTS, parallel=True) as part:
        start, stop = _part(code, part, count)
        with code.loop("bucket", 0, _BUCKETS) as bucket:
            code.set(own[bucket], 0)
        with code.loop("i", start, stop) as i:
            code.set(buckets[i], cast(_bucket_of(code, records.keys[i], splitters), buckets.dtype))
        with code.loop("i", start, stop) as i:
            code.set(own[cast(buckets[i], INDEX)], plus(own[cast(buckets[i], INDEX)], 1))
        with code.loop("bucket", 0, _BUCKETS) as bucket:
            code.set(starts[plus(times(bucket, _PARTS), part, 1)], own[bucket])
    code.set(starts[0], 0)
    with code.loop("i", 0, _BUCKETS * _PARTS) as i:
        code.set(starts[plus(i, 1)], plus(starts[plus(i, 1)], starts[i]))

    with code.loop("part", 0, _PARTS, parallel=True) as part:
        start, stop = _part(code, part, count)
        with code.loop("bucket", 0, _BUCKETS) as bucket:
            code.set(own[bucket], starts[plus(times(bucket, _PARTS), part)])
        with code.loop("i", start, stop) as i:
            cursor = own[code.let("bucket", cast(buckets[i], INDEX))]
            place = code.let("place", cursor)
            code.set(cursor, plus(place, 1))
            code.set(dealt.keys[place], records.keys[i])
            if dealt.positions:
                code.set(dealt.positions[place], i)

    with code.loop("bucket", 0, _BUCKETS, parallel=True) as bucket:
        start, stop = (code.let("boundary", starts[times(plus(bucket, k), _PARTS)]) for k in range(2))
        is_sorted = code.let("is_sorted", TRUE)
        with code.loop("i", start, stop) as i:
            records.store(code, i, dealt.keys[i], dealt, i)
        with code.loop("i", plus(start, 1), stop) as i:
            code.set(is_sorted, op("bitand", is_sorted, op("le", records.keys[minus(i, 1)], records.keys[i])))
        with code.when(op("not", is_sorted)):
            sort_records(code, records.after(start), minus(stop, start), count, most)


def _bucket_of(code: Writer, key: Expr, splitters: Vector) -> Var:
    """A binary search without branches."""
    key, bucket = code.let("key", key), code.let("bucket", 0)
    with code.loop("level", 1, _BUCKETS.bit_length(), unroll=True) as level:
        half = op("shr", _BUCKETS, level)
        _add(code, bucket, times(half, cast(op("le", splitters[plus(bucket, half)], key), INDEX)))
    return bucket
