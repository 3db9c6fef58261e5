"""The dtypes that each operation takes and gives, as `ops.py` states them."""

from __future__ import annotations

import functools

import numpy as np

from gufunc.ir import ops
from gufunc.ir.nodes import BOOL, INDEX

_DOUBLE = np.dtype(np.float64)
_UNARY = ops.MATH - {"atan2", "hypot", "fmod", "copysign", "nextafter"} | ops.PREDICATES | {"neg", "conj", "invert"}
_UNARY |= ops.SETTLE | ops.DETACH
_CMATH = frozenset("sqrt exp log log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh".split())

# The kinds of NumPy's dtypes that an operation takes, where it does not take all.
_KINDS = {
    **dict.fromkeys(("div", "detach"), "fc"),
    **dict.fromkeys(ops.BITWISE, "biu"),
    **dict.fromkeys(("shl", "shr"), "iu"),
    **dict.fromkeys((*ops.MATH, "ldexp", "complex"), "f"),
    **dict.fromkeys(_CMATH, "fc"),
    **dict.fromkeys(("not", "and", "or", "settle"), "b"),
}


@functools.cache
def misuse(name: str, arguments: tuple[np.dtype, ...], result: np.dtype) -> str | None:
    """What is wrong with an operation on these dtypes, if anything."""
    if name not in ops.ALL:
        return f"there is no operation `{name}`"
    if (arguments, result) in _signatures(name, arguments[0] if arguments else result, result):
        return None
    return f"`{name}` does not take ({', '.join(map(str, arguments))}) to {result}"


def _signatures(name: str, first: np.dtype, result: np.dtype) -> list[tuple[tuple[np.dtype, ...], np.dtype]]:
    """Those that could suit this first argument and this result."""
    if name == "cast":
        return [((first,), result)]
    if name in ("select", "blend"):
        return [((BOOL, result, result), result)]
    if name in ops.SHUFFLES:
        return [((first, INDEX, INDEX), first)]
    if name in ops.HARDWARE:
        return [((), INDEX)]
    if name in ops.BY_RECIPROCAL:
        return [((_DOUBLE,) * 3, _DOUBLE)]
    if name in ops.INDEXING:
        return [((INDEX, INDEX), INDEX)]
    is_half = first.itemsize == 2 and first.kind not in "iu"
    if is_half or first.kind not in _KINDS.get(name, "biufc"):
        return []
    match name:
        case "bitcast":
            return [((first,), result)] if first.itemsize == result.itemsize else []
        case "abs" | "real" | "imag":
            return [((first,), np.finfo(first).dtype if first.kind == "c" else first)]
        case "complex":
            return [((first, first), np.result_type(first, np.complex64))]
        case "mulhi":
            return [((first, first), first)] if first == np.uint64 else []
        case "ldexp":
            return [((first, INDEX), first)]
        case "pow":
            return [((first, first), first), ((first, INDEX), first)]
    count = 1 if name in _UNARY else 3 if name == "fma" else 2
    return [((first,) * count, BOOL if name in ops.COMPARISONS | ops.PREDICATES else first)]
