"""Gives each row its own copy of a number that is passed for an input that the kernel changes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gufunc.buffers import graphs
from gufunc.buffers.memory import cupy
from gufunc.buffers.operand import Operand
from gufunc.calls.broadcast import Shape
from gufunc.calls.keywords import Keywords
from gufunc.runtime import Routine


class PrivateCopies(NamedTuple):
    """Restates a call with an array, of one element for each row, in place of each such number."""

    dtypes: dict[int, np.dtype]  # by position
    loop_shape: Shape
    device: int | None
    keywords: Keywords  # they keep the overload that the numbers chose

    def of(self, values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(
            self._filled(value, self.dtypes[k]) if k in self.dtypes else value for k, value in enumerate(values)
        )

    def _filled(self, number: Any, dtype: np.dtype) -> Any:
        if self.device is None:
            return np.full(self.loop_shape, dtype.type(number), dtype)
        with cupy().cuda.Device(self.device), graphs.replayable():
            return cupy().full(self.loop_shape, dtype.type(number), dtype)


def changed_numbers(routine: Routine, operands: Sequence[Operand | None]) -> frozenset[int]:
    """The positions of the numbers that the kernel sees as arrays, and may write to.

    One for an optional dimension is left out, since an array in its place would make that dimension present.
    """
    return frozenset(
        position
        for position, (parameter, operand) in enumerate(zip(routine.interface.inputs, operands))
        if operand is not None and operand.number and not parameter.scalar and not parameter.dimensions
        if position in routine.written_inputs or routine.unseen_writes
    )
