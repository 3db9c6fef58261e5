"""Times the schedules that apply to one call, on copies of whatever the kernel writes."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gufunc.runtime import Routine
from gufunc.runtime.devices import cupy
from gufunc.runtime.views import strided
from gufunc.schedule.geometry import Geometry

ROUNDS = 5  # each runs every candidate once, so that a passing disturbance does not decide
HOPELESS = 4  # a candidate this many times slower than the best is not run again
ALIGNMENT = 16


def fastest(routine: Routine, geometry: Geometry, device: int | None, arrays: Sequence[Any]) -> Any:
    """The best schedule for `plan(arrays)`, or None if there is no choice of schedules."""
    timings = time_schedules(routine, geometry, device, arrays)
    return min(timings, key=timings.__getitem__, default=None)


def time_schedules(routine: Routine, geometry: Geometry, device: int | None, arrays: Sequence[Any]) -> dict[Any, float]:
    """The shortest time of each schedule, in seconds. None of `arrays` changes."""
    runs = {each: routine.plan(geometry, device, schedule=each).run for each in routine.schedules(geometry, device)}
    written = {*routine.written_inputs, *range(len(routine.interface.inputs), len(arrays))}
    spans = [
        _Span(array, geometry.loop_shape + core, place.loop_strides + place.core_strides) if k in written else None
        for k, (array, core, place) in enumerate(zip(arrays, routine.core_shapes(geometry), geometry.operands))
    ]
    measure, best = _on_host if device is None else _on_device, dict.fromkeys(runs, math.inf)
    for finished in range(ROUNDS):
        for schedule, run in runs.items():
            if finished < 2 or best[schedule] <= HOPELESS * min(best.values()):  # the first round only warms up
                copies = [array if span is None else span.fresh() for array, span in zip(arrays, spans)]
                best[schedule] = min(best[schedule], measure(run, copies))
    return best


class _Span:
    """The bytes from an operand's lowest address to its highest, and a copy of them with the same alignment."""

    def __init__(self, array: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        reaches = [(length - 1) * stride for length, stride in zip(shape, strides)] if all(shape) else []
        before, after = -sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
        lowest = strided(array, (before + 1,), (-1,))[before:]
        elements = strided(lowest, (before + after + 1 if all(shape) else 0,), (1,))
        host = isinstance(array, np.ndarray)
        self.xp = np if host else cupy()
        self.original = elements.view(np.uint8) if host else self.xp.ndarray(elements.nbytes, np.uint8, elements.data)
        memory = self.xp.empty(self.original.size + ALIGNMENT, np.uint8)
        start = (_address(elements) - _address(memory)) % ALIGNMENT
        self.copy = memory[start : start + self.original.size]
        self.first = memory[start + before * array.dtype.itemsize :]  # a plan looks only at the address

    def fresh(self) -> Any:
        self.xp.copyto(self.copy, self.original)
        return self.first


def _address(array: Any) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def _on_host(run: Callable[..., object], arrays: Sequence[Any]) -> float:
    start = time.perf_counter()
    run(*arrays)
    return time.perf_counter() - start


def _on_device(run: Callable[..., object], arrays: Sequence[Any]) -> float:
    cuda = cupy().cuda
    start, end = cuda.Event(), cuda.Event()
    start.record()
    run(*arrays)
    end.record()
    end.synchronize()
    return float(cuda.get_elapsed_time(start, end)) / 1000
