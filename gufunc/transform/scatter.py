"""Turns a scatter, as in `out[order[i]] = i`, into a gather, whose stores are independent and in order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gufunc.analysis.accesses import by_buffer
from gufunc.analysis.bounds import MODEST
from gufunc.analysis.dependence import conflicts
from gufunc.analysis.intervals import largest
from gufunc.analysis.match import derived
from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, polynomial
from gufunc.ir.nodes import INDEX, Assign, Body, Buffer, Expr, For, If, Load, Op, Space, Stmt, Store
from gufunc.ir.ops import cast, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.context import Context, carried
from gufunc.transform.memory import put

_SPARSEST = 4  # the gather visits every element, so the loop must have an iteration for one in so many
_INT32 = np.dtype(np.int32)


@compiler_pass(Dialect.PREPARED)
def invert_scatter(loop: For, context: Context) -> Body | None:
    """A group-by finds the last iteration that stores to each element, and a map then runs just that one."""
    stored = walk.written(loop.body)
    is_plain = all(isinstance(statement, Assign | Store | If) for statement in walk.statements(loop.body))
    keeps_values = carried(loop) or context.live & walk.assigned(loop.body)
    if not is_plain or keeps_values or stored & walk.read(loop.body) or not stored:
        return None
    trips = largest(minus(loop.stop, loop.start), context.facts)
    axes = {name: _scattered_axis(name, loop) for name in sorted(stored)}
    if trips > MODEST or conflicts(loop, context.facts).keys() != stored:
        return None
    code: Body = ()
    for name, axis in axes.items():
        if axis is None or largest(context.buffers[name].shape[axis], context.facts) > _SPARSEST * trips:
            return None
        code += _inverted(loop, context.buffers[name], axis, _INT32 if trips < 2**31 else INDEX, context)
    return code


def _scattered_axis(name: str, loop: For) -> int | None:
    """The only one along which the stores move, unless all of them move by even steps."""
    changing, indices = walk.assigned((loop,)), [use.element.index for use in by_buffer(loop.body)[name]]
    moving = [axis for axis, each in enumerate(zip(*indices)) if walk.variables(*each) & changing or len(set(each)) > 1]
    if len(moving) != 1 or all(_steps_evenly(index[moving[0]], loop) for index in indices):
        return None
    return moving[0]


def _steps_evenly(index: Expr, loop: For) -> bool:
    unwrapped = index.args[0] if isinstance(index, Op) and index.name == "wrap" else index
    is_computed = walk.variables(index) & walk.assigned(loop.body)
    return not is_computed and polynomial(unwrapped).slope(loop.counter) is not None


def _inverted(loop: For, buffer: Buffer, axis: int, word: np.dtype, context: Context) -> Body:
    role, length = f"{buffer.name}.{loop.counter.name}", buffer.shape[axis]
    last = f"{role}.last"
    context.buffers[last] = Buffer(last, word, (length,), Space.SCRATCH)
    names = (derived(loop.counter, f"{role}.{ending}") for ending in ("clear", "claim", "to", "won"))
    cleared, claiming, place, winner = names
    stores = [s for s in walk.statements(loop.body) if isinstance(s, Store) and s.buffer == buffer.name]

    def with_stores(change: Callable[[Store], Stmt]) -> Body:
        """The loop's body with its stores to the buffer changed, and no others."""
        own = walk.rewrite_statements(loop.body, lambda s: () if isinstance(s, Store) and s not in stores else (s,))
        return walk.rewrite_statements(own, lambda s: (change(s) if isinstance(s, Store) else s,))

    def claim(store: Store) -> Stmt:
        cell = Load(last, (store.index[axis],), word)
        return replace(put(cell, op("max", cell, cast(minus(loop.counter, loop.start), word))), line=store.line)

    def gather(store: Store) -> Stmt:
        placed = replace(store, index=(*store.index[:axis], place, *store.index[axis + 1 :]))
        return placed if len(stores) == 1 else If(op("eq", store.index[axis], place), (placed,))

    clearing = For(cleared, const(0), length, (put(Load(last, (cleared,), word), const(-1, word)),), line=loop.line)
    claims = walk.rename((replace(loop, body=with_stores(claim)),), {loop.counter: claiming})
    rerun = walk.substitute_all(with_stores(gather), {loop.counter: plus(loop.start, winner)})
    each = Assign(winner, cast(Load(last, (place,), word), INDEX)), If(op("ge", winner, 0), rerun)
    return clearing, *claims, For(place, const(0), length, each, line=loop.line)
