"""What a CPU's vector instructions can compute, and what costs a scalar loop most."""

from __future__ import annotations

from gufunc.ir import ops, walk
from gufunc.ir.nodes import Expr, Op

# Roughly the cycles from one scalar result to the next, on x86-64. All of these have vector forms.
_COSTLY = {"div": 4, "sqrt": 8, **dict.fromkeys(ops.VECTOR_MATH, 16)}
_SCALAR = (ops.MATH - _COSTLY.keys() - set("floor ceil trunc rint copysign".split())) | set(
    "floordiv mod pow ldexp idiv imod".split()
)


def has_vector_form(value: Expr) -> bool:
    """Whether vectors compute it several times as fast. Such a value is also safe to compute for any arguments."""
    for part in walk.subexpressions(value):
        if part.dtype.kind == "c" or (isinstance(part, Op) and part.name in _SCALAR):
            return False
        if isinstance(part, Op) and part.name == "cast" and part.args[0].dtype.kind == "f" and part.dtype.kind in "iu":
            return False  # before AVX-512 it goes lane by lane, and out of range it is undefined
    return True


def cycles(value: Expr) -> int:
    """Those of its costly operations."""
    return sum(_COSTLY.get(part.name, 0) for part in walk.subexpressions(value) if isinstance(part, Op))
