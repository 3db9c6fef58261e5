"""Runs a kernel whose scratch arrays take their sizes from the data: with a guess, and again where that was too small.

Every call starts from the same guess. The room may change the schedule, and so earlier calls must not choose it.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gufunc.ir import walk
from gufunc.ir.evaluate import evaluate
from gufunc.ir.nodes import INDEX, Expr, Kernel, Space, size
from gufunc.ir.rooms import OutOfRoom, room, room_count, room_name
from gufunc.runtime import devices
from gufunc.runtime.plan import CompiledPlan, Plan
from gufunc.runtime.resumable import State, prints, written_before_failing
from gufunc.runtime.sized import MOST_PLANS
from gufunc.runtime.views import strided
from gufunc.schedule.geometry import Geometry, Placement

Rooms = tuple[int, ...]

# A vector is guessed to be as long as the longest core dimension, within these limits, which keep it on the chip.
_LEAST_GUESS, _MOST_GUESS = 64, 4096
_SIDE_GUESS = 16  # of a matrix
_MOST_ELEMENTS = 2**38  # of one array: no machine holds more, and the sizes of workspaces cannot overflow


def first_rooms(kernel: Kernel, geometry: Geometry) -> Rooms:
    longest = max((value for _, value in geometry.sizes), default=0)
    length = min(max(_power_of_two(longest), _LEAST_GUESS), _MOST_GUESS)
    sides = {side for buffer in kernel.buffers if len(buffer.shape) > 1 for side in buffer.shape}
    return tuple(_SIDE_GUESS if room(number) in sides else length for number in range(room_count(kernel)))


def with_rooms(geometry: Geometry, rooms: Rooms) -> Geometry:
    """For the `resumable` kernel, whose records lie in C order."""
    shape = *geometry.loop_shape, len(rooms) + 1
    record = Placement(tuple(math.prod(shape[k:]) for k in range(1, len(shape))), (1,), INDEX.itemsize)
    sizes = *geometry.sizes, *((room_name(number), value) for number, value in enumerate(rooms))
    return dataclasses.replace(geometry, sizes=sizes, operands=(*geometry.operands, record))


class GrowingPlan(Plan):
    """`plan` takes a geometry `with_rooms`, and whether to run one row at a time, which needs least scratch."""

    def __init__(
        self,
        kernel: Kernel,
        geometry: Geometry,
        capacities: Sequence[tuple[str, Expr]],
        cuda: bool,
        plan: Callable[[Geometry, bool], CompiledPlan],
    ) -> None:
        self.kernel, self.geometry, self.cuda = kernel, geometry, cuda
        self.overwritten = (False,) * len(geometry.operands)
        self._first, self._prints = first_rooms(kernel, geometry), prints(kernel.body)
        self._capacities = {length: size(name) for name, length in capacities}
        self._plan = functools.lru_cache(MOST_PLANS)(lambda rooms, alone: plan(with_rooms(geometry, rooms), alone))
        changed = walk.written(kernel.body) if self._prints else written_before_failing(kernel.body)
        operands = kernel.buffers[: len(geometry.operands)]
        self._to_restore = [position for position, buffer in enumerate(operands) if buffer.name in changed]

    def _runner(self) -> Callable[..., object]:
        return self._run

    def explain(self, source: bool) -> str:
        guess = ", ".join(map(str, self._first))
        note = f"scratch sizes come from the data; this is the plan for {guess}, and rows that need more run again"
        return f"{note}\n{self._plan(self._first, False).explain(source)}"

    def outline(self) -> list[str]:
        return self._plan(self._first, False).outline()

    def _run(self, *arrays: Any) -> None:
        library = devices.cupy() if self.cuda else np
        if self.cuda and library.cuda.get_current_stream().is_capturing():
            raise RuntimeError(
                f"{self.kernel.name} sizes an array by its data and waits for the device, so it cannot be captured in "
                "a graph; allocate the most that the array can need, and use a slice of that"
            )
        views = [self._bits(arrays[position], position) for position in self._to_restore]
        records = library.zeros((*self.geometry.loop_shape, len(self._first) + 1), INDEX)
        call = _Call(library, arrays, records, [(view, view.copy()) for view in views], self._plan(self._first, False))
        try:
            if self._prints:  # the lines must come once and in order, so the runs that find the rooms print none
                with contextlib.suppress(Exception):  # the last run raises it again, after the lines before it
                    self._until_it_fits(call)
                records[..., -1] = int(State.TO_PRINT)
                call.restore()
                call.run()
            else:
                self._until_it_fits(call)
        except OutOfRoom as shortage:
            raise MemoryError(shortage.args[0]) from None

    def _until_it_fits(self, call: _Call) -> None:
        rooms = self._first
        while True:
            try:
                return call.run()
            except OutOfRoom:
                call.restore()
                options = self._larger(rooms, call.needs())
                found = next(((each, plan) for each in options if (plan := self._fitting(each))), None)
                if found is None:
                    raise
                rooms, call.plan = found

    def _larger(self, rooms: Rooms, needs: np.ndarray) -> list[Rooms]:
        """Enough for all rows, or else for the first, whose errors come first. Room to spare may save further runs."""
        enough = (list(zip(rooms, lengths.tolist())) for lengths in (needs.max(axis=0), needs[0]))
        options = (
            tuple(rounded(need) if need > old else old for old, need in pairs)
            for pairs in enough
            for rounded in (_power_of_two, int)
        )
        return list(dict.fromkeys(options))

    def _fitting(self, rooms: Rooms) -> CompiledPlan | None:
        """A plan whose workspace can be allocated now."""
        geometry = with_rooms(self.geometry, rooms)
        scratch = (buffer for buffer in self.kernel.buffers if buffer.space is Space.SCRATCH)
        counts = (math.prod(self._shape(buffer.shape, geometry)) for buffer in scratch)
        if max(rooms) > _MOST_ELEMENTS or max(counts) > _MOST_ELEMENTS:
            return None
        plans = (self._plan(rooms, alone) for alone in (False, True))
        return next((plan for plan in plans if _can_allocate(sum(plan.workspaces.values()), self.cuda)), None)

    def _shape(self, lengths: tuple[Expr, ...], geometry: Geometry) -> tuple[int, ...]:
        sizes = {size(name).name: value for name, value in geometry.sizes}
        return tuple(int(evaluate(self._capacities.get(length, length), sizes)) for length in lengths)

    def _bits(self, array: Any, position: int) -> Any:
        """All the rows of an operand as unsigned words, which any library copies exactly."""
        place, shape = self.geometry.operands[position], self._shape(self.kernel.buffers[position].shape, self.geometry)
        view = strided(array, (*self.geometry.loop_shape, *shape, 1), (*place.loop_strides, *place.core_strides, 1))
        return view.view(f"u{view.dtype.itemsize // (2 if view.dtype.kind == 'c' else 1)}")


@dataclasses.dataclass
class _Call:
    """One call, through its runs."""

    library: Any  # NumPy or CuPy
    arrays: Sequence[Any]
    records: Any
    saved: list[tuple[Any, Any]]  # a view of an operand, and a copy from before the first run
    plan: Plan

    def run(self) -> None:
        self.plan.run(*self.arrays, self.records)

    def restore(self) -> None:
        """Takes back what the rows that will run again have written."""
        again = self.records[..., -1] != int(State.FINISHED)
        for view, copy in self.saved:
            self.library.copyto(view, copy, where=again.reshape(again.shape + (1,) * (view.ndim - again.ndim)))

    def needs(self) -> np.ndarray:
        """Of the rows that ran out of room, in order."""
        records = self.records if self.library is np else self.records.get()
        lengths = records.reshape(-1, records.shape[-1])[:, :-1]
        return lengths[lengths.any(axis=1)]


def _power_of_two(length: int) -> int:
    return 1 << max(length - 1, 0).bit_length()


def _can_allocate(count: int, cuda: bool) -> bool:
    """Without a pool, CuPy reports a lack of memory as an error of the runtime."""
    errors = (MemoryError, devices.cupy().cuda.runtime.CUDARuntimeError) if cuda else MemoryError
    try:
        devices.cupy().cuda.alloc(count) if cuda else np.empty(count, np.uint8)
    except errors:
        return False
    return True
