"""NumPy's element-wise functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gufunc.frontend import arrays, elementwise, operations, promotion, scalars
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.library.checks import differentiating
from gufunc.frontend.library.derivatives import detached
from gufunc.frontend.library.dtypes import as_element, computing, floating
from gufunc.frontend.library.registry import Implementation, Intrinsic, implements, intrinsic
from gufunc.frontend.promotion import Nominal
from gufunc.frontend.scalars import cast, rounded, truth
from gufunc.frontend.temporaries import COSTLY
from gufunc.frontend.values import Array, Element, Mapped, Scalar, Value
from gufunc.ir.nodes import INDEX, Expr, Op
from gufunc.ir.ops import select

_SINC_SERIES = np.array([(-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(8))])  # in the square
_SINC_SERIES_BELOW = 0.5  # where it is exact in float64


def _on_numbers(ufunc: np.ufunc, cost: int = COSTLY) -> Callable[[Implementation], Implementation]:
    """Defines a ufunc by a Python function of numbers that already have the types of its loop."""

    def register(function: Implementation) -> Implementation:
        def operation(code: Emitter, *arguments: Expr) -> Expr:
            numbers = (Scalar(each, Nominal(each.dtype)) for each in arguments)
            return cast(code.call(function, *numbers).expr, arguments[0].dtype)

        operations.OPERATIONS[ufunc], operations.COSTS[ufunc] = operation, cost
        return function

    return register


@_on_numbers(np.sign, cost=2)
def sign(x: Any) -> Any:
    one = x.dtype.type(1)
    if x.dtype.kind == "c":
        return _direction(x)
    return one if x > 0 else x.dtype.type(-one) if x < 0 else detached(abs(x))


def _direction(z: Any) -> Any:
    length = abs(z)
    if math.isinf(z.real) and not math.isinf(z.imag):
        return complex(sign(z.real), 0)
    if math.isinf(z.imag):
        return complex(np.nan, np.nan) if math.isinf(z.real) else complex(0, sign(z.imag))
    return complex(z.real / length, z.imag / length) if length != 0 else detached(z)


@_on_numbers(np.heaviside, cost=2)
def heaviside(x: Any, at_zero: Any) -> Any:
    return at_zero if x == 0 else x if x != x else x.dtype.type(x > 0)


@_on_numbers(np.logaddexp)
def logaddexp(p: Any, q: Any) -> Any:
    if differentiating():
        high, gap = _larger_and_gap(p, q)
        return high + math.log1p(math.exp(gap))
    return p + p.dtype.type(math.log(2.0)) if p == q else max(p, q) + math.log1p(math.exp(-abs(p - q)))


@_on_numbers(np.logaddexp2)
def logaddexp2(p: Any, q: Any) -> Any:
    if differentiating():
        high, gap = _larger_and_gap(p, q)
        return high + math.log1p(math.exp2(gap)) / math.log(2.0)
    return p + 1 if p == q else max(p, q) + math.log1p(math.exp2(-abs(p - q))) / math.log(2.0)


def _larger_and_gap(p: Any, q: Any) -> tuple[Any, Any]:
    """One test decides both, so that their kinks cancel at a tie."""
    high, low = (q, p) if q > p else (p, q)
    return high, low.dtype.type(0) if low == high and math.isinf(low) else low - high


@_on_numbers(np.gcd)
def gcd(p: Any, q: Any) -> Any:
    while q != 0:
        p, q = q, p % q
    return abs(p)


@_on_numbers(np.lcm)
def lcm(p: Any, q: Any) -> Any:
    return abs(p // gcd(p, q)) * abs(q)


@_on_numbers(np.spacing)
def spacing(x: Any) -> Any:
    return np.nextafter(x, x.dtype.type(-np.inf if x < 0 else np.inf)) - x


def _apply(ufunc: np.ufunc, code: Emitter, *values: Value, out: Value = None, dtype: Value = None) -> Value:
    if len(values) == ufunc.nin + 1:
        values, out = values[:-1], values[-1]
    if len(values) != ufunc.nin:
        raise code.wrong(f"`np.{ufunc.__name__}` takes {ufunc.nin} inputs, and got {len(values)}")
    if dtype is not None:
        values = _converted_for(code, ufunc, values, as_element(code, dtype))
    return delivered(code, elementwise.apply_ufunc(code, ufunc, *values), out)


def _converted_for(code: Emitter, ufunc: np.ufunc, values: tuple[Value, ...], result: Element) -> tuple[Value, ...]:
    """The inputs with which `ufunc` gives the type that its `dtype` argument asks for."""
    given = [elementwise.array_type(arrays.as_operand(code, each)) for each in values]
    loop = promotion.numpy_loop(ufunc, tuple(given))
    if loop and loop[-1] == result.dtype and result.dtype not in loop[:-1]:
        return values  # a comparison, or the magnitude of a complex number
    count = 1 if ufunc is np.ldexp else ufunc.nin
    loop = promotion.numpy_loop(ufunc, (*[Nominal(result.dtype)] * count, *given[count:]))
    if (not loop or loop[-1] != result.dtype) and not code.results:  # an inferred output's type may still be a guess
        raise code.wrong(f"`np.{ufunc.__name__}` cannot give {result.dtype}")
    return (*(code.call(result, each) for each in values[:count]), *values[count:])


def delivered(code: Emitter, result: Scalar | Array, out: Value) -> Value:
    """Honours an `out` argument."""
    if out is None:
        return result
    if not isinstance(out, Array):
        raise code.outside("`out` must be an array")
    arrays.assign(code, out, result)
    return out


deliver = Intrinsic(delivered)

for _ufunc in operations.OPERATIONS:
    implements(_ufunc)(Intrinsic(functools.partial(_apply, _ufunc)))


@implements(method="conj")
@implements(method="conjugate")
def conjugate(x: Any) -> Any:
    return np.conjugate(x) if x.dtype.kind == "c" else x


@implements(np.divmod)
def quotient_and_remainder(p: Any, q: Any) -> tuple[Any, Any]:
    return np.floor_divide(p, q), np.remainder(p, q)


def _mapped(code: Emitter, operands: list[Scalar | Array], element: Element, at: Callable[..., Expr]) -> Value:
    if all(isinstance(each, Scalar) for each in operands):
        return Scalar(at(*operands), element.nominal)
    return elementwise.combine(code, operands, element, at, 1)


def _part(name: str, code: Emitter, value: Value) -> Value:
    x = arrays.as_operand(code, value)
    if x.dtype.kind != "c" and name == "real":
        return x
    element = (x.element if isinstance(x, Array) else Element(x.dtype, x.nominal)).map(promotion.real_part)
    if isinstance(x, Scalar):
        return Scalar(getattr(operations, name)(x.expr), element.nominal)
    if x.dtype.kind == "c":
        return arrays.whole(Mapped(element, x.shape, code.ledger.now(), x, lambda index: index, part=name))
    zeros = code.call(np.zeros_like, x)
    return zeros if code.results else arrays.read_only(code, zeros)  # an inferred output may yet turn out complex


implements(np.real)(Intrinsic(functools.partial(_part, "real")))
implements(np.imag)(Intrinsic(functools.partial(_part, "imag")))


@intrinsic()
def from_parts(code: Emitter, real: Scalar | Array, imag: Scalar | Array) -> Value:
    """The complex numbers with these parts, which have one type. `real + 1j * imag` would spread an infinity."""
    element = elementwise.result_element([real]).map(lambda dtype: np.result_type(dtype, np.complex64))
    return _mapped(code, [real, imag], element, lambda x, y: Op("complex", (x.expr, y.expr), element.dtype))


@intrinsic(np.where)
def where(code: Emitter, condition: Value, *choices: Value) -> Value:
    if not choices:
        return code.call(np.nonzero, condition)
    if len(choices) != 2:
        raise code.wrong("`np.where` takes a condition alone, or a condition and two choices")
    test, *operands = (arrays.as_operand(code, each) for each in (condition, *choices))
    element = elementwise.result_element(operands)

    def at(chosen: Scalar, x: Scalar, y: Scalar) -> Expr:
        return select(truth(chosen.expr), rounded(x.expr, element.dtype), rounded(y.expr, element.dtype))

    return _mapped(code, [test, *operands], element, at)


@intrinsic(np.select)
def choose(code: Emitter, condlist: Value, choicelist: Value, default: Value = scalars.number(0)) -> Value:
    """Hands on a list of choices as a tuple, in which a Python number stays one."""
    return code.call(_first_true, condlist, tuple(choicelist) if isinstance(choicelist, tuple) else choicelist, default)


def _first_true(condlist: Any, choicelist: Any, default: Any) -> Any:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    choices = choicelist if isinstance(choicelist, tuple) else (choicelist,)
    result = np.result_type(*choices, default).type(default)
    for condition, choice in zip(condlist[::-1], choicelist[::-1]):
        result = np.where(condition, choice, result)
    return result


@implements(np.clip, method="clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low = min if a_min is None else a_min
    high = max if a_max is None else a_max
    if low is None and high is None:
        return deliver(np.copy(a), out)
    raised = a if low is None else np.maximum(a, _limit(low, a, True))
    return deliver(raised if high is None else np.minimum(raised, _limit(high, a, False)), out)


@intrinsic()
def _limit(code: Emitter, bound: Value, a: Value, is_lower: Scalar) -> Value:
    """A Python integer beyond an array's type clips nothing."""
    is_integer = isinstance(bound, Scalar) and bound.nominal.weak and bound.dtype == INDEX
    if not is_integer or not isinstance(a, Array) or a.dtype.kind not in "iu":
        return bound
    limits = np.iinfo(a.dtype)
    if scalars.constant(is_lower):
        return scalars.python_number(scalars.build("max", bound.expr, limits.min))
    return scalars.python_number(scalars.build("min", bound.expr, min(limits.max, np.iinfo(INDEX).max)))


