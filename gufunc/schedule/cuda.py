"""The choice of a schedule for CUDA, from the call and the device's limits."""

from __future__ import annotations

import math
from collections.abc import Iterator

from gufunc.analysis.accesses import by_buffer
from gufunc.ir import walk
from gufunc.ir.nodes import WIDTH, Const, Fold, For, Load, Program, Space
from gufunc.properties import cached_property
from gufunc.schedule.choose import Chooser
from gufunc.schedule.cost import Estimate, Estimator, levels
from gufunc.schedule.cuda_lines import LineRules
from gufunc.schedule.cuda_nests import NEST_KINDS, NestRules
from gufunc.schedule.cuda_orders import OrderRules
from gufunc.schedule.cuda_recipes import build
from gufunc.schedule.cuda_resident import ResidentRules
from gufunc.schedule.operands import bind_operands
from gufunc.schedule.schedule import SERIAL, TILE_SIDES, Kind, Schedule
from gufunc.transform.bind import SCRATCH_BYTES, SLOTS
from gufunc.transform.cut import CHUNKS, outside_loops
from gufunc.transform.hold import MOST_HELD, reused
from gufunc.transform.memory import WARP, Inapplicable, volume
from gufunc.transform.parallelise import parallelise
from gufunc.transform.place import BYTES_PER_LANE, fitting, most_bytes
from gufunc.transform.split import MOST_SCAN_STEPS
from gufunc.transform.streams import widest
from gufunc.transform.tally import needs_tally
from gufunc.transform.tile import Nest, find_tiles

# Lanes for a row of up to so many elements, after PyTorch's and QuACK's reductions.
_LANES = (64, 8), (128, 16), (8000, 32)
_BLOCK = 256  # lanes for a longer row
_MOST_LANES = 512
_SHORT = 32  # a row with no longer loop gets one thread
_BUSY = 512  # threads that keep a multiprocessor busy
_LONGEST_CHAIN = 1500  # instructions in a thread, past which an idle machine is worth another launch
_CHUNK_ITERATIONS = 128  # for each lane: enough to hide the cost of combining
_CHUNK_COST = 640  # instructions for each lane, where an iteration is costly
_ACROSS_COST = 320  # the same across rows, where a chunk is one thread and has no lanes to combine
_FEWEST_CHUNKS = 3
_LIGHT_ITERATION = 40  # instructions
_MOST_BINS = 16  # for each lane: with more, shared memory would limit the threads on a multiprocessor
_MERGE_STEP = 2  # the cost of scanning a chunk's total, in iterations, unless it has more gains to multiply
# One lane that runs a serial loop idles the others, and requests a sector for each element. Where such loops are this
# much of a row's work, and there are some rows to share the sectors of a warp's tiles, a thread for each row is better.
_MOST_WAITING, _FEWEST_STAGED = 0.25, 4
_LANES_ADVANTAGE = 2  # over a thread for each row at equal cost: lanes need no shared memory and overlap their loads
# Height, width and the side of a thread's cells, largest first, for two maps around a loop and for one.
_TILES = (64, 64, 4), (32, 32, 4), (16, 32, 2), (16, 16, 2)
_STRIPS = (1, 1024, 8), (1, 256, 4), (1, 128, 2)
_MOST_PADDING = 1.3  # cells in whole tiles, over cells needed
_MOST_KEPT = 4 * SCRATCH_BYTES  # of scratch from one launch to the next, which all rows need at once
_SHALLOWEST = 4  # a shorter inner loop has too little reuse


