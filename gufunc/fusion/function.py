"""`fuse`: traces a function of arrays on lazy arguments, and runs the trace in its place."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from gufunc.buffers.operand import NUMBERS, describe, fingerprint, is_plain
from gufunc.calls.keywords import boolean
from gufunc.fusion.array import LazyArray
from gufunc.fusion.executable import Executable, Interpreter
from gufunc.fusion.prepared import executable_for, remember, run_on
from gufunc.fusion.sources import plain_view, share_memory
from gufunc.fusion.trace import Placeholder, hashable, replaced
from gufunc.fusion.tracing import Reach, Traced, is_an_array, trace_for_one_call, trace_for_reuse
from gufunc.options import Options
from gufunc.wrapping import adopt, metadata


class Fused:
    """A function whose operations run as few kernels. `gufunc.fuse` makes one."""

    def __init__(self, function: Callable[..., Any], target: str) -> None:
        self._function, self._target = function, target
        self._name = getattr(function, "__name__", type(function).__name__)
        self._traces: dict[Hashable, Traced | Reach] = {}
        self._calls: dict[Hashable, tuple[Traced, Executable | Interpreter]] = {}
        self.__wrapped__ = function
        adopt(self, metadata(function))

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if not keywords and (known := self._calls.get(fingerprint(args))) is not None:
            traced, executable = known
            if not traced.guards or traced.is_current():
                return _packed(traced.returned, executable.run(args))
        pattern, arrays = _split(args, keywords)
        if any(isinstance(array, LazyArray) for array in arrays):
            return self._function(*args, **keywords)
        traced = self._traced(pattern, arrays)
        self._refuse_hazards(traced, arrays)
        repeats = not (keywords or traced.arrays or traced.hazards) and traced.guards is not None

        def run(plain: Sequence[Any]) -> list[Any]:
            executable = executable_for(traced.trace, plain, self._target)
            if repeats and all(is_plain(each) and type(each) is not bool for each in args):
                remember(self._calls, fingerprint(args), (traced, executable))
            return executable.run(plain)

        return _packed(traced.returned, run_on(self._name, run, arrays + traced.arrays, len(traced.trace.results)))

    def explain(self, *args: Any, **keywords: Any) -> str:
        """The kernels that this call would run, what went into each, and the reason for each split.

        `source=False` leaves out their code, unless the function itself can take that keyword in this call.
        """
        source = True if _takes_source(self._function, args) else boolean("source", keywords.pop("source", True))
        pattern, arrays = _split(args, keywords)
        traced = self._traced(pattern, arrays)
        executable = executable_for(traced.trace, list(map(plain_view, arrays + traced.arrays)), self._target)
        return f"{self._name}: {executable.explain(source)}"

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<fused {self._name!r}, target={self._target!r}>"

    def __reduce__(self) -> Any:
        """As a decorator's result, it has taken the name by which the function would be found."""
        scope = getattr(self._function, "__globals__", {})
        return self._name if scope.get(self._name) is self else (Fused, (self._function, self._target))

    def _traced(self, pattern: Any, arrays: Sequence[Any]) -> Traced:
        operands = [describe(plain_view(array)) for array in arrays]
        key = hashable(pattern), *((each.dtype, len(each.shape), each.weak, each.number) for each in operands)
        try:
            hash(key)
        except TypeError as error:
            raise TypeError(
                f"{self._name}: an argument must be a plain array, or a constant with a hash ({error})"
            ) from None
        exact = key, *((each.shape, each.strides) for each in operands)
        call = self._name, self._function, pattern, operands
        known = self._traces.get(key)
        if not isinstance(known, Reach):
            for traced in known, self._traces.get(exact):
                if isinstance(traced, Traced) and traced.is_current():
                    return traced
            if traced := trace_for_reuse(*call):
                remember(self._traces, exact if traced.observed.depends_on_layout else key, traced)
                return traced
        reach = known if isinstance(known, Reach) and known.is_current() else Reach.of(self._function, pattern)
        traced = trace_for_one_call(*call, arrays, reach)
        remember(self._traces, key, reach)
        return traced

    def _refuse_hazards(self, traced: Traced, arrays: list[Any]) -> None:
        """The trace takes its sources to be apart, so a write to one does not show in another."""
        sources = arrays + traced.captured
        for written, read in traced.hazards:
            if share_memory(sources[written], sources[read]):
                raise ValueError(
                    f"{self._name} writes to an array, and then reads another that shares its memory; "
                    "pass separate arrays, or take the one from the other inside the function"
                )


def fuse(function: Callable[..., Any] | None = None, /, *, target: str = "auto") -> Any:
    """`fuse(function)`, `@fuse` or `@fuse(target=...)` fuses the ufuncs and the array arithmetic in a function."""
    if function is None:
        return functools.partial(fuse, target=Options(target).target)
    if not callable(function):
        raise TypeError(f"fuse takes a function of arrays, not {function!r}")
    return Fused(function, Options(target).target)


def _takes_source(function: Callable[..., Any], args: tuple[Any, ...]) -> bool:
    """Whether `function(*args, source=...)` has a parameter for that keyword."""
    try:
        # A decorator's wrapper takes what it names itself, and passes the rest on.
        own = inspect.signature(function, follow_wrapped=False)
        (own if "source" in own.parameters else inspect.signature(function)).bind_partial(*args, source=None)
    except (TypeError, ValueError):  # the latter for a built-in function without a signature
        return False
    return True


def _split(args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, list[Any]]:
    """The arguments with a slot in place of each array and each positional number, and those."""
    arrays: list[Any] = []

    def take(value: Any) -> Placeholder:
        arrays.append(value)
        return Placeholder(len(arrays) - 1)

    def if_array(value: Any) -> Any:
        return take(value) if is_an_array(value) else value

    def positional(value: Any) -> Any:
        if isinstance(value, list) and _holds_numbers(value):
            return take(np.array(value))
        return take(value) if type(value) in NUMBERS - {bool} else replaced(value, object, if_array)

    return (list(map(positional, args)), replaced(keywords, object, if_array)), arrays


def _holds_numbers(value: Any) -> bool:
    return all(map(_holds_numbers, value)) if isinstance(value, list) else type(value) in NUMBERS


def _packed(returned: Any, results: Sequence[Any]) -> Any:
    return (
        results[0]
        if type(returned) is Placeholder
        else replaced(returned, Placeholder, lambda slot: results[slot.number])
    )
