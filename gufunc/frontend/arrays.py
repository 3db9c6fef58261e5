"""Makes arrays, reads and writes their elements, and assigns one to another."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gufunc.frontend import infer, promotion, scalars, sizes
from gufunc.frontend.emitter import Emitter, finished
from gufunc.frontend.promotion import Nominal, computing
from gufunc.frontend.scalars import ONE, ZERO, build, cast
from gufunc.frontend.values import (
    Array,
    Axis,
    Base,
    Choice,
    Computed,
    Element,
    Index,
    Items,
    Mapped,
    Range,
    Scalar,
    Storage,
    Unusable,
    Value,
    describe,
)
from gufunc.ir import walk
from gufunc.ir.nodes import INDEX, Assign, Body, Const, Expr, Load, Op, Space, Store
from gufunc.ir.ops import const, select

# An expression that is used twice doubles in size, so a chain of them must be cut somewhere.
_LARGEST_COST = 200
_MOST_INSPECTED = 1024  # elements of a constant array, each of which costs as much as lowering a subscript


def whole(base: Base, shape: Index | None = None) -> Array:
    shape = base.shape if shape is None else shape
    return Array(base, (ZERO,) * len(shape), tuple(Axis(n, dimension, ONE) for dimension, n in enumerate(shape)))


def allocate(code: Emitter, shape: Index, element: Element, hint: str = "scratch") -> Array:
    storage = reserve(code, shape, element, hint)
    code.claim(storage, shape)
    return whole(storage)


def reserve(code: Emitter, shape: Index, element: Element, hint: str) -> Storage:
    """Scratch for every value that `shape` ever has. Whoever fills it must first claim it."""
    storage = Storage(element, shape, code.ledger.now(), code.name(hint), Space.SCRATCH)
    code.buffers.append((storage, code.line))
    return storage


def table(code: Emitter, data: np.ndarray) -> Array:
    """A constant array."""
    if not promotion.is_number(data.dtype):
        raise code.outside(f"an array of {data.dtype} cannot be used in a kernel")
    data = data.astype(data.dtype.newbyteorder("="))
    shape = tuple(const(n) for n in data.shape)
    key = data.dtype, data.shape, data.tobytes()
    if key not in code.constants:
        code.constants[key] = Storage(Element.of(data.dtype), shape, 0, code.name("table"), Space.CONSTANT, data)
        code.buffers.append((code.constants[key], code.line))
    return whole(code.constants[key])


def computed(code: Emitter, shape: Index, element: Element, at: Callable[[Index], Expr], cost: int = 0) -> Array:
    """A new array whose elements `at` gives. It is stored only if an earlier lowering found that it must be."""
    line = code.line if code.line and code.line.function else None
    array = whole(Computed(element, shape, code.ledger.now(), at, cost, code.site, line))
    return stored(code, array) if code.site in code.ledger.stored or cost > _LARGEST_COST else array


def stored(code: Emitter, array: Array, element: Element | None = None) -> Array:
    """A copy in scratch memory."""
    result = allocate(code, array.shape, element or array.element)
    with code.nest(array.shape) as index:
        store(code, result, index, load(code, array, index))
    return result


def copied(code: Emitter, array: Array, element: Element | None = None) -> Array:
    to = element or array.element
    return computed(code, array.shape, to, lambda i: convert(code, load(code, array, i), to), cost_of(array))


def cost_of(value: Value) -> int:
    """Roughly, the additions that it takes to read one element."""
    return sum(base.cost for base in roots(value) if isinstance(base, Computed)) if isinstance(value, Array) else 0


def roots(array: Array) -> Iterator[Base]:
    """The stored arrays and expressions that `array` may be a view of."""
    if isinstance(array.base, Mapped):
        yield from roots(array.base.source)
    elif isinstance(array.base, Choice):
        for each in array.base.arrays:
            yield from roots(each)
    else:
        yield array.base


def locate(array: Array, index: Index) -> Index:
    """The index in the base."""
    place = list(array.offsets)
    for axis, position in zip(array.axes, index, strict=True):
        if axis.dimension is not None:
            plain = place[axis.dimension] == ZERO and axis.step == ONE
            moved = position if plain else sizes.add(place[axis.dimension], sizes.mul(position, axis.step))
            place[axis.dimension] = moved
    return tuple(place)


def load(code: Emitter, array: Array, index: Index) -> Scalar:
    base, place, dtype = array.base, locate(array, index), computing(array.dtype)
    match base:
        case Storage(data=np.ndarray() as data) if (known := _known_index(place, data.shape)) is not None:
            value: Expr = const(data[known], dtype)
        case Storage():
            code.ledger.log("read", base.name)
            value = cast(Load(base.name, place, array.dtype), dtype)
        case Computed():
            with code.ledger.using(base), code.at(base.line or code.line):
                value = base.at(tuple(map(code.share, place)))
        case Mapped():
            value = load(code, base.source, base.place(place)).expr
            value = Op(base.part, (value,), dtype) if base.part else value
        case Choice():
            value = variable = code.variable("chosen", dtype)
            for number, each in enumerate(base.arrays):
                with code.when(build("eq", base.selector, number)):
                    code.emit(Assign, variable, cast(load(code, each, place).expr, dtype))
    return Scalar(value, array.element.nominal)


def _known_index(place: Index, shape: tuple[int, ...]) -> tuple[int, ...] | None:
    known = tuple(each.value for each, n in zip(place, shape) if isinstance(each, Const) and 0 <= each.value < n)
    return known if len(known) == len(shape) else None


def store(code: Emitter, array: Array, index: Index, value: Scalar) -> None:
    base, place = array.base, locate(array, index)
    match base:
        case Storage(space=Space.CONSTANT):
            raise code.wrong("a global or closure array is read-only in a kernel", "Write to a `.copy()` of it.")
        case Storage():
            if base.name in code.results:
                code.results[base.name].append(infer.stored_type(code, base.name, place, value))
                if value.dtype.kind == "c" != array.dtype.kind:
                    return  # the output's type is still a guess
            code.ledger.log("write", base.name)
            code.emit(Store, base.name, place, cast(_checked(code, value, array.dtype), array.dtype))
        case Computed():
            code.ledger.stored.add(base.site)
        case Mapped(writable=False):
            raise code.outside("this view cannot be written in a kernel", "Write to the array that it comes from.")
        case Mapped(part=None):
            store(code, base.source, base.place(place), value)
        case Mapped():
            _store_part(code, base, base.place(place), convert(code, value, array.element))
        case Choice():
            value = code.hold(value)
            for number, each in enumerate(base.arrays):
                with code.when(build("eq", base.selector, number)):
                    store(code, each, place, value)


def _store_part(code: Emitter, base: Mapped, index: Index, value: Expr) -> None:
    old = load(code, base.source, index)
    parts = tuple(value if part == base.part else Op(part, (old.expr,), value.dtype) for part in ("real", "imag"))
    store(code, base.source, index, Scalar(Op("complex", parts, old.dtype), old.nominal))


def convert(code: Emitter, value: Scalar, element: Element) -> Expr:
    return scalars.rounded(_checked(code, value, element.dtype), element.dtype)


def _checked(code: Emitter, value: Scalar, dtype: np.dtype) -> Expr:
    if value.dtype.kind == "c" and dtype.kind not in "cb":
        raise code.wrong(f"a complex number cannot become {dtype}", "Take `.real`, `.imag` or `abs()` first.")
    return scalars.truth(value.expr) if dtype.kind == "b" else value.expr


def assign(code: Emitter, target: Array, value: Scalar | Array, where: Array | None = None) -> None:
    """`target[...] = value`, as if the right side were worked out first."""
    value = code.hold(value)
    mark = len(code.ledger.events)
    if _is_distinct(target):
        with code.into() as body:
            _fill(code, target, value, where)
        buffers = {base.name for base in roots(target) if isinstance(base, Storage)}
        if _touches_one_element(finished(body), buffers):
            code.body.append(body)
            code.ledger.postpone_writes(mark, buffers)
            return
        del code.ledger.events[mark:]
    # The ledger has these copies stored if they read what the loop writes.
    value = copied(code, value) if isinstance(value, Array) else value
    _fill(code, target, value, where and copied(code, where))


def _fill(code: Emitter, target: Array, value: Scalar | Array, where: Array | None) -> None:
    source = broadcast_to(code, value, target.shape) if isinstance(value, Array) else value
    with code.nest(target.shape) as index:
        with code.when(load(code, where, index).expr) if where else code.into(code.body):
            store(code, target, index, load(code, source, index) if isinstance(source, Array) else source)


def _is_distinct(array: Array) -> bool:
    if isinstance(array.base, Mapped):
        return array.base.distinct and _is_distinct(array.base.source)
    return True


def _touches_one_element(body: Body, buffers: set[str]) -> bool:
    """Whether each iteration reads from `buffers` only the element that it writes."""
    places = collections.defaultdict(set)
    for access in (*walk.statements(body), *walk.expressions(body)):
        if isinstance(access, Load | Store) and access.buffer in buffers:
            places[access.buffer].add(access.index)
    return all(len(indices) == 1 for indices in places.values())


def broadcast_shape(code: Emitter, shapes: Sequence[Index]) -> Index:
    """The shape of the result. `broadcast_to` then checks each operand against it."""
    result = []
    for position in range(-max(map(len, shapes), default=0), 0):
        length: Expr = ONE
        for other in (shape[position] for shape in shapes if len(shape) >= -position):
            if other != ONE and not code.ranges.same(length, other):
                fixed = isinstance(other, Const) and not isinstance(length, Const)
                length = other if fixed else code.pin(select(build("eq", length, 1), other, length), "length")
        result.append(length)
    return tuple(result)


def broadcast_to(code: Emitter, array: Array, shape: Index) -> Array:
    extra = max(array.ndim - len(shape), 0)
    axes = []
    padded = (Axis(ONE, None, ZERO),) * (len(shape) - array.ndim) + array.axes
    for axis, length in zip(padded, (ONE,) * extra + shape):
        if axis.length == ONE and length != ONE:
            axis = Axis(length, None, ZERO)
        elif not code.ranges.same(axis.length, length):
            moves = code.ranges.differs(axis.length, ONE)
            failed = scalars.all_of([code.ranges.differs(axis.length, length), moves])
            message = "operands could not be broadcast together: a length of ", axis.length, " meets one of ", length
            code.guard(failed, ValueError, *message)
            axis = axis._replace(step=code.pin(sizes.mul(axis.step, cast(moves, INDEX)), "step"))
        axes.append(axis._replace(length=length))
    return Array(array.base, array.offsets, tuple(axes[extra:]))


def require_shape(code: Emitter, array: Array, shape: Index, what: str) -> None:
    """Raises ValueError, while the kernel runs if need be, unless `array` has exactly this shape."""
    if array.ndim != len(shape):
        raise code.wrong(f"{what}: expected {len(shape)} dimensions, got {array.ndim}")
    for found, expected in zip(array.shape, shape):
        code.guard(code.ranges.differs(found, expected), ValueError, f"{what}: lengths ", found, " and ", expected)


def as_array(code: Emitter, value: Value) -> Array:
    """`np.asarray(value)`."""
    match value:
        case Array():
            return dataclasses.replace(value, is_list=False) if value.is_list else value
        case Scalar():
            held = code.pin(value.expr)
            return computed(code, (), scalars.element_of(value), lambda _: held)
        case tuple():
            return _from_items(code, value)
        case Items(flat=Array() as flat):
            return code.call(np.ravel, flat)
        case Range():
            return code.call(np.arange, *map(scalars.python_number, (value.start, value.stop, value.step)))
    raise code.outside(f"expected an array, got {describe(value)}")


def _from_items(code: Emitter, items: tuple[Value, ...]) -> Array:
    shape = (const(len(items)),)
    if not all(isinstance(item, Scalar) for item in items):
        return stacked(code, [as_array(code, item) for item in items])
    if not items:
        return allocate(code, shape, Element.of(np.float64))
    element = common_element([scalars.element_of(item) for item in items])
    choices = [code.pin(scalars.rounded(item.expr, element.dtype)) for item in items]
    if all(isinstance(each, Const) for each in choices):
        return copied(code, table(code, np.array([scalars.constant(item) for item in items], element.dtype)), element)
    return computed(code, shape, element, lambda index: scalars.pick(index[0], choices), len(items))


def stacked(code: Emitter, rows: Sequence[Array]) -> Array:
    result = allocate(code, (const(len(rows)), *rows[0].shape), common_element([row.element for row in rows]))
    for number, row in enumerate(rows):
        require_shape(code, row, rows[0].shape, "the arrays to stack differ in shape")
        with code.nest(row.shape) as index:
            store(code, result, (const(number), *index), load(code, row, index))
    return result


def common_element(elements: Sequence[Element]) -> Element:
    dtype = promotion.common(Nominal(each.dtype) for each in elements).dtype
    return Element(dtype, promotion.common(each.nominal for each in elements))


def as_scalar(code: Emitter, value: Value) -> Scalar:
    """A number, or the only element of an array."""
    if isinstance(value, Array) and all(length == ONE for length in value.shape):
        return load(code, value, (ZERO,) * value.ndim)
    if isinstance(value, Array):
        raise code.outside(
            f"expected a number, got {describe(value)}", "Index it, or use `.any()`, `.all()`, `.sum()`."
        )
    if not isinstance(value, Scalar):
        raise code.outside(f"expected a number, got {describe(value)}")
    return value


def as_integer(code: Emitter, value: Value) -> Expr:
    scalar = as_scalar(code, value)
    if scalar.dtype.kind not in "biu":
        raise code.outside(f"expected an integer, got {describe(scalar)}", "Convert it with `int()`.")
    return cast(scalar.expr, INDEX)


def as_bound(code: Emitter, value: Value) -> Expr:
    """An end of a range or a slice. Numba takes a float there, and truncates it."""
    scalar = as_scalar(code, value)
    return code.pin(cast(scalar.expr, INDEX) if scalar.dtype.kind == "f" else as_integer(code, scalar), "bound")


def as_operand(code: Emitter, value: Value) -> Scalar | Array:
    """A number, or an array of at least one dimension."""
    if isinstance(value, Scalar):
        return value
    array = as_array(code, value)
    return array if array.ndim else load(code, array, ())


def probe(code: Emitter, at: Callable[[Index], Scalar], rank: int) -> Element:
    """The type of what `at` gives. What it emits is thrown away."""
    mark = len(code.ledger.events)
    with code.into():
        value = at(tuple(code.variable("k", INDEX) for _ in range(rank)))
    del code.ledger.events[mark:]
    return scalars.element_of(value)


def constant_elements(code: Emitter, vector: Array) -> np.ndarray | None:
    """The elements, if they are known while compiling and are not too many to look at."""
    length = vector.shape[0]
    if vector.ndim != 1 or not isinstance(length, Const) or length.value > _MOST_INSPECTED:
        return None
    mark = len(code.ledger.events)
    with code.into():
        known = [scalars.constant(load(code, vector, (const(k),))) for k in range(length.value)]
    del code.ledger.events[mark:]
    return None if None in known else np.array(known)


def store_results(code: Emitter, outputs: Sequence[Array], returned: Value) -> list[Scalar | Array]:
    """Stores what a kernel returned in its outputs, and gives the value of each."""
    values = returned if isinstance(returned, tuple) and len(outputs) > 1 else (returned,)
    if isinstance(returned, Unusable) and returned.raised:
        return [scalars.number(0.0)] * len(outputs)
    if isinstance(returned, Unusable):
        raise code.wrong(returned.reason, "Return the same kind of value on every path.")
    if returned is None or len(values) != len(outputs):
        fix = "Return one value for each output, or take the outputs as parameters."
        raise code.wrong(f"the kernel must return {len(outputs)} results, and returns {describe(returned)}", fix)
    results = [code.hold(as_operand(code, each)) for each in values]
    for output, result in zip(outputs, results):
        assign(code, output, result)
    return results


def read_only(code: Emitter, array: Array) -> Array:
    """Marks a result that NumPy gives as a view, so that a write to it is refused and not lost."""
    return whole(Mapped(array.element, array.shape, code.ledger.now(), array, lambda index: index, writable=False))
