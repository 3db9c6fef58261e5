"""The functions of `math` and `cmath`, and those of `scipy.special` that they cover."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gufunc.frontend import arrays, elementwise, operations, promotion, scalars
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.library.builtin import python_result, real_number
from gufunc.frontend.library.checks import checking, differentiating
from gufunc.frontend.library.registry import Intrinsic, implements, intrinsic
from gufunc.frontend.promotion import FLOAT32, FLOAT64
from gufunc.frontend.scalars import build, cast
from gufunc.frontend.temporaries import COSTLY
from gufunc.frontend.values import Element, Scalar, Value
from gufunc.ir.nodes import INDEX, Expr

_TRANSCENDENTAL = "sqrt exp log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh".split()
_REAL_ONLY = "cbrt exp2 expm1 log2 log1p erf erfc lgamma atan2 hypot fmod copysign nextafter".split()


def _float_type(code: Emitter, numbers: list[Scalar]) -> np.dtype:
    return FLOAT32 if promotion.meeting(elementwise.scalar_dtypes(code, numbers)) == FLOAT32 else FLOAT64


def _on_floats(operation: Callable[..., Expr], count: int) -> Intrinsic:
    def function(code: Emitter, *values: Value) -> Scalar:
        if len(values) != count:
            raise code.outside(f"this function takes {count} arguments in a kernel, and got {len(values)}")
        numbers = [real_number(code, each) for each in values]
        dtype = _float_type(code, numbers)
        return python_result(operation(code, *(cast(each.expr, dtype) for each in numbers)), *numbers)

    return Intrinsic(function)


def _on_complex(operation: Callable[..., Expr]) -> Intrinsic:
    def function(code: Emitter, value: Value) -> Scalar:
        z = arrays.as_scalar(code, value)
        return python_result(operation(code, cast(z.expr, promotion.meeting([z.dtype, np.dtype(np.complex64)]))), z)

    return Intrinsic(function)


def _to_integer(name: str) -> Intrinsic:
    def function(code: Emitter, value: Value) -> Scalar:
        x = real_number(code, value)
        return python_result(cast(build(name, x.expr), INDEX) if x.dtype.kind == "f" else _widened(x), x)

    return Intrinsic(function)


def _widened(x: Scalar) -> Expr:
    return cast(x.expr, promotion.summing(x.dtype))


for _name in _TRANSCENDENTAL + _REAL_ONLY:
    _count = 2 if _name in ("atan2", "hypot", "fmod", "copysign", "nextafter") else 1
    implements(getattr(math, _name))(_on_floats(operations.primitive(_name), _count))
for _name in _TRANSCENDENTAL:
    implements(getattr(cmath, _name))(_on_complex(operations.primitive(_name)))
for _name in ("isnan", "isinf", "isfinite"):
    implements(getattr(cmath, _name))(_on_complex(operations.OPERATIONS[getattr(np, _name)]))
for _name in ("isnan", "isinf", "isfinite", "fabs", "degrees", "radians"):
    implements(getattr(math, _name))(_on_floats(operations.OPERATIONS[getattr(np, _name)], 1))
for _name in ("floor", "ceil", "trunc"):
    implements(getattr(math, _name))(_to_integer(_name))
implements(math.gamma)(_on_floats(operations.primitive("tgamma"), 1))

_real_power = _on_floats(operations.power, 2)
_real_log = _on_floats(operations.primitive("log"), 1)
_complex_log = _on_complex(operations.primitive("log"))


@intrinsic(math.pow)
def power(code: Emitter, x: Value, y: Value) -> Scalar:
    base, exponent = real_number(code, x), real_number(code, y)
    if elementwise.scalar_dtypes(code, [base, exponent])[1].kind in "iu":
        exponent = python_result(cast(exponent.expr, FLOAT64), exponent)
    return _real_power.function(code, base, exponent)


@implements(math.log)
def log(x: Any, base: Any = None) -> Any:
    return _real_log(x) if base is None else _real_log(x) / _real_log(base)


@implements(cmath.log)
def complex_log(z: Any, base: Any = None) -> Any:
    return _complex_log(z) if base is None else _complex_log(z) / _complex_log(base)


@intrinsic(math.ldexp)
def ldexp(code: Emitter, value: Value, exponent: Value) -> Scalar:
    x = real_number(code, value)
    return python_result(build("ldexp", cast(x.expr, _float_type(code, [x])), arrays.as_integer(code, exponent)), x)


@implements(math.frexp)
def frexp(x: Any) -> tuple[Any, int]:
    exponent = 0
    if x != 0 and math.isfinite(x):
        exponent = math.floor(math.log2(abs(np.float64(x)))) + 1
        # The logarithm rounds, so it may be off by one next to a power of two.
        exponent += int(abs(math.ldexp(x, -exponent)) >= 1) - int(abs(math.ldexp(x, -exponent)) < 0.5)
    return math.ldexp(x, -exponent), exponent


@implements(math.modf, np.modf)
def modf(x: Any) -> tuple[Any, Any]:
    x = np.copysign(x, x)  # as the float that NumPy's functions take it for
    whole = np.trunc(x)
    if differentiating():  # the sign that a zero takes must not turn its slope
        return np.where(np.isinf(x), 0, np.where(np.signbit(x), -(whole - x), x - whole)), whole
    return np.copysign(np.where(np.isinf(x), 0, x - whole), x), whole


@implements(math.gcd)
def gcd(p: Any, q: Any) -> int:
    return int(np.gcd(p, q))


@implements(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    a, b = float(a), float(b)
    return a == b or (math.isfinite(a - b) and abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol))


@implements(math.factorial)
def factorial(n: int) -> int:
    if checking() and n < 0:
        raise ValueError("factorial() not defined for negative values")
    product = 1
    for factor in range(2, n + 1):
        product *= factor
    return product


@implements(cmath.phase)
def phase(z: Any) -> float:
    return math.atan2(z.imag, z.real)


@implements(cmath.polar)
def polar(z: Any) -> tuple[float, float]:
    return math.hypot(z.real, z.imag), cmath.phase(z)


@implements(cmath.rect)
def rect(r: Any, phi: Any) -> complex:
    if r == 0 and not math.isfinite(phi):
        phi = type(phi)(0)
    sine = math.sin(phi)
    return complex(r * math.cos(phi), sine if phi == 0 and not math.isfinite(r) else r * sine)


def _special(scalar_function: Any) -> Intrinsic:
    def function(code: Emitter, value: Value) -> Value:
        x = arrays.as_operand(code, value)
        if x.dtype.kind == "c":
            raise code.outside("`scipy.special` takes only real numbers in a kernel")
        element = Element.of(FLOAT32 if x.dtype == FLOAT32 else FLOAT64)

        def at(number: Scalar) -> Expr:
            return cast(code.call(scalar_function, scalars.converted(number.expr, element)).expr, element.dtype)

        return (
            Scalar(at(x), element.nominal)
            if isinstance(x, Scalar)
            else elementwise.combine(code, [x], element, at, COSTLY)
        )

    return Intrinsic(function)


def _expit(x: Any) -> Any:
    if differentiating() and x < 0:  # an infinite divisor would make the derivative NaN
        return math.exp(x) / (1 + math.exp(x))
    return 1 / (1 + math.exp(-x))


def _ndtr(x: Any) -> Any:
    return 0.5 * math.erfc(-x / math.sqrt(2.0))


def _gammaln(x: Any) -> Any:
    return math.lgamma(x) if math.isfinite(x) else x


_SPECIAL = {"erf": math.erf, "erfc": math.erfc, "gamma": math.gamma, "gammaln": _gammaln}
for _name, _function in {**_SPECIAL, "expit": _expit, "ndtr": _ndtr}.items():
    implements(f"ufunc.{_name}")(_special(_function))
