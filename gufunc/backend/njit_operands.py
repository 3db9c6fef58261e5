"""The operands of a call from `numba.njit`, and the source of the tests that it can run on them as they lie.

The tests need not be exact. A call that fails one goes through Python, which copies or raises as NumPy's rules say.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba import types
from numba.np.numpy_support import as_dtype

WEAK = (types.int64, types.float64, types.complex128)  # Numba's types for Python's own numbers
_EXACT_INTEGERS = 2**53  # a Python integer reaches a float32 by way of float64


@dataclass(frozen=True)
class Operand:
    name: str  # of its variable
    kind: types.Type | None  # None for an output that the call makes
    dtype: np.dtype  # in which the kernel sees it
    core: tuple[Any, ...]  # its core dimensions, less the optional ones that the call leaves out
    written: bool

    @property
    def is_array(self) -> bool:
        return isinstance(self.kind, types.Array)

    @property
    def is_number(self) -> bool:
        return isinstance(self.kind, types.Number | types.Boolean)

    @property
    def rank(self) -> int:
        return int(getattr(self.kind, "ndim", 0))

    @property
    def loop_rank(self) -> int:
        return self.rank - len(self.core)

    @property
    def layout(self) -> str:
        return str(getattr(self.kind, "layout", "C"))

    @property
    def given_dtype(self) -> np.dtype:
        return np.dtype(as_dtype(getattr(self.kind, "dtype", self.kind)))

    @property
    def is_cast(self) -> bool:
        return self.is_array and self.given_dtype != self.dtype

    def suits(self, depth: int) -> bool:
        """Whether a call with so many loop dimensions can ever run natively on an operand of this type."""
        if self.dtype.kind not in "biufc" or self.dtype.char in "egG":
            return False
        if self.kind is None:
            return True
        if not (self.is_number or (self.is_array and getattr(self.kind, "aligned"))) or self.loop_rank < 0:
            return False
        if self.written:
            return self.is_array and getattr(self.kind, "mutable") and not self.is_cast and self.loop_rank == depth
        if self.kind in WEAK:
            return bool(np.can_cast(self.given_dtype, self.dtype, "same_kind") or self._integer_range())
        return bool(np.can_cast(self.given_dtype, self.dtype))

    def tests(self) -> Iterator[str]:
        if limits := self._integer_range():
            yield f"{limits[0]} <= {self.name} <= {limits[1]}"
        if self.layout == "A":
            yield from (f"{self.name}.strides[{axis}] % {self.given_dtype.itemsize} == 0" for axis in range(self.rank))
        if self.layout == "A" and self.written:
            yield from map(self._steps_over_the_others, range(self.rank))

    def _integer_range(self) -> tuple[int, int] | None:
        """Of the Python integers that a plain cast converts as NumPy does, if that is not all."""
        if self.kind != types.int64 or self.dtype == np.int64 or self.dtype.kind == "b":
            return None
        if self.dtype.kind in "iu":
            return int(np.iinfo(self.dtype).min), min(int(np.iinfo(self.dtype).max), np.iinfo(np.int64).max)
        return -_EXACT_INTEGERS, _EXACT_INTEGERS

    def _steps_over_the_others(self, axis: int) -> str:
        """Whether a step along `axis` clears all that the axes with shorter steps reach."""
        step = f"abs({self.name}.strides[{axis}])"
        others = (other for other in range(self.rank) if other != axis)
        reach = "".join(f" + abs({self._span(k)}) * (abs({self.name}.strides[{k}]) <= {step})" for k in others)
        return f"({self.name}.shape[{axis}] <= 1 or {self.dtype.itemsize}{reach} <= {step})"

    def _span(self, axis: int) -> str:
        return f"({self.name}.shape[{axis}] - 1) * {self.name}.strides[{axis}]"

    def end(self, which: str) -> str:
        """The "min" or the "max" of the addresses of its bytes."""
        last = self.given_dtype.itemsize - 1 if which == "max" else 0
        spans = (f"{which}({self._span(axis)}, 0)" for axis in range(self.rank))
        return " + ".join([f"address({self.name})", str(last), *spans])


def apart(operands: Sequence[Operand]) -> Iterator[str]:
    """Tests that nothing written lies within the range of another array's addresses."""
    for one, other in itertools.combinations((each for each in operands if each.is_array), 2):
        if one.written or other.written:
            yield f"({one.end('max')} < {other.end('min')} or {other.end('max')} < {one.end('min')})"


def given_kinds(given: Sequence[Any]) -> list[Any]:
    """The type of each argument of an overload, which may be a default value. None stands for itself."""
    defaults = (each.value if isinstance(each, types.Omitted) else each for each in given)
    kinds = (types.unliteral(each) if isinstance(each, types.Type) else numba.typeof(each) for each in defaults)
    return [None if isinstance(kind, types.NoneType) else kind for kind in kinds]


def example(kind: types.Type | None) -> Any:
    """A Python value that chooses the same overload."""
    if kind is None or kind in WEAK:
        return kind and as_dtype(kind).type(0).item()
    if isinstance(kind, types.Array):
        return np.zeros((1,) * kind.ndim, as_dtype(kind.dtype))
    return np.zeros((), as_dtype(kind))


def result_type(dtype: np.dtype, rank: int) -> types.Type:
    return types.Array(numba.from_dtype(dtype), rank, "C") if rank else numba.from_dtype(dtype)


def absent_dimensions(layout: Any, kinds: Sequence[types.Type | None]) -> set[Any]:
    """An operand with too few dimensions lacks its optional ones, and so does every other operand."""
    absent: set[Any] = set()
    for core, kind in zip(layout.operands, kinds):
        for dimension in core if kind is not None else ():
            if dimension in layout.optional and getattr(kind, "ndim", 0) < sum(each not in absent for each in core):
                absent.add(dimension)
    return absent


def operands_of(layout: Any, routine: Any, names: Sequence[str], kinds: Sequence[types.Type | None]) -> list[Operand]:
    absent, nin = absent_dimensions(layout, kinds), len(layout.inputs)
    cores = (tuple(each for each in core if each not in absent) for core in layout.operands)
    written = (k >= nin or k in routine.written_inputs for k in range(len(kinds)))
    return list(map(Operand, names, kinds, routine.dtypes, cores, written))


def loop_depth(operands: Sequence[Operand]) -> int:
    return max(0, *(each.loop_rank for each in operands if each.kind is not None))