class CudaChooser(Chooser):
    @property
    def busy(self) -> int:
        return self.machine.processors * _BUSY

    def schedules(self) -> Iterator[Schedule]:
        yield from self._preferred()
        if self._scratch_bytes * WARP > SCRATCH_BYTES:  # a thread for each row would need a whole warp's
            yield self._team(min(_BLOCK, self._most_lanes))
        yield from (Schedule(Kind.STAGED), SERIAL)
        yield from (self._team(lanes) for lanes in (8, WARP, 4 * WARP))
        yield from (
            Schedule(Kind.LANES, WARP),
            Schedule(Kind.CHUNKS, min(_BLOCK, self._most_lanes)),
            Schedule(Kind.ACROSS),
            Schedule(Kind.BANDS, 8),
        )
        yield from filter(None, map(self.tiles, (None, 16, 32)))
        yield from self._rules.schedules()
        yield from self._resident.schedules()
        yield from self._lines.schedules()

    def tiles(self, size: int | None) -> Schedule | None:
        if not self._nests:
            return None
        found = next(iter(self._nests.values()))
        height, width = (self.estimator.trips(loop) for loop in (found.rows, found.columns))
        lanes = _BLOCK if self.rows < self.machine.processors else WARP  # for the kernel's other loops
        if size:
            height, width = (1, size * size) if found.flat else (size, size)
            return Schedule(Kind.TILES, lanes, tile=(height, width, TILE_SIDES[size]))

        def count(tile: tuple[int, int, int]) -> int:
            return math.ceil(height / tile[0]) * math.ceil(width / tile[1])

        shapes = _STRIPS if found.flat else _TILES
        cells = {tile: count(tile) * tile[0] * tile[1] for tile in shapes}
        snug = [tile for tile in shapes if cells[tile] <= max(_MOST_PADDING * height * width, min(cells.values()))]
        filling = (
            tile for tile in snug if count(tile) == 1 or count(tile) * self.rows >= 0.9 * self.machine.processors
        )
        return Schedule(Kind.TILES, lanes, tile=next(filling, snug[-1]))

    def program(self, schedule: Schedule) -> Program:
        if schedule.kind in (Kind.VECTORS, Kind.TOGETHER, Kind.LOCKSTEP, Kind.SCANS, Kind.PIECES):
            raise Inapplicable("it is for the CPU")
        depths = dict(self._estimate(schedule).depths)
        if schedule.kind == Kind.TILES:
            inside = walk.assigned(tuple(self._nests))
            depths = {counter: depth for counter, depth in depths.items() if counter not in inside}
            depths |= {loop.counter: 0 for loop in self._nests}
            if not self._nests or any(found.flat != (schedule.tile[0] == 1) for found in self._nests.values()):
                raise Inapplicable("there is no nest of its shape")
        if schedule.kind in NEST_KINDS:
            depths = self._rules.depths(schedule, depths)
        if schedule.kind == Kind.LINES:
            depths = self._lines.depths(schedule, depths)
        if schedule.kind == Kind.RESIDENT:
            depths = self._resident.depths(schedule.lanes)
        if schedule.kind == Kind.BANDS and not self._bands(schedule.lanes):
            raise Inapplicable("no outermost map has inner loops for lanes to share")
        if not depths and schedule.kind not in (Kind.SERIAL, Kind.STAGED, Kind.RESIDENT):
            raise Inapplicable("no loop is parallel")
        kernel = self.kernel.in_order if schedule.kind in (Kind.SERIAL, Kind.STAGED) else self.kernel
        return build(kernel, self.call, schedule, tuple(depths.items()), self.machine)

    def parameters(self, schedule: Schedule) -> dict[str, int]:
        return self.values | {SLOTS.name: self._slots(schedule), CHUNKS.name: self._chunks(schedule), WIDTH.name: 1}

    def _estimate(self, schedule: Schedule) -> Estimate:
        if schedule.kind in (Kind.SERIAL, Kind.STAGED):
            return Estimate()
        if schedule.kind == Kind.BANDS:  # an iteration of a band occupies all lanes
            trips = {loop.counter: self.estimator.trips(loop) * schedule.lanes for loop in self._bands(schedule.lanes)}
            return self.estimator.shared(schedule.lanes) + Estimate(0, dict.fromkeys(trips, 1), trips)
        return self.estimator.shared(schedule.lanes, schedule.kind != Kind.LANES)

    def _bands(self, lanes: int) -> list[For]:
        """The outermost maps in which `lanes` do best to share inner loops, as in a matrix times a vector."""
        shared = self.estimator.shared(lanes).depths.keys()
        verdicts = (self.kernel.verdicts[loop.counter] for loop in outside_loops(self.kernel.body))
        maps = [v.loop for v in verdicts if v.parallel and not v.folds and shared & walk.assigned(v.loop.body)]
        return [loop for loop in maps if self._owns_bins(loop)]

    def _owns_bins(self, band: For) -> bool:
        """Merging private bins stores to all of them, so no other iteration may touch any of those elements."""
        folds = (fold for loop in walk.loops(band.body) for fold in self.kernel.verdicts[loop.counter].folds)
        places = (fold.bins.storage[0] for fold in folds if fold.bins and not fold.bins.atomic)
        uses = by_buffer(band.body)

        def is_own(place: Load | Const) -> bool:
            if not isinstance(place, Load) or band.counter not in place.index:
                return False
            dimension = place.index.index(band.counter)
            return all(use.element.index[dimension] == band.counter for use in uses[place.buffer])

        return all(map(is_own, places))

    def _best_bands(self) -> Schedule | None:
        """Bands, if rows are too few to fill the device with a team for each."""

        def time(schedule: Schedule) -> float:
            threads = max(1, self._outermost_trips(schedule))
            return self._time(self._estimate(schedule).cost * schedule.lanes / threads, threads)

        sizes = (n for n in (8, WARP, _BLOCK) if self._fewest_lanes <= n <= self._most_lanes)
        fitting = [n for n in sizes if self.is_most_work(self._bands(n))]
        best = min((Schedule(Kind.BANDS, lanes) for lanes in fitting), key=time, default=None)
        idle = best and self.rows * best.lanes < self.busy and self._estimate(best).cost > _LONGEST_CHAIN
        return best if idle else None

    @cached_property
    def _rules(self) -> NestRules:
        return NestRules(self, self.busy, self._most_lanes)

    @cached_property
    def _lines(self) -> LineRules:
        return LineRules(self, self.busy, self._most_lanes)

    @cached_property
    def _resident(self) -> ResidentRules:
        return ResidentRules(self, self.busy)

    @cached_property
    def _nests(self) -> dict[For, Nest]:
        """Those of the same shape as the costliest, which comes first."""
        loops = sorted(outside_loops(self.kernel.body), key=lambda loop: -self.estimator.alone((loop,)))
        nests = {loop: found for loop in loops if (found := find_tiles(loop, self.kernel.verdicts, self.memory))}
        return {loop: found for loop, found in nests.items() if found.flat == next(iter(nests.values())).flat}

    def _preferred(self) -> Iterator[Schedule]:
        span = max(self.estimator.shared(min(WARP, self._most_lanes)).trips.values(), default=0)
        alone = self.estimator.alone()
        yield from self._resident.preferred()
        if self.rows * self._scratch_bytes <= _MOST_KEPT:
            yield from self._lines.preferred()
        yield from self._for_orderings(span)
        if self.rows_adjacent():
            across = Schedule(Kind.ACROSS)
            if self.rows < self.busy and span >= 2 * _CHUNK_ITERATIONS and self._gains_from_chunks(across):
                yield across
            if 4 * self.rows >= self.busy or alone < _LONGEST_CHAIN:
                return
        if (tiles := self.tiles(None)) and self._gains_from_tiles():
            yield tiles
        yield from self._rules.preferred()
        if bands := self._best_bands():
            yield bands
        stageable = not self.estimator.unstaged
        if span < _SHORT and stageable and (self.rows >= WARP or alone < _LONGEST_CHAIN):
            return
        lanes = min(self._lanes(span), self._most_lanes)
        if span <= 2 * _SHORT and stageable and lanes == WARP and self.rows * _LANES[0][1] >= self.busy:
            return  # half of the lanes would idle
        shared, chunked = self.estimator.shared(lanes), Schedule(Kind.CHUNKS, min(_BLOCK, self._most_lanes))
        if stageable and self.rows >= _FEWEST_STAGED and shared.waiting > _MOST_WAITING * alone:
            return
        long = shared.cost > _LONGEST_CHAIN * (1 + levels(self._folds(chunked.lanes)))
        launches = sum(loop.counter in shared.depths for loop in outside_loops(self.kernel.body))
        long &= shared.cost > _CHUNK_COST * launches  # many short loops gain nothing from a launch for each
        if long and self.rows * lanes < self.busy and self._gains_from_chunks(chunked):
            yield chunked
        while lanes > WARP and lanes * shared.waiting > alone:
            lanes //= 2  # more would only wait
        cost = self.estimator.shared(lanes).cost
        crowded = self._most_lanes < WARP  # private bins fill the shared memory
        advantage = _LANES_ADVANTAGE if stageable and not crowded else 1
        if self._time(cost, lanes) < advantage * self._time(self._in_order_cost(), 1):
            yield self._team(lanes)

    def _for_orderings(self, span: int) -> Iterator[Schedule]:
        """However the rows lie: one thread's sort branches and scatters at every step."""
        orders = OrderRules(self)
        if not orders.apply():
            return
        lanes = min(max(self._lanes(max(span, orders.longest())), orders.fewest_lanes()), self._most_lanes)
        cost = self.estimator.shared(lanes).cost
        if orders.long and self.rows * lanes < self.busy:
            if cost * (1 - self.rows * lanes / self.busy) > orders.launches() * _LONGEST_CHAIN:
                yield Schedule(Kind.CHUNKS, min(_BLOCK, self._most_lanes))
        if self._time(cost, lanes) < self._time(self._in_order_cost(), 1):
            yield self._team(lanes)

    def _in_order_cost(self) -> float:
        kernel = self.kernel.in_order
        return Estimator(kernel, bind_operands(kernel, self.call).memory, self.values, self.machine).alone()

    def _gains_from_tiles(self) -> bool:
        found = next(iter(self._nests.values()))
        height, width, depth = (self.estimator.trips(loop) for loop in (found.rows, found.columns, found.inner))
        large = width >= _STRIPS[-1][1] if found.flat else min(height, width) >= _TILES[-1][0] * 3 // 4
        return large and depth >= _SHALLOWEST and self.is_most_work(list(self._nests))

    @cached_property
    def _most_lanes(self) -> int:
        """Scans and private bins stay within a warp, and many such bins fit in shared memory only for fewer lanes."""
        counters = {**self.estimator.shared(2).depths, **self.estimator.shared(WARP).depths}
        folds = [self.kernel.verdicts[counter].folds for counter in counters]
        return next(n for n in (_MOST_LANES, WARP, 16, 8, 4, 2) if all(self.estimator.fits(each, n) for each in folds))

    @cached_property
    def _fewest_lanes(self) -> int:
        """Lanes share atomic bins, so many of those call for a large team."""
        lanes, most = 8, min(_BLOCK, self._most_lanes)
        while lanes < most and self._bins(lanes) > max(_MOST_BINS, self._bins(2 * lanes)):
            lanes *= 2
        return lanes

    def _lanes(self, span: int) -> int:
        if self.call.general and span >= _SHORT:  # one team serves the rest of the class
            span = min((each.most for each in self.call.sizes if each.most >= span), default=span)
        lanes = next((lanes for longest, lanes in _LANES if span <= longest), _BLOCK)
        body = parallelise(self.kernel.body, self.estimator.shared(lanes).depths, self.kernel.verdicts)
        parallel = [loop for loop in walk.loops(body) if loop.folds is not None]
        if span >= _SHORT and any(widest(loop, self.memory, self.memory.facts) == 1 for loop in parallel):
            lanes = max(lanes, WARP)  # without wide accesses, fewer lanes would use only part of each sector
        while self.rows * lanes < self.busy and span > 16 * lanes and lanes < _BLOCK:
            lanes *= 2
        lanes = max(lanes, self._fewest_lanes)
        if self._team(_MOST_LANES).holds:
            while span > lanes * MOST_HELD and lanes < _MOST_LANES:
                lanes *= 2
        kept = fitting(body, self.memory, self.machine.shared_bytes, WARP)
        while sum(most_bytes(buffer, self.memory) for buffer in kept) > lanes * BYTES_PER_LANE and span > lanes:
            lanes *= 2  # or the scratch in shared memory would limit the threads on a multiprocessor
        return lanes

    def _team(self, lanes: int) -> Schedule:
        body = parallelise(self.kernel.body, self.estimator.shared(lanes).depths, self.kernel.verdicts)
        return Schedule(Kind.LANES, lanes, holds=bool(reused(body, self.memory, lanes)))

    def _outermost_trips(self, schedule: Schedule) -> int:
        trips = self._estimate(schedule).trips
        return max((trips.get(loop.counter, 0) for loop in outside_loops(self.kernel.body)), default=0)

    def _gains_from_chunks(self, schedule: Schedule) -> bool:
        """Whether the outermost parallel loops are long, and most of the work."""
        loops = [loop for loop in outside_loops(self.kernel.body) if loop.counter in self._estimate(schedule).depths]
        rounds = self._outermost_trips(schedule) / schedule.lanes
        bins = self._bins(schedule.lanes) if schedule.lanes > 1 else 0  # which every chunk clears and merges
        return self.is_most_work(loops) and rounds >= max(2, bins)

    def _chunks(self, schedule: Schedule) -> int:
        if count := self._rules.chunks(schedule):
            return count
        if schedule.kind not in (Kind.CHUNKS, Kind.BANDS, Kind.ACROSS, Kind.TILES, Kind.LINES, *NEST_KINDS):
            return 1
        each = self._outermost_trips(schedule) / schedule.lanes
        across = schedule.kind == Kind.ACROSS  # its estimate would count coalesced accesses as scattered
        by_cost = self.estimator.alone() / _ACROSS_COST if across else self._estimate(schedule).cost / _CHUNK_COST
        if schedule.kind == Kind.CHUNKS:  # each fold is combined in every chunk, so have fewer while the device is busy
            enough = min(by_cost, self.busy / (self.rows * schedule.lanes))
            combined = [fold for fold in self._folds(schedule.lanes) if not fold.scan]
            by_cost = max(enough, by_cost / max(1, len(combined)))
        wanted = min(each, max(each / _CHUNK_ITERATIONS, by_cost))
        work = max(each, self._estimate(schedule).cost / _LIGHT_ITERATION)  # in iterations that only update a bin
        wanted = min(wanted, work / max(1, 2 * self._bins(schedule.lanes)))  # a chunk clears and merges every bin
        if scans := [fold for fold in self._folds(schedule.lanes) if fold.scan]:
            # One team scans the chunks' totals, which should take no longer than a chunk does.
            step = max(_MERGE_STEP, sum(len(fold.gains) for fold in scans))
            wanted = min(wanted, math.sqrt(self._outermost_trips(schedule) / step), each / MOST_SCAN_STEPS)
        filling = 4 * self.busy / (self.rows * schedule.lanes)
        return max(_FEWEST_CHUNKS, round(min(wanted, filling)))

    def _folds(self, lanes: int) -> tuple[Fold, ...]:
        """Of the loops that `lanes` share."""
        return sum((self.kernel.verdicts[counter].folds for counter in self.estimator.shared(lanes, True).depths), ())

    def _bins(self, lanes: int) -> float:
        """The cells of bins that each lane clears and merges."""
        return self.estimator.bins(self._folds(lanes), lanes)

    def _time(self, cost: float, lanes: int) -> float:
        return cost * max(1, self.rows * lanes / self.busy)

    @cached_property
    def _scratch_bytes(self) -> int:
        """Of one row."""
        scratch = [buffer for buffer in self.kernel.buffers.values() if buffer.space == Space.SCRATCH]
        return sum(max(0, self.estimator.value(volume(b.shape).expr) or 0) * b.dtype.itemsize for b in scratch)

    def _slots(self, schedule: Schedule) -> int:
        each = self._scratch_bytes
        for bins in (fold.bins for fold in self._folds(schedule.lanes) if fold.bins and schedule.lanes > 1):
            each += needs_tally(bins, self.memory, True) * (self.estimator.value(bins.count) or 0) * bins.word.itemsize
        in_flight = self.machine.processors * self.machine.threads_per_processor // schedule.lanes
        slots = max(1, min(self.rows, in_flight, SCRATCH_BYTES // max(1, each)))
        return -(-slots // WARP) * WARP if schedule.kind in (Kind.SERIAL, Kind.STAGED) else slots
