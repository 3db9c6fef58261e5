"""Runs compiled launches on the host."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from gufunc.backend import build
from gufunc.backend.listing import Unfinished
from gufunc.runtime import reports, workers
from gufunc.runtime.plan import CompiledPlan, counted

LONG_SECONDS = 0.001  # of a call whose successor wakes the threads at once


class CpuPlan(CompiledPlan):
    def __init__(self, *arguments: Any, most_workers: int) -> None:
        super().__init__(*arguments)
        # Printed lines and Numba's random numbers must come in the order of the rows.
        self.most_workers = 1 if self.listing.prints or (self.row and not self.row.independent) else most_workers

    def _runner(self) -> Callable[..., object]:
        entries = build.for_cpu(self.listing, self.options, self.row)
        tables = [np.array(positions, np.int64) for positions in self.positions]
        constants, sizes = tuple(self.constants.values()), tuple(self.workspaces.values())
        listing, show = self.listing, self._show
        if len(entries) == 1 and not (sizes or listing.raises or listing.prints):
            # The constants come first, so that `partial` can hold them.
            count = len(self.operands)
            table = np.where(tables[0] < count, tables[0] + len(constants), tables[0] - count)
            return functools.partial(self._launcher(entries[0], table, self.blocks[0]), *constants)
        launchers = list(map(self._launcher, entries, tables, self.blocks))

        def run(*arrays: Any) -> None:
            record = (np.zeros(listing.error_words, np.uint64),) if listing.raises else ()
            workspaces = (np.empty(size, np.uint8) for size in sizes)
            frame = (*arrays, *workspaces, *record, *constants, np.int64(id(show)))
            for launch in launchers:
                launch(*frame)
            if record and record[0][0]:
                raise reports.error(listing.raises, record[0])

        return run

    def _launcher(self, entry: Callable[..., object], positions: np.ndarray, tasks: int) -> Callable[..., object]:
        """A function of the frame. For a small call it is built-in functions all the way."""
        most_workers = self.most_workers
        if self._is_dynamic and tasks:
            return _dynamic(entry, positions, tasks, most_workers)
        if tasks == 1:
            return functools.partial(entry, positions, 0, 1, 0)
        return lambda *frame: workers.share(functools.partial(entry, positions), tasks, most_workers, frame)

    def _launches(self, compiled: bool) -> list[str]:
        texts = [f"{counted(n, 'task')} on {counted(min(n, self.most_workers), 'thread')}" for n in self.blocks]
        if self._is_dynamic and min(self.blocks[0], self.most_workers) > 1:
            texts[0] += ", or on one if they prove quick"
        return texts

    @property
    def _is_dynamic(self) -> bool:
        return self.listing.functions[0].span is not None

    def _show(self, message: bytes) -> None:
        number, *words = np.frombuffer(message, np.uint64).tolist()
        print(reports.printed(self.listing.prints[number], words), end="")


def _dynamic(entry: Callable[..., object], positions: np.ndarray, tasks: int, most: int) -> Callable[..., object]:
    """Tasks of unknown cost start in the calling thread alone, unless the last call was a long one."""
    shared = np.append(positions + 1, Unfinished.RETURN)
    opening = np.append(positions + 1, Unfinished.SKIP if tasks > 1 else Unfinished.RESUME)

    def resume(first: int, arguments: tuple[Any, ...]) -> None:
        start = time.perf_counter()
        workers.share(functools.partial(entry, shared), tasks, most, arguments[4:], first)
        opening[-1] = Unfinished.SKIP if time.perf_counter() - start > LONG_SECONDS else Unfinished.RESUME

    return functools.partial(entry, opening, 0, tasks, 0, resume)
