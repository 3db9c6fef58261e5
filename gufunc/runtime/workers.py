"""Spreads the tasks of a launch over threads. The caller works too, so a busy or absent pool only costs time."""

from __future__ import annotations

import os
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

VARIABLES = ("GUFUNC_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")
BATCH_SECONDS = 0.01  # batches grow while they take less: Ctrl-C is seen between two
GROWTH = 4


def count() -> int:
    """How many threads a call may use."""
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for variable in VARIABLES:
        text = os.environ.get(variable, "").partition(",")[0].strip()  # OpenMP takes a list, one for each level
        ours = variable == VARIABLES[0]
        if text.isdecimal() and int(text) > 0:
            return int(text) if ours else min(int(text), available)
        if text and ours:
            raise ValueError(f"{variable} is {text!r}; set it to a whole number of at least 1, or unset it")
    return available


def share(run: Callable[..., object], tasks: int, workers: int, frame: tuple[Any, ...]) -> None:
    """Calls `run(first, stop, worker, *frame)` on ranges that cover the tasks. One worker takes them in order."""
    workers = min(workers, tasks)
    if workers < 1:
        return
    job = _Job(run, tasks, workers, frame)
    try:
        _pool.invite(job, workers - 1)
        job.work(0)
    finally:
        job.close()


class _Job:
    def __init__(self, run: Callable[..., object], tasks: int, workers: int, frame: tuple[Any, ...]) -> None:
        self.run, self.tasks, self.workers, self.frame = run, tasks, workers, frame
        self.taken = 0
        self.taking = threading.Lock()
        self.helpers: list[threading.Lock] = []  # each is held while its thread may touch the arrays

    def work(self, worker: int) -> None:
        size = 1
        while batch := self._take(size):
            start = time.perf_counter()
            self.run(batch.start, batch.stop, worker, *self.frame)
            size = len(batch) * GROWTH if time.perf_counter() - start < BATCH_SECONDS else max(1, len(batch) // 2)

    def _take(self, size: int) -> range:
        """Batches shrink towards the end, so that the workers finish together."""
        with self.taking:
            first = self.taken
            self.taken += min(size, -(-(self.tasks - first) // (2 * self.workers - 1)))
            return range(first, self.taken)

    def help(self, worker: int) -> None:
        busy = threading.Lock()
        with busy:
            self.helpers.append(busy)
            self.work(worker)

    def close(self) -> None:
        """Drops the batches that nobody has begun, and waits for the others."""
        with self.taking:
            self.taken = self.tasks
        for busy in list(self.helpers):
            busy.acquire()
        self.frame = ()  # an invitation that is still queued must not keep the arrays alive


class _Pool:
    def __init__(self) -> None:
        self.invitations: queue.SimpleQueue[tuple[_Job, int]] = queue.SimpleQueue()
        self.threads = 0
        self.growing = threading.Lock()

    def invite(self, job: _Job, helpers: int) -> None:
        if self.threads < helpers:
            self._grow(helpers)
        for worker in range(min(helpers, self.threads)):
            self.invitations.put((job, worker + 1))

    def _grow(self, wanted: int) -> None:
        with self.growing:
            while self.threads < wanted:
                try:
                    threading.Thread(target=self._serve, name=f"gufunc-{self.threads + 1}", daemon=True).start()
                except RuntimeError:  # the process may have no more threads, or is exiting
                    return
                self.threads += 1

    def _serve(self) -> None:
        while True:
            _Job.help(*self.invitations.get())


_pool = _Pool()
if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.__init__)  # type: ignore[misc]
