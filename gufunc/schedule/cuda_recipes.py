"""The transformations that each kind of CUDA schedule applies to a row, in order."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from gufunc.analysis.bounds import is_hosted
from gufunc.analysis.pairs import find_pairs
from gufunc.ir import walk
from gufunc.ir.nodes import Body, Expr, For, If, Launch, Program, Space, Stmt, Var
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.schedule.classes import CallClass
from gufunc.schedule.geometry import Machine
from gufunc.schedule.operands import bind_operands
from gufunc.schedule.prepare import PreparedKernel
from gufunc.schedule.schedule import Kind, Schedule
from gufunc.transform.bind import (
    LIVE,
    PRIVATE_BYTES,
    RESIDENT_IN_SCANS,
    ROW,
    ROWS,
    SLOT,
    SLOTS,
    ProgramBuilder,
    keep_private,
    place_scratch,
)
from gufunc.transform.columns import by_columns
from gufunc.transform.cut import Phase, cut, in_bands, in_chunks, outside_loops
from gufunc.transform.hold import hold, reused
from gufunc.transform.lines import by_lines, short_and_long
from gufunc.transform.memory import WARP, Inapplicable
from gufunc.transform.mirror import mirror_scattered
from gufunc.transform.order_device import across_device, long_orderings
from gufunc.transform.order_network import in_networks
from gufunc.transform.order_serial import expand_serially
from gufunc.transform.order_team import narrow_orders, prepare_for_team
from gufunc.transform.overlay import overlay
from gufunc.transform.pairs import in_pair_tiles
from gufunc.transform.parallelise import parallelise
from gufunc.transform.place import buffers_in, fitting, interleave_shared, keep_shared, most_bytes, team_room
from gufunc.transform.recompute import recompute
from gufunc.transform.registers import keep_in_registers
from gufunc.transform.resident import resident
from gufunc.transform.search import stop_searches
from gufunc.transform.share import is_parallel, share
from gufunc.transform.split import MOST_SCAN_STEPS
from gufunc.transform.stage import in_registers, in_tiles
from gufunc.transform.streams import MOST_ELEMENTS
from gufunc.transform.tally import tally
from gufunc.transform.team import Team
from gufunc.transform.tile import find_tiles, tiled
from gufunc.transform.transpose import find_transposition, transposed


@functools.lru_cache(maxsize=512)
@compiler_pass(Dialect.CUDA)
def build(
    kernel: PreparedKernel, call: CallClass, schedule: Schedule, depths: tuple[tuple[Var, int], ...], machine: Machine
) -> Program:
    """`depths` is as `parallelise` takes it, with 0 for a nest that the schedule's own transformation takes."""
    shared = {counter: depth for counter, depth in depths if depth}
    body = stop_searches(parallelise(kernel.body, shared, kernel.verdicts), kernel.verdicts)
    builder = bind_operands(kernel, call)
    if schedule.lanes > 1 and any(fold.scan for counter in shared for fold in kernel.verdicts[counter].folds):
        builder = replace(builder, resident=RESIDENT_IN_SCANS)
    recipe = _Recipe(kernel, schedule, machine, builder, dict(depths).keys() - shared)
    if recipe.stores_temporaries(body):
        body = recompute(body, kernel.body, shared, recipe.memory)
    body = tally(body, recipe.memory, one_team=schedule.kind == Kind.LANES)
    body = recipe.orderings(body)
    steps = {
        Kind.SERIAL: recipe.serial,
        Kind.STAGED: recipe.staged,
        Kind.LANES: recipe.lanes,
        Kind.RESIDENT: recipe.resident,
        Kind.TILES: recipe.tiles,
        Kind.COLUMNS: recipe.columns,
        Kind.COLUMN_CHUNKS: recipe.columns,
        Kind.TRANSPOSED: recipe.transposed,
        Kind.PAIRS: recipe.pairs,
        Kind.LINES: recipe.lines,
    }
    return steps.get(schedule.kind, recipe.chunks)(body)


