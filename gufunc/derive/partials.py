"""The derivative of each operation, as a linear map for each argument: `push` applies it and `pull` its transpose.

Complex numbers follow JAX: the transpose keeps `(cotangent * tangent).real`, so nothing holomorphic is conjugated.
Both functions repeat their operands in what they build, so these should be variables or constants.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gufunc.ir.nodes import Const, Expr, Op
from gufunc.ir.ops import cast, const, op

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)

# The digamma function's asymptotic series in 1 / x**2, whose terms are B(2k) / 2k. From 10 on it is exact in float64.
_DIGAMMA_SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12)
_DIGAMMA_SHIFT = 10

_STEPS = frozenset("floor ceil trunc rint floordiv".split())
_FIRST_ONLY = frozenset("copysign nextafter ldexp".split())
_INVERSES = {"asin": "sin", "acos": "cos", "asinh": "sinh", "acosh": "cosh"}

# When each of these gives its second argument, as `ir/ops.py` says.
TAKES_SECOND: dict[str, Callable[[Expr, Expr], Expr]] = {
    "max": lambda p, q: op("gt", q, p),
    "min": lambda p, q: op("lt", q, p),
    "maximum": lambda p, q: op("not", op("or", op("ge", p, q), op("isnan", p))),
    "minimum": lambda p, q: op("not", op("or", op("le", p, q), op("isnan", p))),
    "fmax": lambda p, q: op("not", op("or", op("ge", p, q), op("isnan", q))),
    "fmin": lambda p, q: op("not", op("or", op("le", p, q), op("isnan", q))),
}


class Ratio(NamedTuple):
    """A partial derivative. Dividing by `below` does not overflow where its reciprocal would."""

    above: Expr | None = None
    below: Expr | None = None


def is_inexact(dtype: np.dtype) -> bool:
    return dtype.kind in "fc" or dtype.name == "bfloat16"


def zero(dtype: np.dtype) -> Const:
    return const(0, dtype)


def total(*terms: Expr) -> Expr:
    """The sum of derivatives of one dtype, which may be a 16-bit float."""
    dtype = terms[0].dtype
    if dtype.itemsize == 2 and len(terms) > 1:
        return cast(total(*(cast(term, _SINGLE) for term in terms)), dtype)
    return functools.reduce(_add, terms)


def carriers(operation: Op) -> tuple[int, ...]:
    """The positions of the arguments whose derivatives reach the result."""
    name, arguments = operation.name, operation.args
    if not is_inexact(operation.dtype) or name in _STEPS or name in ("bitcast", "detach"):
        return ()
    if name == "imag" and arguments[0].dtype.kind != "c":
        return ()
    return tuple(
        k for k, each in enumerate(arguments[:1] if name in _FIRST_ONLY else arguments) if is_inexact(each.dtype)
    )


def is_product(operation: Op, k: int) -> bool:
    """Whether argument `k` is a factor, as the state of a linear recurrence is."""
    return operation.name in ("mul", "fma") or (operation.name, k) == ("div", 0)


def push(operation: Op, k: int, tangent: Expr, result: Expr, guard: bool = False) -> Expr:
    """What the tangent of argument `k` adds to the tangent of `result`, the operation's value.

    With `guard`, a zero tangent adds zero even where the partial derivative is infinite or NaN.
    """
    name, x, dtype = operation.name, operation.args[k], operation.dtype
    if name == "cast":
        return _converted(tangent, dtype)
    if name == "complex":
        parts = (tangent, zero(x.dtype)) if k == 0 else (zero(x.dtype), tangent)
        return Op("complex", parts, dtype)
    if x.dtype.kind == "c" and name in ("real", "imag"):
        return Op(name, (tangent,), dtype)
    if x.dtype.kind == "c" and name == "abs":
        return Op("real", (_scaled(tangent, _direction(x, result), guard),), dtype)
    return _symmetric(operation, k, tangent, result, guard)


def pull(operation: Op, k: int, cotangent: Expr, result: Expr, guard: bool = False) -> Expr:
    """What the cotangent of `result` adds to that of argument `k`. `guard` is as for `push`."""
    name, x = operation.name, operation.args[k]
    if name == "cast" or (name == "real" and x.dtype.kind == "c"):
        return _converted(cotangent, x.dtype)
    if name == "complex":
        return Op("real", (cotangent,), x.dtype) if k == 0 else op("neg", Op("imag", (cotangent,), x.dtype))
    if name == "imag":
        return Op("complex", (zero(cotangent.dtype), op("neg", cotangent)), x.dtype)
    if x.dtype.kind == "c" and name == "abs":
        return _scaled(cast(cotangent, x.dtype), _direction(x, result), guard)
    return _symmetric(operation, k, cotangent, result, guard)


def _symmetric(operation: Op, k: int, seed: Expr, result: Expr, guard: bool) -> Expr:
    """The maps that are their own transposes."""
    name, arguments = operation.name, operation.args
    if name in ("select", "blend"):
        return _only_if(arguments[0], k == 1, seed)
    if name in TAKES_SECOND:
        return _only_if(TAKES_SECOND[name](*arguments), k == 1, seed)
    match name, k:
        case ("add" | "real" | "nextafter", _) | ("sub" | "mod" | "fmod", 0) | ("fma", 2):
            return seed
        case ("neg", 0) | ("sub", 1):
            return op("neg", seed)
        case "conj", 0:
            return op("conj", seed)
        case "ldexp", 0:
            return op("ldexp", seed, arguments[1])
        case "abs", 0:
            return op("select", op("lt", arguments[0], zero(seed.dtype)), op("neg", seed), seed)
        case "copysign", 0:
            flips = op("bitxor", *(op("signbit", each) for each in arguments))
            return op("select", flips, op("neg", seed), seed)
    if len(arguments) == 1:
        return _scaled(seed, _unary(name, arguments[0], result), guard)
    return _scaled(seed, _binary(name, k, arguments[0], arguments[1], result), guard)


def _unary(name: str, x: Expr, y: Expr) -> Ratio:
    one, square = const(1, x.dtype), _mul(x, x)
    if x.dtype.kind == "c" and name in _INVERSES:  # only the result tells on which side of a cut the argument lies
        return Ratio(below=_unary(_INVERSES[name], y, x).above)
    match name:
        case "sqrt":
            return Ratio(below=_add(y, y))
        case "cbrt":
            return Ratio(below=_times(3, _mul(y, y)))
        case "exp":
            return Ratio(y)
        case "exp2":
            return Ratio(_times(math.log(2), y))
        case "expm1":
            return Ratio(op("exp", x))
        case "log":
            return Ratio(below=x)
        case "log2" | "log10":
            return Ratio(below=_times(math.log(int(name[3:])), x))
        case "log1p":
            return Ratio(below=_add(one, x))
        case "sin":
            return Ratio(op("cos", x))
        case "cos":
            return Ratio(op("neg", op("sin", x)))
        case "tan":
            return Ratio(_add(one, _mul(y, y)))
        case "asin" | "acos":
            root = op("sqrt", _mul(_sub(one, x), _add(one, x)))
            return Ratio(below=root if name == "asin" else op("neg", root))
        case "atan":
            return Ratio(below=_add(one, square))
        case "sinh" | "cosh":
            return Ratio(op("cosh" if name == "sinh" else "sinh", x))
        case "tanh":
            return Ratio(_mul(_sub(one, y), _add(one, y)))
        case "asinh":
            return Ratio(below=op("hypot", x, one))
        case "acosh":
            return Ratio(below=_mul(op("sqrt", _sub(x, one)), op("sqrt", _add(x, one))))
        case "atanh":
            return Ratio(below=_mul(_sub(one, x), _add(one, x)))
        case "erf" | "erfc":
            return Ratio(_times((2 if name == "erf" else -2) / math.sqrt(math.pi), op("exp", op("neg", square))))
        case "lgamma":
            return Ratio(_digamma(x))
        case "tgamma":
            return Ratio(_mul(y, _digamma(x)))
    raise NotImplementedError(f"`{name}` has no partial derivative")


def _binary(name: str, k: int, p: Expr, q: Expr, y: Expr) -> Ratio:
    match name, k:
        case "mul" | "fma", _:
            return Ratio(p if k else q)
        case "div", _:
            return Ratio(op("neg", y) if k else None, q)
        case "mod", 1:
            return Ratio(op("neg", op("floordiv", p, q)))
        case "fmod", 1:
            return Ratio(op("rint", op("div", _sub(y, p), q)))
        case "pow", 0:
            return Ratio(_power_slope(p, q))
        case "pow", 1:
            return Ratio(_mul(y, op("log", _nonzero(p))))
        case "hypot", _:
            return Ratio(op("div", q if k else p, _nonzero(y)))
        case "atan2", _:
            radius = _nonzero(op("hypot", p, q))
            return Ratio(op("div", op("neg", p) if k else q, radius), radius)
    raise NotImplementedError(f"`{name}` has no partial derivative")


def _power_slope(base: Expr, exponent: Expr) -> Expr:
    """That of `0 ** 0` is zero, as for any other base."""
    one = const(1, exponent.dtype)
    if isinstance(exponent, Const):
        if exponent.value in (0, 1):
            return const(exponent.value, base.dtype)
        lower = base if exponent.value == 2 else op("pow", base, const(exponent.value - 1, exponent.dtype))
        return _times(exponent.value, lower)
    both_zero = op("and", _is_zero(exponent), _is_zero(base))
    return _mul(cast(exponent, base.dtype), op("pow", base, op("select", both_zero, one, _sub(exponent, one))))


def _digamma(argument: Expr) -> Expr:
    """Reflects a negative argument, and shifts it to where the series holds."""
    x, one = cast(argument, _DOUBLE), const(1, _DOUBLE)
    is_negative = op("lt", x, zero(_DOUBLE))
    near = op("select", is_negative, _sub(one, x), x)
    far = _add(near, const(_DIGAMMA_SHIFT, _DOUBLE))
    small = op("div", one, _mul(far, far))
    tail: Expr = zero(_DOUBLE)
    for coefficient in reversed(_DIGAMMA_SERIES):
        tail = _mul(_add(tail, const(coefficient, _DOUBLE)), small)
    steps = total(*(op("div", one, _add(near, const(k, _DOUBLE))) for k in range(_DIGAMMA_SHIFT)))
    cotangent = op("div", const(math.pi, _DOUBLE), op("tan", _times(math.pi, _sub(x, op("rint", x)))))
    losses = total(op("div", const(0.5, _DOUBLE), far), tail, steps, _only_if(is_negative, True, cotangent))
    return cast(_sub(op("log", far), losses), argument.dtype)


def _direction(z: Expr, modulus: Expr) -> Ratio:
    """The slope of a complex number's modulus, which is zero at the origin."""
    parts = Op("real", (z,), modulus.dtype), op("neg", Op("imag", (z,), modulus.dtype))
    return Ratio(Op("complex", tuple(op("div", part, _nonzero(modulus)) for part in parts), z.dtype))


