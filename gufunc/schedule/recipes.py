"""The transformations that each kind of schedule applies to a row, in order."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

from gufunc.ir import walk
from gufunc.ir.nodes import Body, Expr, Launch, Program, Space, Var
from gufunc.schedule.classes import CallClass
from gufunc.schedule.geometry import Machine
from gufunc.schedule.operands import bind_operands, with_values
from gufunc.schedule.prepare import Row
from gufunc.schedule.schedule import Kind, Schedule
from gufunc.transform.bind import ROW, ROWS, SEAT, SEATS, Binding, keep_private, place_scratch
from gufunc.transform.cut import cut, in_chunks, outside_loops
from gufunc.transform.hold import hold, reused
from gufunc.transform.memory import WARP, Inapplicable
from gufunc.transform.reorder import parallelise
from gufunc.transform.share import is_parallel, share
from gufunc.transform.stage import in_registers, in_tiles
from gufunc.transform.team import Team

_PRIVATE_BYTES = {True: 1024, False: 16384}  # of small scratch in a thread's own memory, on CUDA and on the CPU


@functools.lru_cache(maxsize=512)
def build(
    row: Row, call: CallClass, schedule: Schedule, depths: tuple[tuple[Var, int], ...], machine: Machine
) -> Program:
    binding = bind_operands(row, call)
    body = with_values(parallelise(row.body, dict(depths), row.verdicts), row, call)
    recipe = _Recipe(row, schedule, machine, binding)
    if not machine.cuda:
        return recipe.tasks(body)
    steps = {Kind.SERIAL: recipe.serial, Kind.STAGED: recipe.staged, Kind.LANES: recipe.lanes}
    return steps.get(schedule.kind, recipe.chunks)(body)


@dataclass
class _Recipe:
    row: Row
    schedule: Schedule
    machine: Machine
    binding: Binding

    def __post_init__(self) -> None:
        self.memory = self.binding.memory
        self.team = Team(self.schedule.lanes)
        self.sizes: Mapping[str, Expr] = {}

    def tasks(self, body: Body) -> Program:
        self._seat(body, interleaved=False)
        return self._program([self.binding.tasks(body)])

    def serial(self, body: Body) -> Program:
        self._seat(body, interleaved=True)
        self.team.teach(self.memory)
        return self._program([self.binding.teams(body, self.team, self.machine.shared_bytes)])

    def staged(self, body: Body) -> Program:
        self._seat(body, interleaved=True)
        Team(WARP).teach(self.memory)
        direct = in_registers(body, self.memory)
        if tiled := in_tiles(direct, self.memory, self.machine.shared_bytes):
            return self._program([self.binding.warps(tiled, self.machine.shared_bytes)])
        if direct is body:
            raise Inapplicable("no operand has contiguous rows to stage")
        return self.serial(direct)

    def lanes(self, body: Body) -> Program:
        self.team.teach(self.memory)
        held: dict[str, str] = {}
        if self.schedule.holds:
            body, held = hold(body, reused(body, self.memory, self.team.lanes), self.memory, self.team.lanes)
        self._seat(body, interleaved=False)
        body = share(body, self.team, held, self.memory)
        return self._program([self.binding.teams(body, self.team, self.machine.shared_bytes)])

    def chunks(self, body: Body) -> Program:
        across, loops = self.schedule.kind == Kind.ACROSS, [loop for loop in outside_loops(body) if is_parallel(loop)]
        if not loops:
            raise Inapplicable("no outermost loop is parallel")
        self.team.teach(self.memory)
        stages = cut(body, loops, lambda loop: in_chunks(loop, self.team.lanes, self.memory), self.memory)
        self.sizes = place_scratch(self.memory, ROW, ROWS, interleaved=across)
        shared = [(share(stage.body, self.team, {}, self.memory), stage.pieces) for stage in stages]
        return self._program(
            [self.binding.teams(b, self.team, self.machine.shared_bytes, n, across) for b, n in shared]
        )

    def _seat(self, body: Body, interleaved: bool) -> None:
        if self.team.lanes == 1:
            keep_private(self.memory, _PRIVATE_BYTES[self.machine.cuda])
        self.sizes = place_scratch(self.memory, SEAT, SEATS, interleaved)
        used = [self.memory.buffers.get(name) for name in walk.read(body) | walk.written(body)]
        self.binding = replace(self.binding, seated=any(buffer and buffer.space == Space.SCRATCH for buffer in used))

    def _program(self, launches: list[Launch]) -> Program:
        return self.binding.program(self.row.name, launches, self.sizes)
