"""Loads before a loop what all of its iterations share, such as the coefficients of a filter."""

from __future__ import annotations

from dataclasses import replace

from gufunc.analysis.accesses import accesses
from gufunc.ir import walk
from gufunc.ir.nodes import Assign, Body, Expr, For, Var
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.context import Context

_MOST_HOISTED = 16  # each takes registers for the whole loop


@compiler_pass(Dialect.PREPARED)
def hoist_loads(loop: For, context: Context) -> Body | None:
    changing, stored = walk.assigned((loop,)), walk.written(loop.body)
    elements = dict.fromkeys(access.element for access in accesses(loop.body) if access.buffer not in stored)
    shared = [e for e in elements if not walk.variables(e) & changing and not walk.loads(*e.index)]
    if not 0 < len(shared) <= _MOST_HOISTED:
        return None
    values: dict[Expr, Var] = {
        e: Var(f"{e.buffer}.{loop.counter.name}.shared.{k}", e.dtype) for k, e in enumerate(shared)
    }
    loads = (Assign(var, context.guarded(element), line=loop.line) for element, var in values.items())
    return *loads, replace(loop, body=walk.rewrite_expressions(loop.body, lambda value: values.get(value, value)))
