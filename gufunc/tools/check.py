"""Compares a call with a serial, bounds-checked run of some of its rows on the host."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gufunc.buffers import memory
from gufunc.buffers.operand import is_array
from gufunc.calls.call import ResolvedCall, unpacked
from gufunc.calls.casts import cast_on_host
from gufunc.calls.pieces import needs_pieces, run_in_pieces
from gufunc.schedule import SERIAL
from gufunc.schedule.geometry import Geometry, Placement

Index = tuple[int, ...]

SAMPLED_STEPS = 2**24  # as rows times the product of the core sizes: some tens of milliseconds
FEWEST_ROWS, MOST_ROWS = 8, 1000

# A sum that cancels has no digits to compare. Running it on slightly other inputs shows how far rounding can move it.
NUDGE_BITS = 8  # the low bits of an input that change
TRIALS = 4
MARGIN = 4


def check_call(call: ResolvedCall, values: tuple[Any, ...], rows: int | None) -> str:
    request = call.request
    if rows is not None and (isinstance(rows, bool) or operator.index(rows) < 1):
        raise ValueError(f"{request.name}: rows= is how many rows to check, at least 1, not {rows!r}")
    if not request.broadcast.rows:
        return f"{request.name}: there are no rows to check"
    call.inputs_to_copy(values)  # refuses the overlaps that the call would, and that copies would hide
    reference, sample = Reference(call, values), _sample(call, rows)
    expected = [reference.run(index) for index in sample]  # first, since a bad index is harmless only here
    results = _results(call, values)
    for index, wanted in zip(sample, expected):
        for position, result in results.items():
            reference.compare(index, position, result, wanted)
    return f"{request.name}: {len(sample):,} of {request.broadcast.rows:,} rows agree with a serial, bounds-checked run"


def _sample(call: ResolvedCall, rows: int | None) -> list[Index]:
    """The first and the last row, and the same random ones between them each time."""
    broadcast = call.request.broadcast
    affordable = SAMPLED_STEPS // max(1, math.prod(broadcast.sizes.values()))
    count = min(broadcast.rows, rows or min(max(affordable, FEWEST_ROWS), MOST_ROWS))
    between = 1 + np.random.default_rng(0).choice(max(broadcast.rows - 2, 0), max(count - 2, 0), replace=False)
    numbers = sorted([0, broadcast.rows - 1, *between.tolist()][:count])
    return [tuple(map(int, np.unravel_index(number, broadcast.loop_shape))) for number in numbers]


def _results(call: ResolvedCall, values: tuple[Any, ...]) -> dict[int, Any]:
    """All that the call writes, by position. It runs on copies that lie in memory as the caller's arrays do."""
    written = range(len(values)) if call.request.routine.unseen_writes else call.request.written
    copies = tuple(memory.twin(value) if k in written and is_array(value) else value for k, value in enumerate(values))
    returned = run_in_pieces(call, copies) if needs_pieces(call) else call.run(copies)
    operands = (*copies[: call.nin], *unpacked(returned, len(values) - call.nin))
    return {position: operands[position] for position in call.request.written}


