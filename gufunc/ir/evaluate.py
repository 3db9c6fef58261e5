"""Computes an expression on the host with NumPy: for constant folding, sizes and launch shapes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from gufunc.ir.nodes import Const, Expr, Load, Var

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
    "wrap": lambda i, n: np.where(i < 0, i + n, i),
    "cast": lambda x: x,
    **{name: getattr(np, name) for name in "isnan isinf isfinite sqrt floor ceil trunc rint".split()},
}
_NOTHING: Mapping[str, Any] = MappingProxyType({})


def evaluate(value: Expr, variables: Mapping[str, Any] = _NOTHING, loads: Mapping[str, Any] = _NOTHING) -> np.ndarray:
    """`value`, given its variables and the buffers of shape `()` that it loads. Arrays of values broadcast."""
    if isinstance(value, Const):
        result = value.value
    elif isinstance(value, Var):
        result = variables[value.name]
    elif isinstance(value, Load):
        result = loads[value.buffer]
    else:
        function = EXACT.get(value.name) or getattr(np, value.name)
        with np.errstate(all="ignore"):
            result = function(*(evaluate(arg, variables, loads) for arg in value.args))
    with np.errstate(all="ignore"):
        return np.asarray(result).astype(value.dtype)
