"""Turns a group-by into a few bins into a guarded fold for each bin, which a CPU keeps in vector registers."""

from __future__ import annotations

from dataclasses import replace

from gufunc.analysis.accesses import by_buffer
from gufunc.analysis.dependence import conflicts
from gufunc.ir import walk
from gufunc.ir.nodes import Assign, Body, Const, For, If, Load, Stmt, Store, Var
from gufunc.ir.ops import const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.context import Context
from gufunc.transform.vectors import has_vector_form

_MOST_BINS = 8  # each costs every iteration a comparison and a blend
_MOST_UPDATES = 32  # bins times the statements that update one


@compiler_pass(Dialect.PREPARED)
def spell_out_bins(loop: For, context: Context) -> Body | None:
    """`out[k] += x` becomes `if k == 0: out[0] += x`, and so on for each bin."""
    bins: dict[str, int] = {}
    for name in conflicts(loop, context.facts):
        match context.buffers[name].shape:
            case (Const(count),) if count <= _MOST_BINS:
                bins[name] = count
            case _:
                return None
    uses = [use for name, found in by_buffer(loop.body).items() if name in bins for use in found]
    updates = sum(bins[use.buffer] for use in uses if use.writes)
    values = (value for statement in walk.statements(loop.body) for value in walk.operands(statement))
    if not 0 < updates <= _MOST_UPDATES or any(use.loops for use in uses) or not all(map(has_vector_form, values)):
        return None
    picked = Var(f"{loop.counter.name}.bin", loop.counter.dtype)

    def for_each_bin(statement: Stmt) -> Body:
        if not isinstance(statement, Store) or statement.buffer not in bins or isinstance(statement.index[0], Const):
            return (statement,)
        element = walk.target(statement)

        def update(cell: Load) -> If:
            code = walk.redirect((statement,), lambda other: cell if other == element else other)
            return If(op("eq", picked, cell.index[0]), code, line=statement.line)

        cells = (replace(element, index=(const(k),)) for k in range(bins[statement.buffer]))
        return Assign(picked, statement.index[0], line=statement.line), *map(update, cells)

    return (replace(loop, body=walk.rewrite_statements(loop.body, for_each_bin)),)
