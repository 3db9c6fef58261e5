"""Finds the executable for a trace and its arrays, and runs it on arrays of any library."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from gufunc.buffers.exchange import Work, exchange, viewed
from gufunc.buffers.operand import fingerprint, is_plain
from gufunc.calls.keywords import boolean
from gufunc.fusion.executable import Executable, Interpreter, plan
from gufunc.fusion.trace import Step, Trace, linearise
from gufunc.options import Options

T = TypeVar("T")

MOST_REMEMBERED = 256  # in each table; compiled code outlives them

_executables: dict[Hashable, Executable | Interpreter] = {}


class Prepared:
    """Lazy results, planned and compiled. `gufunc.prepare` makes one."""

    def __init__(self, results: Sequence[Step], target: str, several: bool) -> None:
        self._trace, self._arrays = linearise(results)
        self._several = several
        self._executable, self._key = planned(self._trace, self._arrays, target)
        self._run = self._executable.run

    @property
    def launches(self) -> int:
        """How many launches a run makes."""
        return self._executable.launches

    def run(self) -> Any:
        """New arrays with the results, from the sources as they are now."""
        results = run_on("prepare", self._checked, self._arrays, len(self._trace.results))
        return tuple(results) if self._several else results[0]

    def explain(self, *, source: bool = True) -> str:
        """The kernels, what went into each, and the reason for each split. `source=False` leaves out their code."""
        return self._executable.explain(boolean("source", source))

    def _checked(self, arrays: Sequence[Any]) -> list[Any]:
        if fingerprint(arrays) != self._key:
            raise ValueError("a source's shape, strides, dtype or flags have changed since prepare(); prepare it again")
        return self._run(arrays)


def planned(trace: Trace, arrays: Sequence[Any], target: str) -> tuple[Executable | Interpreter, Hashable]:
    """The executable for arrays of any library, not yet compiled, and the fingerprint of their views."""
    with viewed("prepare", arrays, (), None) as (views, _):
        plain = [view.array for view in views]
        return executable_for(trace, plain, Options(target).target), fingerprint(plain)


def executable_for(trace: Trace, arrays: Sequence[Any], target: str) -> Executable | Interpreter:
    return remembered(_executables, (trace, target, fingerprint(arrays)), lambda: plan(trace, arrays, target))


def run_on(name: str, run: Callable[[Sequence[Any]], list[Any]], arrays: Sequence[Any], count: int) -> list[Any]:
    """Gives `run` plain views of the arrays, and turns its results into arrays of their library."""
    if all(map(is_plain, arrays)):
        return run(arrays)
    work = Work(lambda values: run(values[: len(arrays)]), lambda values: ())
    return exchange(name, work, arrays, (None,) * count, subok=False)


def remembered(table: dict[Hashable, T], key: Hashable, make: Callable[[], T]) -> T:
    """Threads need no lock: the table is only read, or changed in a single step."""
    if (found := table.get(key)) is None:
        remember(table, key, found := make())
    return found


def remember(table: dict[Hashable, T], key: Hashable, value: T) -> None:
    if len(table) >= MOST_REMEMBERED:
        table.clear()
    table[key] = value


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executables.clear)  # a forked child cannot use its parent's GPU
