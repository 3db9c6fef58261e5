"""The buffers of a program under construction: where each lies, and what is known of its addresses."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gufunc.ir import walk
from gufunc.ir.affine import Operand, Polynomial, plus, polynomial
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import INDEX, Assign, Body, Buffer, Call, Copy, Effect, Expr, For, Load, Space, Stmt, Store, Var
from gufunc.ir.ops import const, expr

WARP = 32
WIDEST = 16  # bytes in one access


class Inapplicable(Exception):
    """A schedule does not suit this kernel, or does not fit on this machine."""


@dataclass(frozen=True)
class Addressing:
    """How indices become an offset in the flat buffer `base`."""

    base: str
    offset: Expr
    strides: tuple[Expr, ...]
    aligned: bool = True  # the flat buffer starts on a boundary that suits a wide access
    spacing: Expr | None = None  # from one row to the next, if that is always the same

    @property
    def apart(self) -> bool:
        """Whether rows are evenly spaced, and neither shared nor side by side."""
        return self.spacing not in (None, const(0), const(1))


def dense_strides(shape: tuple[Expr, ...], unit: Operand = 1) -> tuple[Expr, ...]:
    strides = [polynomial(unit)]
    for length in reversed(shape[1:]):
        strides.insert(0, strides[0] * length)
    return tuple(stride.expr for stride in strides) if shape else ()


def volume(shape: tuple[Expr, ...]) -> Polynomial:
    return functools.reduce(Polynomial.__mul__, shape, polynomial(1))


def unrolled(counter: Var, count: int, body: Body) -> For:
    return For(counter, const(0), const(count), body, unroll=True)


def put(element: Load, value: Expr) -> Store:
    return Store(element.buffer, element.index, value)


def assign(targets: Iterable[Var], values: Iterable[Expr]) -> Body:
    return tuple(Assign(target, value) for target, value in zip(targets, values, strict=True))


class Memory:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.buffers: dict[str, Buffer] = {}
        self.views: dict[str, Addressing] = {}
        self._numbers = itertools.count()

    def fresh(self, stem: str, dtype: np.dtype = INDEX) -> Var:
        return Var(f"{stem}.{next(self._numbers)}", dtype)

    def declare(self, buffer: Buffer, view: Addressing | None = None) -> None:
        self.buffers[buffer.name] = buffer
        self.views[buffer.name] = view or Addressing(buffer.name, const(0), dense_strides(buffer.shape))

    def allocate(self, stem: str, dtype: np.dtype, space: Space, *shape: Expr | int) -> str:
        """A new buffer. `bind` later gives a shared or scratch one to each team."""
        name = self.fresh(stem).name
        self.declare(Buffer(name, dtype, tuple(map(expr, shape)), space))
        return name

    def element(self, name: str, *index: Operand) -> Load:
        return Load(name, tuple(map(plus, index)), self.buffers[name].dtype)

    def is_global(self, name: str) -> bool:
        return name in self.buffers and self.buffers[name].space not in (Space.PRIVATE, Space.SHARED)

    def address(self, element: Load) -> Polynomial:
        view = self.views[element.buffer]
        return sum((polynomial(i) * stride for i, stride in zip(element.index, view.strides)), polynomial(view.offset))

    def flatten(self, body: Body) -> Body:
        """`body` with every index turned into an offset."""

        def flat(element: Load) -> Load:
            return Load(self.views[element.buffer].base, (self.address(element).expr,), element.dtype)

        def whole(statement: Stmt) -> Body:
            if isinstance(statement, Copy):
                to = flat(Load(statement.target, statement.to, INDEX))
                at = flat(Load(statement.source, statement.at, INDEX))
                return (replace(statement, target=to.buffer, to=to.index, source=at.buffer, at=at.index),)
            if isinstance(statement, Effect) and isinstance(statement.action, Call):
                views = [(self.views[name], self.buffers[name].shape) for name in statement.action.operands]
                return (
                    replace(statement, args=tuple(e for v, shape in views for e in (v.offset, *shape, *v.strides))),
                )
            return (statement,)

        return walk.rewrite_statements(walk.redirect(body, flat), whole)
