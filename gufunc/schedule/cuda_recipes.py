"""The transformations that each kind of CUDA schedule applies to a row, in order."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from gufunc.ir import walk
from gufunc.ir.nodes import Body, Expr, For, Launch, Program, Space, Var
from gufunc.schedule.classes import CallClass
from gufunc.schedule.geometry import Machine
from gufunc.schedule.operands import bind_operands
from gufunc.schedule.prepare import Row
from gufunc.schedule.schedule import Kind, Schedule
from gufunc.transform.bind import ROW, ROWS, SEAT, SEATS, Binding, keep_private, place_scratch
from gufunc.transform.cut import Stage, cut, in_chunks, outside_loops
from gufunc.transform.hold import hold, reused
from gufunc.transform.memory import WARP, Inapplicable
from gufunc.transform.reorder import parallelise
from gufunc.transform.share import is_parallel, share
from gufunc.transform.stage import in_registers, in_tiles
from gufunc.transform.streams import MOST_ELEMENTS
from gufunc.transform.team import Team
from gufunc.transform.tile import find_nest, tiled

_PRIVATE_BYTES = 512  # of scratch in a thread's registers or local memory


@functools.lru_cache(maxsize=512)
def build(
    row: Row, call: CallClass, schedule: Schedule, depths: tuple[tuple[Var, int], ...], machine: Machine
) -> Program:
    """`depths` is as `parallelise` takes it, with 0 for a loop to be tiled."""
    shared = {counter: depth for counter, depth in depths if depth}
    body = parallelise(row.body, shared, row.verdicts)
    recipe = _Recipe(row, schedule, machine, bind_operands(row, call), dict(depths).keys() - shared)
    steps = {Kind.SERIAL: recipe.serial, Kind.STAGED: recipe.staged, Kind.LANES: recipe.lanes}
    return steps.get(schedule.kind, recipe.chunks)(body)


@dataclass
class _Recipe:
    row: Row
    schedule: Schedule
    machine: Machine
    binding: Binding
    tiled: Collection[Var]

    def __post_init__(self) -> None:
        self.memory = self.binding.memory
        self.team = Team(self.schedule.lanes)
        self.sizes: Mapping[str, Expr] = {}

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
        across, nests = self.schedule.kind == Kind.ACROSS, {}
        loops = [loop for loop in outside_loops(body) if is_parallel(loop)]
        if self.schedule.kind == Kind.TILES:
            serial = (loop for loop in outside_loops(body) if loop.counter in self.tiled)
            nests = {loop: found for loop in serial if (found := find_nest(loop, self.row.verdicts, self.memory))}
            loops = [*nests, *(loops if self.team.lanes > WARP else ())]
        if not loops:
            raise Inapplicable("no outermost loop suits it")

        def widen(loop: For) -> list[Stage]:
            if loop in nests:
                return [tiled(nests[loop], self.schedule.tile, self.memory, self.row.strict)]
            if any(map(is_parallel, walk.statements(loop.body))):  # a band: its team takes the iterations in turn
                return in_chunks(replace(loop, folds=None), 1, self.memory)
            return in_chunks(loop, self.team.lanes * MOST_ELEMENTS, self.memory)

        self.team.teach(self.memory)
        stages = cut(body, loops, widen, self.memory)
        self.sizes = place_scratch(self.memory, ROW, ROWS, interleaved=across)
        launches = []
        for stage in stages:
            team = Team(stage.lanes) if stage.lanes else self.team
            body = stage.body if stage.lanes else share(stage.body, team, {}, self.memory)
            launches.append(self.binding.teams(body, team, self.machine.shared_bytes, stage.pieces, across))
        return self._program(launches)

    def _seat(self, body: Body, interleaved: bool) -> None:
        if self.team.lanes == 1:
            keep_private(self.memory, _PRIVATE_BYTES)
        self.sizes = place_scratch(self.memory, SEAT, SEATS, interleaved)
        used = [self.memory.buffers.get(name) for name in walk.read(body) | walk.written(body)]
        self.binding = replace(self.binding, seated=any(buffer and buffer.space == Space.SCRATCH for buffer in used))

    def _program(self, launches: list[Launch]) -> Program:
        return self.binding.program(self.row.name, launches, self.sizes)
