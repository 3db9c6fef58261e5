"""The recipes of the CPU's schedules: each applies transformations to a prepared kernel."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from gufunc.analysis.liveness import Liveness
from gufunc.ir import walk
from gufunc.ir.affine import plus, times
from gufunc.ir.nodes import Body, For, Program, Stmt, Var
from gufunc.ir.ops import THREAD, const
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.schedule.classes import CallClass
from gufunc.schedule.operands import bind_operands
from gufunc.schedule.prepare import PreparedKernel
from gufunc.schedule.schedule import Kind, Schedule
from gufunc.transform.bind import ROW, ROWS, SLOTS, keep_private, place_scratch
from gufunc.transform.conversions import narrow_conversions
from gufunc.transform.cut import Phase, cut, in_chunks, outside_loops
from gufunc.transform.fission import fission
from gufunc.transform.interleave import lockstep_loops
from gufunc.transform.memory import Memory
from gufunc.transform.order_cpu import expand_for_cpu
from gufunc.transform.order_serial import expand_serially
from gufunc.transform.order_tasks import in_tasks
from gufunc.transform.parallelise import parallelise
from gufunc.transform.scan_chunks import scan_in_chunks, suits_chunks
from gufunc.transform.search import break_at_hits
from gufunc.transform.sift import sift
from gufunc.transform.tasks import LANE, WITHIN, dynamic_tasks, piece_tasks, row_tasks
from gufunc.transform.tile import Nest, find_nest
from gufunc.transform.vectorise import has_panels, vectorise

AS_WRITTEN = Kind.SERIAL, Kind.TOGETHER  # these run a kernel's own loops, in scalar code or as LLVM sees fit
_PANEL_ROWS, _LONGEST_STRIP = 16, 32  # a task's share of a loop is a multiple of these
_PRIVATE_BYTES = 16384  # of scratch on the stack


@dataclass(frozen=True)
class Survey:
    """What the CPU can do for the loops that it does not run in vectors as they stand. Each is named by its counter."""

    lockstep: frozenset[Var]  # several rows can go through it in vectors
    assisted: frozenset[Var]  # vectors can take its test or its costly arithmetic
    scans: frozenset[Var]  # several chunks of one row can go through it in vectors


@functools.lru_cache(maxsize=512)
def survey(kernel: PreparedKernel, call: CallClass, vectors: tuple[Var, ...]) -> Survey:
    memory = bind_operands(kernel, call, WITHIN).memory
    serial = _serial_loops(kernel, {*vectors, *_panels(kernel, memory)})
    outermost = (kernel.verdicts[loop.counter].parallel for loop in outside_loops(kernel.body))
    searches = {counter for counter, verdict in kernel.verdicts.items() if verdict.kind == "search"}
    return Survey(
        frozenset(lockstep_loops(kernel.body, serial - searches, memory)),
        frozenset(_assisted(break_at_hits(kernel.body, kernel.verdicts), serial, kernel, memory)[1]),
        frozenset(loop.counter for loop in outermost if loop and suits_chunks(loop, memory)),
    )


@functools.lru_cache(maxsize=512)
@compiler_pass(Dialect.CPU)
def build(
    kernel: PreparedKernel,
    call: CallClass,
    schedule: Schedule,
    vectors: tuple[Var, ...],
    pieces: tuple[Var, ...],
    apart: bool,
    dynamic: bool,
) -> Program:
    """The loops that `vectors` names run in vectors, and those that `pieces` names are cut into tasks."""
    builder = bind_operands(kernel, call, WITHIN)
    memory, line = builder.memory, call.loop_shape[-1]
    body = parallelise(kernel.body, dict.fromkeys(vectors + pieces, 1), kernel.verdicts)
    is_as_written = schedule.kind in AS_WRITTEN
    if not is_as_written:
        body = break_at_hits(narrow_conversions(body, kernel.body, memory.facts), kernel.verdicts)
    if pieces:
        body, parts = in_tasks(body, memory)
        pieces += tuple(parts)
    body = (expand_serially if schedule.kind == Kind.SERIAL else expand_for_cpu)(body, memory)
    panels = _panels(kernel, memory) if vectors else {}
    serial = _serial_loops(kernel, {*vectors, *panels}) - set(pieces)
    if not is_as_written:
        staged = survey(kernel, call, vectors).lockstep if schedule.kind == Kind.LOCKSTEP else frozenset()
        body, assisted = _assisted(body, serial - staged, kernel, memory)
        serial = _serial_loops(kernel, {*vectors, *panels, *assisted})
    if pieces:
        # The serial loop that redoes a row has the counter of its parallel twin.
        loops = [loop for loop in outside_loops(body) if loop.counter in pieces and loop.folds is not None]
        phases = cut(body, loops, lambda loop: _in_pieces(loop, panels, memory), memory)
        sizes = place_scratch(memory, ROW, ROWS)
        launches = [
            piece_tasks(vectorise(phase.body, vectors, panels, memory), builder, phase.pieces or const(1))
            for phase in phases
        ]
        return builder.program(kernel.name, launches, sizes)
    together = schedule.lanes
    if together == 1:
        keep_private(memory, _PRIVATE_BYTES)
    slot = plus(times(THREAD, together), LANE if together > 1 else 0)
    sizes = place_scratch(memory, slot, times(SLOTS, together), apart=True)
    tasks = dynamic_tasks if dynamic else row_tasks
    interleaved = serial if schedule.kind == Kind.LOCKSTEP else None
    launch = tasks(vectorise(body, vectors, panels, memory), builder, line, together, apart, interleaved)
    return builder.program(kernel.name, [launch], sizes)


def _in_pieces(loop: For, panels: Collection[Var], memory: Memory) -> list[Phase]:
    if any(fold.scan for fold in loop.folds or ()):
        return scan_in_chunks(loop, memory)
    grain = _PANEL_ROWS if loop.counter in panels else 1 if any(walk.loops(loop.body)) else _LONGEST_STRIP
    return in_chunks(loop, grain, memory)


def _panels(kernel: PreparedKernel, memory: Memory) -> Mapping[Var, Nest]:
    nests = (find_nest(loop, kernel.verdicts, memory) for loop in walk.loops(kernel.body))
    return {found.rows.counter: found for found in nests if found and has_panels(found, memory)}


def _serial_loops(kernel: PreparedKernel, taken: Collection[Var]) -> set[Var]:
    """The loops that are not `taken` or rare, and neither hold such a loop nor stand in one."""
    excluded = [loop for loop in walk.loops(kernel.body) if loop.counter in taken or loop.rare]
    inside = {loop.counter for loop in walk.loops(tuple(excluded))}
    return {
        loop.counter
        for loop in walk.loops(kernel.body)
        if not any(each.counter in inside for each in walk.loops((loop,)))
    }


def _assisted(body: Body, serial: Collection[Var], kernel: PreparedKernel, memory: Memory) -> tuple[Body, set[Var]]:
    """`body` with what vectors can take out of its `serial` loops, and the loops that gave some."""
    liveness, assisted = Liveness(body), set()

    def rewritten(statement: Stmt) -> Body:
        if isinstance(statement, For) and statement.counter in serial and statement.folds is None:
            live = liveness.after(statement)
            is_map = kernel.verdicts[statement.counter].kind == "map"  # which LLVM may vectorise whole
            if not is_map and (code := fission(statement, live, memory) or sift(statement, live, memory)):
                assisted.add(statement.counter)
                return code
        return (walk.with_bodies(statement, within),)

    def within(part: Body) -> Body:
        return tuple(new for statement in part for new in rewritten(statement))

    return within(body), assisted
