"""Keeps small matrices in shared memory, with a few lanes for each row.

So few lanes would use only part of each sector. The whole warp therefore brings in its rows, and takes them out.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from gufunc.analysis.intervals import largest
from gufunc.analysis.liveness import exposed
from gufunc.analysis.loops import Verdict
from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, times
from gufunc.ir.nodes import Assign, Barrier, Body, Buffer, Expr, For, If, Space, Stmt, Var
from gufunc.ir.ops import THREAD, all_of, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.bind import ROW, ROWS, TOP, ProgramBuilder
from gufunc.transform.memory import WARP, Addressing, Memory, dense_strides, unrolled
from gufunc.transform.mirror import can_mirror, mirror
from gufunc.transform.parallelise import nest
from gufunc.transform.place import box, buffers_in, odd_multiple
from gufunc.transform.share import share
from gufunc.transform.short_loops import unroll_nests
from gufunc.transform.team import TEAM_INDEX, WHOLE_WARP, Team

LONGEST_SIDE = 32
_MOST_ELEMENTS = LONGEST_SIDE**2  # of an operand's row that is brought in
_MOST_UNROLLED = 64  # steps of a warp's copy, whose loads are then all in flight at once
_SECTOR = 8  # elements of float32 in the unit of a memory access
_LEAST_GROUP = 3 * WARP  # elements, so that the last step idles few of the lanes
_MOST_NODES = 40_000  # of a nest that is written out, which halves its instructions: enough to invert 16 by 16
_LANE = op("imod", THREAD, WARP)


def opening_copies(body: Body, verdicts: Mapping[Var, Verdict], memory: Memory) -> list[For]:
    """The maps from operands to scratch that can run before all else, and in any lane."""
    found = []
    for place, loop in enumerate(body):
        if not isinstance(loop, For) or not (loops := nest(loop, verdicts)) or verdicts[loop.counter].folds:
            continue
        loaded, stored, earlier = walk.read((loop,)), walk.written((loop,)), body[:place]
        copies = loaded and all(memory.buffers[name].space == Space.OPERAND for name in loaded)
        copies = copies and all(memory.buffers[name].space == Space.SCRATCH for name in stored)
        is_first = not (loaded | stored) & walk.written(earlier) and not stored & walk.read(earlier)
        is_box = loops == _perfect(loop) and all(each.start == const(0) for each in loops)
        is_small = math.prod(_lengths(loops, memory)) <= _MOST_ELEMENTS
        if copies and is_first and is_box and is_small and not exposed((loop,)) & walk.assigned(body):
            found.append(loop)
    return found


def brought_in(body: Body, memory: Memory) -> list[Buffer]:
    """The operands that get a copy in shared memory, if `body` has no opening copies left."""
    return [buffer for buffer in can_mirror(body, memory) if math.prod(box(buffer, memory)) <= _MOST_ELEMENTS]


def padded(buffer: Buffer, memory: Memory) -> tuple[int, ...]:
    """With an odd pitch, so that lanes find a matrix's column in different banks."""
    shape = box(buffer, memory)
    return (*shape[:-1], shape[-1] | 1) if len(shape) > 1 else shape


@compiler_pass(Dialect.SCHEDULED)
def resident(body: Body, serial: Body, copies: list[For], team: Team, builder: ProgramBuilder) -> Body:
    """The code of each thread of a block, for `ProgramBuilder.blocks`.

    `serial` is `body` before its loops were marked, and `copies` are the opening ones of both.
    """
    memory = builder.memory
    rest = tuple(statement for statement in body if statement not in copies)
    before, rest, after = mirror(rest, serial, brought_in(rest, memory), memory)
    scratch = buffers_in((*copies, *before, *rest), memory, Space.SCRATCH)
    for buffer in scratch:
        strides = dense_strides(tuple(map(const, padded(buffer, memory))))
        memory.declare(buffer, Addressing(buffer.name, const(0), strides, aligned=False))
    work = unroll_nests(share(rest, team, {}, memory), _MOST_NODES, memory)
    fetch = tuple(_by_the_warp(loop, team, builder, repeats_last=True) for loop in (*copies, *before))
    flush = tuple(_by_the_warp(loop, team, builder, repeats_last=False) for loop in after)
    for buffer in scratch:
        room = odd_multiple(math.prod(padded(buffer, memory)), team.lanes)
        shape = (const(room), *[const(1)] * (len(buffer.shape) - 1)) if buffer.shape else ()
        memory.declare(replace(buffer, shape=shape, space=Space.SHARED), memory.views[buffer.name])
    own_row = Assign(TEAM_INDEX, op("idiv", THREAD, team.lanes)), Assign(ROW, plus(TOP, TEAM_INDEX))
    working = If(op("lt", ROW, ROWS), (*builder.locate, *work))
    return *fetch, Barrier(WHOLE_WARP), *own_row, working, Barrier(WHOLE_WARP), *flush


