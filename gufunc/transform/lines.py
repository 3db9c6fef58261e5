"""Gives each iteration of a loop that sorts a team of its own, with its own temporaries."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from gufunc.analysis.bounds import host_guess, is_hosted
from gufunc.analysis.lines import sorted_buffers, varying_counts
from gufunc.ir import walk
from gufunc.ir.affine import ceil_div, minus, plus, times
from gufunc.ir.nodes import BOOL, Assign, Body, Expr, For, If, Select, Sort, Space, Stmt
from gufunc.ir.ops import FALSE, all_of, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.bind import PRIVATE_BYTES, ROW, ROWS, SCRATCH_BYTES, keep_private, place_scratch
from gufunc.transform.cut import CHUNK, Phase
from gufunc.transform.memory import Memory, volume
from gufunc.transform.order_network import Items, fits_registers, in_networks
from gufunc.transform.order_serial import expand_serially
from gufunc.transform.order_team import narrow_orders, prepare_for_team
from gufunc.transform.place import keep_shared
from gufunc.transform.registers import keep_in_registers
from gufunc.transform.share import share
from gufunc.transform.team import Team

_MOST_THREADS = 2**19  # twice what an H100 holds; with more lines than that allows, a team takes several


@compiler_pass(Dialect.SCHEDULED)
def by_lines(
    loop: For, own: Collection[str], team: Team, memory: Memory, shared_bytes: int
) -> tuple[Phase, dict[str, Expr]]:
    """Places the temporaries `own`. Also returns their whole sizes, for those that stay in the workspace."""
    team.declare_ranges(memory)
    alone = team.lanes == 1
    if alone:
        body = expand_serially(in_networks(loop.body, memory), memory)
    else:
        body = prepare_for_team(narrow_orders(loop.body, memory), team.lanes, memory)
    teams, stride = _teams(loop, own, team.lanes, memory), memory.fresh("teams")
    memory.facts = memory.facts.given(stride, 1)
    lines: Body = (replace(loop, start=plus(loop.start, CHUNK), step=stride, body=body),)
    with _only(own, memory):
        if alone:
            lines = keep_in_registers(lines, memory)
            keep_private(memory, PRIVATE_BYTES)
        sizes = place_scratch(memory, plus(times(ROW, stride), CHUNK), times(ROWS, teams), interleaved=alone)
    if not alone:
        lines = _unless_idle(lines[0], share(lines, team, {}, memory), team, memory)
        with _only(own, memory):
            keep_shared(lines, memory, team.lanes, shared_bytes)
    return Phase((Assign(stride, teams), *lines), teams, team.lanes), sizes


def short_and_long(serial: For, marked: For, own: Collection[str], memory: Memory) -> tuple[For, set[str], For] | None:
    """Where a scalar sets a window's width: a loop over the lines that fit in registers, its temporaries, and the rest.

    `marked` is `serial` with its inner loops marked for a team.
    """
    counts = varying_counts(serial)
    if not counts or all(fits_registers(ordering, memory) for ordering in counts):
        return None
    limits = {ordering: Items(ordering, memory).most_held for ordering in counts}
    is_short = all_of(*dict.fromkeys(op("le", counts[ordering], most) for ordering, most in limits.items()))
    rooms = {name: (const(most),) for ordering, most in limits.items() for name in sorted_buffers(ordering)}
    buffers = (memory.buffers[name] for name in sorted(own))
    names = {b.name: memory.allocate(b.name, b.dtype, Space.SCRATCH, *rooms.get(b.name, b.shape)) for b in buffers}
    short = replace(serial, body=(If(is_short, _renamed(serial.body, names)),))
    return short, set(names.values()), replace(marked, body=(If(op("not", is_short), marked.body),))


def _renamed(body: Body, names: Mapping[str, str]) -> Body:
    def ordering(statement: Stmt) -> Body:
        if isinstance(statement, Sort):
            return (replace(statement, keys=names[statement.keys], order=statement.order and names[statement.order]),)
        if isinstance(statement, Select):
            return (replace(statement, keys=names[statement.keys], picked=names[statement.picked]),)
        return (statement,)

    return walk.rewrite_statements(
        walk.redirect(body, lambda e: replace(e, buffer=names.get(e.buffer, e.buffer))), ordering
    )


def _unless_idle(loop: Stmt, code: Body, team: Team, memory: Memory) -> Body:
    """Where a test picks the lines, lanes first try one each, which finds sooner that there are none."""
    match loop:
        case For(counter, start, stop, (If(test, _, ()),), step) if not walk.loads(test):
            found = memory.fresh("found", BOOL)
            note = Assign(found, op("or", found, test))
            tries = For(counter, plus(start, times(team.lane, step)), stop, (note,), times(step, team.lanes))
            vote, anyone = team.any(found, memory)
            return Assign(found, FALSE), tries, *vote, If(anyone, code)
    return code


def _teams(loop: For, own: Collection[str], lanes: int, memory: Memory) -> Expr:
    """For each row. Any number is right, so the host may guess how many lines there are."""
    lengths = {name: tuple(op("max", n, 1) for n in memory.buffers[name].shape) for name in sorted(own)}
    each = plus(*(volume(shape) * memory.buffers[name].dtype.itemsize for name, shape in lengths.items()))
    most: Expr = op("min", ceil_div(_MOST_THREADS // lanes, ROWS), op("idiv", SCRATCH_BYTES, times(ROWS, each)))
    count = minus(loop.stop, loop.start)
    if is_hosted(count) or (not walk.loads(count) and walk.variables(host_guess(count))):
        most = op("min", most, host_guess(count))
    return op("max", most, const(1))


@contextlib.contextmanager
def _only(own: Collection[str], memory: Memory) -> Iterator[None]:
    """The row's other scratch crosses launches, so what places scratch must take it as placed."""
    others = {name: each for name, each in memory.buffers.items() if each.space == Space.SCRATCH and name not in own}
    memory.buffers |= {name: replace(each, space=Space.WORKSPACE) for name, each in others.items()}
    yield
    memory.buffers |= others
