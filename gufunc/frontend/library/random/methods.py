"""What a generator's methods share: their table, the checks of their parameters, and `size` and `out`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gufunc.frontend import arrays, views
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.frozen import Error
from gufunc.frontend.library.creation import as_shape
from gufunc.frontend.library.derivatives import unvaried
from gufunc.frontend.library.dtypes import as_element
from gufunc.frontend.library.registry import Implementation, intrinsic
from gufunc.frontend.promotion import FLOAT64, weak
from gufunc.frontend.scalars import cast, python_number
from gufunc.frontend.values import Array, Element, Generator, Index, Scalar, Value

GENERATOR_METHODS: dict[str, Callable[..., Any]] = {}


def method(function: Implementation) -> Implementation:
    """Makes `function` the method of its name."""
    GENERATOR_METHODS[function.__name__] = function
    return function


@intrinsic()
def refuse(code: Emitter, wrong: Scalar | Array, message: str, error: Error = Error(ValueError)) -> None:
    """Raises if `wrong` holds anywhere. A test of constants that pass costs nothing."""
    failed = code.call(np.any, wrong) if isinstance(wrong, Array) else wrong
    code.guard(failed.expr, error.exception, message)


def not_negative(value: Any, message: str) -> Any:
    """`value` in float64. As in NumPy, NaN passes and -0.0 does not."""
    real = np.float64(value)
    refuse(np.signbit(real) & (real == real), message)
    return real


def form(value: Any) -> Any:
    """In float64, a parameter that is neither a location nor a scale, and so has no derivative."""
    return unvaried(np.float64(value))


def positive_form(value: Any, message: str) -> Any:
    real = form(value)
    refuse(real <= 0, message)
    return real


@intrinsic()
def float_type(code: Emitter, dtype: Value) -> Element:
    element = as_element(code, dtype)
    if element.dtype not in (np.float32, np.float64) and not code.results:  # an inferred type may still be a guess
        raise code.outside(f"a generator draws float32 or float64, not {element.dtype}", "Convert the result.")
    return Element.of(np.float32 if element.dtype == np.float32 else np.float64)


@intrinsic()
def shape_of(code: Emitter, size: Value) -> tuple[Scalar, ...]:
    return () if size is None else tuple(map(python_number, as_shape(code, size)))


@intrinsic()
def draws(code: Emitter, draw: Value, rng: Generator, size: Value, *parameters: Value, out: Value = None) -> Value:
    """`draw(rng, *parameters)` once, or in C order for each element of the shape that `size` or the parameters give.

    An array is filled here and now, unlike an array expression. A single number is one of Python's, as in NumPy.
    """
    given = [code.hold(each) for each in parameters]
    given = [arrays.as_operand(code, each) if isinstance(each, Array) else each for each in given]
    shapes = [each.shape for each in given if isinstance(each, Array)]
    if size is None and out is None and not shapes:
        number = code.call(draw, rng, *given)
        return Scalar(cast(number.expr, FLOAT64) if number.dtype.kind == "f" else number.expr, weak(number.dtype))
    if out is not None:
        shape = _shape_of_out(code, out, size)
    else:
        shape = arrays.broadcast_shape(code, shapes) if size is None else as_shape(code, size)
    spread = [arrays.broadcast_to(code, each, shape) if isinstance(each, Array) else each for each in given]
    result = out
    with code.nest(shape) as index:
        elements = [arrays.load(code, each, index) if isinstance(each, Array) else each for each in spread]
        number = code.call(draw, rng, *elements)
        result = result or arrays.allocate(code, shape, Element.of(number.dtype), "draws")
        arrays.store(code, result, index, number)
    return result


def _shape_of_out(code: Emitter, out: Value, size: Value) -> Index:
    # NumPy fills a transposed array in the order of its memory.
    if not isinstance(out, Array) or (out.ndim > 1 and not views.is_contiguous(out)):
        raise code.outside("a generator's `out` must be a vector, or an array in C order", "Assign the result instead.")
    if size is not None:
        arrays.require_shape(code, out, as_shape(code, size), "size must match out.shape")
    return out.shape
