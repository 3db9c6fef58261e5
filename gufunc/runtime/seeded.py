"""Runs a kernel that draws from `np.random`'s global generator on a GPU, where each row has a generator of its own.

That is seeded from two hidden operands: a key that the call draws on the host, and the row's number in C order.
"""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gufunc.runtime import devices
from gufunc.runtime.plan import Plan
from gufunc.schedule.geometry import Geometry, Placement

_NOTE = "each row draws from a generator of its own, seeded by one number that the call draws from np.random"


class _Numbering:
    """The key of one call, and how many of its rows have had a number."""

    def __init__(self) -> None:
        self.key: np.uint64 | None = None
        self.rows = 0

    def operands(self, rows: int) -> tuple[np.uint64, Any]:
        if self.key is None:
            self.key = np.random.randint(2**64, dtype=np.uint64)
        self.rows += rows
        return self.key, devices.cupy().arange(self.rows - rows, self.rows, dtype=np.uint64)


_of_the_whole: contextvars.ContextVar[_Numbering | None] = contextvars.ContextVar("numbering", default=None)


@contextlib.contextmanager
def one_call() -> Iterator[None]:
    """The plans that run inside are the pieces of one call, in the order of its rows."""
    token = _of_the_whole.set(_Numbering())
    try:
        yield
    finally:
        _of_the_whole.reset(token)


def with_seeds(geometry: Geometry) -> Geometry:
    shape = geometry.loop_shape
    key = Placement((0,) * len(shape), (), 1, by_value=True)
    numbers = Placement(tuple(math.prod(shape[k + 1 :]) for k in range(len(shape))), (), np.dtype(np.uint64).alignment)
    return dataclasses.replace(geometry, operands=(*geometry.operands, key, numbers))


class SeededPlan(Plan):
    """`plan` is for `with_seeds(geometry)`."""

    def __init__(self, name: str, geometry: Geometry, plan: Plan) -> None:
        self.name, self.rows, self.plan = name, math.prod(geometry.loop_shape), plan
        self.overwritten = plan.overwritten[: len(geometry.operands)]

    def _runner(self) -> Callable[..., object]:
        launch = self.plan.run

        def run(*arrays: Any) -> None:
            if devices.cupy().cuda.get_current_stream().is_capturing():
                raise RuntimeError(
                    f"{self.name} draws from np.random's global generator, so it cannot be captured in a graph: every "
                    "replay would repeat its numbers; draw from np.random.default_rng(seed), and change the array of "
                    "uint64 seeds between replays"
                )
            launch(*arrays, *(_of_the_whole.get() or _Numbering()).operands(self.rows))

        return run

    def explain(self, source: bool) -> str:
        return f"{_NOTE}\n{self.plan.explain(source)}"

    def outline(self) -> list[str]:
        return self.plan.outline()