def _by_the_warp(loop: For, team: Team, builder: ProgramBuilder, repeats_last: bool) -> Stmt:
    """Deals out a nest of maps for all the warp's rows, in the order that the elements have in memory.

    With `repeats_last`, teams past the last row get a copy of it. That saves a branch, behind which loads would wait.
    """
    memory, loops, rows = builder.memory, _perfect(loop), WARP // team.lanes
    group, step, lengths = memory.fresh("group"), memory.fresh("step"), _lengths(loops, memory)
    side_by_side = _side_by_side(loop, memory)
    together = rows if side_by_side else _group_size(math.prod(lengths), rows)
    number, total = plus(_LANE, times(step, WARP)), together * math.prod(lengths)
    quotients, index = _unravelled(number, [*lengths, together] if side_by_side else [together, *lengths], memory)
    row = index.pop(-1 if side_by_side else 0)
    own = plus(TOP, TEAM_INDEX)
    tests: list[Expr] = [op("lt", each.counter, each.stop) for each, n in zip(loops, lengths) if each.stop != const(n)]
    tests += [op("lt", number, total)] if total % WARP else []
    tests += [] if repeats_last else [op("lt", own, ROWS)]
    element = If(all_of(*tests), (*builder.locate, *loops[-1].body))
    body = (
        *quotients,
        Assign(TEAM_INDEX, plus(times(op("idiv", THREAD, WARP), rows), times(group, together), row)),
        Assign(ROW, op("min", own, minus(ROWS, 1)) if repeats_last else own),
        *walk.substitute_all((element,), {each.counter: value for each, value in zip(loops, index)}),
    )
    groups, steps = rows // together, -(-total // WARP)
    each_group = replace(unrolled(step, steps, body), unroll=steps <= _MOST_UNROLLED)
    return replace(unrolled(group, groups, (each_group,)), unroll=groups * steps <= _MOST_UNROLLED)


def _group_size(elements: int, rows: int) -> int:
    """The fewest rows that fill whole sectors and most lanes. A lane finds its places once for all such groups."""
    count = 1
    while count < rows and (count * elements % _SECTOR or count * elements < _LEAST_GROUP):
        count *= 2
    return count


def _perfect(loop: For) -> list[For]:
    match loop.body:
        case (For() as inner,):
            return [loop, *_perfect(inner)]
    return [loop]


def _lengths(loops: list[For], memory: Memory) -> list[int]:
    return [max(1, largest(loop.stop, memory.facts)) for loop in loops]


def _side_by_side(loop: For, memory: Memory) -> bool:
    return any(memory.views[buffer.name].spacing == const(1) for buffer in buffers_in((loop,), memory, Space.OPERAND))


def _unravelled(number: Expr, lengths: list[int], memory: Memory) -> tuple[Body, list[Expr]]:
    """The index of element `number` in a box, after some divisions. In a dense offset their quotients cancel."""
    divisors = [math.prod(lengths[axis + 1 :]) for axis in range(len(lengths) - 1)]
    names = [memory.fresh("quotient") for _ in divisors]
    divisions = tuple(Assign(name, op("idiv", number, divisor)) for name, divisor in zip(names, divisors))
    quotients: list[Expr] = [const(0) if lengths[0] == 1 else names[0], *names[1:], number]
    inner = zip(quotients[1:], quotients, lengths[1:])
    return divisions, [quotients[0], *(minus(own, times(outer, length)) for own, outer, length in inner)]
