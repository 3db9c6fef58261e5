"""Expands sorts and selections for one thread of the CPU, by the algorithm that suits the number of keys."""

from __future__ import annotations

from dataclasses import replace

from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, times
from gufunc.ir.nodes import INDEX, Body, Const, Expr, If, Ordering, Select, Sort
from gufunc.ir.ops import op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import Memory
from gufunc.transform.order_bisect import PADDING, bisect
from gufunc.transform.order_merge import LONGEST_RUN, Records, merge_sort, signed, sort_run
from gufunc.transform.order_network import most_keys, network
from gufunc.transform.order_radix import LONGEST_MERGED, MOST_KEYS, radix_sort
from gufunc.transform.order_serial import expand
from gufunc.transform.writer import Writer

# Keys that a network takes. With a count that is not constant, it always does the work of its whole length.
_LONGEST_NETWORK = 32
_PADDED_NETWORKS = 3, 8


@compiler_pass(Dialect.SCHEDULED)
def expand_for_cpu(body: Body, memory: Memory) -> Body:
    given = {each.keys: each for each in walk.orderings(body)}
    most = {keys: most_keys(each, memory) for keys, each in given.items()}
    for keys, each in given.items():
        if most[keys] > _longest_run(each, memory):
            make_room(each, memory)
    changing = walk.assigned(body)

    def code(ordering: Ordering, memory: Memory) -> Body:
        count, bound = given[ordering.keys].count, most[ordering.keys]
        if bound <= (_LONGEST_NETWORK if isinstance(count, Const) else _PADDED_NETWORKS[-1]):
            return network(ordering, bound, memory)
        general = _general(ordering, bound, memory)
        if bound > _longest_run(ordering, memory) and not walk.variables(count) & changing:
            return general  # the sizes alone give the count, and then it is seldom far below its bound
        for length in reversed(_PADDED_NETWORKS):
            general = (If(op("le", ordering.count, length), network(ordering, length, memory), general),)
        return general

    return expand(body, code, memory)


def _general(ordering: Ordering, most: int, memory: Memory) -> Body:
    code = Writer(memory)
    if isinstance(ordering, Select):
        _select(code, ordering, most)
    else:
        sort_records(code, numbered(code, ordering), ordering.count, ordering.count, most)
    return code.body


def make_room(ordering: Ordering, memory: Memory) -> None:
    """Lengthens its vectors: a sort moves its records to and fro, and a selection pads its keys."""
    for name in walk.ordered(ordering) if isinstance(ordering, Sort) else [ordering.keys]:
        (length,) = memory.buffers[name].shape
        longer = times(length, 2) if isinstance(ordering, Sort) else plus(length, PADDING)
        memory.declare(replace(memory.buffers[name], shape=(longer,)))


def numbered(code: Writer, sort: Sort) -> Records:
    """Its keys, each with its position if the order is wanted."""
    if not sort.order:
        return Records(code.vector(sort.keys))
    with code.loop("i", 0, sort.count) as i:
        code.set(code.vector(sort.order)[i], i)
    return Records(code.vector(sort.keys), code.vector(sort.order))


def sort_records(code: Writer, records: Records, count: Expr, spare: Expr, most: int) -> None:
    """`count` is positive and at most `most`. Unless that is one run, there is spare room at this distance."""
    if most <= LONGEST_RUN[records.keys.dtype.itemsize]:
        sort_run(code, records, records, count)
    elif LONGEST_MERGED < most <= MOST_KEYS:
        radix_sort(code, records, count, spare)
    else:
        merge_sort(code, records, count, spare)


def _longest_run(ordering: Ordering, memory: Memory) -> int:
    return LONGEST_RUN[memory.buffers[ordering.keys].dtype.itemsize]


def _select(code: Writer, select: Select, most: int) -> None:
    keys, picked, longest = code.vector(select.keys), code.vector(select.picked), _longest_run(select, code.memory)

    def by_sorting() -> None:
        sort_run(code, Records(keys), Records(keys), select.count)
        code.set(picked[0], keys[select.rank])
        code.set(picked[1], keys[op("min", plus(select.rank, 1), minus(select.count, 1))])

    if most <= longest:
        return by_sorting()
    with code.when(op("le", select.count, longest)):
        by_sorting()
    with code.otherwise():
        counting = signed(keys.dtype) if most + PADDING <= MOST_KEYS else INDEX
        bisect(code, keys, select.count, select.rank, picked, counting)
