"""Computes the elements of a temporary again where they are read, if that moves fewer bytes than storing them.

The same operations run on the same values, so no bit changes.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from gufunc.analysis.accesses import Access, by_buffer
from gufunc.analysis.coverage import overwritten
from gufunc.analysis.liveness import Liveness, exposed
from gufunc.ir import walk
from gufunc.ir.nodes import Assign, Body, Expr, For, If, Load, Op, Space, Stmt, Store, Var, While
from gufunc.ir.ops import MATH
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import Memory

_SECTOR = 32  # bytes that a scattered load moves
_INSTRUCTIONS_PER_BYTE = 10  # that an H100 issues while it moves one
_COSTLY = MATH | {"div", "floordiv", "mod", "pow"}
_COSTLY_PER_BYTE = 5  # instructions in such an operation, for each byte of its result
_LARGEST = 200  # nodes of a formula


@dataclass(frozen=True)
class Formula:
    """What a nest of loops stores in each element of a temporary."""

    buffer: str
    counters: tuple[Var, ...]  # its indices
    value: Expr

    def at(self, *index: Expr) -> Expr:
        return walk.substitute(self.value, dict(zip(self.counters, index)))

    def lasts(self, lifetime: Body) -> bool:
        """Whether what it reads stays the same."""
        changed = (walk.variables(self.value) - set(self.counters)) & walk.assigned(lifetime)
        return not changed and not {load.buffer for load in walk.loads(self.value)} & walk.written(lifetime)

    def substituted(self, body: Body) -> Body:
        """`body` with the formula in place of each load, and with no stores to the temporary."""

        def load(value: Expr) -> Expr:
            return self.at(*value.index) if isinstance(value, Load) and value.buffer == self.buffer else value

        def store(statement: Stmt) -> Body:
            return () if isinstance(statement, Store) and statement.buffer == self.buffer else (statement,)

        return Liveness(walk.rewrite_expressions(walk.rewrite_statements(body, store), load)).body


@compiler_pass(Dialect.MARKED)
def recompute(body: Body, serial: Body, spread: Collection[Var], memory: Memory) -> Body:
    """`body` is `serial` with the loops of the counters `spread` marked. The proofs are made on `serial`."""
    while formula := next(_replaceable(serial, serial, spread, memory), None):
        body, serial = formula.substituted(body), formula.substituted(serial)
    return body


def _replaceable(block: Body, whole: Body, spread: Collection[Var], memory: Memory) -> Iterator[Formula]:
    for place, statement in enumerate(block):
        if isinstance(statement, If):
            for arm in walk.bodies(statement):
                yield from _replaceable(arm, whole, spread, memory)
        elif isinstance(statement, For):
            later = block[place + 1 :]
            for formula in formulas(statement, memory):
                if _holds(formula, statement, later, whole, memory) and _pays(
                    formula, statement, later, spread, memory
                ):
                    yield formula


def formulas(loop: For, memory: Memory) -> Iterator[Formula]:
    """Of the temporaries in which each iteration of a perfect nest stores its own element."""
    counters = [loop.counter]
    while len(loop.body) == 1 and isinstance(inner := loop.body[0], For):
        loop, counters = inner, [*counters, inner.counter]
    known: dict[Var, Expr] = {}
    for statement in loop.body:
        if isinstance(statement, Store) and memory.buffers[statement.buffer].space == Space.SCRATCH:
            if statement.index == tuple(counters):
                yield Formula(statement.buffer, tuple(counters), walk.substitute(statement.value, known))
        value = walk.substitute(statement.value, known) if isinstance(statement, Assign) else None
        for var in walk.assigned((statement,)):
            known.pop(var, None)
        if isinstance(statement, Assign) and value and sum(1 for _ in walk.subexpressions(value)) <= _LARGEST:
            known[statement.var] = value


def _holds(formula: Formula, loop: For, later: Body, whole: Body, memory: Memory) -> bool:
    """Whether every load of the temporary finds the formula's value, and what the formula reads is still the same."""
    name = formula.buffer
    last = max((place for place, statement in enumerate(later) if name in walk.read((statement,))), default=-1)
    lifetime = loop, *later[: last + 1]
    uses = by_buffer(whole)[name]
    if len(uses) != len(by_buffer(lifetime)[name]) or sum(use.writes for use in uses) != 1:
        return False
    return formula.lasts(lifetime) and name in overwritten((loop,), [memory.buffers[name]], memory.facts)


def _pays(formula: Formula, loop: For, later: Body, spread: Collection[Var], memory: Memory) -> bool:
    """Whether it saves traffic, and more time in that than its arithmetic takes."""
    name = formula.buffer
    if any(isinstance(s, While) and name in walk.read((s,)) for s in walk.statements(later)):
        return False
    reads = {(use.loops[-1].counter, use.element): use for use in by_buffer(later).get(name, ()) if use.loops}
    if not all(_is_sweep(use, spread) for use in reads.values()):
        return False
    has_other_work = walk.written(loop.body) != {name} or exposed(loop.body) & walk.assigned(loop.body)
    return saves_time(formula, len(reads), len(reads) - (not has_other_work), memory)


def saves_time(formula: Formula, reads: int, more_runs: int, memory: Memory) -> bool:
    """Whether `more_runs` of the formula cost less than storing an element and loading it `reads` times."""
    inputs = sum(_bytes(load, formula.counters[-1], memory) for load in set(walk.loads(formula.value)))
    saved = formula.value.dtype.itemsize * (1 + reads) - more_runs * inputs
    return saved > 0 and more_runs * _instructions(formula.value) <= _INSTRUCTIONS_PER_BYTE * saved


def _is_sweep(use: Access, spread: Collection[Var]) -> bool:
    """Whether lanes share the loads, and they reach each element about once."""
    counters, index = {loop.counter for loop in use.loops}, use.element.index
    once = len(counters) <= len(index) and counters <= walk.variables(*index) and not walk.loads(*index)
    return once and not counters.isdisjoint(spread)


def _bytes(load: Load, counter: Var, memory: Memory) -> int:
    if counter not in walk.variables(load):
        return 0
    slope = memory.address(load).slope(counter)
    return load.dtype.itemsize if slope is not None and slope.constant in (-1, 1) else _SECTOR


def _instructions(value: Expr) -> int:
    operations = {part for part in walk.subexpressions(value) if isinstance(part, Op)}
    return sum(_COSTLY_PER_BYTE * part.dtype.itemsize if part.name in _COSTLY else 1 for part in operations)