class Reference:
    """Runs one row at a time, on copies."""

    def __init__(self, call: ResolvedCall, values: Sequence[Any]) -> None:
        self.request, self.values = call.request, values
        self.routine = call.request.routine.reference()
        self.shapes = self.routine.core_shapes(call.geometry)
        places = (Placement((0,), memory.dense_strides(s, tuple(range(len(s))), 1), 1) for s in self.shapes)
        self.plan = self.routine.plan(Geometry((1,), call.geometry.sizes, tuple(places)), None, schedule=SERIAL)
        options, floats = call.request.routine.options, [d for d in self.routine.dtypes if _is_float(d)]
        exact = options.strict and not options.fastmath and not call.request.location.cuda
        self.tolerance = 0.0 if exact else math.sqrt(max(map(_epsilon, floats), default=0))

    def run(self, index: Index, nudges: np.random.Generator | None = None) -> list[np.ndarray]:
        """The operands of a row once the kernel has run."""
        arrays = [self._row(index, position, value) for position, value in enumerate(self.values)]
        if nudges is not None:
            for array in arrays:
                _nudge(array, nudges)
        try:
            self.plan(arrays)
        except Exception as error:
            error.add_note(f"in row {index} of the serial run")
            raise
        return arrays

    def compare(self, index: Index, position: int, result: Any, expected: list[np.ndarray]) -> None:
        got, want = self._row(index, position, result), expected[position]
        stored = getattr(result, "dtype", want.dtype)
        want = cast_on_host(cast_on_host(want, stored), want.dtype)
        differs = np.asarray((got != want) & ((got == got) | (want == want)))
        if differs.any() and self.tolerance and _is_float(want.dtype):
            with np.errstate(all="ignore"):
                gap = np.where(np.isfinite(got) & np.isfinite(want), abs(_wide(got) - _wide(want)), np.nan)
                tolerance = max(self.tolerance, 2 * _epsilon(stored) if _is_float(stored) else 0)
                differs &= ~(gap <= tolerance * abs(_wide(want)))
                if differs.any():
                    differs &= ~(gap <= MARGIN * max(self._drifts(index, position, expected[position]), default=0))
        if differs.any():
            element = tuple(np.argwhere(differs)[0].tolist())
            raise AssertionError(
                f"{self.request.name}: {self.request.layout.role(position)} differs in row {index}"
                f"{f', element {element}' if element else ''}: the call gives {got[element]}, and a serial run "
                f"{want[element]}. Regrouped floats can do that, and strict=True keeps their order; so can random "
                "numbers and reads of np.empty. Any other cause is a fault of gufunc's"
            )

    def _drifts(self, index: Index, position: int, want: np.ndarray) -> Iterator[float]:
        for trial in range(TRIALS):
            try:
                other = self.run(index, np.random.default_rng(trial))[position]
            except Exception:  # the kernel may refuse the changed values
                continue
            drift = abs(_wide(other) - _wide(want))
            yield float(np.max(drift, where=np.isfinite(drift), initial=0))

    def _row(self, index: Index, position: int, value: Any) -> np.ndarray:
        dtype, shape = self.routine.dtypes[position], self.shapes[position]
        axes = self.request.broadcast.operands[position]
        if value is None:
            return np.zeros(shape, dtype)
        if not hasattr(value, "transpose"):
            return np.array(value, dtype).reshape(shape)
        own = zip(index[len(index) - len(axes.loop) :], axes.loop_shape)
        order = [*axes.loop, *(axis for axis in axes.core if axis is not None)]
        arranged = value.transpose([*order, *(axis for axis in range(value.ndim) if axis not in order)])
        row = arranged[(*(min(at, length - 1) for at, length in own), ...)]
        return cast_on_host(memory.to_host(row), dtype).reshape(shape)


def _nudge(array: np.ndarray, random: np.random.Generator) -> None:
    """Equal values stay equal, and whole numbers as they are: a kernel may branch on either."""
    if array.dtype.kind not in "fc" or array.real.itemsize < 4:
        return
    parts = array.reshape(-1).view(array.real.dtype)
    bits = parts.view(f"u{parts.itemsize}")
    flips = random.integers(2**NUDGE_BITS, size=2**NUDGE_BITS, dtype=bits.dtype)[bits % 2**NUDGE_BITS]
    np.bitwise_xor(bits, flips, out=bits, where=np.isfinite(parts) & (parts != np.floor(parts)))


def _is_float(dtype: np.dtype) -> bool:
    return dtype.kind in "fc" or dtype.name == "bfloat16"


def _epsilon(dtype: np.dtype) -> float:
    return 2.0**-7 if dtype.name == "bfloat16" else float(np.finfo(dtype).eps)


def _wide(array: np.ndarray) -> np.ndarray:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
