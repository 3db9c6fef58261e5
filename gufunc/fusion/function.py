"""`fuse`: traces a function of arrays on lazy arguments, and runs the trace in its place."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gufunc.arrays.operand import NUMBERS, Operand, describe, fingerprint, is_plain
from gufunc.fusion.array import LazyArray, lazy, plain_view, shapes_read, wrap
from gufunc.fusion.executable import Executable, Interpreter, source_node
from gufunc.fusion.prepared import executable_for, remembered, run_on
from gufunc.fusion.trace import Placeholder, Step, Trace, hashable, linearise, replaced
from gufunc.options import Options


class _Traced(NamedTuple):
    trace: Trace
    arrays: list[Any]  # those that the function found for itself, as globals or in its closure
    returned: Any  # with a slot for each result
    reads_shapes: bool


class Fused:
    """A function whose operations run as few kernels. `gufunc.fuse` makes one."""

    def __init__(self, function: Callable[..., Any], target: str) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._target = function, target
        self._name = getattr(function, "__name__", type(function).__name__)
        self._traces: dict[Hashable, _Traced] = {}
        self._calls: dict[Hashable, tuple[_Traced, Executable | Interpreter]] = {}

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if not keywords and (known := self._calls.get(fingerprint(args))) is not None:
            traced, executable = known
            return _packed(traced.returned, executable.run(args))
        pattern, arrays = _split(args, keywords)
        if any(isinstance(array, LazyArray) for array in arrays):
            return self._function(*args, **keywords)
        traced = self._traced(pattern, arrays)

        def run(plain: Sequence[Any]) -> list[Any]:
            executable = executable_for(traced.trace, plain, self._target)
            if not keywords and not traced.arrays and all(is_plain(each) and type(each) is not bool for each in args):
                remembered(self._calls, fingerprint(args), lambda: (traced, executable))
            return executable.run(plain)

        return _packed(traced.returned, run_on(self._name, run, arrays + traced.arrays, len(traced.trace.results)))

    def explain(self, *args: Any, **keywords: Any) -> str:
        """The kernels that this call would run, what went into each, and the reason for each split."""
        pattern, arrays = _split(args, keywords)
        traced = self._traced(pattern, arrays)
        executable = executable_for(traced.trace, list(map(plain_view, arrays + traced.arrays)), self._target)
        return f"{self._name}: {executable.explain()}"

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<fused {self._name!r}, target={self._target!r}>"

    def __reduce__(self) -> Any:
        """As a decorator's result, it has taken the name by which the function would be found."""
        scope = getattr(self._function, "__globals__", {})
        return self._name if scope.get(self._name) is self else (Fused, (self._function, self._target))

    def _traced(self, pattern: Any, arrays: Sequence[Any]) -> _Traced:
        operands = [describe(plain_view(array)) for array in arrays]
        key = hashable(pattern), *((each.dtype, len(each.shape), each.weak) for each in operands)
        traced = self._traces.get(key)
        if traced is not None and not traced.reads_shapes:
            return traced
        shapes = tuple(each.shape for each in operands)
        traced = remembered(self._traces, (key, shapes), lambda: self._trace(pattern, operands))
        return traced if traced.reads_shapes else self._traces.setdefault(key, traced)

    def _trace(self, pattern: Any, operands: Sequence[Operand]) -> _Traced:
        arguments = [Step(source_node(slot, operand)) for slot, operand in enumerate(operands)]
        args, keywords = replaced(pattern, Placeholder, lambda slot: wrap(arguments[slot.number]))
        seen: list[tuple[int, ...]] = []
        token = shapes_read.set(seen)
        try:
            returned = self._function(*args, **keywords)
        finally:
            shapes_read.reset(token)
        results: list[Step] = []

        def slot(value: Any) -> Any:
            if not _is_array(value):
                return value
            results.append(lazy(value)._step)
            return Placeholder(len(results) - 1)

        returned = replaced(returned, object, slot)
        if not results:
            raise TypeError(
                f"{self._name} must return an array, or several; a fused function cannot change its arguments"
            )
        return _Traced(*linearise(results, arguments), returned, bool(seen))


def fuse(function: Callable[..., Any] | None = None, /, *, target: str = "auto") -> Any:
    """`fuse(function)`, `@fuse` or `@fuse(target=...)` fuses the ufuncs and the array arithmetic in a function."""
    if function is None:
        return functools.partial(fuse, target=Options(target).target)
    if not callable(function):
        raise TypeError(f"fuse takes a function of arrays, not {function!r}")
    return Fused(function, Options(target).target)


def _split(args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, list[Any]]:
    """The arguments with a slot in place of each array and each positional number, and those."""
    arrays: list[Any] = []

    def take(value: Any) -> Placeholder:
        arrays.append(value)
        return Placeholder(len(arrays) - 1)

    def if_array(value: Any) -> Any:
        return take(value) if _is_array(value) else value

    def positional(value: Any) -> Any:
        if isinstance(value, list) and _holds_numbers(value):
            return take(np.array(value))
        return take(value) if type(value) in NUMBERS - {bool} else replaced(value, object, if_array)

    return (list(map(positional, args)), replaced(keywords, object, if_array)), arrays


def _is_array(value: Any) -> bool:
    return isinstance(value, LazyArray) or (
        hasattr(value, "shape") and not isinstance(value, np.generic | np.dtype | type)
    )


def _holds_numbers(value: Any) -> bool:
    return all(map(_holds_numbers, value)) if isinstance(value, list) else type(value) in NUMBERS


def _packed(returned: Any, results: Sequence[Any]) -> Any:
    return (
        results[0]
        if type(returned) is Placeholder
        else replaced(returned, Placeholder, lambda slot: results[slot.number])
    )
