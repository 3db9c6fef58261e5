"""Narrows the indices that a vector lane sets in a branch to one offset: where it last took that branch.

An argmax keeps an index and a position beside each best value. As int64 they take four times the vector registers of a
float32, and spill. One 32-bit offset gives both back after the loop. Counts are narrowed too.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TypeGuard

import numpy as np

from gufunc.ir import walk
from gufunc.ir.affine import minus, plus
from gufunc.ir.nodes import INDEX, Assign, Body, Const, Expr, Fold, For, If, Op, Stmt, Var, While
from gufunc.ir.ops import cast, const, is_op, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.jam import Jam
from gufunc.transform.memory import put

_NARROW = np.dtype(np.int32)


@dataclass(frozen=True)
class Narrowed:
    body: Body
    variables: tuple[Var, ...]  # the narrow ones, of which each lane has its own
    seeds: Body  # for each lane, before the loop
    recovery: Body  # for each lane, after it


@compiler_pass(Dialect.SCHEDULED)
def narrow_indices(loop: For, state: Collection[Var], first: Expr, jam: Jam) -> Narrowed:
    """The offsets hold the distance of `first`, where the current strip begins, from the loop's start."""
    short = jam.memory.facts.at_most(minus(loop.stop, loop.start), 2**31 - 1)
    dtype = _NARROW if short else INDEX
    targets = [statement.var for statement in walk.statements(loop.body) if isinstance(statement, Assign)]
    used, changing = walk.variables(*walk.expressions(loop.body)), walk.assigned(loop.body)
    unread = {var for var in state if var.dtype == INDEX and var not in used and targets.count(var) == 1}
    replaced: dict[Var, list[Assign]] = {}  # by offset, the assignments that it stands for

    def follows_from_counter(statement: Stmt) -> TypeGuard[Assign]:
        if not isinstance(statement, Assign) or statement.var not in unread:
            return False
        return not walk.loads(statement.value) and not walk.variables(statement.value) & changing

    def narrowed(body: Body) -> Body:
        kept = tuple(
            walk.with_bodies(s, narrowed) if isinstance(s, If) else s for s in body if not follows_from_counter(s)
        )
        if len(kept) == len(body):
            return kept
        offset = jam.memory.fresh("offset", dtype)
        replaced[offset] = list(filter(follows_from_counter, body))
        return *kept, Assign(offset, cast(minus(first, loop.start), dtype))

    def recovered(offset: Var) -> Stmt:
        counter = Assign(loop.counter, plus(loop.start, cast(jam.cell(offset), INDEX), jam.lanes.counter))
        values = (put(jam.cell(statement.var), statement.value) for statement in replaced[offset])
        return If(op("ne", jam.cell(offset), unset), (counter, *values))

    body, unset = narrowed(loop.body), const(-1, dtype)
    seeds = tuple(put(jam.cell(offset), unset) for offset in replaced)
    return Narrowed(body, tuple(replaced), seeds, tuple(map(recovered, replaced)))


@compiler_pass(Dialect.SCHEDULED)
def narrow_counts(loop: For, folds: Collection[Fold], jam: Jam) -> Narrowed:
    """Keeps an int64 sum of small steps in 32 bits, where no lane takes enough steps to overflow those."""
    body, counts = loop.body, dict[Var, Var]()
    repeats = any(isinstance(statement, For | While) for statement in walk.statements(body))
    for total in (fold.state[0] for fold in folds if fold.seed == (const(0),) and not repeats):
        updates = [s.value for s in walk.statements(body) if isinstance(s, Assign) and s.var == total]
        steps = [_step(value, total) for value in updates]
        reads = sum(value == total for value in walk.expressions(body))
        if not steps or None in steps or reads != len(steps):
            continue
        most_strips = np.iinfo(_NARROW).max // max(1, sum(step or 0 for step in steps))
        if jam.memory.facts.at_most(minus(loop.stop, loop.start), (most_strips - 1) * jam.room):
            counts[total] = jam.memory.fresh(total.name, _NARROW)

    def narrowed(statement: Stmt) -> Body:
        if not isinstance(statement, Assign) or statement.var not in counts:
            return (statement,)
        assert isinstance(statement.value, Op)
        count, step = counts[statement.var], cast(statement.value.args[1], _NARROW)
        return (replace(statement, var=count, value=op(statement.value.name, count, step)),)

    seeds = tuple(put(jam.cell(count), const(0, _NARROW)) for count in counts.values())
    recovery = tuple(put(jam.cell(total), cast(jam.cell(count), INDEX)) for total, count in counts.items())
    return Narrowed(walk.rewrite_statements(body, narrowed), tuple(counts.values()), seeds, recovery)


def _step(value: Expr, total: Var) -> int | None:
    """The most by which `value` differs from `total`, if it is that plus or minus something small."""
    if not isinstance(value, Op) or not is_op(value, "add", "sub") or value.args[0] != total:
        return None
    return _magnitude(value.args[1])


def _magnitude(value: Expr) -> int | None:
    match value:
        case Const(number):
            return abs(int(number))
        case Op("cast", (inner,)) if inner.dtype.kind in "biu" and inner.dtype.itemsize <= 2:
            return 1 if inner.dtype.kind == "b" else 256**inner.dtype.itemsize
        case Op("select", (_, then, orelse)):
            arms = _magnitude(then), _magnitude(orelse)
            return None if None in arms else max(arm or 0 for arm in arms)
    return None
