"""The keys that the IR sorts and selects: unsigned integers in the order of the numbers that they stand for.

A key gives its number back bit for bit. A complex number has no such key, and stands for itself, as does a float
whose derivative is wanted.
"""

from __future__ import annotations

import numpy as np

from gufunc.frontend import arrays
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.library.registry import intrinsic
from gufunc.frontend.promotion import Nominal, computing
from gufunc.frontend.scalars import cast
from gufunc.frontend.values import Array, Element, Index, Scalar, Storage
from gufunc.ir.nodes import Const, Expr, Op, Select, Sort
from gufunc.ir.ops import const, op, select

_DECODING = 1  # its cost, as `arrays.computed` takes it: storing the values would cost more


@intrinsic()
def key_type(code: Emitter, element: Element) -> Element:
    return element if element.dtype.kind == "c" else Element.of(_word("u", element.dtype))


@intrinsic()
def key_of(code: Emitter, x: Scalar, element: Element) -> Scalar:
    """For an element of an array of this type."""
    if element.dtype.kind == "c":
        return x
    key = _encoded(code.share(cast(x.expr, computing(element.dtype))))
    return Scalar(key, Nominal(key.dtype))


@intrinsic()
def tied_key_of(code: Emitter, x: Scalar, element: Element) -> Scalar:
    """The same, but both zeros have one key, and so has every NaN."""
    if computing(element.dtype).kind != "f":
        return key_of.function(code, x, element)
    value = code.share(cast(x.expr, computing(element.dtype)))
    zero, word = const(0, value.dtype), _word("u", value.dtype)
    key = select(op("eq", value, zero), const(_sign(word).value - _nans(word).value, word), _encoded(value))
    return Scalar(select(op("isnan", value), const(-1, word), key), Nominal(word))


@intrinsic()
def values_of(code: Emitter, keys: Array, element: Element) -> Array:
    if keys.element.dtype.kind != "u":
        return keys

    def at(index: Index) -> Expr:
        return _decoded(code, arrays.load(code, keys, index).expr, computing(element.dtype))

    return arrays.computed(code, keys.shape, element, at, _DECODING)


@intrinsic()
def sort_keys(code: Emitter, keys: Array, order: Array | None = None) -> None:
    """Each is the whole of a new vector. With an `order` to fill, the keys are used up."""
    code.emit(Sort, _written(code, keys), keys.shape[0], order and _written(code, order))


@intrinsic()
def select_keys(code: Emitter, keys: Array, rank: Scalar) -> Array:
    """The keys of this rank and the next. It uses up `keys`, which is the whole of a new vector."""
    picked = arrays.allocate(code, (const(2),), keys.element, "picked")
    code.emit(Select, _written(code, keys), keys.shape[0], arrays.as_integer(code, rank), _written(code, picked))
    return picked


def _written(code: Emitter, vector: Array) -> str:
    assert isinstance(vector.base, Storage)
    code.ledger.log("write", vector.base.name)
    return vector.base.name


def _encoded(x: Expr) -> Expr:
    """Floats go by their bits, with the negative ones reversed. The subtraction wraps negative NaN round to the top."""
    word = _word("u", x.dtype)
    if x.dtype.kind == "f":
        bits = _bits(x, word)
        return op("sub", op("bitxor", bits, _flips(bits)), _nans(word))
    if x.dtype.kind == "i":
        return op("bitxor", _bits(cast(x, _word("i", word)), word), _sign(word))
    return cast(x, word)


def _decoded(code: Emitter, key: Expr, dtype: np.dtype) -> Expr:
    word = key.dtype
    if dtype.kind == "f":
        flipped = code.pin(op("add", key, _nans(word)), "key")
        return _bits(op("bitxor", flipped, _flips(op("invert", flipped))), dtype)
    if dtype.kind == "i":
        return cast(_bits(op("bitxor", key, _sign(word)), _word("i", word)), dtype)
    return cast(key, dtype)


def _flips(bits: Expr) -> Expr:
    """Every bit if the top one is set, and else only that one."""
    signed = _word("i", bits.dtype)
    spread = op("shr", _bits(bits, signed), const(8 * signed.itemsize - 1, signed))
    return op("bitor", _bits(spread, bits.dtype), _sign(bits.dtype))


def _word(kind: str, dtype: np.dtype) -> np.dtype:
    return np.dtype(f"{kind}{max(4, dtype.itemsize)}")


def _bits(value: Expr, dtype: np.dtype) -> Expr:
    return Op("bitcast", (value,), dtype)


def _sign(word: np.dtype) -> Const:
    return Const(1 << 8 * word.itemsize - 1, word)


def _nans(word: np.dtype) -> Const:
    """How many bit patterns of each sign are NaN."""
    return Const(2 ** np.finfo(f"f{word.itemsize}").nmant - 1, word)
