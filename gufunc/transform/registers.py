"""Keeps a thread's small scratch in registers, by making every index of it a constant.

The loops whose counters index it are unrolled, with a guard if their bounds vary. An index that comes from the data
chooses among a few registers by selects.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

from gufunc.analysis.accesses import Access, by_buffer
from gufunc.ir import walk
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Assign, Body, Buffer, Copy, Expr, For, Load, Space, Stmt, Store, Var
from gufunc.ir.ops import all_of, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import Memory, put
from gufunc.transform.place import box, by_use
from gufunc.transform.short_loops import Ranges, counter_range, nodes, within, written_out

_MOST_BYTES = 320  # 80 of a thread's 128 registers
_MOST_CHOICES = 4  # past this, shared memory takes fewer instructions than selects do
_MOST_GROWTH = 12_000  # expression nodes that unrolling may add: about what a 4 by 4 inverse needs


@compiler_pass(Dialect.SCHEDULED)
def keep_in_registers(body: Body, memory: Memory) -> Body:
    uses, room, most_nodes = by_buffer(body), _MOST_BYTES, nodes(body, {}) + _MOST_GROWTH
    copied = {name for s in walk.statements(body) if isinstance(s, Copy) for name in (s.source, s.target)}
    ranges: dict[int, range] = {}
    shapes: dict[str, tuple[int, ...]] = {}
    for buffer in by_use(body, memory):
        shape = box(buffer, memory)
        if (size := math.prod(shape) * buffer.dtype.itemsize) > room or buffer.name in copied:
            continue
        needed = _loops_to_unroll(uses[buffer.name], shape, memory.facts)
        if needed is not None and nodes(body, ranges | needed) <= most_nodes:
            ranges, shapes[buffer.name], room = ranges | needed, shape, room - size
            memory.declare(Buffer(buffer.name, buffer.dtype, tuple(map(const, shape)), Space.PRIVATE))
    return _Unrolling(ranges, shapes, memory).run(body, frozenset()) if shapes else body


def _loops_to_unroll(uses: list[Access], shape: tuple[int, ...], facts: Facts) -> dict[int, range] | None:
    """None if some access would still choose among too many elements."""
    needed: dict[int, range] = {}
    for use in uses:
        short = _short_loops(use.loops, facts)
        counters = frozenset(loop.counter for loop in use.loops if id(loop) in short)
        varying = _varying(use.element, counters)
        if math.prod(shape[axis] for axis in varying) > _MOST_CHOICES:
            return None
        fixed = walk.variables(*(index for axis, index in enumerate(use.element.index) if axis not in varying))
        needed |= {id(loop): short[id(loop)] for loop in use.loops if loop.counter in fixed}
    return needed


def _short_loops(nest: tuple[For, ...], facts: Facts) -> Ranges:
    found = {}
    for loop in nest:
        if (values := counter_range(loop, facts)) is not None and (loop.unroll or values.step == 1):
            found[id(loop)], facts = values, within(loop, values, facts)
    return found


def _varying(element: Load, unrolled: frozenset[Var]) -> list[int]:
    """The axes whose index is still no constant when the loops of these counters are written out."""
    return [axis for axis, index in enumerate(element.index) if walk.loads(index) or walk.variables(index) - unrolled]


class _Unrolling:
    def __init__(self, ranges: Ranges, shapes: dict[str, tuple[int, ...]], memory: Memory) -> None:
        self.ranges, self.shapes, self.memory = ranges, shapes, memory

    def run(self, body: Body, unrolled: frozenset[Var]) -> Body:
        return tuple(new for statement in body for new in self._statement(statement, unrolled))

    def _statement(self, statement: Stmt, unrolled: frozenset[Var]) -> Body:
        values = self.ranges.get(id(statement))
        statement = walk.with_operands(statement, lambda value: walk.rewrite(value, lambda e: self._load(e, unrolled)))
        if isinstance(statement, Store) and statement.buffer in self.shapes:
            return self._store(statement, unrolled)
        if not isinstance(statement, For) or values is None:
            return (walk.with_bodies(statement, lambda inner: self.run(inner, unrolled)),)
        body = self.run(statement.body, unrolled | {statement.counter})
        return written_out(replace(statement, body=body), values, self.memory)

    def _load(self, value: Expr, unrolled: frozenset[Var]) -> Expr:
        if not isinstance(value, Load) or value.buffer not in self.shapes:
            return value
        (_, first), *others = self._choices(value, unrolled)
        chosen: Expr = first
        for test, element in others:
            chosen = op("blend", test, element, chosen)
        return chosen

    def _store(self, store: Store, unrolled: frozenset[Var]) -> Body:
        varying = _varying(walk.target(store), unrolled)
        if not varying:
            return (store,)
        value, places = self.memory.fresh("stored", store.value.dtype), {k: self.memory.fresh("place") for k in varying}
        target = replace(walk.target(store), index=tuple(places.get(k, index) for k, index in enumerate(store.index)))
        return (
            Assign(value, store.value, line=store.line),
            *(Assign(place, store.index[axis]) for axis, place in places.items()),
            *(put(element, op("blend", test, value, element)) for test, element in self._choices(target, unrolled)),
        )

    def _choices(self, element: Load, unrolled: frozenset[Var]) -> list[tuple[Expr, Load]]:
        """Each register that `element` may be, with the test that says that it is."""
        varying, found = _varying(element, unrolled), []
        for numbers in itertools.product(*(range(self.shapes[element.buffer][axis]) for axis in varying)):
            picked = dict(zip(varying, map(const, numbers)))
            test = all_of(*(op("eq", element.index[axis], number) for axis, number in picked.items()))
            found.append((test, replace(element, index=tuple(picked.get(k, i) for k, i in enumerate(element.index)))))
        return found
