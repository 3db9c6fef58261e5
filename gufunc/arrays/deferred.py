"""Restated calls that a library's compiled graph refers to by number, and runs on buffers of its own."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from gufunc.arrays import summed
from gufunc.calls.dispatcher import Dispatcher
from gufunc.calls.keywords import Keywords

Work = Callable[[Sequence[Any], Sequence[Any]], None]  # takes the inputs and the outputs


class Deferred(NamedTuple):
    dispatcher: Dispatcher
    keywords: Keywords
    numbers: tuple[tuple[int, Any], ...] = ()  # the inputs that are part of the graph, by position
    sums: summed.Summed = ()

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Takes plain arrays. The outputs hold nothing yet."""
        values = (*merged(inputs, dict(self.numbers)), *outputs)
        if self.sums:
            summed.run(self.dispatcher, self.keywords, self.sums, values)
        else:
            self.dispatcher.run(values, self.keywords._replace(blank=True))


# A graph may outlive its ufunc, so entries stay for good. Numbers are random, so that a graph saved by another process
# finds nothing, and not another kernel.
_numbers: dict[tuple[Any, ...], int] = {}
_calls: dict[int, Deferred] = {}
_lent: dict[int, Work] = {}


def enrol(call: Deferred, unique: bool = False) -> int:
    """Equal calls get one number, unless this one is to be `unique`."""
    number = secrets.randbits(63)
    if not unique:
        number = _numbers.setdefault((call.dispatcher, call.keywords, repr(call.numbers), call.sums), number)
    _calls[number] = call
    return number


def look_up(number: int) -> Deferred:
    if number not in _calls:
        raise RuntimeError("this graph calls a gufunc of another process; trace it again in this one")
    return _calls[number]


@contextlib.contextmanager
def lent(number: int, work: Work) -> Iterator[None]:
    """Inside the block, a small number stands for the work of one eager call."""
    _lent[number] = work
    try:
        yield
    finally:
        del _lent[number]


def work_of(number: int) -> Work:
    return _lent.get(number) or look_up(number).run


def merged(arrays: Sequence[Any], numbers: dict[int, Any]) -> list[Any]:
    """The inputs in order: `numbers` at their positions, and `arrays` at the others."""
    rest = iter(arrays)
    return [numbers[k] if k in numbers else next(rest) for k in range(len(arrays) + len(numbers))]
