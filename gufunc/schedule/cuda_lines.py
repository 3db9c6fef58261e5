"""When each line of a matrix, or each window, that a loop sorts should get a team of its own, and of what size."""

from __future__ import annotations

from collections.abc import Iterator

from gufunc.analysis.lines import varying_counts
from gufunc.ir import walk
from gufunc.ir.nodes import Var
from gufunc.schedule.choose import Chooser
from gufunc.schedule.schedule import Kind, Schedule
from gufunc.transform.memory import WARP, Inapplicable
from gufunc.transform.order_network import fits_registers, most_keys

_LANES = (64, 8), (1024, WARP), (4096, 128)  # for a line of up to so many keys: a tile for each warp
_BLOCK = 256  # lanes for a longer line, and for a kernel's other loops where rows are few
_LAUNCHES = 3000  # instructions in a thread that take as long as two more launches


class LineRules:
    """`busy` threads fill the device, and a kernel's loops allow teams of at most `most_lanes`."""

    def __init__(self, chooser: Chooser, busy: int, most_lanes: int) -> None:
        self.chooser, self.busy, self.most_lanes = chooser, busy, most_lanes
        self.estimator, self.verdicts = chooser.estimator, chooser.kernel.verdicts
        self.loops = [self.verdicts[counter].loop for counter in chooser.kernel.lines]

    def schedules(self) -> Iterator[Schedule]:
        if self.loops:
            yield Schedule(Kind.LINES, min(_BLOCK, self.most_lanes), line_lanes=self._lanes())

    def preferred(self) -> Iterator[Schedule]:
        """If it ends sooner than a thread for each row does, and than the same team for each row."""
        if not self.loops or not self.chooser.is_most_work(self.loops):
            return
        lanes, rows, alone = self._lanes(), self.chooser.rows, self.estimator.alone()
        cost = alone if lanes == 1 else self.estimator.shared(lanes).cost
        if all(map(varying_counts, self.loops)) and not self.chooser.rows_adjacent():
            lanes, cost = 1, alone  # most windows are short, and those get a thread
        lines = max(1, *map(self.estimator.trips, self.loops))
        spread = cost * max(1 / lines, rows * lanes / self.busy) + _LAUNCHES
        by_rows = min(alone * max(1, rows / self.busy), cost * max(1, rows * lanes / self.busy))
        # A thread for each row would scatter its loads of a large matrix, or its keys if they are in device memory.
        scatters = bool(self.estimator.unstaged) or self._lanes() > 1
        if spread < by_rows or (lanes == 1 and scatters and not self.chooser.rows_adjacent() and alone > _LAUNCHES):
            yield from self.schedules()

    def depths(self, schedule: Schedule, others: dict[Var, int]) -> dict[Var, int]:
        """As `cuda_recipes.build` takes them. `others` has those for the rest of the kernel."""
        if not self.loops or schedule.lanes == 1:
            raise Inapplicable("no loop sorts lines that are independent")
        inside = walk.assigned(tuple(self.loops))
        shared = self.estimator.shared(schedule.line_lanes).depths if schedule.line_lanes > 1 else {}
        unbinned = (counter for counter in shared if not any(fold.bins for fold in self.verdicts[counter].folds))
        return (
            {counter: depth for counter, depth in others.items() if counter not in inside}
            | {counter: shared[counter] for counter in unbinned if counter in inside}  # a tally would be the row's
            | {loop.counter: 0 for loop in self.loops}
        )

    def _lanes(self) -> int:
        memory, orderings = self.chooser.memory, walk.orderings(tuple(self.loops))
        if all(fits_registers(each, memory) for each in orderings):
            return 1
        longest = max(self.estimator.keys(each) for each in orderings)
        if self.chooser.call.general or any(map(varying_counts, self.loops)):  # one team serves every length
            longest = min(_LANES[1][0], max(most_keys(each, memory) for each in orderings))
        return min(next((lanes for most, lanes in _LANES if longest <= most), _BLOCK), self.most_lanes)
