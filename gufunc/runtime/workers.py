"""Spreads the tasks of a launch over threads. The caller works too, so a busy or absent pool only costs time."""

from __future__ import annotations

import heapq
import os
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

VARIABLES = ("GUFUNC_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")
BATCH_SECONDS = 0.01  # batches grow while they take less: Ctrl-C is seen between two
GROWTH = 4

Run = Callable[..., Any]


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


def share(run: Run, tasks: int, workers: int, frame: tuple[Any, ...], first: int = 0) -> None:
    """Calls `run(first, stop, worker, *frame)` until the tasks from `first` on are done.

    `run` returns the task at which it stopped. If it raises, the caller gets the error of the lowest range. One worker
    takes the tasks in order.
    """
    workers = min(workers, tasks - first)
    if workers < 1:
        return
    job = _Job(run, range(first, tasks), workers, frame)
    try:
        _pool.invite(job, workers - 1)
        job.work(0)
    finally:
        job.close()
    if job.errors:
        raise job.errors[min(job.errors)]


class _Job:
    def __init__(self, run: Run, tasks: range, workers: int, frame: tuple[Any, ...]) -> None:
        self.run, self.workers, self.frame = run, workers, frame
        self.waiting = [(tasks.start, tasks.stop)]  # a heap of the ranges that nobody has begun
        self.running = 0  # ranges, of which a part may yet come back
        self.limit = tasks.stop  # no task from here on is wanted
        self.errors: dict[int, Exception] = {}
        self.lock = threading.Lock()  # taken directly: Ctrl-C in a condition's `__enter__` would leave it held
        self.changed = threading.Condition(self.lock)
        self.helpers: list[threading.Lock] = []  # each is held while its thread may touch the arrays

    def work(self, worker: int) -> None:
        size = 1
        while batch := self._take(size):
            start = time.perf_counter()
            try:
                done = self.run(batch.start, batch.stop, worker, *self.frame)
            except Exception as error:
                self.errors[batch.start], done = error, batch.stop
            self._give_back(done, batch.stop)
            if done < batch.stop:
                size = done - batch.start
            else:
                size = len(batch) * GROWTH if time.perf_counter() - start < BATCH_SECONDS else max(1, len(batch) // 2)

    def _take(self, size: int) -> range:
        """Batches shrink towards the end, so that the workers finish together."""
        with self.lock:
            while not self.waiting or self.waiting[0][0] >= self.limit:
                if not self.running or not self.limit:
                    return range(0)
                self.changed.wait()
            first, stop = heapq.heappop(self.waiting)
            end = first + min(size, -(-(stop - first) // (2 * self.workers - 1)))
            if end < stop:
                heapq.heappush(self.waiting, (end, stop))
            self.running += 1
            return range(first, end)

    def _give_back(self, first: int, stop: int) -> None:
        with self.lock:
            self.running -= 1
            self.limit = min([self.limit, *self.errors])
            if first < stop:
                heapq.heappush(self.waiting, (first, stop))
            if first < stop or not self.running:
                self.changed.notify_all()

    def help(self, worker: int) -> None:
        busy = threading.Lock()
        with busy:
            self.helpers.append(busy)
            self.work(worker)

    def close(self) -> None:
        """Drops the batches that nobody has begun, and waits for the others."""
        with self.lock:
            self.limit = 0
            self.changed.notify_all()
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
