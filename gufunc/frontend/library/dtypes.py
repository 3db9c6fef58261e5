"""Casts, and the functions that ask about types."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gufunc.frontend import arrays, elementwise, infer, promotion, scalars
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.library.registry import Intrinsic, intrinsic
from gufunc.frontend.promotion import COMPLEX128, FLOAT64
from gufunc.frontend.values import Array, Element, Listed, Scalar, Text, Value, describe
from gufunc.ir.nodes import Op

_PYTHON_TYPES = (bool, int, float, complex)


def as_element(code: Emitter, value: Value, default: Element | None = None) -> Element:
    """What a `dtype` argument names."""
    if isinstance(value, Element):
        return value
    if value is None:
        return default or Element.of(FLOAT64)
    try:
        if isinstance(value, str | type) and promotion.is_number(dtype := np.dtype(value)):
            return Element.of(dtype.newbyteorder("="))
    except TypeError:
        pass
    raise code.outside(
        f"{value!r} is not a numeric dtype" if isinstance(value, str) else f"{describe(value)} is no dtype"
    )


def parsed(code: Emitter, text: str) -> Scalar:
    """`float("nan")`."""
    try:
        return scalars.number(float(text))
    except ValueError:
        raise code.wrong(f"{text!r} is not a number") from None


@intrinsic()
def convert(code: Emitter, element: Element, value: Value = scalars.number(0)) -> Scalar | Array:
    """`np.float32(value)`, which is `value` itself if that is an array of the type."""
    is_same = isinstance(value, Array) and value.ndim and not value.is_list and value.element == element
    return value if is_same else _converted(code, element, value)


def _converted(code: Emitter, element: Element, value: Value) -> Scalar | Array:
    operand = parsed(code, value) if isinstance(value, str) else arrays.as_operand(code, value)
    if element.nominal == infer.NOTHING:  # the type of an output that these very values decide
        element = Element(element.dtype, elementwise.nominal_type(operand))
    if isinstance(operand, Array):
        return arrays.copied(code, operand, element)
    return Scalar(arrays.convert(code, operand, element), element.nominal)


@intrinsic(np.astype, method="astype")
def astype(code: Emitter, a: Value, dtype: Value, copy: Value = None) -> Scalar | Array:
    element = as_element(code, dtype)
    if isinstance(a, Array) and a.dtype == element.dtype and scalars.constant(copy) is False:
        return a
    return _converted(code, element, a)


@intrinsic(method="view")
def view(code: Emitter, x: Value, dtype: Value = None) -> Value:
    if dtype is None or (isinstance(x, Array) and x.dtype == as_element(code, dtype).dtype):
        return x
    element = as_element(code, dtype)
    if isinstance(x, Array) or (own := scalars.element_of(x).dtype).itemsize != element.dtype.itemsize:
        raise code.outside("`view` changes the type only of a number, and only to one of the same size")
    return scalars.converted(Op("bitcast", (scalars.cast(x.expr, own),), element.dtype), element)


@intrinsic(np.dtype)
def dtype_of(code: Emitter, dtype: Value) -> Element:
    return as_element(code, dtype)


@intrinsic(type)
def type_of(code: Emitter, value: Value) -> Element:
    return scalars.element_of(arrays.as_scalar(code, value))


def _element(code: Emitter, value: Value) -> Element:
    return arrays.as_array(code, value).element if isinstance(value, Scalar | Array) else as_element(code, value)


@intrinsic(np.finfo)
def finfo(code: Emitter, dtype: Value) -> np.finfo[Any]:
    found = _element(code, dtype).dtype
    if found.kind not in "fc" and not code.results:  # an inferred output's type may still be a guess
        raise code.outside(f"`np.finfo` does not describe {found}")
    return np.finfo(found if found.kind in "fc" else FLOAT64)


@intrinsic(np.iinfo)
def iinfo(code: Emitter, dtype: Value) -> np.iinfo[Any]:
    if (found := _element(code, dtype).dtype).kind not in "iu":
        raise code.outside(f"`np.iinfo` does not describe {found}")
    return np.iinfo(found)


@intrinsic(np.result_type, np.promote_types)
def result_type(code: Emitter, first: Value, *others: Value) -> Element:
    operands = [
        arrays.as_operand(code, each)
        if isinstance(each, Scalar | Array | tuple)
        else scalars.converted(scalars.ZERO, as_element(code, each))
        for each in (first, *others)
    ]
    return elementwise.result_element(operands)


@intrinsic(np.issubdtype)
def issubdtype(code: Emitter, dtype: Value, parent: Value) -> Scalar:
    found = as_element(code, dtype).dtype
    found = promotion.FLOAT16 if promotion.is_half(found) and not isinstance(parent, Element) else found
    return scalars.number(np.issubdtype(found, parent.dtype if isinstance(parent, Element) else parent))


@intrinsic(np.iscomplexobj)
def iscomplexobj(code: Emitter, x: Value) -> Scalar:
    return scalars.number(arrays.as_operand(code, x).dtype.kind == "c")


@intrinsic(np.isscalar)
def isscalar(code: Emitter, x: Value) -> Scalar:
    return scalars.number(isinstance(x, Scalar | str))


@intrinsic(isinstance)
def is_instance(code: Emitter, value: Value, classes: Value) -> Scalar:
    def matches(cls: Value) -> bool:
        if isinstance(cls, tuple):
            return any(map(matches, cls))
        if not isinstance(cls, type | Element):
            raise code.outside(f"`isinstance` takes Python's and NumPy's types in a kernel, and got {describe(cls)}")
        if not isinstance(value, Scalar):
            if isinstance(value, Listed) or (isinstance(value, Array) and value.is_list):
                return cls is list
            kinds: dict[Any, Any] = {np.ndarray: Array, str: str | Text, tuple: tuple}
            return isinstance(value, kinds.get(cls, ()))
        if isinstance(cls, Element):
            return cls.dtype == scalars.element_of(value).dtype
        # As in Numba, where only the widest number of each kind is also Python's.
        return value.dtype == np.dtype(cls) if cls in _PYTHON_TYPES else issubclass(value.dtype.type, cls)

    return scalars.number(matches(classes))


@intrinsic()
def is_weak(code: Emitter, value: Value) -> Scalar:
    """Whether `value` stands for a Python number, which takes the type of an array that it meets."""
    return scalars.number(isinstance(value, Scalar) and value.nominal.weak)


def _rule(rule: Callable[[np.dtype], np.dtype]) -> Intrinsic:
    return Intrinsic(lambda code, dtype: as_element(code, dtype).map(rule))


def _accumulating(dtype: np.dtype) -> np.dtype:
    return {"f": FLOAT64, "c": COMPLEX128}.get(promotion.kind(dtype)) or promotion.summing(dtype)


# For the library's loops: each takes a dtype and gives another.
summing = _rule(promotion.summing)
floating = _rule(promotion.floating)
computing = _rule(promotion.computing)
real_part = _rule(promotion.real_part)
accumulating = _rule(_accumulating)  # wide enough to lose nothing over a long row
