"""Ranks the schedules for a call, from its loops, sizes and strides and from the machine's limits."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from gufunc.ir.nodes import Program, Space
from gufunc.ir.ops import const
from gufunc.schedule.classes import CallClass
from gufunc.schedule.cost import Estimator, Plan
from gufunc.schedule.geometry import Machine
from gufunc.schedule.operands import bind_operands
from gufunc.schedule.prepare import Row
from gufunc.schedule.recipes import build
from gufunc.schedule.schedule import SERIAL, Kind, Schedule
from gufunc.transform.bind import ROWS, SEATS, TASK_ROWS
from gufunc.transform.cut import CHUNKS, outside_loops
from gufunc.transform.hold import MOST_HELD, reused
from gufunc.transform.memory import WARP, Inapplicable, volume
from gufunc.transform.reorder import parallelise

# Lanes for a row of up to so many elements, after PyTorch's and QuACK's reductions.
_LANES = (64, 8), (128, 16), (8000, 32)
_BLOCK = 256  # lanes for a longer row
_MOST_LANES = 512
_SHORT = 32  # a row with no longer loop gets one thread
_BUSY = 512  # threads that keep a multiprocessor busy
_LONGEST_CHAIN = 1500  # instructions in a thread, past which an idle machine is worth another launch
_CHUNK_ITERATIONS = 128  # for each lane: enough to hide the cost of combining
_CHUNK_COST = 640  # instructions for each lane, where an iteration is costly
_FEWEST_CHUNKS = 3
_SCRATCH_BYTES = 2**28  # for the rows in flight, unless a few rows need more
_TASK_COST = 2**19  # instructions in a task of the CPU: some 100 microseconds


class Chooser:
    def __init__(self, row: Row, call: CallClass, values: dict[str, int], machine: Machine) -> None:
        self.row, self.call, self.values, self.machine = row, call, values, machine
        self.memory = bind_operands(row, call).memory
        self.estimator = Estimator(row, self.memory, values, machine.shared_bytes)
        self.rows, self.busy = values[ROWS.name], machine.processors * _BUSY
        self._shared = functools.cache(self.estimator.shared)

    def schedules(self) -> Iterator[Schedule]:
        """The best first. Some may turn out not to apply, and some repeat."""
        if self.machine.cuda:
            yield from self._preferred()
            yield Schedule(Kind.STAGED)
        yield SERIAL
        if self.machine.cuda:
            yield from (self._team(lanes) for lanes in (8, WARP, 4 * WARP))
            yield from (Schedule(Kind.LANES, WARP), Schedule(Kind.CHUNKS, self._chunk_lanes()), Schedule(Kind.ACROSS))

    def program(self, schedule: Schedule) -> Program:
        depths = self._plan(schedule).depths
        if not depths and schedule.kind in (Kind.LANES, Kind.CHUNKS, Kind.ACROSS):
            raise Inapplicable("no loop is parallel")
        if not self.machine.cuda and schedule != SERIAL:
            raise Inapplicable("it is for a GPU")
        return build(self.row, self.call, schedule, tuple(depths.items()), self.machine)

    def parameters(self, schedule: Schedule) -> dict[str, int]:
        return self.values | {
            SEATS.name: self._seats(schedule),
            CHUNKS.name: self._chunks(schedule),
            TASK_ROWS.name: max(1, int(_TASK_COST / max(1, self.estimator.alone()))),
        }

    def _plan(self, schedule: Schedule) -> Plan:
        if schedule.kind not in (Kind.LANES, Kind.CHUNKS, Kind.ACROSS):
            return Plan()
        return self._shared(schedule.lanes, schedule.kind != Kind.LANES)

    def _preferred(self) -> Iterator[Schedule]:
        span = max(self._shared(WARP).trips.values(), default=0)
        alone = self.estimator.alone()
        if self._rows_adjacent():
            if (
                self.rows < self.busy
                and span >= 2 * _CHUNK_ITERATIONS
                and self._gains_from_chunks(Schedule(Kind.ACROSS))
            ):
                yield Schedule(Kind.ACROSS)
            return
        if span < _SHORT and (self.rows >= WARP or alone < _LONGEST_CHAIN):
            return
        lanes = self._lanes(span)
        lanes = WARP if self._loses_loops(lanes) else lanes
        plan = self._shared(lanes)
        if plan.cost > _LONGEST_CHAIN and self.rows * lanes < self.busy:
            chunked = Schedule(Kind.CHUNKS, self._chunk_lanes())
            if self._gains_from_chunks(chunked):
                yield chunked
        if self._time(plan.cost, lanes) < 2 * self._time(
            alone, 1
        ):  # lanes need no shared memory, and overlap their loads
            yield self._team(lanes)

    def _loses_loops(self, lanes: int) -> bool:
        """Whether a warp shares a scan or bins, which more lanes than that cannot."""
        folds = (fold for counter in self._shared(WARP).depths for fold in self.row.verdicts[counter].folds)
        return lanes > WARP and any(fold.scan or fold.bins for fold in folds)

    def _lanes(self, span: int) -> int:
        lanes = next((lanes for longest, lanes in _LANES if span <= longest), _BLOCK)
        if span % 4 or not all(operand.aligned for operand in self.call.operands if operand.core_strides):
            lanes = max(lanes, WARP)  # without wide accesses, fewer lanes would use only part of each sector
        while self.rows * lanes < self.busy and span > 16 * lanes and lanes < _BLOCK:
            lanes *= 2
        if self._team(_MOST_LANES).holds:
            while span > lanes * MOST_HELD and lanes < _MOST_LANES:
                lanes *= 2
        return lanes

    def _team(self, lanes: int) -> Schedule:
        body = parallelise(self.row.body, self._shared(lanes).depths, self.row.verdicts)
        return Schedule(Kind.LANES, lanes, holds=bool(reused(body, self.memory, lanes)))

    def _chunk_lanes(self) -> int:
        return WARP if self._loses_loops(_BLOCK) else _BLOCK

    def _outermost_trips(self, schedule: Schedule) -> int:
        trips = self._plan(schedule).trips
        return max((trips.get(loop.counter, 0) for loop in outside_loops(self.row.body)), default=0)

    def _gains_from_chunks(self, schedule: Schedule) -> bool:
        """Whether the outermost parallel loops are long, and most of the work."""
        loops = [loop for loop in outside_loops(self.row.body) if loop.counter in self._plan(schedule).depths]
        most = self.estimator.alone(tuple(loops)) > self.estimator.alone() / 2
        return most and self._outermost_trips(schedule) >= 2 * schedule.lanes

    def _chunks(self, schedule: Schedule) -> int:
        if schedule.kind not in (Kind.CHUNKS, Kind.ACROSS):
            return 1
        each = self._outermost_trips(schedule) / schedule.lanes
        wanted = min(each, max(each / _CHUNK_ITERATIONS, self._plan(schedule).cost / _CHUNK_COST))
        filling = 4 * self.busy / (self.rows * schedule.lanes)
        return max(_FEWEST_CHUNKS, round(min(wanted, filling)))

    def _rows_adjacent(self) -> bool:
        """Whether most of the elements belong to operands whose rows lie side by side."""
        weights = {True: 0, False: 0}
        for buffer, operand in zip(self.row.operands, self.call.operands):
            if buffer.shape and any(stride != const(0) for stride in operand.loop_strides):
                step = abs(self.estimator.value(operand.loop_strides[-1]) or 0)
                along = min(abs(self.estimator.value(stride) or step) for stride in operand.core_strides)
                weights[0 < step < along] += self.estimator.value(volume(buffer.shape).expr) or 0
        return self.values[self.call.loop_shape[-1].name] >= WARP // 4 and 0 < weights[True] >= weights[False]

    def _time(self, cost: float, lanes: int) -> float:
        return cost * max(1, self.rows * lanes / self.busy)

    def _seats(self, schedule: Schedule) -> int:
        if not self.machine.cuda:
            return self.machine.processors
        scratch = [buffer for buffer in self.row.buffers.values() if buffer.space == Space.SCRATCH]
        each = sum(max(0, self.estimator.value(volume(b.shape).expr) or 0) * b.dtype.itemsize for b in scratch)
        in_flight = self.machine.processors * self.machine.threads_per_processor // schedule.lanes
        seats = max(1, min(self.rows, in_flight, _SCRATCH_BYTES // max(1, each)))
        return -(-seats // WARP) * WARP if schedule.kind == Kind.STAGED else seats
