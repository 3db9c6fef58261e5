"""Replaces values that a loop carries by functions of its counter, and gathered values by carried ones."""

from __future__ import annotations

from dataclasses import replace

from gufunc.analysis.evolution import strides, values_after
from gufunc.ir import walk
from gufunc.ir.affine import minus, polynomial
from gufunc.ir.nodes import Assign, Body, Expr, For, Load, Op, Stmt, Var
from gufunc.ir.ops import op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.context import Context, carried, copied, named_for, wrapping

_LONGEST_DELAY = 4  # iterations through which a value is handed on


@compiler_pass(Dialect.PREPARED)
def close_inductions(loop: For, context: Context) -> Body | None:
    """`j += c` in every iteration makes `j` a function of the counter."""
    steps = strides(loop.body, walk.assigned((loop,)))
    first = named_for(loop, "first", steps.keys() & carried(loop))
    done = polynomial(loop.counter) - loop.start
    values = (Assign(var, wrapping(steps[var] * done + start), line=loop.line) for var, start in first.items())
    return (*copied(first), replace(loop, body=(*values, *loop.body))) if first else None


@compiler_pass(Dialect.PREPARED)
def recompute_previous(loop: For, context: Context) -> Body | None:
    """After `previous = x[i]`, the next iteration can load `x[i - 1]` for itself."""
    before: Body = ()
    later = op("gt", loop.counter, loop.start)
    for _ in range(_LONGEST_DELAY):
        values = _self_contained(loop, minus(loop.counter, 1))
        first = named_for(loop, "incoming", values.keys() & carried(loop))
        fresh = (Assign(var, op("select", later, values[var], start), line=loop.line) for var, start in first.items())
        before, loop = (*before, *copied(first)), replace(loop, body=(*fresh, *loop.body))
    return (*before, loop) if before else None


@compiler_pass(Dialect.PREPARED)
def sink_last_values(loop: For, context: Context) -> Body | None:
    """What every iteration leaves in a variable, whatever came before, is computed once after the loop."""
    if walk.breaks(loop.body):
        return None
    values, ran = _self_contained(loop, minus(loop.stop, 1)), op("lt", loop.start, loop.stop)
    skipped = named_for(loop, "skipped", values.keys() & context.live)
    last = (Assign(var, op("select", ran, values[var], old), line=loop.line) for var, old in skipped.items())
    return (*copied(skipped), loop, *last) if skipped else None


def _self_contained(loop: For, iteration: Expr) -> dict[Var, Expr]:
    """What that iteration leaves in the variables for which it needs nothing from an earlier one."""
    changing = walk.assigned(loop.body)
    return {
        var: walk.substitute(value, {loop.counter: iteration})
        for var, value in values_after(loop.body, walk.written(loop.body)).items()
        if value is not None and not walk.variables(value) & changing
    }


@compiler_pass(Dialect.PREPARED)
def carry_gathered(loop: For, context: Context) -> Body | None:
    """For `if a[i] > a[k]: k = i`, keeps `a[k]` in a variable that is assigned along with `k`."""
    before: Body = ()
    for index in walk.in_order(carried(loop)):
        assignments = [s for s in walk.statements(loop.body) if isinstance(s, Assign) and s.var == index]
        if any(index in walk.variables(assignment.value) for assignment in assignments):
            continue
        values = _gathered_at(index, loop)
        kept = {value: Var(f"{index.name}.{loop.counter.name}.at.{k}", value.dtype) for k, value in enumerate(values)}
        loads = tuple(Assign(var, walk.rewrite(value, context.guarded), line=loop.line) for value, var in kept.items())

        def reload(statement: Stmt) -> Body:
            return (statement, *loads) if isinstance(statement, Assign) and statement.var == index else (statement,)

        body = walk.rewrite_expressions(loop.body, lambda value: kept.get(value, value))
        before, loop = (*before, *loads), replace(loop, body=walk.rewrite_statements(body, reload))
    return (*before, loop) if before else None


def _gathered_at(index: Var, loop: For) -> list[Expr]:
    """What the loop computes from elements that change only with `index`: one whole expression, or else each load."""
    others, stored = walk.assigned((loop,)) - {index}, walk.written(loop.body)

    def largest(value: Expr) -> list[Expr]:
        loads = walk.loads(value)
        if index not in walk.variables(*loads):
            return []
        if not walk.variables(value) & others and not any(load.buffer in stored for load in loads):
            return [value]
        parts = value.args if isinstance(value, Op) else value.index if isinstance(value, Load) else ()
        return [found for part in parts for found in largest(part)]

    operands = (value for statement in walk.statements(loop.body) for value in walk.operands(statement))
    found = list(dict.fromkeys(part for value in operands for part in largest(value)))
    if len(found) < 2:
        return found
    loads = [load for load in dict.fromkeys(walk.loads(*found)) if index in walk.variables(load)]
    return [] if any(walk.loads(*load.index) for load in loads) else list(loads)
