"""Decides which array expressions must be stored, from a log of one lowering in which they were not.

An array expression is worked out where its elements are read. That is wrong if something that it reads has been written
in between, or if it is itself written; and it is slow if it is costly and read more than once.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from gufunc.frontend.values import Computed

COSTLY = 8  # in additions: about one call of `exp`


class Event(NamedTuple):
    time: int
    action: str  # "read" or "write" of a buffer, or "use" of the last of `within`
    buffer: str
    loops: tuple[int, ...]  # the times at which the enclosing loops began
    within: tuple[Computed, ...]  # the expressions being worked out, outermost first


class Ledger:
    def __init__(self, stored: set[Hashable]) -> None:
        self.stored = stored  # sites; they are kept from one lowering to the next
        self.events: list[Event] = []
        self._clock = itertools.count()
        self._loops: tuple[int, ...] = ()
        self._within: tuple[Computed, ...] = ()

    def now(self) -> int:
        return next(self._clock)

    def log(self, action: str, buffer: str = "") -> None:
        if action == "write" or self._within:
            self.events.append(Event(self.now(), action, buffer, self._loops, self._within))

    @contextlib.contextmanager
    def looping(self) -> Iterator[None]:
        outer, self._loops = self._loops, (*self._loops, self.now())
        yield
        self._loops = outer

    @contextlib.contextmanager
    def using(self, computed: Computed) -> Iterator[None]:
        outer, self._within = self._within, (*self._within, computed)
        self.log("use")
        yield
        self._within = outer

    def written_since(self, mark: int) -> set[str]:
        return {event.buffer for event in self.events[mark:] if event.action == "write"}

    def postpone_writes(self, mark: int, buffers: set[str]) -> None:
        """Counts the writes since `mark` as made now: they disturbed no read among them."""
        self.events[mark:] = [e for e in self.events[mark:] if e.action != "write" or e.buffer not in buffers]
        for buffer in sorted(buffers):
            self.log("write", buffer)

    def settle(self) -> None:
        """Adds to `stored`. Storing the outermost expression at fault may cure those inside it."""
        writes = collections.defaultdict(list)
        uses: collections.Counter[Computed] = collections.Counter()
        for event in self.events:
            if event.action == "write":
                writes[event.buffer].append(event)
            elif event.action == "use":
                used = event.within[-1]
                uses[used] += 1 if sum(loop > used.born for loop in event.loops) <= len(used.shape) else 2
        for event in self.events:
            for computed in event.within:
                repeated = computed.cost >= COSTLY and uses[computed] > 1
                if repeated or (event.action == "read" and _is_stale(computed, event, writes[event.buffer])):
                    self.stored.add(computed.site)
                    break


def _is_stale(computed: Computed, read: Event, writes: list[Event]) -> bool:
    repeats = {loop for loop in read.loops if loop > computed.born}
    return any(computed.born < write.time < read.time or repeats.intersection(write.loops) for write in writes)
