"""The choice of a schedule for the CPU, and its recipes. Neither depends on the number of threads."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

from gufunc.ir import walk
from gufunc.ir.affine import plus, polynomial, times
from gufunc.ir.nodes import Body, Effect, For, Op, Program, Space, Stmt, Var
from gufunc.ir.ops import THREAD, const
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.schedule.choose import Chooser
from gufunc.schedule.classes import CallClass
from gufunc.schedule.operands import bind_operands
from gufunc.schedule.prepare import PreparedKernel
from gufunc.schedule.schedule import SERIAL, Kind, Schedule
from gufunc.transform.bind import ROW, ROWS, SLOTS, keep_private, place_scratch
from gufunc.transform.cut import CHUNKS, cut, in_chunks, outside_loops
from gufunc.transform.jam import is_uniform
from gufunc.transform.memory import Inapplicable
from gufunc.transform.order_cpu import expand_for_cpu
from gufunc.transform.order_serial import expand_serially
from gufunc.transform.order_tasks import in_tasks, shareable
from gufunc.transform.parallelise import parallelise
from gufunc.transform.tasks import (
    LANE,
    MOST_UNROLLED_ROWS,
    RUN_ROWS,
    SPAN,
    TASK_RUNS,
    WITHIN,
    dynamic_tasks,
    piece_tasks,
    row_tasks,
)
from gufunc.transform.tile import find_nest
from gufunc.transform.vectorise import has_panels, vectorise

_VECTOR = 8  # lanes, for estimates
_ADJACENT_ROWS = 1024  # at once where they lie side by side: a page of float32
_UNBOUNDED_ROWS = 64  # the same where nothing bounds their cost, since Ctrl-C waits for them all
_SERIAL_ROWS = 4  # at once through a serial loop, to overlap their latencies
_TASK_COST = 2**20  # estimated instructions in a task: enough to outweigh waking a thread
_FEW_ROWS = 16  # too few to keep every core of a large machine busy
_PANEL_ROWS, _LONGEST_STRIP = 16, 32  # a task's share of a loop is a multiple of these
_MOST_CHUNKS = 256
_FEWEST_CHUNKS = 3
_PRIVATE_BYTES = 16384  # of scratch on the stack


class CpuChooser(Chooser):
    def schedules(self) -> Iterator[Schedule]:
        estimate, alone = self.estimator.shared(_VECTOR), self.estimator.alone()
        adjacent, serial = Schedule(Kind.TOGETHER, _ADJACENT_ROWS), Schedule(Kind.TOGETHER, _SERIAL_ROWS)
        one_by_one = self.rows < _FEW_ROWS and self._is_unbounded  # each may be worth a thread
        if self.rows_adjacent() and not one_by_one:
            yield serial if self._has_scratch() else adjacent
        is_long = self.rows < _FEW_ROWS and alone > 4 * _TASK_COST
        if is_long and self.is_most_work([*self._outermost(), *shareable(self.kernel.body, self.memory)]):
            yield Schedule(Kind.PIECES)
        is_serial = estimate.cost > alone / 2 and self._longest_loop() > 2 * _VECTOR
        if is_serial and not walk.orderings(self.kernel.body) and self.rows >= _SERIAL_ROWS and not one_by_one:
            yield serial
        yield from (Schedule(Kind.VECTORS), SERIAL, serial, adjacent, Schedule(Kind.PIECES))

    def program(self, schedule: Schedule) -> Program:
        vectors = tuple(self.estimator.shared(_VECTOR).depths) if schedule.kind in (Kind.VECTORS, Kind.PIECES) else ()
        pieces = tuple(loop.counter for loop in self._outermost()) if schedule.kind == Kind.PIECES else ()
        if schedule.kind == Kind.TOGETHER:
            effects = any(isinstance(statement, Effect) for statement in walk.statements(self.kernel.body))
            applies = not effects and _loops_together(self.kernel.body, walk.assigned(self.kernel.body))
            applies &= schedule.lanes <= MOST_UNROLLED_ROWS or not self._has_scratch()
        else:
            applies = bool(pieces if schedule.kind == Kind.PIECES else vectors) or schedule == SERIAL
            applies |= schedule.kind == Kind.VECTORS and bool(walk.orderings(self.kernel.body))
        if not applies:
            raise Inapplicable("no loop suits it on the CPU")
        dynamic = bool(self._unknown) and schedule.lanes <= MOST_UNROLLED_ROWS
        return _build(self.kernel, self.call, schedule, vectors, pieces, not self.rows_adjacent(), dynamic)

    def parameters(self, schedule: Schedule) -> dict[str, int]:
        cost, line = max(1, self.estimator.alone()), self.values[self.call.loop_shape[-1].name]
        rows = max(1, int(_TASK_COST / cost))
        run = min(line, rows)
        if schedule.lanes > MOST_UNROLLED_ROWS and self._is_unbounded:
            run = rows = max(1, min(_UNBOUNDED_ROWS, self.rows // _FEW_ROWS))
        elif schedule.lanes > MOST_UNROLLED_ROWS:
            run = schedule.lanes
            rows = run if self._unknown else rows
        elif schedule.lanes > 1:
            run = schedule.lanes * (rows // schedule.lanes | 1)  # odd, or the parts would compete for cache sets
        return self.values | {
            SLOTS.name: self.machine.processors,
            SPAN.name: 1,
            RUN_ROWS.name: run,
            TASK_RUNS.name: max(1, rows // min(run, line)),
            CHUNKS.name: max(_FEWEST_CHUNKS, min(_MOST_CHUNKS, math.ceil(cost / _TASK_COST))),
        }

    @functools.cached_property
    def _unknown(self) -> list[Stmt]:
        """The statements whose cost the sizes of the call do not tell."""
        return [each for each in walk.statements(self.kernel.body) if not self.estimator.knows(each)]

    @property
    def _is_unbounded(self) -> bool:
        return not all(map(_walks_an_array, self._unknown))

    def _outermost(self) -> list[For]:
        """The outermost loops that tasks can share without reading anything twice."""
        verdicts = [self.kernel.verdicts[loop.counter] for loop in outside_loops(self.kernel.body)]
        return [v.loop for v in verdicts if v.parallel and not any(fold.scan or fold.bins for fold in v.folds)]

    def _longest_loop(self) -> int:
        return max((self.estimator.trips(loop) for loop in walk.loops(self.kernel.body)), default=0)

    def _has_scratch(self) -> bool:
        used = walk.read(self.kernel.body) | walk.written(self.kernel.body)
        return any(self.kernel.buffers[name].space == Space.SCRATCH for name in used)


def _walks_an_array(statement: Stmt) -> bool:
    """Whether it is a loop that reads another element in each iteration, so that the array's length bounds it."""
    if not isinstance(statement, For):
        return False
    indices = (i for each in statement.body for element in walk.loads(*walk.operands(each)) for i in element.index)
    plain = (index.args[0] if isinstance(index, Op) and index.name == "wrap" else index for index in indices)
    slopes = (polynomial(index).slope(statement.counter) for index in plain)
    return any(slope is not None and slope.constant not in (None, 0) for slope in slopes)