@dataclass
class _Recipe:
    kernel: PreparedKernel
    schedule: Schedule
    machine: Machine
    builder: ProgramBuilder
    own: Collection[Var]  # the counters of the nests that the schedule is for

    def __post_init__(self) -> None:
        self.memory = self.builder.memory
        self.team = Team(self.schedule.lanes)
        self.sizes: Mapping[str, Expr] = {}
        self.spread: Mapping[Stmt, list[Phase]] = {}  # the sorts and selections that take launches of their own

    def orderings(self, body: Body) -> Body:
        """Expands them for one thread, or prepares them for `share` and `cut` to expand."""
        if self.schedule.kind == Kind.LINES:
            return prepare_for_team(body, self.team.lanes, self.memory, walk.orderings(tuple(self._nests(body))))
        if self.team.lanes == 1:
            return expand_serially(in_networks(body, self.memory), self.memory)
        if self.schedule.kind in (Kind.LANES, Kind.CHUNKS):  # the others work from the loops as they were judged
            body = narrow_orders(body, self.memory)
        long = long_orderings(body, self.memory) if self.schedule.kind == Kind.CHUNKS else []
        body, self.spread = across_device(body, long, self.memory)
        return prepare_for_team(body, self.team.lanes, self.memory, long)

    def stores_temporaries(self, body: Body) -> bool:
        """Whether lanes would pass them through device memory. Tiles are built from the loops as they were judged."""
        held = reused(body, self.memory, self.team.lanes) if self.schedule.holds else []
        is_held = any(buffer.space == Space.SCRATCH for buffer in held)
        return not is_held and self.schedule.kind in (Kind.LANES, Kind.CHUNKS, Kind.BANDS, Kind.ACROSS)

    def serial(self, body: Body) -> Program:
        Team(WARP).declare_ranges(self.memory)
        body = self._place_scratch(body)
        if buffers_in(body, self.memory, Space.SHARED):
            return self._program([self.builder.warps((If(LIVE, body),), self.machine.shared_bytes)])
        return self._program([self.builder.teams(body, self.team, self.machine.shared_bytes)])

    def staged(self, body: Body) -> Program:
        Team(WARP).declare_ranges(self.memory)
        direct = in_registers(body, self.memory)
        if tiled := in_tiles(direct, self.memory, self.machine.shared_bytes):
            tiled = self._place_scratch(tiled)
            return self._program([self.builder.warps(tiled, self.machine.shared_bytes)])
        if direct is body:
            raise Inapplicable("no operand has contiguous rows to stage")
        return self.serial(direct)

    def resident(self, body: Body) -> Program:
        self.team.declare_ranges(self.memory)
        body = resident(body, self.kernel.body, self._nests(body), self.team, self.builder)
        return self._program([self.builder.blocks(body, self.team, self.machine.shared_bytes)])

    def lanes(self, body: Body) -> Program:
        self.team.declare_ranges(self.memory)
        held: dict[str, str] = {}
        if self.schedule.holds:
            body, held = hold(body, reused(body, self.memory, self.team.lanes), self.memory, self.team.lanes)
        room = team_room(self.team.lanes, self.machine.shared_bytes)
        body = overlay(body, self.memory, room)
        room -= sum(most_bytes(each, self.memory) for each in fitting(body, self.memory, room, self.team.lanes))
        if self.schedule.kind != Kind.PAIRS:  # whose tiles are staged already
            body = mirror_scattered(body, self.kernel.body, self.memory, room)
        self.sizes = place_scratch(self.memory, SLOT, SLOTS)
        body = share(body, self.team, held, self.memory)
        keep_shared(body, self.memory, self.team.lanes, self.machine.shared_bytes)
        self._persist(body)
        return self._program([self.builder.teams(body, self.team, self.machine.shared_bytes)])

    def tiles(self, body: Body) -> Program:
        nests = {loop: find_tiles(loop, self.kernel.verdicts, self.memory) for loop in self._nests(body)}
        phases = {loop: [tiled(found, self.schedule.tile, self.memory)] for loop, found in nests.items() if found}
        return self.chunks(body, phases)

    def transposed(self, body: Body) -> Program:
        nests = {loop: find_transposition(loop, self.kernel.verdicts, self.memory) for loop in self._nests(body)}
        return self.chunks(body, {loop: [transposed(found, self.memory)] for loop, found in nests.items() if found})

    def columns(self, body: Body) -> Program:
        """Every outermost map gets a thread for each iteration."""
        maps = [loop for loop in outside_loops(body) if loop.folds == () and is_hosted(loop.start, loop.stop)]
        return self.chunks(body, {loop: by_columns(loop, self.memory) for loop in maps})

    def pairs(self, body: Body) -> Program:
        self.team.declare_ranges(self.memory)
        nests = {loop: find_pairs(loop, self.kernel.verdicts, self.memory.facts) for loop in self._nests(body)}
        code = {loop: in_pair_tiles(found, self.memory) for loop, found in nests.items() if found}
        body = walk.rewrite_statements(body, lambda s: code[s][0] if isinstance(s, For) and s in code else (s,))
        phases = {tiles: in_bands(tiles, self.memory) for _, tiles in code.values() if tiles}
        return self.chunks(body, phases) if phases else self.lanes(body)

    def lines(self, body: Body) -> Program:
        def phase(loop: For, own: Collection[str], lanes: int) -> Phase:
            found, sizes = by_lines(loop, own, Team(lanes), self.memory, self.machine.shared_bytes)
            self.sizes = {**self.sizes, **sizes}
            return found

        def phases(loop: For) -> list[Phase]:
            own, lanes = self.kernel.lines[loop.counter], self.schedule.line_lanes
            versions = short_and_long(self.kernel.verdicts[loop.counter].loop, loop, own, self.memory)
            if versions is None:
                return [phase(loop, own, lanes)]
            short, its_own, long = versions
            return [phase(short, its_own, 1), phase(long, own, lanes)]

        return self.chunks(body, {loop: phases(loop) for loop in self._nests(body)})

    def _nests(self, body: Body) -> list[For]:
        return [loop for loop in outside_loops(body) if loop.counter in self.own]

    def chunks(self, body: Body, nests: Mapping[For, list[Phase]] | None = None) -> Program:
        """Beside `nests`, whose phases are given, other loops are cut only for teams of several warps."""
        across, nests = self.schedule.kind == Kind.ACROSS, nests or {}
        others = (loop for loop in outside_loops(body) if is_parallel(loop))
        loops = [*nests, *(others if not nests or self.team.lanes > WARP else ())]
        if not loops:
            raise Inapplicable("no outermost loop suits it")

        def widen(loop: For) -> list[Phase]:
            if loop in nests:
                return nests[loop]
            if any(map(is_parallel, walk.statements(loop.body))):
                return in_bands(loop, self.memory)
            steps = MOST_SCAN_STEPS if any(fold.scan for fold in loop.folds or ()) else MOST_ELEMENTS  # whole rounds
            return in_chunks(loop, self.team.lanes * steps, self.memory)

        self.team.declare_ranges(self.memory)
        phases = cut(body, loops, widen, self.memory, self.spread)
        self.sizes = {**self.sizes, **place_scratch(self.memory, ROW, ROWS, interleaved=across, placed=self.sizes)}
        launches = []
        for phase in phases:
            team = Team(phase.lanes) if phase.lanes else self.team
            body = phase.body if phase.lanes else share(phase.body, team, {}, self.memory)
            launch = self.builder.teams(body, team, self.machine.shared_bytes, phase.pieces, across)
            launches.append(replace(launch, doubling=phase.doubling))
        return self._program(launches)

    def _place_scratch(self, body: Body) -> Body:
        """For a thread for each row: in its registers, in shared memory, in its local memory or in the workspace."""
        body = keep_in_registers(body, self.memory)
        interleave_shared(body, self.memory, self.machine.shared_bytes)
        keep_private(self.memory, PRIVATE_BYTES)
        self.sizes = place_scratch(self.memory, SLOT, SLOTS, interleaved=True)
        self._persist(body)
        return body

    def _persist(self, body: Body) -> None:
        """Scratch in device memory is reused from row to row."""
        self.builder = replace(self.builder, persistent=bool(buffers_in(body, self.memory, Space.SCRATCH)))

    def _program(self, launches: list[Launch]) -> Program:
        return self.builder.program(self.kernel.name, launches, self.sizes)
