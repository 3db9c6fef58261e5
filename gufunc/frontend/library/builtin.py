"""Python's built-in functions."""

from __future__ import annotations

import ast
import functools
import operator
from typing import Any

import numpy as np

from gufunc.frontend import (
    arrays,
    elementwise,
    iteration,
    operations,
    operators,
    promotion,
    scalars,
    sizes,
    text,
    views,
)
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.library.dtypes import parsed
from gufunc.frontend.library.registry import Intrinsic, implements, intrinsic
from gufunc.frontend.scalars import ONE, ZERO, build, cast, python_number
from gufunc.frontend.values import Array, Character, Index, Items, Listed, Range, Scalar, Text, Value, describe
from gufunc.ir.nodes import INDEX, Effect, Expr, Op, Print


def python_result(value: Expr, *arguments: Scalar) -> Scalar:
    """What a built-in or a function of `math` gives: a Python number, with Numba's type."""
    return Scalar(value, promotion.weak(value.dtype), all(each.literal for each in arguments))


@intrinsic(len)
def length(code: Emitter, value: Value) -> Scalar:
    if isinstance(value, tuple | str):
        return scalars.number(len(value))
    return python_number(iteration.in_line(code, value).shape[0])


@intrinsic(range)
def make_range(code: Emitter, first: Value, *rest: Value) -> Range:
    if len(rest) > 2:
        raise code.wrong("`range` takes at most 3 arguments")
    given = [arrays.as_bound(code, each) for each in (first, *rest)]
    bounds = Range(*([*given, ONE][:3] if rest else [ZERO, *given, ONE]))
    code.guard(scalars.negate(code.ranges.differs(bounds.step, ZERO)), ValueError, "range() arg 3 must not be zero")
    return bounds


@intrinsic(slice)
def make_slice(code: Emitter, first: Value, *rest: Value) -> slice:
    return slice(first, *rest)


@intrinsic(enumerate)
def enumerated(code: Emitter, iterable: Value, start: Value = scalars.number(0)) -> Value:
    first = code.pin(arrays.as_integer(code, start))
    if iteration.is_unrolled(iterable):
        return tuple((python_number(sizes.add(first, number)), item) for number, item in enumerate(iterable))
    items = iteration.items_of(code, iterable)
    return Items(items.shape, lambda i: (python_number(sizes.add(first, views.ravel(i, items.shape))), items.at(i)))


@intrinsic(zip)
def zipped(code: Emitter, *iterables: Value, strict: Value = False) -> Value:
    if any(map(iteration.is_unrolled, iterables)) or not iterables:
        return tuple(zip(*(iteration.unpacked(code, each) for each in iterables)))
    sources = [iteration.items_of(code, each) for each in iterables]
    shape = sources[0].shape
    if any(each.shape != shape for each in sources):
        sources = [iteration.in_line(code, each) for each in sources]
        lengths = [each.shape[0] for each in sources]
        for other in lengths[1:] if scalars.constant(strict) else ():
            code.guard(code.ranges.differs(other, lengths[0]), ValueError, "zip() arguments differ in length")
        shape = (functools.reduce(code.ranges.minimum, lengths),)
    return Items(shape, lambda index: tuple(each.at(index) for each in sources))


@intrinsic(reversed)
def backwards(code: Emitter, sequence: Value) -> Value:
    if isinstance(sequence, tuple):
        return sequence[::-1]
    items = iteration.in_line(code, sequence)
    return Items(items.shape, lambda index: items.at((sizes.sub(sizes.sub(items.shape[0], 1), index[0]),)))


@intrinsic(np.ndindex)
def ndindex(code: Emitter, *shape: Value) -> Items:
    lengths = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    bounds = tuple(code.ranges.maximum(code.pin(arrays.as_integer(code, each)), 0) for each in lengths)
    return Items(bounds, _as_tuple)


@intrinsic(np.ndenumerate)
def ndenumerate(code: Emitter, a: Value) -> Items:
    array = arrays.as_array(code, a)
    return Items(array.shape, lambda index: (_as_tuple(index), arrays.load(code, array, index)))


def _as_tuple(index: Index) -> tuple[Scalar, ...]:
    return tuple(map(python_number, index))


@intrinsic(tuple, "numba.misc.special.literal_unroll")
def make_tuple(code: Emitter, iterable: Value = ()) -> tuple[Value, ...]:
    return iteration.unpacked(code, iterable)


@intrinsic(list, method="tolist")
def make_list(code: Emitter, iterable: Value) -> Value:
    if isinstance(iterable, tuple):
        return Listed(iterable)
    return operators.as_list(arrays.copied(code, arrays.as_array(code, iterable)))


@intrinsic(bool)
def to_bool(code: Emitter, value: Value = None) -> Scalar:
    return python_number(operators.truth(code, value))


@intrinsic(int)
def to_int(code: Emitter, value: Value = scalars.number(0)) -> Scalar:
    x = real_number(code, value)
    return python_result(x.expr if x.dtype.kind in "iu" else cast(x.expr, INDEX), x)


@intrinsic(float)
def to_float(code: Emitter, value: Value = scalars.number(0)) -> Scalar:
    x = parsed(code, value) if isinstance(value, str) else real_number(code, value)
    return python_result(x.expr if x.dtype.kind == "f" else cast(x.expr, promotion.FLOAT64), x)


