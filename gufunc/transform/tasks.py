"""Ties rows to the tasks of the CPU. A task takes some runs of rows, and a run lies along the last loop dimension."""

from __future__ import annotations

from dataclasses import replace

from gufunc.ir.affine import ceil_div, minus, plus, times
from gufunc.ir.nodes import INDEX, Assign, Body, Expr, For, Launch, Var
from gufunc.ir.ops import BLOCK, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.bind import ROW, ROWS, ProgramBuilder
from gufunc.transform.cut import CHUNK
from gufunc.transform.jam import Jam

WITHIN = Var("row.within", INDEX)  # how far past ROW, the first of its run, a row is
LANE = Var("row.lane", INDEX)  # which of a few rows at once it is
RUN_ROWS, TASK_RUNS = Var("run.rows", INDEX), Var("task.runs", INDEX)
MOST_UNROLLED_ROWS = 8


@compiler_pass(Dialect.CPU)
def row_tasks(body: Body, builder: ProgramBuilder, line: Expr, together: int = 1, apart: bool = False) -> Launch:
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
        within = plus(times(LANE, steps), step) if apart else plus(times(step, together), LANE)
        jam = Jam(For(LANE, const(0), const(together), ()), together, (Assign(WITHIN, within),), memory)
        rest = replace(rows, start=times(steps, together), body=(Assign(LANE, const(0)), *body))
        code = Assign(steps, op("idiv", count, together)), For(step, const(0), steps, jam.run(body)), rest
    start = Assign(ROW, plus(times(lines, line), column)), Assign(count, op("min", RUN_ROWS, minus(line, column)))
    first = times(BLOCK, TASK_RUNS)
    loop = For(run, first, op("min", plus(first, TASK_RUNS), runs), (*start, *builder.locate, *code))
    return Launch(builder.finished((loop,)), ceil_div(runs, TASK_RUNS), 1)


@compiler_pass(Dialect.CPU)
def piece_tasks(body: Body, builder: ProgramBuilder, pieces: Expr) -> Launch:
    """A task for each piece of each row."""
    row = op("idiv", BLOCK, pieces)
    start = Assign(ROW, row), Assign(CHUNK, minus(BLOCK, times(row, pieces))), Assign(WITHIN, const(0))
    return Launch(builder.finished((*start, *builder.locate, *builder.own_code(body, ROW))), times(ROWS, pieces), 1)
