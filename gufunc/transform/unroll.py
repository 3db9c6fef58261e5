"""Writes out the short loops over a small array, whose elements then have constant indices and can be variables."""

from __future__ import annotations

from dataclasses import replace

from gufunc.analysis.dependence import conflicts
from gufunc.ir import walk
from gufunc.ir.affine import polynomial
from gufunc.ir.nodes import Body, Const, For, Stmt
from gufunc.ir.ops import const
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.context import Context
from gufunc.transform.memory import volume

_MOST_ELEMENTS = 16
_MOST_TRIPS = 8


@compiler_pass(Dialect.PREPARED)
def unroll_state(loop: For, context: Context) -> Body | None:
    """Applies where iterations of `loop` meet in a small array, such as the state of a filter."""
    sizes = (volume(context.buffers[name].shape).constant for name in conflicts(loop, context.facts))
    if not any(size is not None and size <= _MOST_ELEMENTS for size in sizes):
        return None
    body = walk.rewrite_statements(loop.body, _written_out)
    return (replace(loop, body=body),) if body != loop.body else None


def _written_out(statement: Stmt) -> Body:
    if not isinstance(statement, For) or not isinstance(statement.start, Const) or walk.breaks(statement.body):
        return (statement,)
    trips = (polynomial(statement.stop) - statement.start).constant
    if trips is None or trips > _MOST_TRIPS or any(walk.loops(statement.body)):
        return (statement,)
    values = (const(statement.start.value + k) for k in range(trips))
    return tuple(new for value in values for new in walk.substitute_all(statement.body, {statement.counter: value}))
