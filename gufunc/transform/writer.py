"""Writes an algorithm in the IR a statement at a time, with Python's `with` for its loops and branches."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gufunc.ir.affine import Operand, plus
from gufunc.ir.nodes import Assign, Body, Break, Expr, For, If, Load, Space, Stmt, Var, While
from gufunc.ir.ops import const, expr
from gufunc.transform.memory import Memory, put


@dataclass(frozen=True)
class Vector:
    """A one-dimensional buffer, from its element `start` on."""

    buffer: str
    dtype: np.dtype
    start: Expr = const(0)

    def __getitem__(self, index: Operand) -> Load:
        return Load(self.buffer, (plus(self.start, index),), self.dtype)

    def after(self, count: Operand) -> Vector:
        return replace(self, start=plus(self.start, count))


class Writer:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self._statements: list[Stmt] = []

    @property
    def body(self) -> Body:
        return tuple(self._statements)

    def vector(self, buffer: str) -> Vector:
        return Vector(buffer, self.memory.buffers[buffer].dtype)

    def new_vector(self, stem: str, dtype: np.dtype, length: Expr | int, space: Space = Space.PRIVATE) -> Vector:
        return self.vector(self.memory.allocate(stem, dtype, space, length))

    def add(self, *statements: Stmt) -> None:
        self._statements += statements

    def let(self, stem: str, value: Expr | int) -> Var:
        """A new variable."""
        var = self.memory.fresh(stem, expr(value).dtype)
        self.set(var, value)
        return var

    def set(self, place: Var | Load, value: Expr | int) -> None:
        """A Python integer takes the dtype of the place."""
        value = const(value, place.dtype) if isinstance(value, int) else value
        self.add(Assign(place, value) if isinstance(place, Var) else put(place, value))

    def leave_if(self, test: Expr) -> None:
        self.add(If(test, (Break(),)))

    @contextlib.contextmanager
    def loop(
        self, stem: str, start: Operand, stop: Operand, step: int = 1, unroll: bool = False, parallel: bool = False
    ) -> Iterator[Var]:
        counter = self.memory.fresh(stem)
        with self._nested() as body:
            yield counter
        self.add(For(counter, plus(start), plus(stop), tuple(body), const(step), unroll, () if parallel else None))

    @contextlib.contextmanager
    def repeat(self) -> Iterator[None]:
        with self._nested() as body:
            yield
        self.add(While(tuple(body)))

    @contextlib.contextmanager
    def when(self, test: Expr) -> Iterator[None]:
        with self._nested() as body:
            yield
        self.add(If(test, tuple(body)))

    @contextlib.contextmanager
    def otherwise(self) -> Iterator[None]:
        """The other arm of the `when` that has just ended."""
        branch = self._statements.pop()
        assert isinstance(branch, If) and not branch.orelse
        with self._nested() as body:
            yield
        self.add(replace(branch, orelse=tuple(body)))

    @contextlib.contextmanager
    def _nested(self) -> Iterator[list[Stmt]]:
        outer, self._statements = self._statements, []
        yield self._statements
        self._statements = outer
