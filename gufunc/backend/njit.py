"""Lets `numba.njit` code call a ufunc, and its `reduce`.

An element-wise ufunc on numbers is compiled into its caller, and so is a small call on arrays that are in order. Any
other call takes the GIL for a moment and goes through the ufunc itself, so it copies, raises and runs as from Python.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import errors
from numba.core.registry import cpu_target
from numba.extending import overload, overload_method
from numba.np.numpy_support import as_dtype

from gufunc.backend import opaque
from gufunc.backend.njit_calls import Source, either, through_python
from gufunc.backend.njit_native import native_call
from gufunc.backend.njit_operands import WEAK, example, given_kinds, loop_depth, operands_of, result_type
from gufunc.backend.njit_reduce import REDUCE_ARGUMENTS, REDUCE_PARAMETERS, reduction


@functools.cache
def type_of(ufunc: Any) -> types.Type:
    """The overloads are inlined, so that the intrinsics in them are part of the caller: see `njit_calls`."""
    caller, typing = _Caller(ufunc), cpu_target.typing_context
    stub = Source(["raise NotImplementedError"], {}).function(caller.parameters)
    overload(stub, inline="always")(_overloader(caller.parameters, caller.arguments, caller.source))
    typing.refresh()
    kind = typing.resolve_value_type(stub)
    reduce = _overloader(REDUCE_PARAMETERS, REDUCE_ARGUMENTS, functools.partial(reduction, ufunc))
    overload_method(kind, "reduce", inline="always")(reduce)
    typing.refresh()
    return kind


def _overloader(parameters: str, arguments: str, write: Callable[[list[Any]], Source]) -> Any:
    """What `overload` takes: a function from the types of a call to its implementation."""

    @functools.cache  # Numba asks again for each spelling of the same types
    def implement(*kinds: Any) -> Any:
        try:
            return write(list(kinds)).function(parameters)
        except (TypeError, ValueError) as error:
            raise errors.TypingError(str(error)) from None

    names = {"implement": implement, "given_kinds": given_kinds}
    return Source([f"return implement(*given_kinds([{arguments}]))"], names).function(parameters)


class _Caller:
    def __init__(self, ufunc: Any) -> None:
        self.ufunc = ufunc
        self.inputs = [f"a{k}" for k in range(ufunc.nin)]
        self.outputs = ["out"] if ufunc.nout == 1 else [f"out{k}" for k in range(ufunc.nout)]
        self.parameters = ", ".join([*self.inputs, *(f"{name}=None" for name in self.outputs)])
        self.arguments = ", ".join(self.inputs + self.outputs)

    def source(self, kinds: list[Any]) -> Source:
        routine = self.ufunc._routine_for(*map(example, kinds))
        return self._inline(kinds, routine) or self._on_arrays(kinds, routine)

    def _inline(self, kinds: list[Any], routine: Any) -> Source | None:
        nin, options = self.ufunc.nin, routine.options
        on_numbers = all(isinstance(kind, types.Number | types.Boolean) for kind in kinds[:nin])
        if self.ufunc.signature is not None or not on_numbers or kinds[nin:] != [None] or options.weak_scalars:
            return None
        function, casts = opaque.jitted(routine.captured, options), [numba.from_dtype(each) for each in routine.dtypes]
        try:
            cpu_target.typing_context.resolve_function_type(numba.typeof(function), casts[:nin], {})
        except errors.NumbaError:
            return None
        arguments = ", ".join(f"cast{k}({name})" for k, name in enumerate(self.inputs))
        names = {f"cast{k}": cast for k, cast in enumerate(casts)}
        return Source([f"return cast{nin}(function({arguments}))"], {"function": function, **names})

    def _on_arrays(self, kinds: list[Any], routine: Any) -> Source:
        layout = self.ufunc._definition.layout
        operands = operands_of(layout, routine, self.inputs + self.outputs, kinds)
        outputs, depth = operands[self.ufunc.nin :], loop_depth(operands)
        fresh = [k for k, each in enumerate(outputs) if each.kind is None]
        made = types.Tuple([result_type(outputs[k].dtype, depth + len(outputs[k].core)) for k in fresh])
        scalars = [None if k is None or k in WEAK or isinstance(k, types.Array) else as_dtype(k) for k in kinds]
        slow = through_python(_Bridge(self.ufunc, scalars, fresh), self.arguments, made)
        run = either(native_call(layout, routine, operands), slow, self.arguments, kinds, made)
        results = [f"made[{fresh.index(k)}]" if k in fresh else name for k, name in enumerate(self.outputs)]
        return Source([f"made = run({self.arguments})", f"return {', '.join(results)}"], {"run": run})


class _Bridge:
    """Restores the types that numbers lose on their way to Python, and returns the outputs that the call made."""

    def __init__(self, ufunc: Any, scalars: list[np.dtype | None], fresh: list[int]) -> None:
        self.ufunc, self.scalars, self.fresh = ufunc, scalars, fresh

    def __call__(self, *given: Any) -> tuple[Any, ...]:
        values = [value if dtype is None else np.asarray(value, dtype) for value, dtype in zip(given, self.scalars)]
        results = self.ufunc(*values, order="C")
        return tuple(results if self.ufunc.nout == 1 else results[k] for k in self.fresh)
