"""Expands sorts and selections for one thread, in place: a heapsort, and a quickselect that falls back on it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, times
from gufunc.ir.nodes import Assign, Body, Break, Expr, For, If, Load, Ordering, Select, Sort, Stmt, While
from gufunc.ir.ops import const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import Memory, put

_BUDGET = 8  # passes over the keys that pivots may cost a selection, which takes under 3 on average

Vector = Callable[[Expr], Load]
Before = Callable[[Expr, Expr], Expr]


@compiler_pass(Dialect.SCHEDULED)
def expand_serially(body: Body, memory: Memory) -> Body:
    return expand(body, serial_code, memory)


def expand(body: Body, code: Callable[[Ordering, Memory], Body], memory: Memory) -> Body:
    """Replaces each sort and selection by its `code`, which finds a positive count, and any rank, in variables.

    The test of that count also keeps the code in one piece where several rows go through each loop at once.
    """

    def expanded(statement: Stmt) -> Body:
        if not isinstance(statement, Ordering):
            return (statement,)
        pins: list[Stmt] = []

        def pinned(value: Expr) -> Expr:
            pins.append(Assign(var := memory.fresh("given"), value))
            return var

        ordering = walk.with_operands(statement, pinned)
        assert isinstance(ordering, Ordering)
        guarded = *pins, If(op("gt", ordering.count, 0), code(ordering, memory))
        return walk.rewrite_statements(guarded, lambda new: (replace(new, line=statement.line),))

    return walk.rewrite_statements(body, expanded)


def serial_code(ordering: Ordering, memory: Memory) -> Body:
    if isinstance(ordering, Select):
        return _quickselect(ordering, memory)
    return _sort(ordering, memory)


def _sort(sort: Sort, memory: Memory) -> Body:
    def key(i: Expr) -> Load:
        return memory.element(sort.keys, i)

    if (order := sort.order) is None:
        return _heapsort(key, sort.count, _less, memory)

    def before(p: Expr, q: Expr) -> Expr:
        return op("select", op("lt", p, q), op("le", key(p), key(q)), op("lt", key(p), key(q)))

    i = memory.fresh("i")
    positions = For(i, const(0), sort.count, (put(memory.element(order, i), i),))
    return positions, *_heapsort(lambda i: memory.element(order, i), sort.count, before, memory)


def _less(p: Expr, q: Expr) -> Expr:
    return op("lt", p, q)


def _loop_while(test: Expr, *body: Stmt) -> While:
    return While((If(op("not", test), (Break(),)), *body))


def _heapsort(heap: Vector, count: Expr, before: Before, memory: Memory) -> Body:
    """One loop both builds the heap and empties it."""
    start, end, root, child = map(memory.fresh, ("start", "end", "root", "child"))
    item, larger, right = (memory.fresh(name, heap(root).dtype) for name in ("item", "larger", "right"))
    build = Assign(start, minus(start, 1)), Assign(item, heap(start))
    empty = Assign(end, minus(end, 1)), Assign(item, heap(end)), put(heap(end), heap(const(0)))
    take_right = Assign(child, plus(child, 1)), Assign(larger, right)
    sift = _loop_while(
        op("lt", plus(times(root, 2), 1), end),
        Assign(child, plus(times(root, 2), 1)),
        Assign(larger, heap(child)),
        If(op("lt", plus(child, 1), end), (Assign(right, heap(plus(child, 1))), If(before(larger, right), take_right))),
        If(op("not", before(item, larger)), (Break(),)),
        put(heap(root), larger),
        Assign(root, child),
    )
    step = If(op("gt", start, 0), build, empty), Assign(root, start), sift, put(heap(root), item)
    return Assign(start, op("idiv", count, 2)), Assign(end, count), _loop_while(op("gt", end, 1), *step)


def _quickselect(select: Select, memory: Memory) -> Body:
    """Hoare's partitions, around a median of three. If bad pivots use up the budget, what is left is sorted."""

    def key(i: Expr) -> Load:
        return memory.element(select.keys, i)

    low, high, budget, i, j, k = map(memory.fresh, ("low", "high", "budget", "i", "j", "k"))
    pivot, p, q = (memory.fresh(name, key(i).dtype) for name in ("pivot", "p", "q"))
    rank, last = select.rank, minus(select.count, 1)
    swap = put(key(i), q), put(key(j), p), Assign(i, plus(i, 1)), Assign(j, minus(j, 1))
    partition = _loop_while(
        op("le", i, j),
        While((Assign(p, key(i)), If(op("ge", p, pivot), (Break(),)), Assign(i, plus(i, 1)))),
        While((Assign(q, key(j)), If(op("le", q, pivot), (Break(),)), Assign(j, minus(j, 1)))),
        If(op("le", i, j), swap),
    )
    narrow = _loop_while(
        op("and", op("lt", low, high), op("gt", budget, 0)),
        Assign(budget, minus(budget, minus(high, low))),
        Assign(p, key(low)),
        Assign(q, key(high)),
        Assign(pivot, op("max", op("min", p, q), op("min", op("max", p, q), key(op("idiv", plus(low, high), 2))))),
        Assign(i, low),
        Assign(j, high),
        partition,
        If(op("lt", j, rank), (Assign(low, op("min", i, rank)),)),
        If(op("gt", i, rank), (Assign(high, op("max", j, rank)),)),
    )
    return (
        Assign(low, const(0)),
        Assign(high, last),
        Assign(budget, times(select.count, _BUDGET)),
        narrow,
        *_heapsort(lambda i: key(plus(low, i)), plus(minus(high, low), 1), _less, memory),
        put(memory.element(select.picked, 0), key(rank)),
        Assign(p, key(last)),
        For(k, plus(rank, 1), last, (Assign(p, op("min", p, key(k))),)),
        put(memory.element(select.picked, 1), p),
    )
