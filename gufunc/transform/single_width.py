"""Gives the float32 functions of a short loop that also moves 64-bit data a loop of their own.

LLVM sizes a loop's vectors by its widest element. Beside a float64 sum, `exp` of a float32 would run at half its width.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gufunc.analysis.liveness import computing, exposed
from gufunc.ir import ops, walk
from gufunc.ir.affine import minus
from gufunc.ir.nodes import Assign, Body, Buffer, Const, Expr, For, If, Load, Op, Program, Space, Stmt, Store, Var
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.memory import put

SINGLE = np.dtype(np.float32)
_FEWEST_TRIPS, _MOST_TRIPS = 8, 256  # one whole vector, and a kilobyte of the stack


@compiler_pass(Dialect.CPU)
def split_single_width(program: Program) -> Program:
    buffers, numbers = list(program.buffers), itertools.count()

    def split(statement: Stmt) -> Body:
        if not isinstance(statement, For) or not (trips := _trips(statement)) or not _is_plain(statement.body):
            return (statement,)
        named, values = _with_named_functions(statement.body, numbers)
        if not values or not _can_run_ahead(early := computing(named, values), statement.body):
            return (statement,)
        cells = {var: Load(f"{var.name}.lanes", (minus(statement.counter, statement.start),), SINGLE) for var in values}
        buffers.extend(Buffer(cell.buffer, SINGLE, (ops.const(trips),), Space.PRIVATE) for cell in cells.values())
        unset = (Assign(var, ops.const(1, SINGLE)) for var in values)  # for a lane whose branch is not taken
        first = *unset, *early, *(put(cell, var) for var, cell in cells.items())
        rest = walk.rewrite_statements(named, lambda s: () if isinstance(s, Assign) and s.var in cells else (s,))
        return replace(statement, body=first), replace(statement, body=walk.substitute_all(rest, cells))

    launches = tuple(replace(each, body=walk.rewrite_statements(each.body, split)) for each in program.launches)
    return replace(program, buffers=tuple(buffers), launches=launches)


def _trips(loop: For) -> int:
    """Zero unless they are constant, and suit the pass."""
    match loop:
        case For(start=Const(start), stop=Const(stop), step=Const(1), unroll=False):
            return stop - start if _FEWEST_TRIPS <= stop - start <= _MOST_TRIPS else 0
    return 0


def _is_plain(body: Body) -> bool:
    return all(type(statement) in (Assign, Store, If) for statement in walk.statements(body))


def _with_named_functions(body: Body, numbers: Iterator[int]) -> tuple[Body, list[Var]]:
    """`body`, in which each outermost float32 function that its statement always computes is assigned beforehand."""
    values: list[Var] = []

    def named(statement: Stmt) -> Body:
        before: list[Stmt] = []

        def visit(value: Expr) -> Expr:
            if not isinstance(value, Op) or value.name in ops.LAZY:
                return value
            if value.name not in ops.VECTOR_MATH or value.dtype != SINGLE:
                return Op(value.name, tuple(map(visit, value.args)), value.dtype)
            values.append(Var(f"{value.name}.single.{next(numbers)}", SINGLE))
            before.append(Assign(values[-1], value))
            return values[-1]

        changed = walk.with_operands(statement, visit)
        return *before, changed

    return walk.rewrite_statements(body, named), values


def _can_run_ahead(early: Body, body: Body) -> bool:
    """Whether `early` needs nothing that the loop changes, and leaves all its wide data behind.

    The loop must also assign afresh each variable that `early` leaves changed.
    """
    independent = not walk.read(early) & walk.written(body) and not exposed(early) & walk.assigned(body)
    return independent and not exposed(body) & walk.assigned(early) and _moves_wide(body) and not _moves_wide(early)


def _moves_wide(body: Body) -> bool:
    stored = (statement.value for statement in walk.statements(body) if isinstance(statement, Store))
    loaded = (value for value in walk.expressions(body) if isinstance(value, Load))
    return any(value.dtype.itemsize > SINGLE.itemsize for value in itertools.chain(stored, loaded))
