"""Expands sorts and selections for one thread of the CPU, by the algorithm that suits the number of keys."""

from __future__ import annotations

from dataclasses import replace

from gufunc.analysis.intervals import largest
from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, times
from gufunc.ir.nodes import INDEX, Body, Expr, Ordering, Select, Sort
from gufunc.ir.ops import op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import Memory
from gufunc.transform.order_bisect import PADDING, bisect
from gufunc.transform.order_merge import LONGEST_RUN, Items, merge_sort, signed, sort_run
from gufunc.transform.order_radix import LONGEST_MERGED, MOST_KEYS, radix_sort
from gufunc.transform.order_serial import expand
from gufunc.transform.writer import Writer


@compiler_pass(Dialect.SCHEDULED)
def expand_for_cpu(body: Body, memory: Memory) -> Body:
    most = {each.keys: most_keys(each, memory) for each in walk.orderings(body)}
    for ordering in {each.keys: each for each in walk.orderings(body)}.values():
        if most[ordering.keys] > _longest_run(ordering, memory):
            make_room(ordering, memory)

    def code(ordering: Ordering, memory: Memory) -> Body:
        writer = Writer(memory)
        if isinstance(ordering, Select):
            _select(writer, ordering, most[ordering.keys])
        else:
            sort_items(writer, numbered(writer, ordering), ordering.count, ordering.count, most[ordering.keys])
        return writer.body

    return expand(body, code, memory)


def most_keys(ordering: Ordering, memory: Memory) -> int:
    """In any call of the class."""
    return largest(memory.buffers[ordering.keys].shape[0], memory.facts)


def make_room(ordering: Ordering, memory: Memory) -> None:
    """Lengthens its vectors: a sort moves its items to and fro, and a selection pads its keys."""
    for name in walk.ordered(ordering) if isinstance(ordering, Sort) else [ordering.keys]:
        (length,) = memory.buffers[name].shape
        longer = times(length, 2) if isinstance(ordering, Sort) else plus(length, PADDING)
        memory.declare(replace(memory.buffers[name], shape=(longer,)))


def numbered(code: Writer, sort: Sort) -> Items:
    """Its keys, each with its position if the order is wanted."""
    if not sort.order:
        return Items(code.vector(sort.keys))
    with code.loop("i", 0, sort.count) as i:
        code.set(code.vector(sort.order)[i], i)
    return Items(code.vector(sort.keys), code.vector(sort.order))


def sort_items(code: Writer, items: Items, count: Expr, spare: Expr, most: int) -> None:
    """`count` is positive and at most `most`. Unless that is one run, there is spare room at this distance."""
    if most <= LONGEST_RUN[items.keys.dtype.itemsize]:
        sort_run(code, items, items, count)
    elif LONGEST_MERGED < most <= MOST_KEYS:
        radix_sort(code, items, count, spare)
    else:
        merge_sort(code, items, count, spare)


def _longest_run(ordering: Ordering, memory: Memory) -> int:
    return LONGEST_RUN[memory.buffers[ordering.keys].dtype.itemsize]


def _select(code: Writer, select: Select, most: int) -> None:
    keys, picked, longest = code.vector(select.keys), code.vector(select.picked), _longest_run(select, code.memory)

    def by_sorting() -> None:
        sort_run(code, Items(keys), Items(keys), select.count)
        code.set(picked[0], keys[select.rank])
        code.set(picked[1], keys[op("min", plus(select.rank, 1), minus(select.count, 1))])

    if most <= longest:
        return by_sorting()
    with code.when(op("le", select.count, longest)):
        by_sorting()
    with code.otherwise():
        counting = signed(keys.dtype) if most + PADDING <= MOST_KEYS else INDEX
        bisect(code, keys, select.count, select.rank, picked, counting)
