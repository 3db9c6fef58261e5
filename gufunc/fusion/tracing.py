"""Runs a function on lazy arguments, so that the trace stays right whatever happens to the arrays that it captures."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gufunc.buffers.operand import Operand, is_array
from gufunc.fusion import aliases
from gufunc.fusion.aliases import Alias
from gufunc.fusion.array import LazyArray, Trap, lazy, wrap
from gufunc.fusion.captures import Captures, Guard, Substitution
from gufunc.fusion.executable import source_node
from gufunc.fusion.sources import contents, share_memory
from gufunc.fusion.trace import Observed, Placeholder, Step, Trace, linearise, observing, replaced


class Traced(NamedTuple):
    trace: Trace
    arrays: list[Any]  # the sources that are no arguments
    returned: Any  # with a placeholder for each result
    observed: Observed
    captured: list[Any]  # the other arrays that the function can reach or has used
    # Positions among the arguments and then `captured`: the function writes to the first, and later reads the second.
    hazards: list[tuple[int, int]]
    written: list[int]  # the positions of those that it writes to
    guards: Sequence[Guard] | None = None  # None if the trace is good for one call only

    def is_current(self) -> bool:
        return self.guards is not None and all(map(Guard.holds, self.guards))


class Reach(NamedTuple):
    """The arrays that a function captures, where each call needs a trace of its own."""

    arrays: list[Any]
    guards: Sequence[Guard]

    @classmethod
    def of(cls, function: Callable[..., Any], pattern: Any) -> Reach:
        captures = Captures((function, pattern))
        return cls(list(captures.arrays.values()), captures.guards(pattern))

    def is_current(self) -> bool:
        return all(map(Guard.holds, self.guards))


def trace_for_reuse(
    name: str, function: Callable[..., Any], pattern: Any, operands: Sequence[Operand]
) -> Traced | None:
    """With lazy arrays in place of the captured ones. None if the function needs the arrays themselves."""
    captures = Captures((function, pattern))
    if not captures.can_be_replaced:
        return None
    captured: list[tuple[Any, Alias]] = []

    def replace(array: Any) -> Any:
        if is_array(array):  # another library's methods mean other things than NumPy's
            with contextlib.suppress(TypeError):
                captured.append((array, (stand_in := lazy(array))._alias))
                return stand_in
        return Trap(array)

    try:
        substitution = Substitution(captures, replace)
        copy, copied_pattern = substitution.root
        traced = _trace(name, copy, copied_pattern, operands, captured, keeps_arrays=True)
    except Exception:
        if captures.arrays:
            captures.take_back_lazy_arrays()
            return None  # if the fault is the function's own, it comes again on the real arrays
        raise
    leaked = captures.arrays and captures.take_back_lazy_arrays()
    if leaked or traced.observed.trapped or not substitution.pass_on_numbers():
        return None
    # An array that the function has just made and kept, as a cache does, is captured from the next call on.
    settled = Captures(captures.root).arrays.keys() == captures.arrays.keys()
    return traced._replace(guards=captures.guards(pattern)) if settled and not captures.reach_a_random_ufunc else traced


def trace_for_one_call(
    name: str,
    function: Callable[..., Any],
    pattern: Any,
    operands: Sequence[Operand],
    arguments: Sequence[Any],
    reach: Reach,
) -> Traced:
    """Whatever the function computes from captured arrays alone, their own library computes now.

    The trace does not see when those are read or written, so an argument that shares their memory must not change.
    """
    shared = {k: contents(each) for k, each in enumerate(arguments) if any(share_memory(each, c) for c in reach.arrays)}
    traced = _trace(name, function, pattern, operands, [], keeps_arrays=False)
    if any(k in traced.written or contents(arguments[k]) != before for k, before in shared.items()):
        raise ValueError(
            f"{name} captures an array and is given another that shares its memory, and it writes to one of them; "
            "pass a copy"
        )
    return traced


def is_an_array(value: Any) -> bool:
    return isinstance(value, LazyArray) or (
        hasattr(value, "shape") and not isinstance(value, np.generic | np.dtype | type)
    )


def _trace(
    name: str,
    function: Callable[..., Any],
    pattern: Any,
    operands: Sequence[Operand],
    captured: list[tuple[Any, Alias]],
    keeps_arrays: bool,
) -> Traced:
    arguments = [Step(source_node(slot, operand)) for slot, operand in enumerate(operands)]
    sources = [aliases.owner(step, operand.strides, operand.number) for step, operand in zip(arguments, operands)]
    args, keywords = replaced(pattern, Placeholder, lambda placeholder: wrap(sources[placeholder.number]))
    results: list[Step] = []

    def take(value: Any) -> Any:
        if not is_an_array(value):
            return value
        results.append(lazy(value)._alias.read())
        return Placeholder(len(results) - 1)

    with observing() as observed:
        returned = replaced(function(*args, **keywords), object, take)
    if not results:
        raise TypeError(f"{name} must return an array, or several; a fused function cannot change its arguments")
    for step, array in observed.snapshots:
        # Later calls then read the array as it is at that time, and the results belong to its library.
        if (keeps_arrays or type(step.array) is not type(array)) and contents(step.array) == contents(array):
            step.array = array
    others = [*((array, alias.storage) for array, alias in captured), *observed.operands]
    observed.snapshots.clear()
    observed.operands.clear()
    storages = [*(alias.storage for alias in sources), *(storage for _, storage in others)]
    written = [j for j in range(len(sources) + len(captured)) if storages[j].is_written]
    hazards = [
        (j, k)
        for j in written
        for k, read in enumerate(storages)
        if j != k and storages[j].first_write < read.last_read
    ]
    return Traced(*linearise(results, arguments), returned, observed, [array for array, _ in others], hazards, written)
