"""The choice of a schedule for the CPU. It does not depend on the number of threads."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

from gufunc.ir import walk
from gufunc.ir.affine import polynomial
from gufunc.ir.nodes import Body, Effect, For, Op, Program, Raise, Space, Stmt, Var
from gufunc.properties import cached_property
from gufunc.schedule.choose import Chooser
from gufunc.schedule.cpu_recipes import AS_WRITTEN, Survey, build, survey
from gufunc.schedule.schedule import SERIAL, Kind, Schedule
from gufunc.transform.bind import SLOTS
from gufunc.transform.cut import CHUNKS, outside_loops
from gufunc.transform.jam import is_uniform
from gufunc.transform.lockstep import SIDE
from gufunc.transform.memory import Inapplicable
from gufunc.transform.order_tasks import shareable
from gufunc.transform.tasks import MOST_UNROLLED_ROWS, RUN_ROWS, SPAN, TASK_RUNS

_VECTOR = 8  # lanes, for estimates
_ADJACENT_ROWS = 1024  # at once where they lie side by side: a page of float32
_UNBOUNDED_ROWS = 64  # the same where nothing bounds their cost, since Ctrl-C waits for them all
_SERIAL_ROWS = 4  # at once through a serial loop, to overlap their latencies
_TASK_COST = 2**20  # estimated instructions in a task: enough to outweigh waking a thread
_FEW_ROWS = 16  # too few to keep every core of a large machine busy
_LONG_SCAN = 2**16  # iterations that outweigh the launches of its passes, even on one thread
_MOST_CHUNKS = 256
_FEWEST_CHUNKS = 3


class CpuChooser(Chooser):
    def schedules(self) -> Iterator[Schedule]:
        estimate, alone = self.estimator.shared(_VECTOR), self.estimator.alone()
        adjacent, serial = Schedule(Kind.TOGETHER, _ADJACENT_ROWS), Schedule(Kind.TOGETHER, _SERIAL_ROWS)
        lockstep, scans = Schedule(Kind.LOCKSTEP, SIDE), Schedule(Kind.SCANS)
        one_by_one = self.rows < _FEW_ROWS and self.is_unbounded  # each may be worth a thread
        needs_pieces = self.rows < _FEW_ROWS and alone > 4 * _TASK_COST
        if self.rows_adjacent() and not one_by_one:
            yield serial if self._has_scratch() else adjacent
        if needs_pieces or (self.rows < _SERIAL_ROWS and self._longest_loop() >= _LONG_SCAN):
            yield from [scans] * (self._work_in(self._survey.scans) > estimate.cost / 2)
        if needs_pieces and self.is_most_work([*self._outermost(), *shareable(self.kernel.body, self.memory)]):
            yield Schedule(Kind.PIECES)
        line, is_long = self.values[self.call.loop_shape[-1].name], self._longest_loop() > 2 * _VECTOR
        if is_long and line >= SIDE and not one_by_one and self._work_in(self._survey.lockstep) > estimate.cost / 3:
            yield lockstep
        is_serial = is_long and estimate.cost - self._work_in(self._survey.assisted) > alone / 2
        if is_serial and not walk.orderings(self.kernel.body) and self.rows >= _SERIAL_ROWS and not one_by_one:
            yield serial
        yield from (Schedule(Kind.VECTORS), SERIAL, lockstep, serial, adjacent, Schedule(Kind.PIECES), scans)

    def program(self, schedule: Schedule) -> Program:
        kernel, vectors = (self.kernel.in_order, ()) if schedule.kind in AS_WRITTEN else (self.kernel, self._vectors)
        pieces: tuple[Var, ...] = ()
        if schedule.kind in (Kind.PIECES, Kind.SCANS):
            scans = walk.in_order(self._survey.scans) if schedule.kind == Kind.SCANS else []
            pieces = (*scans, *(loop.counter for loop in self._outermost()))
        if not self._applies(schedule):
            raise Inapplicable("no loop suits it on the CPU")
        dynamic = bool(self._unknown) and schedule.lanes <= MOST_UNROLLED_ROWS
        return build(kernel, self.call, schedule, vectors, pieces, not self.rows_adjacent(), dynamic)

    def _applies(self, schedule: Schedule) -> bool:
        written = self.kernel.in_order.body
        effects = [statement.action for statement in walk.statements(written) if isinstance(statement, Effect)]
        match schedule.kind:
            case Kind.TOGETHER:
                has_room = schedule.lanes <= MOST_UNROLLED_ROWS or not self._has_scratch()
                return has_room and not effects and _loops_together(written, walk.assigned(written))
            case Kind.LOCKSTEP:  # the lowest row's error is kept, in whatever order rows fail
                only_raises = all(isinstance(action, Raise) for action in effects)
                return schedule.lanes == SIDE and only_raises and bool(self._survey.lockstep)
            case Kind.VECTORS:
                return bool(self._vectors or self._survey.assisted or self.kernel.original or walk.orderings(written))
            case Kind.PIECES:
                return bool(self._outermost())
            case Kind.SCANS:
                return bool(self._survey.scans)
        return schedule == SERIAL

    def parameters(self, schedule: Schedule) -> dict[str, int]:
        cost, line = max(1, self.estimator.alone()), self.values[self.call.loop_shape[-1].name]
        rows = max(1, int(_TASK_COST / cost))
        run = min(line, rows)
        if schedule.lanes > MOST_UNROLLED_ROWS and self.is_unbounded:
            run = rows = max(1, min(_UNBOUNDED_ROWS, self.rows // _FEW_ROWS))
        elif schedule.lanes > MOST_UNROLLED_ROWS:
            run = schedule.lanes
            rows = run if self._unknown else rows
        elif schedule.lanes > 1:
            run = schedule.lanes * (rows // schedule.lanes | 1)  # odd, or the parts would compete for cache sets
        fewest_chunks = 1 if schedule.kind == Kind.SCANS else _FEWEST_CHUNKS  # one task needs no other thread
        return self.values | {
            SLOTS.name: self.machine.processors,
            SPAN.name: 1,
            RUN_ROWS.name: run,
            TASK_RUNS.name: max(1, rows // min(run, line)),
            CHUNKS.name: max(fewest_chunks, min(_MOST_CHUNKS, math.ceil(cost / _TASK_COST))),
        }

    @cached_property
    def _vectors(self) -> tuple[Var, ...]:
        return tuple(self.estimator.shared(_VECTOR).depths)

    @property
    def _survey(self) -> Survey:
        return survey(self.kernel, self.call, self._vectors)

    def _work_in(self, counters: Collection[Var], body: Body | None = None) -> float:
        """The part of a row's cost that lies in these loops."""
        work = 0.0
        for loop in outside_loops(self.kernel.body if body is None else body) if counters else ():
            if loop.counter in counters:
                work += self.estimator.alone((loop,))
            elif not loop.rare:
                work += self.estimator.trips(loop) * self._work_in(counters, loop.body)
        return work

    @cached_property
    def _unknown(self) -> list[Stmt]:
        """The statements whose cost the sizes of the call do not tell."""
        return [each for each in walk.statements(self.kernel.body) if not self.estimator.knows(each)]

    @property
    def is_unbounded(self) -> bool:
        """Whether the sizes of the call put no limit on what a row costs."""
        return not all(map(_walks_an_array, self._unknown))

    def _outermost(self) -> list[For]:
        """The outermost loops that tasks can share without reading anything twice, or past a search's hit."""
        verdicts = [self.kernel.verdicts[loop.counter] for loop in outside_loops(self.kernel.body)]
        return [v.loop for v in verdicts if v.kind in ("map", "fold")]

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
