"""Lets `numba.njit` code call a ufunc.

An element-wise ufunc on numbers is compiled into its caller. Any other call takes the GIL for a moment and goes
through the ufunc itself, so it broadcasts, raises and runs as it does from Python.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import errors
from numba.core.registry import cpu_target
from numba.extending import overload
from numba.np.numpy_support import as_dtype

from gufunc.backend import opaque

WEAK = (types.int64, types.float64, types.complex128)  # Numba's types for Python's own numbers


@functools.cache
def type_of(ufunc: Any) -> types.Type:
    return _Caller(ufunc).numba_type()


class _Caller:
    def __init__(self, ufunc: Any) -> None:
        self.ufunc = ufunc
        self.inputs = [f"a{k}" for k in range(ufunc.nin)]
        self.outputs = ["out"] if ufunc.nout == 1 else [f"out{k}" for k in range(ufunc.nout)]

    def numba_type(self) -> types.Type:
        stub = self._function("raise NotImplementedError")
        overload(stub)(self._function(f"return implement({self._names})", implement=self._implement))
        cpu_target.typing_context.refresh()
        return cpu_target.typing_context.resolve_value_type(stub)

    @property
    def _names(self) -> str:
        return ", ".join(self.inputs + self.outputs)

    def _function(self, *lines: str, **names: Any) -> Any:
        """Numba wants the parameters spelled out."""
        parameters = ", ".join([*self.inputs, *(f"{name}=None" for name in self.outputs)])
        exec(f"def call({parameters}):\n    " + "\n    ".join(lines), names)
        return names["call"]

    def _implement(self, *given: Any) -> Any:
        kinds = [None if each is None or isinstance(each, types.NoneType | types.Omitted) else each for each in given]
        kinds = [None if kind is None else types.unliteral(kind) for kind in kinds]
        try:
            routine = self.ufunc._routine_for(*map(_example, kinds))
        except (TypeError, ValueError) as error:
            raise errors.TypingError(str(error)) from None
        return self._inline(kinds, routine) or self._through_python(kinds, routine.dtypes)

    def _inline(self, kinds: list[Any], routine: Any) -> Any:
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
        return self._function(f"return cast{nin}(function({arguments}))", function=function, **names)

    def _through_python(self, kinds: list[Any], dtypes: Sequence[np.dtype]) -> Any:
        nin, ranks = self.ufunc.nin, _output_ranks(self.ufunc._definition.layout, kinds)
        fresh = [k for k, kind in enumerate(kinds[nin:]) if kind is None]
        elements = [numba.from_dtype(dtypes[nin + k]) for k in fresh]
        made = types.Tuple([types.Array(e, ranks[k], "C") if ranks[k] else e for k, e in zip(fresh, elements)])
        scalars = [None if k is None or k in WEAK or isinstance(k, types.Array) else as_dtype(k) for k in kinds]
        results = [f"made[{fresh.index(k)}]" if k in fresh else name for k, name in enumerate(self.outputs)]
        return self._function(
            "with objmode(made=made_type):" if fresh else "with objmode():",
            f"    made = bridge({self._names})",
            f"return {', '.join(results)}",
            objmode=numba.objmode,
            made_type=made,
            bridge=_Bridge(self.ufunc, scalars, fresh),
        )


class _Bridge:
    """Restores the types that numbers lose on their way to Python, and returns the outputs that the call made."""

    def __init__(self, ufunc: Any, scalars: list[np.dtype | None], fresh: list[int]) -> None:
        self.ufunc, self.scalars, self.fresh = ufunc, scalars, fresh

    def __call__(self, *given: Any) -> tuple[Any, ...]:
        values = [value if dtype is None else np.asarray(value, dtype) for value, dtype in zip(given, self.scalars)]
        results = self.ufunc(*values, order="C")
        return tuple(results if self.ufunc.nout == 1 else results[k] for k in self.fresh)


def _example(kind: types.Type | None) -> Any:
    if kind is None or kind in WEAK:
        return kind and as_dtype(kind).type(0).item()
    if isinstance(kind, types.Array):
        return np.zeros((1,) * kind.ndim, as_dtype(kind.dtype))
    return np.zeros((), as_dtype(kind))


def _output_ranks(layout: Any, kinds: list[Any]) -> list[int]:
    """An operand with too few dimensions lacks its optional ones, and so does every other operand."""
    given = [(core, getattr(kind, "ndim", 0)) for core, kind in zip(layout.operands, kinds) if kind is not None]
    missing: set[Any] = set()
    for core, rank in given:
        for dimension in core:
            if dimension in layout.optional and rank < sum(each not in missing for each in core):
                missing.add(dimension)
    loop = max(rank - sum(each not in missing for each in core) for core, rank in given)
    return [max(loop, 0) + sum(each not in missing for each in core) for core in layout.outputs]
