"""The calls that made a lazy value, kept so that they can be made again: on nodes of other shapes, or on arrays."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gufunc.fusion import arithmetic, custom, shapes
from gufunc.ufunc import GeneralizedUFunc

Function = Callable[..., Any]

_serials = itertools.count()


def part(results: Sequence[Any], position: int) -> Any:
    """One output of a call that has several."""
    return results[position]


def on_numbers(function: Function, *numbers: Any) -> Any:
    return function(*numbers)


BUILDERS: dict[Any, Function] = {
    **arithmetic.BUILDERS,
    **shapes.BUILDERS,
    part: part,
    on_numbers: arithmetic.on_numbers,
}


@dataclass(eq=False, repr=False)
class Step:
    """A call, with steps among its arguments. One without a function is an array, or an argument being traced."""

    node: Any  # the result at the shapes that were first seen
    function: Function | None = None
    args: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    array: Any = None
    serial: int = field(default_factory=_serials.__next__)


@dataclass(frozen=True)
class Placeholder:
    """Stands for a value of a trace: first come its sources, then the result of each entry."""

    number: int


class Entry(NamedTuple):
    function: Function
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    reads: frozenset[int]


@dataclass(frozen=True)
class Trace:
    """Equal traces make equal calls."""

    key: tuple[Hashable, ...]
    results: tuple[int, ...]
    entries: tuple[Entry, ...] = field(compare=False)

    def build(self, sources: Sequence[Any]) -> list[Any]:
        """The node of each result."""
        return self._replay(sources, builder)

    def interpret(self, sources: Sequence[Any]) -> list[Any]:
        """Each result as NumPy computes it, with users' kernels run as Python."""
        with np.errstate(all="ignore"):
            return [np.array(result)[()] for result in self._replay(sources, interpreter)]

    @property
    def ufuncs(self) -> list[GeneralizedUFunc]:
        return [entry.function for entry in self.entries if isinstance(entry.function, GeneralizedUFunc)]

    def _replay(self, sources: Sequence[Any], meaning: Callable[[Function], Function]) -> list[Any]:
        values = list(sources)
        last_readers = {number: entry for entry in self.entries for number in entry.reads}
        for entry in self.entries:
            args, keywords = replaced((entry.args, entry.keywords), Placeholder, lambda slot: values[slot.number])
            values.append(meaning(entry.function)(*args, **keywords))
            for number in entry.reads.difference(self.results):
                if last_readers[number] is entry:
                    values[number] = None
        return [values[number] for number in self.results]


@dataclass
class Observed:
    """What a function did while it was traced, apart from its calls."""

    reads_shapes: bool = False
    reshapes: bool = False
    writes: bool = False
    trapped: bool = False  # it read an array's contents, or used a `Trap`
    snapshots: list[tuple[Step, Any]] = field(default_factory=list)  # each source that is a copy, and its original
    operands: list[tuple[Any, Any]] = field(default_factory=list)  # each array that it made lazy, and its storage

    @property
    def depends_on_layout(self) -> bool:
        """Shapes and strides decide whether a reshape is a view, which only a write can tell."""
        return self.reads_shapes or (self.reshapes and self.writes)


_observed: contextvars.ContextVar[Observed] = contextvars.ContextVar("observed")


@contextlib.contextmanager
def observing() -> Iterator[Observed]:
    token = _observed.set(Observed())
    try:
        yield _observed.get()
    finally:
        _observed.reset(token)


def is_tracing() -> bool:
    return _observed.get(None) is not None


def observed() -> Observed:
    """The record of the function that is being traced. Outside one, nobody reads it."""
    return _observed.get(None) or Observed()


def record(function: Function, args: tuple[Any, ...], keywords: dict[str, Any]) -> Step:
    """Builds the node at once, so that a mistake is reported by the line that makes it."""
    nodes, named = replaced((args, keywords), Step, lambda step: step.node)
    return Step(builder(function)(*nodes, **named), function, args, keywords)


def builder(function: Any) -> Function:
    if isinstance(function, GeneralizedUFunc):
        return functools.partial(custom.build, function)
    return BUILDERS.get(function) or functools.partial(arithmetic.ufunc, function)


def interpreter(function: Function) -> Function:
    if isinstance(function, GeneralizedUFunc):
        return functools.partial(custom.interpret, function)
    return (lambda value, dtype, **_: np.asarray(value).astype(dtype)) if function is np.astype else function


def linearise(results: Sequence[Step], arguments: Sequence[Step] = ()) -> tuple[Trace, list[Any]]:
    """The trace of `results`, and the arrays that it reads. Its sources are `arguments`, followed by those."""
    steps = _reachable(results)
    slots = {step: number for number, step in enumerate(arguments)}
    arrays: dict[int, tuple[int, Any]] = {}
    for step in steps:
        if step.function is None and step not in slots:
            if step.array is None:
                raise TypeError(
                    "this LazyArray depends on an argument of a fused function, so it has no value of its own"
                )
            slots[step] = arrays.setdefault(id(step.array), (len(arguments) + len(arrays), step.array))[0]
    entries: dict[Hashable, tuple[int, Entry]] = {}
    for step in steps:
        if step.function is not None:
            args, keywords = replaced((step.args, step.keywords), Step, lambda each: Placeholder(slots[each]))
            entry = Entry(step.function, args, keywords, frozenset(slots[each] for each in _read_by(step)))
            # Equal calls are made once, but a user's kernel may print, or draw random numbers.
            key = (
                step.function,
                hashable((args, keywords)),
                isinstance(step.function, GeneralizedUFunc) and len(entries),
            )
            slots[step] = entries.setdefault(key, (len(arguments) + len(arrays) + len(entries), entry))[0]
    trace = Trace(tuple(entries), tuple(slots[step] for step in results), tuple(entry for _, entry in entries.values()))
    return trace, [array for _, array in arrays.values()]


def _read_by(step: Step) -> list[Step]:
    return instances((step.args, step.keywords), Step)


def _reachable(results: Sequence[Step]) -> list[Step]:
    """In the order of the program."""
    seen, pending = set(), list(results)
    while pending:
        if (step := pending.pop()) not in seen:
            seen.add(step)
            pending += _read_by(step)
    return sorted(seen, key=lambda step: step.serial)


def replaced(value: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """`value`, with `change` applied to each instance of `kind` in its tuples, lists and dictionaries."""
    if isinstance(value, tuple | list) and type(value) is not kind:
        items = [replaced(each, kind, change) for each in value]
        return type(value)._make(items) if hasattr(value, "_make") else type(value)(items)  # type: ignore[union-attr]
    if isinstance(value, dict):
        return {name: replaced(each, kind, change) for name, each in value.items()}
    return change(value) if isinstance(value, kind) else value


def instances(value: Any, kind: Any) -> list[Any]:
    found: list[Any] = []
    replaced(value, kind, found.append)
    return found


def hashable(value: Any) -> tuple[Any, ...]:
    """Tells 1 from 1.0 and from True, and 0.0 from -0.0."""
    if isinstance(value, slice):
        return slice, hashable((value.start, value.stop, value.step))
    if isinstance(value, tuple | list | dict):
        return type(value), *map(hashable, value.items() if isinstance(value, dict) else value)
    if isinstance(value, float | complex | np.generic | np.ndarray):
        array = np.asarray(value)
        return type(value), array.dtype, array.shape, array.tobytes()
    return type(value), value
