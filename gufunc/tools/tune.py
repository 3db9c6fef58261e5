"""Times the schedules that apply to one call, on copies of whatever the kernel writes."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from gufunc.buffers.memory import twin
from gufunc.calls.call import ResolvedCall
from gufunc.runtime import Routine
from gufunc.runtime.devices import cupy
from gufunc.runtime.views import strided
from gufunc.schedule.geometry import Geometry

ROUNDS = 5  # each runs every candidate once, so that a passing disturbance does not decide
HOPELESS = 4  # a candidate this many times slower than the best is not run again


def tune_call(call: ResolvedCall, values: tuple[Any, ...]) -> Any:
    """The best schedule, or None if there is no choice of schedules."""
    if not call.request.broadcast.rows:
        return None
    arrays = [carrier.enter(value, False) for carrier, value in zip(call.carriers, values)]
    timings = time_schedules(call.request.routine, call.geometry, call.device(), arrays)
    return min(timings, key=timings.__getitem__, default=None)


def time_schedules(routine: Routine, geometry: Geometry, device: int | None, arrays: Sequence[Any]) -> dict[Any, float]:
    """The shortest time of each schedule, in seconds. None of `arrays` changes."""
    runs = {each: routine.plan(geometry, device, schedule=each).run for each in routine.schedules(geometry, device)}
    written = {*routine.written_inputs, *range(len(routine.interface.inputs), len(arrays))}
    seen = [
        strided(array, geometry.loop_shape + core, place.loop_strides + place.core_strides) if k in written else array
        for k, (array, core, place) in enumerate(zip(arrays, routine.core_shapes(geometry), geometry.operands))
    ]
    measure, best = _on_host if device is None else _on_device, dict.fromkeys(runs, math.inf)
    for finished in range(ROUNDS):
        for schedule, run in runs.items():
            if finished < 2 or best[schedule] <= HOPELESS * min(best.values()):  # the first round only warms up
                copies = [twin(array) if k in written else array for k, array in enumerate(seen)]
                best[schedule] = min(best[schedule], measure(run, copies))
    return best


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
