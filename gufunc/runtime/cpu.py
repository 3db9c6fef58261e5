"""Runs compiled launches on the host."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gufunc.backend import build
from gufunc.runtime import reports, workers
from gufunc.runtime.plan import CompiledPlan, counted


class CpuPlan(CompiledPlan):
    def __init__(self, *arguments: Any, most_workers: int) -> None:
        super().__init__(*arguments)
        # Printed lines and Numba's random numbers must come in the order of the rows.
        self.most_workers = 1 if self.listing.prints or self.row else most_workers

    def _runner(self) -> Callable[..., object]:
        entries = build.for_cpu(self.listing, self.options, self.row)
        tables = [np.array(positions, np.int64) for positions in self.positions]
        launches = list(zip(entries, tables, self.blocks))
        constants, sizes = tuple(self.constants.values()), tuple(self.workspaces.values())
        listing, most_workers = self.listing, self.most_workers
        if self.blocks == [1] and not (sizes or listing.raises or listing.prints):
            # Built-in functions all the way: the constants come first, so that `partial` can hold them.
            count = len(self.operands)
            table = np.where(tables[0] < count, tables[0] + len(constants), tables[0] - count)
            return functools.partial(entries[0], table, 0, 1, 0, *constants)
        show = self._show

        def run(*arrays: Any) -> None:
            record = (np.zeros(listing.error_words, np.uint64),) if listing.raises else ()
            workspaces = (np.empty(size, np.uint8) for size in sizes)
            frame = (*arrays, *workspaces, *record, *constants, np.int64(id(show)))
            for entry, table, tasks in launches:
                if tasks == 1:
                    entry(table, 0, 1, 0, *frame)
                else:
                    workers.share(functools.partial(entry, table), tasks, most_workers, frame)
            if record and record[0][0]:
                raise reports.error(listing.raises, record[0])

        return run

    def _launches(self) -> list[str]:
        return [f"{counted(n, 'task')} on {counted(min(n, self.most_workers), 'thread')}" for n in self.blocks]

    def _show(self, message: bytes) -> None:
        number, *words = np.frombuffer(message, np.uint64).tolist()
        print(reports.printed(self.listing.prints[number], words), end="")
