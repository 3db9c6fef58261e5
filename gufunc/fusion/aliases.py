"""Gives lazy arrays NumPy's shared memory, on top of values that never change.

An array and its views share a `SharedValue`, which holds the latest value of the whole array. A view is read by making
it anew from that value. It is written by undoing its moves one by one, which gives the whole array's next value.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gufunc.buffers.operand import Operand
from gufunc.fusion import arithmetic, custom, shapes, strides, trace
from gufunc.fusion.strides import Strides
from gufunc.fusion.trace import Step
from gufunc.ufunc import GeneralizedUFunc

Function = Callable[..., Any]

_VIEWS = frozenset({operator.getitem, np.transpose, np.swapaxes, np.expand_dims, np.broadcast_to})
_clock = itertools.count()


@dataclass(eq=False)
class SharedValue:
    value: Step
    first_write: float = math.inf  # by `_clock`
    last_read: float = -math.inf

    @property
    def is_written(self) -> bool:
        return self.first_write < math.inf


class Move(NamedTuple):
    """A call that makes a view, without its first argument."""

    function: Function
    args: tuple[Any, ...]
    keywords: dict[str, Any]

    def of(self, array: Step) -> Step:
        return trace.record(self.function, (array, *self.args), self.keywords)

    def undone(self, array: Step, view: Step) -> Step:
        """`array`, with the elements that this move shows replaced by those of `view`."""
        function, given = self.function, (*self.args, *self.keywords.values())
        if function is operator.getitem:
            return trace.record(shapes.assigned, (array, *given, view), {})
        if function is np.transpose and given and given[0] is not None:
            inverse = np.argsort(normalize_axis_tuple(given[0], view.node.ndim)).tolist()
            return trace.record(np.transpose, (view, inverse), {})
        if function in (np.transpose, np.swapaxes):
            return self.of(view)
        if function is np.real:
            return trace.record(arithmetic.from_parts, (view, trace.record(np.imag, (array,), {})), {})
        if function is np.imag:
            return trace.record(arithmetic.from_parts, (trace.record(np.real, (array,), {}), view), {})
        return trace.record(shapes.shaped_like, (view, array), {})


@dataclass(eq=False)
class Alias:
    """An array, or a view of one."""

    storage: SharedValue
    strides: Strides
    path: list[Step]  # the storage's value when it was last read here, and what each move made of it
    moves: tuple[Move, ...] = ()
    scalar: bool = False  # NumPy would give a number, which shares nothing and which `+=` replaces
    writeable: bool = True

    @property
    def operand(self) -> Operand:
        node = self.path[-1].node
        return Operand(node.dtype, node.shape, self.strides, number=self.scalar, weak=node.weak)

    def read(self) -> Step:
        self.storage.last_read = next(_clock)
        if self.path[0] is not self.storage.value:
            self.path = [self.storage.value]
            for move in self.moves:
                self.path.append(move.of(self.path[-1]))
        return self.path[-1]

    def assign(self, index: Any, value: Any) -> None:
        """`value` is a number or another alias."""
        if not self.writeable:
            raise ValueError("assignment destination is read-only; assign to a copy()")
        if isinstance(value, Alias) and value.storage is self.storage and self._shows(index, value):
            return  # the last step of `y[index] += 1`
        changed = trace.record(shapes.assigned, _read((self, index, value)), {})
        for move, array in reversed(list(zip(self.moves, self.path))):
            changed = move.undone(array, changed)
        self.storage.value = changed
        self.storage.first_write = min(self.storage.first_write, next(_clock))
        trace.observed().writes = True

    def copy(self, layout: Strides | None = None) -> Alias:
        return owner(self.read(), layout, self.scalar)

    def _shows(self, index: Any, view: Alias) -> bool:
        moves = (*self.moves, Move(operator.getitem, (index,), {}))
        return len(moves) == len(view.moves) and trace.hashable(moves) == trace.hashable(view.moves)


def owner(value: Step, layout: Strides | None = None, scalar: bool = False) -> Alias:
    """An array with memory of its own, in C order unless `layout` is given."""
    return Alias(SharedValue(value), strides.in_order(value.node) if layout is None else layout, [value], scalar=scalar)


def call(function: Function, args: tuple[Any, ...], keywords: dict[str, Any]) -> list[Alias]:
    """Records a call that has aliases among its arguments, and gives each result."""
    step = trace.record(function, *_read((args, keywords)))
    if isinstance(function, GeneralizedUFunc):
        return _kernel_results(function, _parts(step), args, keywords)
    first: Any = args[0] if args else None
    if isinstance(first, Alias) and not first.scalar:
        if _returns_its_argument(function, first, args[1:], keywords):
            return [first]
        if view := _view(first, Move(function, args[1:], keywords), step):
            return [view]
    if function in _VIEWS or function is np.reshape:
        return [owner(step, scalar=not step.node.shape)]
    keeps_an_array = function is np.where or (function is np.astype and not first.scalar)
    described = trace.replaced((args, keywords), Alias, lambda alias: alias.operand)
    return [
        owner(part, strides.of_result(part.node, function, *described), not (part.node.shape or keeps_an_array))
        for part in _parts(step)
    ]


def _view(array: Alias, move: Move, step: Step) -> Alias | None:
    """What `move` gives, if NumPy would give a view."""
    function, layout = move.function, None
    if function is np.reshape:
        trace.observed().reshapes = True
        layout = strides.of_reshape(array.operand, step.node.shape)
    elif function in (np.real, np.imag) and array.operand.dtype.kind == "c":
        layout = array.strides
    elif function is np.expand_dims:
        layout = strides.of_reshape(array.operand, step.node.shape)
    elif function in _VIEWS and not _picks_a_number(move, step):
        layout = strides.of_view(function, array.operand, move.args, move.keywords)
    if layout is None:
        return None
    writeable = array.writeable and function is not np.broadcast_to
    return Alias(array.storage, layout, [*array.path, step], (*array.moves, move), writeable=writeable)


def _picks_a_number(move: Move, step: Step) -> bool:
    return move.function is operator.getitem and not (step.node.shape or trace.instances(move.args, type(...)))


def _returns_its_argument(function: Function, array: Alias, args: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    """Whether `np.round` does so for integers depends on NumPy's version."""
    if function not in (np.astype, np.real, np.round, np.around):
        return False
    probe = np.ones(1, array.operand.dtype)
    if function is np.astype:
        return not keywords.get("copy", True) and np.dtype(args[0]) == probe.dtype
    return function(probe, *args, **keywords) is probe


def _kernel_results(
    ufunc: GeneralizedUFunc, parts: list[Step], args: tuple[Any, ...], keywords: dict[str, Any]
) -> list[Alias]:
    """`parts` has the outputs, and then the new value of each input that the kernel changes."""
    operands = [each.operand if isinstance(each, Alias) else custom.operand_of(each) for each in args]
    orders, written = custom.effects(ufunc, operands, keywords)
    outputs = [owner(part, strides.in_order(part.node, order), not order) for part, order in zip(parts, orders)]
    changed = list(map(owner, parts[ufunc.nout :]))
    if trace.is_tracing():  # a fused function must see the writes, as it does when it is not fused
        for position, value in zip(written, changed):
            if isinstance(array := args[position], Alias) and not array.scalar:
                array.assign(..., value)
    return outputs or changed


def _parts(step: Step) -> list[Step]:
    if not isinstance(step.node, tuple):
        return [step]
    return [trace.record(trace.part, (step, position), {}) for position in range(len(step.node))]


def _read(arguments: Any) -> Any:
    return trace.replaced(arguments, Alias, Alias.read)
