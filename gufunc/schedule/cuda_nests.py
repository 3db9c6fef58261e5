"""The rules for the CUDA schedules that each suit one kind of nest: columns, transpositions and all pairs."""

from __future__ import annotations

import math
from collections.abc import Iterator

from gufunc.analysis.bounds import is_hosted
from gufunc.analysis.pairs import Pairs, find_pairs
from gufunc.ir import walk
from gufunc.ir.nodes import For, Var
from gufunc.properties import cached_property
from gufunc.schedule.choose import Chooser
from gufunc.schedule.schedule import Kind, Schedule
from gufunc.transform import pairs
from gufunc.transform.columns import NARROW, walks_columns
from gufunc.transform.cut import outside_loops
from gufunc.transform.memory import WARP, Inapplicable
from gufunc.transform.parallelise import nest
from gufunc.transform.transpose import Transposition, find_transposition

NEST_KINDS = Kind.COLUMNS, Kind.COLUMN_CHUNKS, Kind.TRANSPOSED, Kind.PAIRS

_BLOCK = 256  # lanes for a kernel's other loops, where rows are few
_LEAST_WORK = 4096  # instructions in a row, below which a team for each row ends as soon
_FEWEST_COLUMNS = 8  # that fill a sector
_LONGEST_COLUMN = 256  # iterations in a thread, past which an idle machine is worth two more launches
_SHORTEST_CHUNK = 64  # iterations: saving and merging a chunk's state then adds 3 % to the traffic
_SHORTEST_NARROW_CHUNK = 256  # where a warp merges them, whose loads are scattered
_NARROWEST_TRANSPOSED = 12  # a narrower matrix would leave most of a tile's lanes idle
_FEWEST_PAIRED = 24  # iterations of each loop; a thread for each row stages a shorter row whole
_MOST_TILE_CHUNKS = 2**20  # of all rows together, each with a state in the workspace


class NestRules:
    """`busy` threads fill the device, and a kernel's other loops allow teams of at most `most_lanes`."""

    def __init__(self, chooser: Chooser, busy: int, most_lanes: int) -> None:
        self.chooser, self.busy, self.rows = chooser, busy, chooser.rows
        self.verdicts, self.estimator = chooser.kernel.verdicts, chooser.estimator
        self.lanes = min(most_lanes, _BLOCK if self.rows < chooser.machine.processors else WARP)
        self.loops = sorted(outside_loops(chooser.kernel.body), key=lambda loop: -self.estimator.alone((loop,)))

    def preferred(self) -> Iterator[Schedule]:
        if self._matters(list(self._pairs)) and self._shortest_paired() >= _FEWEST_PAIRED:
            yield Schedule(Kind.PAIRS, WARP)
        if self._matters(list(self._transpositions)) and self._narrowest_transposed() >= _NARROWEST_TRANSPOSED:
            yield Schedule(Kind.TRANSPOSED, self.lanes)
        if self._matters(self._columns) and (self._width() >= _FEWEST_COLUMNS or self.rows * WARP < self.busy):
            if self.rows * self._width() < self.busy and self._height() > _LONGEST_COLUMN:
                yield Schedule(Kind.COLUMN_CHUNKS, self.lanes)
            yield Schedule(Kind.COLUMNS, self.lanes)

    def schedules(self) -> Iterator[Schedule]:
        return (Schedule(kind, WARP if kind == Kind.PAIRS else self.lanes) for kind in NEST_KINDS)

    def depths(self, schedule: Schedule, others: dict[Var, int]) -> dict[Var, int]:
        """As `cuda_recipes.build` takes them. `others` has those for the rest of the kernel."""
        loops = {Kind.PAIRS: list(self._pairs), Kind.TRANSPOSED: list(self._transpositions)}.get(
            schedule.kind, self._columns
        )
        long = self._long_loops() if schedule.kind == Kind.COLUMN_CHUNKS else []
        if not loops or (schedule.kind == Kind.COLUMN_CHUNKS and not long):
            raise Inapplicable("there is no nest of its kind")
        if schedule.kind == Kind.PAIRS and schedule.lanes != WARP:
            raise Inapplicable("a tile of pairs needs one warp")
        inside = walk.assigned(tuple(loops))
        depths = {counter: depth for counter, depth in others.items() if counter not in inside}
        if schedule.kind in (Kind.PAIRS, Kind.TRANSPOSED):
            return depths | {loop.counter: 0 for loop in loops}
        return depths | {loop.counter: len(self._maps(loop)) for loop in loops} | {loop.counter: 1 for loop in long}

    def chunks(self, schedule: Schedule) -> int | None:
        """How many pieces a long loop is cut into, where the nest decides that."""
        if schedule.kind == Kind.PAIRS:
            sides = ((found.outer, found.inner) for found in self._pairs.values())
            stops = ([self.estimator.value(loop.stop) or 0 for loop in loops] for loops in sides)
            tiles = max(math.prod(math.ceil(max(1, stop) / pairs.SIDE) for stop in both) for both in stops)
            return max(1, min(tiles, _MOST_TILE_CHUNKS // self.rows))
        if schedule.kind == Kind.COLUMN_CHUNKS:
            filling = 4 * self.busy // max(1, self.rows * self._width())
            merging, shortest = (WARP, _SHORTEST_NARROW_CHUNK) if self._width() <= NARROW else (1, _SHORTEST_CHUNK)
            balanced = math.isqrt(merging * self._height())  # a lane merges as many chunks as a chunk has iterations
            return max(2, min(self._height() // shortest, filling, balanced))
        return None

    def _matters(self, loops: list[For]) -> bool:
        return bool(loops) and self.chooser.is_most_work(loops) and self.estimator.alone(tuple(loops)) > _LEAST_WORK

    @cached_property
    def _pairs(self) -> dict[For, Pairs]:
        facts = self.chooser.memory.facts
        return {loop: found for loop in self.loops if (found := find_pairs(loop, self.verdicts, facts))}

    def _shortest_paired(self) -> int:
        found = next(iter(self._pairs.values()))
        return min(self.estimator.trips(found.outer), self.estimator.trips(found.inner))

    @cached_property
    def _transpositions(self) -> dict[For, Transposition]:
        memory = self.chooser.memory
        return {loop: found for loop in self.loops if (found := find_transposition(loop, self.verdicts, memory))}

    def _narrowest_transposed(self) -> int:
        found = next(iter(self._transpositions.values()))
        return min(self.estimator.trips(found.down), self.estimator.trips(found.across))

    @cached_property
    def _columns(self) -> list[For]:
        maps = {loop: self._maps(loop) for loop in self.loops}
        return [loop for loop, found in maps.items() if found and walks_columns(found[-1], self.chooser.memory)]

    def _maps(self, loop: For) -> list[For]:
        """The box of maps that begins with `loop`, if the host knows its size."""
        found = [each for each in nest(loop, self.verdicts) if self.verdicts[each.counter].kind == "map"]
        return found if found[:1] == [loop] and all(is_hosted(each.start, each.stop) for each in found) else []

    def _long_loops(self) -> list[For]:
        """Those that walk down the columns, and that chunks can share."""
        inner = (each for loop in self._columns for each in outside_loops(self._maps(loop)[-1].body))
        verdicts = (self.verdicts[loop.counter] for loop in inner)
        return [v.loop for v in verdicts if v.parallel and not any(fold.bins for fold in v.folds)]

    def _width(self) -> int:
        return math.prod(map(self.estimator.trips, self._maps(self._columns[0])))

    def _height(self) -> int:
        return max(map(self.estimator.trips, self._long_loops()), default=0)