@implements(np.round, np.around, method="round")
def round_to(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    if a.dtype.kind == "c":
        return deliver(from_parts(round_to(a.real, decimals), round_to(a.imag, decimals)), out)
    if a.dtype.kind == "b":
        return deliver(np.rint(a), out)
    if a.dtype.kind in "iu":
        if decimals >= 0:
            return deliver(a.copy(), out)
        return deliver(a.dtype.type(np.rint(a / 10.0**-decimals) * 10.0**-decimals), out)
    if decimals == 0:
        return deliver(np.rint(a), out)
    scale = computing(a.dtype).type(10.0 ** abs(decimals))
    return deliver(a.dtype.type(np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale), out)


@implements(np.fix)
def fix(x: Any) -> Any:
    return np.trunc(x)


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    radians = np.arctan2(z.imag, z.real) if z.dtype.kind == "c" else np.arctan2(0, z)
    return np.degrees(radians) if deg else radians


@implements(np.sinc)
def sinc(x: Any) -> Any:
    scaled = floating(x.dtype).type(np.pi) * x
    if differentiating():  # near zero, the terms of the quotient's derivative cancel
        series = np.polyval(_SINC_SERIES, scaled * scaled).astype(floating(x.dtype))
        return np.where(np.abs(scaled) < _SINC_SERIES_BELOW, series, np.sin(scaled) / scaled)
    return np.where(scaled == 0, 1, np.sin(scaled) / scaled)


@implements(np.isposinf)
def isposinf(x: Any) -> Any:
    return x == np.inf


@implements(np.isneginf)
def isneginf(x: Any) -> Any:
    return x == -np.inf


@implements(np.isreal)
def isreal(x: Any) -> Any:
    return x.imag == 0


@implements(np.iscomplex)
def iscomplex(x: Any) -> Any:
    return x.imag != 0


@implements(np.nan_to_num)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind in "biu":
        return x.copy()
    if x.dtype.kind == "c":
        real, imag = [nan_to_num(part, nan=nan, posinf=posinf, neginf=neginf) for part in (x.real, x.imag)]
        return from_parts(real, imag)
    high = x.dtype.type(np.finfo(x.dtype).max if posinf is None else posinf)
    low = x.dtype.type(np.finfo(x.dtype).min if neginf is None else neginf)
    return np.where(np.isnan(x), x.dtype.type(nan), np.where(np.isinf(x), np.where(x > 0, high, low), x))


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    near = (np.abs(a * 1.0 - b) <= atol + rtol * np.abs(b)) & np.isfinite(b)
    return near | (a == b) | (np.isnan(a) & np.isnan(b) & equal_nan)


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    return np.all(isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def array_equal(a: Any, b: Any) -> Any:
    equal = np.shape(a) == np.shape(b)
    if equal:
        for x, y in zip(np.asarray(a).flat, np.asarray(b).flat):
            if x != y:
                equal = False
    return equal


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    coefficients, points = np.asarray(p), np.asarray(x)
    dtype = np.result_type(coefficients.dtype, points.dtype)
    if points.ndim == 0:
        return _horner(coefficients, x, dtype)
    return np.array([_horner(coefficients, each, dtype) for each in points.flat]).reshape(points.shape)


def _horner(p: Any, x: Any, dtype: Any) -> Any:
    total = dtype.type(0)
    for coefficient in p:
        total = total * dtype.type(x) + dtype.type(coefficient)
    return dtype.type(total)
