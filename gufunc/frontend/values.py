"""What a name can stand for while a kernel is lowered.

Besides the classes here, a value may be a tuple or a slice of values, None, a string, a function or a module.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gufunc.frontend.promotion import Nominal
from gufunc.ir.nodes import Expr, Line, Slot, Space, Var

Value = Any
Index = tuple[Expr, ...]


@dataclass(frozen=True)
class Scalar:
    """A number. `expr` has Numba's type, and is never a 16-bit float."""

    expr: Expr
    nominal: Nominal
    literal: bool = False  # made of Python literals and sizes alone, so `weak_scalars` applies

    @property
    def dtype(self) -> np.dtype:
        return self.expr.dtype


@dataclass(frozen=True)
class Element:
    """The type of an array's elements, which is also what `a.dtype` and `np.float32` stand for."""

    dtype: np.dtype
    nominal: Nominal

    @staticmethod
    def of(dtype: Any) -> Element:
        return Element(np.dtype(dtype), Nominal(np.dtype(dtype)))

    def map(self, rule: Callable[[np.dtype], np.dtype]) -> Element:
        return Element(rule(self.dtype), Nominal(rule(self.nominal.dtype), self.nominal.weak))


@dataclass(frozen=True, eq=False)
class Base:
    """What an array is a view of."""

    element: Element
    shape: Index
    born: int  # the time at which it was made


@dataclass(frozen=True, eq=False)
class Storage(Base):
    """Elements that lie in a buffer."""

    name: str
    space: Space
    data: np.ndarray | None = None  # of a constant


@dataclass(frozen=True, eq=False)
class Computed(Base):
    """Elements that are worked out where they are read."""

    at: Callable[[Index], Expr]
    cost: int
    site: Hashable  # the place in the source, which is the same each time the kernel is lowered
    line: Line | None  # of the call that made it, if a library function did


@dataclass(frozen=True, eq=False)
class Mapped(Base):
    """Elements of `source`, in an arrangement that no strides describe."""

    source: Array
    place: Callable[[Index], Index]
    distinct: bool = True  # no element appears twice
    writable: bool = True
    part: str | None = None  # "real" or "imag", if it is that part of each complex element


@dataclass(frozen=True, eq=False)
class Choice(Base):
    """One of several arrays, by the path that the row took."""

    selector: Expr
    arrays: tuple[Array, ...]


class Axis(NamedTuple):
    length: Expr
    dimension: int | None  # of the base; None if moving along the axis changes nothing
    step: Expr


@dataclass(frozen=True, eq=False)
class Array:
    """A strided view. Its expressions keep their values for as long as it lives."""

    base: Base
    offsets: Index
    axes: tuple[Axis, ...]
    is_list: bool = False

    @property
    def shape(self) -> Index:
        return tuple(axis.length for axis in self.axes)

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def element(self) -> Element:
        return self.base.element

    @property
    def dtype(self) -> np.dtype:
        return self.base.element.dtype


class Listed(tuple[Value, ...]):
    """A list display that has no name yet, or that holds more than numbers."""


class Fields(tuple[Value, ...]):
    """A named tuple."""

    names: dict[str, Value]


@dataclass(frozen=True, eq=False)
class Range:
    start: Expr
    stop: Expr
    step: Expr


@dataclass(frozen=True, eq=False)
class Items:
    """What a `for` runs over: an item for each index of a nest of loops."""

    shape: Index
    at: Callable[[Index], Value]
    flat: Array | None = None  # the array, if this is its `.flat`


@dataclass(frozen=True, eq=False)
class Generator:
    """A random generator: the variables that hold its state. After a join it is the one of several whose test holds."""

    options: tuple[tuple[Expr, dict[str, Var]], ...]
    born: int


@dataclass(frozen=True)
class Text:
    """A string with numbers in it."""

    pieces: tuple[str | Slot, ...]
    numbers: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class Character:
    """What `chr` gives."""

    code_point: Expr


@dataclass(frozen=True, eq=False)
class Raised:
    """An exception that has been made and may be raised."""

    exception: type[BaseException]
    arguments: tuple[Value, ...]


@dataclass(frozen=True)
class Unusable:
    """A variable that cannot be read here."""

    reason: str
    raised: bool = False  # it is the result of a call that never returns


def describe(value: Value) -> str:
    """Names the value's type for an error."""
    if isinstance(value, Scalar):
        return f"a number of type {value.dtype}"
    if isinstance(value, Array):
        return "a list" if value.is_list else f"a {value.ndim}-D {value.dtype} array"
    if isinstance(value, tuple):
        return f"a {'list' if isinstance(value, Listed) else 'tuple'} of {len(value)}"
    if isinstance(value, str | Text):
        return "a string"
    name = getattr(value, "name", None) or getattr(value, "__name__", None)
    return "None" if value is None else f"`{name}`" if name else f"a {type(value).__name__.lower()} object"