def _scaled(seed: Expr, partial: Ratio, guard: bool) -> Expr:
    """A guard replaces the partial derivative, and not the product: a zero seed may have a derivative of its own."""
    (above, below), term = partial, seed
    if above is not None:
        if guard and not (isinstance(above, Const) and np.isfinite(above.value)):
            is_moot = op("and", _is_zero(seed), op("not", op("isfinite", above)))
            above = op("select", is_moot, zero(seed.dtype), above)
        term = _mul(term, above)
    if below is not None:
        if guard and not (isinstance(below, Const) and abs(below.value) > 0):
            is_moot = op("and", _is_zero(seed), op("or", _is_zero(below), op("isnan", below)))
            below = op("select", is_moot, const(1, seed.dtype), below)
        term = op("div", term, below)
    return term


def _converted(value: Expr, dtype: np.dtype) -> Expr:
    if value.dtype.kind == "c" and dtype.kind != "c":
        value = Op("real", (value,), np.finfo(value.dtype).dtype)
    return cast(value, dtype)


def _only_if(test: Expr, outcome: bool, value: Expr) -> Expr:
    nothing = zero(value.dtype)
    return op("select", test, value, nothing) if outcome else op("select", test, nothing, value)


def _is_zero(x: Expr) -> Expr:
    return op("eq", x, zero(x.dtype))


def _nonzero(x: Expr) -> Expr:
    return op("select", _is_zero(x), const(1, x.dtype), x)


def _times(number: complex, x: Expr) -> Expr:
    return _mul(const(number, x.dtype), x)


def _add(p: Expr, q: Expr) -> Expr:
    return op("add", p, q)


def _sub(p: Expr, q: Expr) -> Expr:
    return op("sub", p, q)


def _mul(p: Expr, q: Expr) -> Expr:
    return op("mul", p, q)
