"""Gives a variable one place and one type where several paths meet."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gufunc.frontend import arrays, promotion, scalars, sizes
from gufunc.frontend.elementwise import scalar_dtypes
from gufunc.frontend.emitter import Draft, Emitter
from gufunc.frontend.promotion import Nominal
from gufunc.frontend.scalars import ONE, ZERO, build, cast
from gufunc.frontend.values import Array, Axis, Base, Choice, Element, Generator, Scalar, Unusable, Value, describe
from gufunc.ir.nodes import INDEX, Assign, Expr, Var
from gufunc.ir.ops import TRUE, all_of, const

Names = dict[str, Value]


class Edge(NamedTuple):
    """One path into a join: its variables, and the place where it may still assign to others."""

    gap: Draft
    names: Names


@dataclass(frozen=True)
class ScalarForm:
    dtype: np.dtype
    nominal: Nominal
    literal: bool


@dataclass(frozen=True)
class ArrayForm:
    """The arrays that a variable may view. A loop also has room for a copy of one that an iteration `made`."""

    element: Element
    ndim: int
    views: tuple[tuple[Base, int, tuple[int | None, ...]], ...]  # a base, its rank, and the dimension of each axis
    made: bool
    is_list: bool
    known: tuple[Expr | None, ...] = ()  # those of `numbers` that are the same in every case

    def numbers(self, view: Array) -> list[Expr]:
        """Which view it is, its lengths, its steps and its offsets."""
        if (key := _view_key(view)) in self.views:
            numbers = [const(self.views.index(key)), *view.shape, *(axis.step for axis in view.axes), *view.offsets]
        else:
            numbers = [const(len(self.views)), *view.shape, *[ONE] * view.ndim]
        rank = max((rank for _, rank, _ in self.views), default=0)
        return numbers + [ZERO] * (1 + 2 * self.ndim + rank - len(numbers))


@dataclass(frozen=True)
class FixedForm:
    value: Value


@dataclass(frozen=True)
class TupleForm:
    parts: tuple[Form, ...]


Form = ScalarForm | ArrayForm | FixedForm | TupleForm


def form_of(code: Emitter, name: str, values: Sequence[Value], since: int | None = None) -> Form:
    """The form that holds any of `values`. What was made after the time `since` does not outlive an iteration."""
    first = values[0]
    if all(isinstance(each, Scalar) for each in values):
        nominal = promotion.common(each.nominal for each in values)
        return ScalarForm(promotion.unify(scalar_dtypes(code, values)), nominal, all(each.literal for each in values))
    if all(isinstance(each, tuple) and len(each) == len(first) for each in values):
        return TupleForm(tuple(form_of(code, name, parts, since) for parts in zip(*values)))
    if all(isinstance(each, Array) and each.ndim == first.ndim for each in values):
        return _array_form(values, since)
    if all(_same(each, first) for each in values) and (since is None or _lasts(first, since)):
        return FixedForm(first)
    if since is not None and all(isinstance(each, Generator) for each in values):
        return FixedForm(Unusable(f"a loop gives `{name}` another generator, which lasts only for that iteration"))
    unusable = [each for each in values if isinstance(each, Unusable)]
    kinds = " or ".join(dict.fromkeys(map(describe, values)))
    return FixedForm(unusable[0] if unusable else Unusable(f"`{name}` may be {kinds}, depending on the path taken"))


def _lasts(value: Value, since: int) -> bool:
    """Whether `value` is the same object in every iteration of a loop that began at that time."""
    return isinstance(value, str | Element | None) or (isinstance(value, Generator) and value.born < since)


def _array_form(values: Sequence[Array], since: int | None) -> ArrayForm:
    options = [option for value in values for _, option in _options(value)]
    lasting = [each for each in options if since is None or each.base.born < since]
    views = tuple(dict.fromkeys(map(_view_key, lasting)))
    element = arrays.common_element([each.element for each in values])
    form = ArrayForm(element, values[0].ndim, views, len(lasting) < len(options), values[0].is_list)
    known = tuple(cases[0] if len(set(cases)) == 1 else None for cases in zip(*map(form.numbers, options)))
    return dataclasses.replace(form, known=known)


def _view_key(array: Array) -> tuple[Base, int, tuple[int | None, ...]]:
    return array.base, len(array.offsets), tuple(axis.dimension for axis in array.axes)


def _options(array: Array) -> list[tuple[Expr, Array]]:
    """The plain views that `array` may be, each with the test for it."""
    if not isinstance(array.base, Choice):
        return [(TRUE, array)]
    options = []
    for number, inner in enumerate(array.base.arrays):
        axes = tuple(
            axis if axis.dimension is None else _through(axis, inner.axes[axis.dimension]) for axis in array.axes
        )
        view = Array(inner.base, arrays.locate(inner, array.offsets), axes)
        options.append((build("eq", array.base.selector, number), view))
    return options


def _through(outer: Axis, inner: Axis) -> Axis:
    return Axis(outer.length, inner.dimension, sizes.mul(outer.step, inner.step))


def _same(first: Value, second: Value) -> bool:
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    return first is second or (type(first) is type(second) and first == second)


class Place:
    """The variables that hold a value of some form."""

    def __init__(self, code: Emitter, name: str, form: Form, carrier: Var | None = None) -> None:
        self.code, self.name, self.form = code, name, form
        self.variables: list[Var] = []
        self.parts = [Place.of(code, name, part) for part in form.parts] if isinstance(form, TupleForm) else []
        if isinstance(form, ScalarForm):
            self.variables = [carrier if carrier and carrier.dtype == form.dtype else code.variable(name, form.dtype)]

    @staticmethod
    def of(code: Emitter, name: str, form: Form, carrier: Var | None = None) -> Place:
        return ArrayPlace(code, name, form) if isinstance(form, ArrayForm) else Place(code, name, form, carrier)

    def leaves(self) -> list[Place]:
        return [leaf for part in self.parts for leaf in part.leaves()] if self.parts else [self]

    def read(self) -> Value:
        match self.form:
            case ScalarForm(_, nominal, literal):
                return Scalar(self.variables[0], nominal, literal)
            case FixedForm(value):
                return value
        return self.code.hold(tuple(part.read() for part in self.parts), self.name)

    def prepare(self, value: Value) -> Value:
        """The first half of a simultaneous assignment: takes from `value` what the other writes may change."""
        return tuple(part.prepare(each) for part, each in zip(self.parts, value)) if self.parts else value

    def write(self, value: Value) -> None:
        for part, each in zip(self.parts, value if self.parts else ()):
            part.write(each)
        if self.variables and value.expr != self.variables[0]:
            self.code.emit(Assign, self.variables[0], cast(value.expr, self.variables[0].dtype))


class ArrayPlace(Place):
    """A selector, a shape, and the offsets and steps of the view that is selected."""

    form: ArrayForm

    def __init__(self, code: Emitter, name: str, form: ArrayForm) -> None:
        super().__init__(code, name, form)
        self.variables = [code.variable(name, INDEX) for _ in form.known]
        self.numbers = [known or variable for known, variable in zip(form.known, self.variables)]
        self.current: list[Array] = []  # what has been read from here, and needs no writing back
        lengths = tuple(self.numbers[1 : 1 + form.ndim])
        self.copy = arrays.reserve(code, lengths, form.element, name) if form.made else None
        for length in self.variables[1 : 1 + form.ndim]:
            code.ranges.add_length(length)

    def read(self) -> Array:
        code, ndim = self.code, self.form.ndim
        which, *numbers = (code.pin(each, self.name) for each in self.numbers)
        shape, steps, offsets = tuple(numbers[:ndim]), numbers[ndim : 2 * ndim], tuple(numbers[2 * ndim :])
        views = [
            Array(base, offsets[:rank], tuple(map(Axis, shape, dimensions, steps)))
            for base, rank, dimensions in self.form.views
        ]
        if self.copy:
            views.append(arrays.whole(self.copy, shape))
        if len(views) > 1:
            views = [arrays.whole(Choice(self.form.element, shape, code.ledger.now(), which, tuple(views)))]
        self.current.append(dataclasses.replace(views[0], is_list=self.form.is_list))
        return self.current[-1]

    def prepare(self, value: Array) -> list[tuple[Expr, Array, Array | None]]:
        prepared = []
        for test, view in () if value in self.current else _options(value):
            contents = None
            if _view_key(view) not in self.form.views:
                with self.code.when(test):
                    contents = arrays.copied(self.code, view)
            prepared.append((test, view, contents))
        return prepared

    def write(self, value: list[tuple[Expr, Array, Array | None]]) -> None:
        for test, view, contents in value:
            with self.code.into(self.code.body) if test == TRUE else self.code.when(test):
                if self.copy and contents:
                    self.code.claim(self.copy, view.shape)
                    arrays.assign(self.code, arrays.whole(self.copy, view.shape), contents)
                for variable, number in zip(self.variables, self.form.numbers(view)):
                    if variable in self.numbers:
                        self.code.emit(Assign, variable, number)


def join_values(code: Emitter, name: str, paths: Sequence[tuple[Draft, Value]], carrier: Var | None = None) -> Value:
    """The value that is each path's own when that path was taken."""
    values = [value for _, value in paths]
    if all(_same(each, values[0]) for each in values):
        return values[0]
    if all(isinstance(each, Generator) for each in values):
        return _join_generators(code, name, paths)
    form = form_of(code, name, values)
    if isinstance(form, TupleForm):
        gaps = [gap for gap, _ in paths]
        return tuple(join_values(code, name, list(zip(gaps, parts))) for parts in zip(*values))
    place = Place.of(code, name, form, carrier)
    for gap, value in paths:
        with code.into(gap):
            place.write(place.prepare(value))
    if isinstance(form, ScalarForm) and place.variables[0] != carrier:
        # For the rule on running totals, which looks through a variable at what was assigned to it.
        choices = [cast(value.expr, form.dtype) for value in values]
        code.definitions[place.variables[0]] = scalars.pick(Var("", INDEX), choices)
    return place.read()


def _join_generators(code: Emitter, name: str, paths: Sequence[tuple[Draft, Generator]]) -> Generator:
    """No state is copied, since another name may still stand for the same generator."""
    selector, options = code.variable(name, INDEX), []
    for number, (gap, generator) in enumerate(paths):
        with code.into(gap):
            code.emit(Assign, selector, const(number))
        options += [(all_of(build("eq", selector, number), test), fields) for test, fields in generator.options]
    return Generator(tuple(options), code.ledger.now())


def join(code: Emitter, edges: Sequence[Edge], live: frozenset[str], carriers: dict[str, Var]) -> Names:
    """The variables after a join."""
    paths = {name: [(edge.gap, edge.names[name]) for edge in edges if name in edge.names] for name in sorted(live)}
    return {name: join_values(code, name, each, carriers.get(name)) for name, each in paths.items() if each}


def made_since(value: Value, since: int) -> list[Base]:
    """The arrays in `value` that a loop would carry as copies."""
    if isinstance(value, tuple):
        return [base for each in value for base in made_since(each, since)]
    bases = dict.fromkeys(arrays.roots(value)) if isinstance(value, Array) else {}
    return [base for base in bases if base.born >= since]
