"""Brings a kernel into the form that both modes start from, and makes a kernel again of what they build.

In between there are no blocks, and a `Raise` stands for itself and the exit that follows it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from gufunc.analysis.coverage import overwritten
from gufunc.derive.partials import zero
from gufunc.ir import walk
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import (
    INDEX,
    Assign,
    Block,
    Body,
    Buffer,
    Effect,
    Exit,
    Expr,
    For,
    Kernel,
    Load,
    Print,
    Raise,
    Space,
    Stmt,
    Store,
    Var,
)
from gufunc.ir.ops import const
from gufunc.transform.simplify import simplify
from gufunc.transform.structure import structure

Formula = Callable[[tuple[Expr, ...]], Expr]  # an element's value, from its index

_LARGEST_SIZE = 2**48


class Primal:
    """A kernel that changes none of its operands: its outputs are scratch that starts from zero.

    It also hands out the names and the buffers of the derivative.
    """

    def __init__(self, kernel: Kernel, nin: int) -> None:
        self.name = kernel.name
        self.buffers = {buffer.name: buffer for buffer in kernel.buffers}
        operands = [buffer for buffer in kernel.buffers if buffer.space is Space.OPERAND]
        self.inputs, self.outputs = operands[:nin], operands[nin:]
        self._taken = {name.partition(".")[0] for name in _names(kernel)}
        self._counts: dict[str, int] = {}
        self.facts = Facts()
        for length in walk.in_order(walk.variables(*(n for buffer in kernel.buffers for n in buffer.shape))):
            self.facts = self.facts.given(length, 0, _LARGEST_SIZE)
        self.as_written = self._with_private_operands(structure(_without_aborts(kernel.body)))  # each part on its line
        self.body = self._with_own_outputs(simplify(self.as_written, self.facts))

    def fresh(self, stem: str) -> str:
        """It holds no dot, and so is no name that a later stage makes."""
        name = stem = stem.replace(".", "_")
        while name in self._taken:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name

    def variable(self, stem: str, dtype: np.dtype = INDEX) -> Var:
        return Var(self.fresh(stem), dtype)

    def declare(self, stem: str, dtype: np.dtype, shape: tuple[Expr, ...], space: Space = Space.SCRATCH) -> Buffer:
        buffer = Buffer(self.fresh(stem), dtype, shape, space)
        self.buffers[buffer.name] = buffer
        return buffer

    def fill(self, buffer: Buffer, formula: Formula | None = None) -> Stmt:
        """With zeros, unless there is a formula."""
        index = tuple(self.variable("i") for _ in buffer.shape)
        code: Stmt = Store(buffer.name, index, formula(index) if formula else zero(buffer.dtype))
        for counter, length in reversed(list(zip(index, buffer.shape))):
            code = For(counter, const(0), length, (code,))
        return code

    def kernel(self, suffix: str, operands: Sequence[Buffer], body: Body) -> Kernel:
        label = self.fresh("derivative")
        used = (walk.read(body) | walk.written(body)) - {buffer.name for buffer in operands}
        others = (buffer for name, buffer in self.buffers.items() if name in used)
        body = walk.rewrite_statements(body, lambda each: (each, Exit(label)) if is_raise(each) else (each,))
        return Kernel(f"{self.name}_{suffix}", (*operands, *others), (Block(label, body),))

    def _with_private_operands(self, body: Body) -> Body:
        """`()` operands become variables, and an input that the kernel writes is copied first."""
        before: list[Stmt] = []
        after: list[Stmt] = []
        places: dict[str, Var | Buffer] = {}
        written = walk.written(body)
        for buffer in self.inputs:
            if not buffer.shape:
                places[buffer.name] = var = self.variable(buffer.name, buffer.dtype)
                before.append(Assign(var, element(buffer)))
            elif buffer.name in written:
                places[buffer.name] = copy = self.declare(buffer.name, buffer.dtype, buffer.shape)
                before.append(self.fill(copy, lambda index: element(buffer, index)))
        for buffer in self.outputs:
            if not buffer.shape:
                places[buffer.name] = var = self.variable(buffer.name, buffer.dtype)
                before.append(Assign(var, zero(var.dtype)))
                after.append(Store(buffer.name, (), var))

        def moved(old: Load) -> Expr:
            place = places.get(old.buffer, old)
            return element(place, old.index) if isinstance(place, Buffer) else place

        return *before, *walk.redirect(body, moved), *after

    def _with_own_outputs(self, body: Body) -> Body:
        self.buffers |= {buffer.name: replace(buffer, space=Space.SCRATCH) for buffer in self.outputs}
        whole = overwritten(body, self.outputs, self.facts)
        return *(self.fill(buffer) for buffer in self.outputs if buffer.name not in whole), *body


def element(buffer: Buffer, index: tuple[Expr, ...] = ()) -> Load:
    return Load(buffer.name, index, buffer.dtype)


def put(place: Expr, value: Expr) -> Assign | Store:
    """`place` is a variable or an element."""
    if isinstance(place, Var):
        return Assign(place, value)
    assert isinstance(place, Load)
    return Store(place.buffer, place.index, value)


def place_of(statement: Assign | Store) -> Var | Load:
    return statement.var if isinstance(statement, Assign) else walk.target(statement)


def is_raise(statement: Stmt) -> bool:
    return isinstance(statement, Effect) and isinstance(statement.action, Raise)


def _without_aborts(body: Body) -> Body:
    """Also without `print`, which a derivative does not repeat."""
    kept: list[Stmt] = []
    for statement in body:
        if not (isinstance(statement, Effect) and isinstance(statement.action, Print)):
            kept.append(walk.with_bodies(statement, _without_aborts))
        if is_raise(statement):
            break
    return tuple(kept)


def _names(kernel: Kernel) -> Iterable[str]:
    yield from (buffer.name for buffer in kernel.buffers)
    yield from (var.name for var in walk.assigned(kernel.body))
    yield from (value.name for value in walk.expressions(kernel.body) if isinstance(value, Var))
    yield from (each.label for each in walk.statements(kernel.body) if isinstance(each, Block))
