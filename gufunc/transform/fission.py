"""Splits costly arithmetic from the serial core of a loop, so that a CPU's vectors compute it.

A block of iterations first computes what does not depend on the loop's state, then runs the core, and then computes
what only leads to stores or to totals. Each operation keeps its arguments, so every bit stays.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from gufunc.analysis.liveness import exposed
from gufunc.ir import walk
from gufunc.ir.affine import plus
from gufunc.ir.nodes import Assign, Body, Expr, For, Load, Op, Space, Stmt, Var
from gufunc.ir.ops import const
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.lockstep import is_straight
from gufunc.transform.memory import Memory, assign, put
from gufunc.transform.steady import Steady, is_short, steady_range
from gufunc.transform.vectors import cycles, has_vector_form

_BLOCK = 32  # iterations: few enough that the CPU overlaps one block's vectors with the next one's core
_FEWEST_CYCLES = 8  # less than this hides behind the latency of the core
_MOST_PASSED = 8  # variables from the core to what follows it
_MOST_STATEMENTS = 24  # among which every run is tried


@compiler_pass(Dialect.SCHEDULED)
def fission(loop: For, live: Collection[Var], memory: Memory) -> Body | None:
    """`live` holds the variables that matter after the loop."""
    if is_short(loop, memory, _BLOCK) or not is_straight(loop.body) or _cycles(loop.body) < _FEWEST_CYCLES:
        return None
    steady = steady_range(loop, memory, ahead=True)
    block = _Block(steady, memory)
    core, after = block.without_results(steady.body, live)
    parts = [*block.without_inputs(core), *after]
    if len(parts) == 1:
        return None
    count, end = Assign(loop.counter, plus(block.first, block.step)), steady.whole(_BLOCK)
    loops = (For(block.step, const(0), const(_BLOCK), (count, *part.body), vector=part.vector) for part in parts)
    return steady.around((For(block.first, steady.start, end, tuple(loops), const(_BLOCK)),), end, memory)


class _Part(NamedTuple):
    """A loop over the block."""

    body: Body
    vector: bool


def _values(body: Body) -> list[Expr]:
    return [value for statement in walk.statements(body) for value in walk.operands(statement)]


def _cycles(body: Body) -> int:
    return sum(map(cycles, _values(body)))


def _can_wait(body: Body, start: int, stop: int, state: set[Var]) -> bool:
    """Whether the run of statements has results, and may follow all the rest of a block's iterations."""
    run, rest = body[start:stop], body[:start] + body[stop:]
    totals, stored = walk.assigned(run) & state, walk.written(run)
    if not rest or not (totals or stored) or not all(map(has_vector_form, _values(run))):
        return False
    if totals & (walk.variables(*_values(rest)) | walk.assigned(rest)) or walk.assigned(run) & exposed(body[stop:]):
        return False
    return not (stored & (walk.read(rest) | walk.written(rest)) or walk.read(run) & walk.written(rest))


class _Block:
    def __init__(self, steady: Steady, memory: Memory) -> None:
        self.steady, self.memory = steady, memory
        self.first, self.step = memory.fresh("block"), memory.fresh("step")
        self.loadable = {element for element in steady.inside if element.buffer not in walk.written(steady.body)}

    def _cell(self, stem: str, value: Expr) -> Load:
        cell = self.memory.element(self.memory.allocate(stem, value.dtype, Space.PRIVATE, _BLOCK), self.step)
        self.loadable.add(cell)
        return cell

    def without_results(self, body: Body, live: Collection[Var]) -> tuple[Body, list[_Part]]:
        """Takes out the costliest run of statements that nothing else in the loop depends on."""
        state = {*exposed(self.steady.loop.body), *live} & walk.assigned(body)
        places = range(min(len(body), _MOST_STATEMENTS) + 1)
        runs = [(start, stop) for stop in places for start in range(stop) if _can_wait(body, start, stop, state)]
        start, stop = max(runs, key=lambda run: (_cycles(body[run[0] : run[1]]), run[0] - run[1]), default=(0, 0))
        run, rest = body[start:stop], body[:start] + body[stop:]
        totals = walk.assigned(run) & state
        passed = walk.in_order(exposed(run) & walk.assigned(rest))
        if _cycles(run) < _FEWEST_CYCLES or len(passed) > _MOST_PASSED:
            return body, []
        cells = [self._cell(var.name, var) for var in passed]
        own = walk.in_order({*passed, *walk.assigned(run)} - totals)
        run = walk.rename((*assign(passed, cells), *run), {var: self.memory.fresh(var.name, var.dtype) for var in own})
        parts = self.without_inputs(run) if totals else [_Part(run, vector=True)]
        if not parts[0].vector:
            return body, []
        return (*body[:start], *map(put, cells, passed), *body[stop:]), parts

    def without_inputs(self, body: Body) -> list[_Part]:
        """Takes out, to go first, the costly expressions of the counter and of arrays that `body` only reads."""
        changing = walk.assigned(body)
        assignments = Counter(s.var for s in walk.statements(body) if isinstance(s, Assign))
        temporaries: dict[Var, Var] = {}  # those that are free too, each with its copy ahead of the core
        before: list[Stmt] = []
        cells: dict[Expr, Load] = {}

        def is_free(value: Expr) -> bool:
            loadable = self.loadable.issuperset(walk.loads(value))
            return loadable and has_vector_form(value) and walk.variables(value) & changing <= temporaries.keys()

        def fetched(value: Expr) -> Expr:
            if not isinstance(value, Op) or not cycles(value):
                return value
            if not is_free(value):
                return replace(value, args=tuple(map(fetched, value.args)))
            if value not in cells:
                cells[value] = self._cell("ahead", value)
                before.append(put(cells[value], walk.substitute(value, temporaries)))
            return cells[value]

        core: list[Stmt] = []
        for statement in body:
            core += walk.rewrite_statements((statement,), lambda each: (walk.with_operands(each, fetched),))
            if isinstance(statement, Assign) and assignments[statement.var] == 1 and is_free(statement.value):
                copy = self.memory.fresh(statement.var.name, statement.var.dtype)
                before.append(Assign(copy, cells.get(statement.value) or walk.substitute(statement.value, temporaries)))
                temporaries[statement.var] = copy
        if sum(map(cycles, cells)) < _FEWEST_CYCLES:
            return [_Part(body, vector=False)]
        return [_Part(tuple(before), vector=True), _Part(tuple(core), vector=False)]
