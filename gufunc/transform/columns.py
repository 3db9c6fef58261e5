"""Gives each iteration of a map a thread, so that adjacent threads walk down adjacent columns of a matrix.

Where columns are few and long, each is treated as a long row is: its parallel loops are cut into chunks.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from gufunc.analysis.accesses import accesses
from gufunc.analysis.bounds import constant_slope
from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, times
from gufunc.ir.nodes import Assign, Body, Expr, For, If, Load, Space
from gufunc.ir.ops import op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.cut import CHUNK, Phase, cut, in_chunks, outside_loops
from gufunc.transform.memory import WARP, Memory
from gufunc.transform.share import is_parallel, share
from gufunc.transform.team import Team

NARROW = 64  # so few columns each need many chunks, and a warp to merge them


def walks_columns(loop: For, memory: Memory) -> bool:
    """Whether the inner loops of a map load elements that lie side by side from one of its iterations to the next.

    None may lie side by side along the inner loop instead, unless all iterations share it.
    """
    found = False
    for access in accesses(loop.body):
        if access.loops and access.loops[-1].counter in walk.variables(access.element):
            across = constant_slope(memory.address(access.element), loop.counter)
            down = constant_slope(memory.address(access.element), access.loops[-1].counter)
            if across != 0 and down in (1, -1):
                return False
            found |= across in (1, -1)
    return found


@compiler_pass(Dialect.SCHEDULED)
def by_columns(loop: For, memory: Memory) -> list[Phase]:
    """Cuts the loops of the body that are marked parallel. The host must know the bounds of `loop`."""
    count = op("max", minus(loop.stop, loop.start), 1)
    column, chunk = memory.fresh("column"), memory.fresh("chunk")
    memory.facts = memory.facts.given(column, 0).given(chunk, 0)
    long = [inner for inner in outside_loops(loop.body) if is_parallel(inner)]
    known = set(memory.buffers)
    phases = cut(loop.body, long, lambda inner: in_chunks(inner, 1, memory), memory) if long else [Phase(loop.body)]
    own = [name for name, buffer in memory.buffers.items() if name not in known and buffer.space == Space.SCRATCH]
    for name in own:
        memory.declare(replace(memory.buffers[name], shape=(*memory.buffers[name].shape, count)))

    def spread(phase: Phase) -> Phase:
        merges = not phase.pieces and any(map(is_parallel, walk.statements(phase.body)))
        team = Team(WARP if merges and memory.facts.at_most(count, NARROW) else 1)
        team.declare_ranges(memory)
        body = share(_in_column(walk.substitute_all(phase.body, {CHUNK: chunk}), own, column), team, {}, memory)
        start = (
            Assign(chunk, op("idiv", CHUNK, count)),
            Assign(column, minus(CHUNK, times(chunk, count)) if phase.pieces else CHUNK),
            Assign(loop.counter, plus(loop.start, column)),
        )
        return Phase((*start, If(op("lt", loop.counter, loop.stop), body)), times(count, phase.pieces or 1), team.lanes)

    return list(map(spread, phases))


def _in_column(body: Body, buffers: Collection[str], column: Expr) -> Body:
    return walk.redirect(body, lambda e: Load(e.buffer, (*e.index, column), e.dtype) if e.buffer in buffers else e)
