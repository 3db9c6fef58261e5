"""The rules for kernels whose work is mostly sorts and selections that no thread's registers hold."""

from __future__ import annotations

from gufunc.ir import walk
from gufunc.ir.nodes import Sort
from gufunc.schedule.choose import Chooser
from gufunc.schedule.cost import levels
from gufunc.transform.cut import outside_loops
from gufunc.transform.memory import WARP
from gufunc.transform.order_device import launch_count, long_orderings
from gufunc.transform.order_network import fits_registers, power_of_two
from gufunc.transform.order_tiles import items_per_lane

_MOST_SORTING_LANES = 256


class OrderRules:
    def __init__(self, chooser: Chooser) -> None:
        self.kernel, self.memory, self.estimator = chooser.kernel, chooser.memory, chooser.estimator
        self.orderings = [each for each in walk.orderings(self.kernel.body) if not fits_registers(each, self.memory)]
        self.long = long_orderings(self.kernel.body, self.memory)

    def apply(self) -> bool:
        """Whether they are most of what a thread for each row would do."""
        if not self.orderings:
            return False
        others = walk.rewrite_statements(self.kernel.body, lambda each: () if each in self.orderings else (each,))
        return self.estimator.alone(others) < self.estimator.alone() / 2

    def longest(self) -> int:
        return max(map(self.estimator.keys, self.orderings))

    def fewest_lanes(self) -> int:
        """A warp for each tile of a sort that has several."""
        sorts = (each for each in self.orderings if isinstance(each, Sort))
        wanted = (power_of_two(self.estimator.keys(each)) // items_per_lane(each, WARP, self.memory) for each in sorts)
        return min(max((lanes for lanes in wanted if lanes > WARP), default=1), _MOST_SORTING_LANES)

    def launches(self) -> int:
        """Where chunks take them across the device."""
        verdicts = (self.kernel.verdicts[loop.counter] for loop in outside_loops(self.kernel.body))
        loops = sum(1 + 2 * levels(verdict.folds) for verdict in verdicts if verdict.parallel)
        return loops + sum(launch_count(each, self.estimator.keys(each), self.memory) for each in self.long)
