"""When a few lanes should work on a row's small matrices in shared memory, as an elimination's do, and how many."""

from __future__ import annotations

import math
from collections.abc import Iterator

from gufunc.ir import walk
from gufunc.ir.nodes import Buffer, Fold, For, Load, Space, Var, While
from gufunc.properties import cached_property
from gufunc.schedule.choose import Chooser
from gufunc.schedule.cost import Estimator
from gufunc.schedule.schedule import Kind, Schedule
from gufunc.transform.memory import WARP, Inapplicable
from gufunc.transform.place import BYTES_PER_LANE, box, buffers_in, team_room
from gufunc.transform.resident import LONGEST_SIDE, brought_in, opening_copies, padded

_MOST_FOR_ONE = 36  # elements of a matrix that one thread keeps to itself
_FEWEST_LANES = 2
_EXCHANGE = 3  # instructions that shuffle a word of a fold's state and combine it


class _InSharedMemory(Estimator):
    def _access(self, element: Load, across: Var | None) -> float:
        """Padding makes a column as cheap as a row."""
        return 1

    def _merging(self, folds: tuple[Fold, ...], lanes: int) -> float:
        """In loops this short, it matters how much state the lanes exchange."""
        words = sum(-(-var.dtype.itemsize // 4) for fold in folds for var in fold.state)
        return super()._merging(folds, lanes) + _EXCHANGE * words * (lanes.bit_length() - 1)


class ResidentRules:
    def __init__(self, chooser: Chooser, busy: int) -> None:
        self.chooser, self.busy = chooser, busy
        self.kernel, self.memory = chooser.kernel, chooser.memory

    def schedules(self) -> Iterator[Schedule]:
        """With the fewest lanes that leave a multiprocessor enough threads, or more if the device would idle."""
        if not self._matrices:
            return
        size, lanes = self._bytes(), _FEWEST_LANES
        side = max(length for matrix in self._matrices for length in box(matrix, self.memory))
        while lanes < WARP and size > lanes * BYTES_PER_LANE:
            lanes *= 2
        while lanes < side and 2 * lanes * self.chooser.rows <= self.busy:
            lanes *= 2
        if size <= team_room(lanes, self.chooser.machine.shared_bytes):
            yield Schedule(Kind.RESIDENT, lanes)

    def preferred(self) -> Iterator[Schedule]:
        if any(math.prod(box(matrix, self.memory)) > _MOST_FOR_ONE for matrix in self._matrices):
            yield from self.schedules()

    def depths(self, lanes: int) -> dict[Var, int]:
        """As `cuda_recipes.build` takes them."""
        if not self._matrices or lanes > WARP:
            raise Inapplicable("it is for part of a warp, and a serial loop that works on a small matrix")
        estimator = _InSharedMemory(self.kernel, self.memory, self.chooser.values, self.chooser.machine)
        copying = walk.assigned(tuple(self._copies))
        shared = {counter: depth for counter, depth in estimator.shared(lanes).depths.items() if counter not in copying}
        return shared | {loop.counter: 0 for loop in self._copies}

    @cached_property
    def _matrices(self) -> list[Buffer]:
        """The small ones that a serial loop both reads and writes."""
        names: set[str] = set()
        for loop in walk.statements(self.kernel.body):
            if not isinstance(loop, For | While) or loop.rare:
                continue
            if isinstance(loop, While) or self.kernel.verdicts[loop.counter].parallel is None:
                names |= walk.read((loop,)) & walk.written((loop,))
        matrices = (buffer for buffer in self.kernel.buffers.values() if buffer.name in names and len(buffer.shape) > 1)
        return [matrix for matrix in matrices if max(box(matrix, self.memory)) <= LONGEST_SIDE]

    @cached_property
    def _copies(self) -> list[For]:
        return opening_copies(self.kernel.body, self.kernel.verdicts, self.memory)

    def _bytes(self) -> int:
        rest = tuple(statement for statement in self.kernel.body if statement not in self._copies)
        kept = *buffers_in(self.kernel.body, self.memory, Space.SCRATCH), *brought_in(rest, self.memory)
        return sum(math.prod(padded(buffer, self.memory)) * buffer.dtype.itemsize for buffer in kept)
