"""Ties rows to the tasks of the CPU. A task takes some runs of rows, and a run lies along the last loop dimension."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from gufunc.ir import walk
from gufunc.ir.affine import ceil_div, minus, plus, times
from gufunc.ir.nodes import INDEX, Assign, Body, Break, Buffer, Expr, For, If, Launch, Space, Stmt, Store, Var, While
from gufunc.ir.ops import BLOCK, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.bind import ROW, ROWS, ProgramBuilder
from gufunc.transform.cut import CHUNK
from gufunc.transform.interleave import interleave
from gufunc.transform.jam import Jam
from gufunc.transform.memory import Memory

WITHIN = Var("row.within", INDEX)  # how far past ROW, the first of its run, a row is
LANE = Var("row.lane", INDEX)  # which of a few rows at once it is
RUN_ROWS, TASK_RUNS = Var("run.rows", INDEX), Var("task.runs", INDEX)
SPAN, SPANNED = Var("task.span", INDEX), Var("task.step", INDEX)  # a parameter, and the counter of the loop over it
NEXT = "task.next"  # a private buffer of one element
MOST_UNROLLED_ROWS = 8
_ITERATIONS = Var("task.iterations", INDEX)
_MOST_ITERATIONS = 2**15  # some tens of microseconds

Serial = Collection[Var] | None  # if given, rows go together through only these loops, in vectors where they can


@compiler_pass(Dialect.CPU)
def row_tasks(
    body: Body, builder: ProgramBuilder, line: Expr, together: int = 1, apart: bool = False, serial: Serial = None
) -> Launch:
    """`line` is the length of the last loop dimension, and `together` rows go through each loop at once.

    Those are neighbours, or if `apart` come from as many parts of a run. Each part is then read from end to end, which
    the hardware prefetches however short the rows are.
    """
    memory = builder.memory
    run, count, per_line = memory.fresh("run"), memory.fresh("count"), ceil_div(line, RUN_ROWS)
    runs, lines = times(op("idiv", ROWS, line), per_line), op("idiv", run, per_line)
    column = times(minus(run, times(lines, per_line)), RUN_ROWS)
    body = builder.own_code(body, plus(ROW, WITHIN))
    rows = For(WITHIN, const(0), count, body)
    code: Body = (rows,)
    if together > MOST_UNROLLED_ROWS:
        code = Jam(rows, together, (), memory).run(body)
    elif together > 1:
        step, steps = memory.fresh("step"), memory.fresh("steps")
        group, rest = _grouped(rows, step, steps, together, apart, serial, memory)
        code = Assign(steps, op("idiv", count, together)), For(step, const(0), steps, group), rest
    start = Assign(ROW, plus(times(lines, line), column)), Assign(count, op("min", RUN_ROWS, minus(line, column)))
    first = times(BLOCK, TASK_RUNS)
    loop = For(run, first, op("min", plus(first, TASK_RUNS), runs), (*start, *builder.locate, *code))
    return Launch(builder.finished((loop,)), ceil_div(runs, TASK_RUNS), 1)


@compiler_pass(Dialect.CPU)
def dynamic_tasks(
    body: Body, builder: ProgramBuilder, line: Expr, together: int = 1, apart: bool = False, serial: Serial = None
) -> Launch:
    """For rows of unknown cost: a task is one row, or one of the groups that `row_tasks` takes through the loops.

    The body runs SPAN tasks from its own on, which the launcher raises while tasks prove cheap. It stops early if they
    take many iterations after all, and leaves the number of the next task in NEXT. Each row is computed by the same
    code whatever the span.
    """
    memory = builder.memory
    task, lines, first, count, done = map(memory.fresh, ("task", "lines", "first", "count", "done"))
    memory.declare(Buffer(NEXT, INDEX, (const(1),), Space.PRIVATE))
    left, tired = minus(plus(BLOCK, SPAN), task), op("gt", _ITERATIONS, _MOST_ITERATIONS)
    pause = If(tired, (Assign(done, minus(plus(SPANNED, 1), first)), Break()))
    per_line = ceil_div(line, const(together))
    place = minus(task, times(lines, per_line))  # of the task in its line
    body = builder.own_code(body, plus(ROW, WITHIN))
    if together == 1:
        start: Body = Assign(first, const(0)), Assign(ROW, task), Assign(count, op("min", left, minus(line, place)))
        code: Body = (For(SPANNED, const(0), count, (Assign(WITHIN, SPANNED), *_metered(body), pause)),)
    else:
        length, steps, column = map(memory.fresh, ("length", "steps", "column"))
        start = (
            Assign(first, op("imod", place, op("idiv", RUN_ROWS, together))),  # the place of the task in its run
            Assign(column, times(minus(place, first), together)),
            Assign(ROW, plus(times(lines, line), column)),
            Assign(length, op("min", RUN_ROWS, minus(line, column))),
            Assign(steps, op("idiv", length, together)),
            Assign(count, op("min", left, minus(ceil_div(length, const(together)), first))),
        )
        group, rest = _grouped(For(WITHIN, const(0), length, body), SPANNED, steps, together, apart, serial, memory)
        groups = For(SPANNED, first, op("min", plus(first, count), steps), (*_metered(group), pause))
        code = groups, If(op("gt", plus(first, done), steps), _metered((rest,)))
    start = Assign(lines, op("idiv", task, per_line)), *start, *builder.locate, Assign(done, count)
    advance = Assign(task, plus(task, done)), If(op("or", op("le", left, 0), tired), (Break(),))
    loop = While((*start, *code, *advance))
    launched = builder.finished((Assign(task, BLOCK), loop, Store(NEXT, (const(0),), task)))
    return Launch(launched, times(op("idiv", ROWS, line), per_line), 1)


def _metered(body: Body) -> Body:
    """`body`, which also counts the iterations of its loops: beforehand where it can, to leave the loop as it is."""

    def add(amount: Expr | int) -> Assign:
        return Assign(_ITERATIONS, op("add", _ITERATIONS, amount))

    def meter(statement: Stmt) -> Body:
        if isinstance(statement, While) or (isinstance(statement, For) and walk.breaks(statement.body)):
            return (replace(statement, body=(*statement.body, add(1))),)
        if isinstance(statement, For) and not (statement.unroll or statement.vector):
            return add(op("sub", op("max", statement.stop, statement.start), statement.start)), statement
        return (statement,)

    return walk.rewrite_statements(body, meter)


def _grouped(
    rows: For, step: Var, steps: Var, together: int, apart: bool, serial: Serial, memory: Memory
) -> tuple[Body, For]:
    """The code of a run's group number `step`, and the loop over the rows that its `steps` groups leave."""
    within = plus(times(LANE, steps), step) if apart else plus(times(step, together), LANE)
    jam = Jam(For(LANE, const(0), const(together), ()), together, (Assign(WITHIN, within),), memory)
    rest = replace(rows, start=times(steps, together), body=(Assign(LANE, const(0)), *rows.body))
    return jam.run(rows.body) if serial is None else interleave(rows.body, jam, serial), rest


@compiler_pass(Dialect.CPU)
def piece_tasks(body: Body, builder: ProgramBuilder, pieces: Expr) -> Launch:
    """A task for each piece of each row."""
    row = op("idiv", BLOCK, pieces)
    start = Assign(ROW, row), Assign(CHUNK, minus(BLOCK, times(row, pieces))), Assign(WITHIN, const(0))
    return Launch(builder.finished((*start, *builder.locate, *builder.own_code(body, ROW))), times(ROWS, pieces), 1)
