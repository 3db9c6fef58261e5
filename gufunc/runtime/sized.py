"""Runs a kernel whose scratch arrays take their sizes from the values of scalar inputs."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gufunc.ir import walk
from gufunc.ir.evaluate import evaluate
from gufunc.ir.nodes import Expr, size
from gufunc.runtime.plan import Plan
from gufunc.runtime.views import strided
from gufunc.schedule.geometry import Geometry

EXAMPLE = 100  # the size that stands in where no values are at hand
MOST_PLANS = 64


def with_sizes(geometry: Geometry, capacities: Sequence[tuple[str, Expr]], values: Sequence[int] = ()) -> Geometry:
    sizes = zip((name for name, _ in capacities), values or [EXAMPLE] * len(capacities))
    return dataclasses.replace(geometry, sizes=(*geometry.sizes, *sizes))


class SizedPlan(Plan):
    """Reads those inputs on every call, which on a GPU waits for any that are device arrays."""

    def __init__(
        self,
        operands: tuple[str, ...],
        geometry: Geometry,
        capacities: Sequence[tuple[str, Expr]],
        plan: Callable[[Geometry], Plan],
    ) -> None:
        self.geometry, self.capacities = geometry, capacities
        self.overwritten = (False,) * len(operands)
        loaded = {load.buffer for _, value in capacities for load in walk.loads(value)}
        self._loaded = {name: k for k, name in enumerate(operands) if name in loaded}
        self._plan = functools.lru_cache(MOST_PLANS)(lambda values: plan(with_sizes(geometry, capacities, values)))

    def _runner(self) -> Callable[..., object]:
        return lambda *arrays: self._plan(self._largest(arrays)).run(*arrays)

    def explain(self, source: bool) -> str:
        note = (
            f"scratch sizes follow the values of {', '.join(self._loaded)}; this is the plan where they are {EXAMPLE}"
        )
        return f"{note}\n{self._plan(()).explain(source)}"

    def outline(self) -> list[str]:
        return self._plan(()).outline()

    def _largest(self, arrays: Sequence[Any]) -> tuple[int, ...]:
        variables = {size(name).name: value for name, value in self.geometry.sizes}
        loads = {name: self._on_host(arrays[k], k) for name, k in self._loaded.items()}
        return tuple(int(evaluate(value, variables, loads).max(initial=0)) for _, value in self.capacities)

    def _on_host(self, array: Any, position: int) -> np.ndarray:
        strides = self.geometry.operands[position].loop_strides
        view = strided(
            array, tuple(n if stride else 1 for n, stride in zip(self.geometry.loop_shape, strides)), strides
        )
        return view if isinstance(view, np.ndarray) else view.get()
