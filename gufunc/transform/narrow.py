"""Narrows the indices that a vector lane sets in a branch to one offset: where it last took that branch.

An argmax keeps an index and a position beside each best value. As int64 they take four times the vector registers of a
float32, and spill. One 32-bit offset gives both back after the loop.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from gufunc.ir import walk
from gufunc.ir.affine import minus, plus
from gufunc.ir.nodes import INDEX, Assign, Body, Expr, For, If, Stmt, Var
from gufunc.ir.ops import cast, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.jam import Jam
from gufunc.transform.memory import put


@dataclass(frozen=True)
class Narrowed:
    body: Body
    offsets: tuple[Var, ...]
    seeds: Body  # for each lane, before the loop
    recovery: Body  # for each lane, after it


@compiler_pass(Dialect.SCHEDULED)
def narrow_indices(loop: For, state: Collection[Var], first: Expr, jam: Jam) -> Narrowed:
    """The offsets hold the distance of `first`, where the current strip begins, from the loop's start."""
    short = jam.memory.facts.at_most(minus(loop.stop, loop.start), 2**31 - 1)
    dtype = np.dtype(np.int32) if short else INDEX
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