def _loops_together(body: Body, changing: set[Var]) -> bool:
    """Whether all rows reach some loop, and run it equally often."""
    uniform = [statement for statement in body if is_uniform(statement, changing)]
    return any(isinstance(s, For) or any(_loops_together(arm, changing) for arm in walk.bodies(s)) for s in uniform)


@functools.lru_cache(maxsize=512)
@compiler_pass(Dialect.CPU)
def _build(
    kernel: PreparedKernel,
    call: CallClass,
    schedule: Schedule,
    vectors: tuple[Var, ...],
    pieces: tuple[Var, ...],
    apart: bool,
    dynamic: bool,
) -> Program:
    builder = bind_operands(kernel, call, WITHIN)
    memory, line, together = builder.memory, call.loop_shape[-1], schedule.lanes
    body = parallelise(kernel.body, dict.fromkeys(vectors + pieces, 1), kernel.verdicts)
    if schedule.kind == Kind.PIECES:
        body, parts = in_tasks(body, memory)
        pieces += tuple(parts)
    body = (expand_serially if schedule == SERIAL else expand_for_cpu)(body, memory)
    nests = [find_nest(loop, kernel.verdicts, memory) for loop in walk.loops(kernel.body)] if vectors else []
    panels = {found.rows.counter: found for found in nests if found and has_panels(found, memory)}
    if schedule.kind != Kind.PIECES:
        if together == 1:
            keep_private(memory, _PRIVATE_BYTES)
        slot = plus(times(THREAD, together), LANE if together > 1 else 0)
        sizes = place_scratch(memory, slot, times(SLOTS, together), apart=True)
        tasks = dynamic_tasks if dynamic else row_tasks
        launch = tasks(vectorise(body, vectors, panels, memory), builder, line, together, apart)
        return builder.program(kernel.name, [launch], sizes)
    # The serial loop that redoes a row has the counter of its parallel twin.
    loops = [loop for loop in outside_loops(body) if loop.counter in pieces and loop.folds is not None]
    phases = cut(
        body,
        loops,
        lambda loop: in_chunks(
            loop, _PANEL_ROWS if loop.counter in panels else 1 if any(walk.loops(loop.body)) else _LONGEST_STRIP, memory
        ),
        memory,
    )
    sizes = place_scratch(memory, ROW, ROWS)
    launches = [piece_tasks(vectorise(s.body, vectors, panels, memory), builder, s.pieces or const(1)) for s in phases]
    return builder.program(kernel.name, launches, sizes)