@intrinsic(complex)
def to_complex(code: Emitter, real: Value = scalars.number(0), imag: Value = None) -> Scalar:
    parts = [arrays.as_scalar(code, real)] if imag is None else [real_number(code, each) for each in (real, imag)]
    single = all(each.dtype == promotion.FLOAT32 for each in parts)
    dtype = np.dtype(np.complex64) if single else promotion.COMPLEX128
    if imag is None:
        return python_result(cast(parts[0].expr, dtype), *parts)
    return python_result(Op("complex", tuple(cast(x.expr, promotion.real_part(dtype)) for x in parts), dtype), *parts)


def real_number(code: Emitter, value: Value) -> Scalar:
    number = arrays.as_scalar(code, value)
    if number.dtype.kind == "c":
        raise code.wrong("expected a real number, got a complex one", "Take `.real`, `.imag` or `abs()` first.")
    return number


@intrinsic(abs, operator.abs)
def absolute(code: Emitter, value: Value) -> Value:
    result = elementwise.apply_ufunc(code, np.absolute, value)
    return python_result(result.expr, value) if isinstance(result, Scalar) and value.nominal.weak else result


@intrinsic(round)
def nearest(code: Emitter, number: Value, ndigits: Value = None) -> Scalar:
    x = real_number(code, number)
    if ndigits is not None:
        wide = Scalar(cast(x.expr, promotion.FLOAT64), x.nominal) if x.dtype.kind == "f" else x
        return Scalar(cast(code.call(np.round, wide, ndigits).expr, x.dtype), x.nominal, x.literal)
    return python_result(cast(build("rint", x.expr) if x.dtype.kind == "f" else x.expr, INDEX), x)


@implements(divmod)
def quotient_and_remainder(p: Any, q: Any) -> tuple[Any, Any]:
    return p // q, p % q


def _extreme(name: str, of_items: Any) -> Intrinsic:
    def extreme(code: Emitter, first: Value, *others: Value) -> Scalar:
        if not others and not isinstance(first, tuple):
            return code.call(of_items, first)
        numbers = [real_number(code, each) for each in ((first, *others) if others else first)]
        dtype = promotion.unify(elementwise.scalar_dtypes(code, numbers))
        operation = operations.primitive(name, "bitor" if name == "max" else "bitand")
        result = functools.reduce(lambda p, q: operation(code, p, q), (cast(each.expr, dtype) for each in numbers))
        return Scalar(result, promotion.common(x.nominal for x in numbers), all(x.literal for x in numbers))

    return Intrinsic(extreme)


def _largest(items: Any) -> Any:
    if len(items) == 0:
        raise ValueError("max() arg is an empty sequence")
    best = items[0]
    for i in range(1, len(items)):
        best = max(best, items[i])
    return best


def _smallest(items: Any) -> Any:
    if len(items) == 0:
        raise ValueError("min() arg is an empty sequence")
    best = items[0]
    for i in range(1, len(items)):
        best = min(best, items[i])
    return best


implements(max)(_extreme("max", _largest))
implements(min)(_extreme("min", _smallest))


@implements(sum)
def total(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


@implements(any)
def any_true(items: Any) -> bool:
    found = False
    for item in items:
        if item:
            found = True
    return found


@implements(all)
def all_true(items: Any) -> bool:
    found = False
    for item in items:
        if not item:
            found = True
    return not found


@intrinsic(sorted)
def in_order(code: Emitter, items: Value) -> Array:
    if arrays.as_array(code, items).ndim != 1:
        raise code.outside("`sorted` takes only numbers in a kernel", "Use `np.argsort` on the keys.")
    return operators.as_list(code.call(np.sort, items))


@intrinsic(ord)
def ordinal(code: Emitter, character: Value) -> Scalar:
    if not isinstance(character, str) or len(character) != 1:
        raise code.outside(f"`ord` takes one constant character, and got {describe(character)}")
    return scalars.number(ord(character))


@intrinsic(chr)
def character(code: Emitter, number: Value) -> Character:
    return Character(code.pin(arrays.as_integer(code, number)))


@intrinsic(str, repr)
def to_text(code: Emitter, value: Value = "") -> Text:
    return text.as_text(code, value)


@intrinsic(print)
def write(code: Emitter, *values: Value, sep: Value = " ", end: Value = "\n", flush: Value = None) -> None:
    if not isinstance(sep, str):
        raise code.outside("`sep` must be a constant string")
    line = text.joined(code, [text.joined(code, values, sep), end])
    code.emit(Effect, Print(line.pieces), line.numbers)


def _operator(node: type[ast.AST]) -> Intrinsic:
    ufunc = operators.UFUNCS[node]
    if ufunc.nin == 1:
        return Intrinsic(lambda code, a: operators.operate(code, ufunc, a))
    return Intrinsic(lambda code, a, b: operators.operate(code, ufunc, a, b))


_OPERATORS: dict[str, type[ast.AST]] = {
    "add": ast.Add,
    "sub": ast.Sub,
    "mul": ast.Mult,
    "truediv": ast.Div,
    "floordiv": ast.FloorDiv,
}
_OPERATORS |= {"mod": ast.Mod, "pow": ast.Pow, "neg": ast.USub, "and_": ast.BitAnd, "or_": ast.BitOr, "xor": ast.BitXor}
_OPERATORS |= {"lt": ast.Lt, "le": ast.LtE, "gt": ast.Gt, "ge": ast.GtE, "eq": ast.Eq, "ne": ast.NotEq}
_OPERATORS |= {"invert": ast.Invert, "pos": ast.UAdd, "lshift": ast.LShift, "rshift": ast.RShift}
for _name, _node in _OPERATORS.items():
    implements(getattr(operator, _name))(_operator(_node))
implements(pow)(_operator(ast.Pow))
