"""Runs a function on lazy arguments, so that the trace stays right whatever happens to the arrays that it captures."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gufunc.buffers.memory import to_host
from gufunc.buffers.operand import Operand, is_array
from gufunc.fusion import aliases
from gufunc.fusion.aliases import Alias
from gufunc.fusion.array import LazyArray, Trap, lazy, wrap
from gufunc.fusion.captures import Captures, Guard, Substitution
from gufunc.fusion.executable import source_node
from gufunc.fusion.trace import Observed, Placeholder, Step, Trace, linearise, observing, replaced


class Traced(NamedTuple):
    trace: Trace
    arrays: list[Any]  # the sources that are no arguments
    returned: Any  # with a placeholder for each result
    observed: Observed
    captured: list[Any]  # the arrays that the function can reach
    # Positions among the arguments and then `captured`: the function writes to the first, and later reads the second.
    hazards: list[tuple[int, int]]
    guards: Sequence[Guard] | None = None  # None if the trace is good for one call only

    def is_current(self) -> bool:
        return self.guards is not None and all(map(Guard.holds, self.guards))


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
            return None  # if the fault is the function's own, it comes again on the real arrays
        raise
    if traced.observed.trapped or not substitution.pass_on_numbers():
        return None
    # An array that the function has just made and kept, as a cache does, is captured from the next call on.
    settled = Captures(captures.root).arrays.keys() == captures.arrays.keys()
    return traced._replace(guards=captures.guards()) if settled else traced


def trace_for_one_call(name: str, function: Callable[..., Any], pattern: Any, operands: Sequence[Operand]) -> Traced:
    """Whatever the function computes from captured arrays alone, their own library computes now."""
    return _trace(name, function, pattern, operands, [], keeps_arrays=False)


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
    for step, array in observed.snapshots if keeps_arrays else ():
        if to_host(step.array).tobytes() == to_host(array).tobytes():
            step.array = array  # so that later calls read it as it is then
    observed.snapshots.clear()
    storages = list(enumerate(alias.storage for alias in (*sources, *(alias for _, alias in captured))))
    written = [(j, storage.first_write) for j, storage in storages if storage.is_written]
    hazards = [(j, k) for j, time in written for k, other in storages if j != k and time < other.last_read]
    return Traced(*linearise(results, arguments), returned, observed, [array for array, _ in captured], hazards)
