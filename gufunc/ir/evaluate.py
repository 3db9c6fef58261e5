"""Computes an expression on the host with NumPy: for constant folding, sizes and launch shapes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from types import MappingProxyType
from typing import Any

import numpy as np

from gufunc.ir.nodes import Const, Expr, Load, Op, Var

# Operations for which NumPy gives the very bits that a kernel does.
EXACT: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("add", "iadd"), np.add),
    **dict.fromkeys(("sub", "isub"), np.subtract),
    **dict.fromkeys(("mul", "imul"), np.multiply),
    **dict.fromkeys(("floordiv", "idiv"), np.floor_divide),
    **dict.fromkeys(("mod", "imod"), np.mod),
    "div": np.divide,
    "neg": np.negative,
    "abs": np.abs,
    "max": lambda p, q: np.where(q > p, q, p),
    "min": lambda p, q: np.where(q < p, q, p),
    "maximum": lambda p, q: np.where((p >= q) | (p != p), p, q),
    "minimum": lambda p, q: np.where((p <= q) | (p != p), p, q),
    "fmax": lambda p, q: np.where((p >= q) | (q != q), p, q),
    "fmin": lambda p, q: np.where((p <= q) | (q != q), p, q),
    "bitand": np.bitwise_and,
    "bitor": np.bitwise_or,
    "bitxor": np.bitwise_xor,
    "invert": np.invert,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "not": np.logical_not,
    "and": np.logical_and,
    "or": np.logical_or,
    "select": np.where,
    "blend": np.where,
    "wrap": lambda i, n: np.where(i < 0, i + n, i),
    **dict.fromkeys(("cast", "settle", "detach"), lambda x: x),
    **{name: getattr(np, name) for name in "isnan isinf isfinite sqrt floor ceil trunc rint".split()},
}
_NOTHING: Mapping[str, Any] = MappingProxyType({})


def evaluate(value: Expr, variables: Mapping[str, Any] = _NOTHING, loads: Mapping[str, Any] = _NOTHING) -> np.ndarray:
    """`value`, given its variables and the buffers of shape `()` that it loads. Arrays of values broadcast."""
    with np.errstate(all="ignore"):
        if isinstance(value, Const):
            result = value.value
        elif isinstance(value, Var):
            result = variables[value.name]
        elif isinstance(value, Load):
            result = loads[value.buffer]
        else:
            return apply(value, [evaluate(arg, variables, loads) for arg in value.args])
        return np.asarray(result).astype(value.dtype)


def apply(operation: Op, arguments: Sequence[Any]) -> np.ndarray:
    """`operation` of arguments that are already computed. NumPy's warnings are the caller's to silence."""
    if operation.name == "bitcast":
        return np.asarray(arguments[0]).view(operation.dtype)
    function = EXACT.get(operation.name) or _OTHERS.get(operation.name) or getattr(np, operation.name)
    result = np.asarray(function(*arguments))
    drops_imaginary = result.dtype.kind == "c" and operation.dtype.kind not in "bc"
    return (result.real if drops_imaginary else result).astype(operation.dtype)


def _power(base: Any, exponent: Any) -> Any:
    if base.dtype.kind not in "iu":
        return np.power(base, exponent)
    product = np.power(base.astype(np.uint64), abs(exponent).astype(np.uint64))
    return np.where((exponent < 0) & (abs(base) != 1), np.uint64(0), product)


def _fma(a: Any, b: Any, c: Any) -> Any:
    if a.dtype.kind != "f" or not (np.isfinite(a) and np.isfinite(b) and a and b):
        return a * b + c
    if not np.isfinite(c):
        return c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    try:
        nearest = np.float64(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
    if a.dtype == np.float32 and Fraction(nearest) != exact and nearest.view(np.int64) % 2 == 0:
        # An odd last bit keeps the second rounding from seeing a tie where there is none.
        return np.nextafter(nearest, math.inf if exact > Fraction(nearest) else -math.inf)
    return nearest


def _gamma(x: Any) -> float:
    try:
        return math.gamma(x)
    except (OverflowError, ValueError):
        return math.nan if x <= -1 else math.copysign(math.inf, x)


def _log_gamma(x: Any) -> float:
    try:
        return math.lgamma(x)
    except (OverflowError, ValueError):
        return math.inf


# The operations that are not in `EXACT`, and that NumPy lacks under their names. All but `pow` take single numbers.
_OTHERS: dict[str, Callable[..., Any]] = {
    "pow": _power,
    "fma": _fma,
    **dict.fromkeys(("div_by_reciprocal", "div_for_float32"), lambda a, b, reciprocal: a / b),
    "mulhi": lambda p, q: np.uint64(int(p) * int(q) >> 64),
    "complex": complex,
    "erf": math.erf,
    "erfc": math.erfc,
    "tgamma": _gamma,
    "lgamma": _log_gamma,
}
