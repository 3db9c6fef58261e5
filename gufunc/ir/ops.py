"""The IR's operations, their meaning on every target, and short ways to build them.

The arguments of an operation share one dtype, which is also the result's, unless its group says otherwise.
A 16-bit float is only loaded, stored, assigned, selected and cast.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gufunc.ir.nodes import BOOL, INDEX, Const, Expr, Op

# Integers wrap. `div` is for floats and complex numbers. `floordiv` and `mod` follow Python's signs, and NumPy where
# the divisor is zero. `mul` is never fused with an addition: `fma(a, b, c)` is. The exponent of `pow` has the base's
# dtype, or is an int64. `max(p, q)` is `q if q > p else p`; `maximum` propagates NaN and `fmax` passes over it, and
# all three keep `p` on a tie. `mulhi` is the upper half of the 128-bit product of two uint64.
ARITHMETIC = frozenset("add sub mul mulhi div floordiv mod pow neg fma max min maximum minimum fmax fmin conj".split())

# On integers, and the first four on bools too. Both arguments are evaluated. A shift by a negative count, or by the
# width or more, moves every bit out.
BITWISE = frozenset("bitand bitor bitxor invert shl shr".split())

# On float32 and float64, as C's functions of these names; cmath's functions also take complex numbers.
MATH = frozenset(
    """sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh
    hypot erf erfc tgamma lgamma floor ceil trunc rint fmod copysign nextafter""".split()
)

# Those of them that the CPU computes inline, so that a loop around them can be vectorised.
VECTOR_MATH = frozenset("exp expm1 log log1p sin cos tanh erf".split())

# Both take (a, b, y) in float64, where y is the rounded `1 / b`. `div_by_reciprocal` gives `a / b`; its `y` must be NaN
# unless `b` is moderate, and may always be. `div_for_float32` gives a number that rounds to the same float32 as
# `a / b`; its `b` must be zero, infinite, NaN, or within 2**500 of one.
BY_RECIPROCAL = frozenset({"div_by_reciprocal", "div_for_float32"})
MODERATE = 400  # a moderate number is within 2**MODERATE of one, so that the product of two is far from underflow

# These give a bool.
COMPARISONS = frozenset("lt le gt ge eq ne".split())
PREDICATES = frozenset("isnan isinf isfinite signbit not".split())

# `and(p, q)`, `or(p, q)` and `select(p, x, y)` take a bool first, and evaluate no more than Python would.
LAZY = frozenset("and or select".split())

# `blend(p, x, y)` is a `select` that evaluates all three. It comes from if-conversion.
BLEND = frozenset({"blend"})

# `settle(p)` is the bool `p`. If that follows from the sizes alone, each plan is compiled for its outcome.
SETTLE = frozenset({"settle"})

# `detach(x)` is the float or complex number `x`, which derivatives take for a constant.
DETACH = frozenset({"detach"})

# `cast(x)` converts as `astype` does, and `bitcast(x)` keeps the bits. `abs`, `real` and `imag` of a complex number
# are real, and `complex(re, im)` builds one. `ldexp(x, e)` takes an int64 exponent.
CONVERSIONS = frozenset("cast bitcast abs real imag complex ldexp".split())

# On int64. `wrap(i, n)` is `i + n if i < 0 else i`. The rest come from the stages after the front end: `iadd`, `isub`
# and `imul` cannot overflow, and `idiv` and `imod` have a non-negative dividend and a positive divisor.
INDEXING = frozenset("wrap iadd isub imul idiv imod".split())

# On CUDA, `thread()` and `block()` are the int64 indices in a one-dimensional launch. On the CPU they number the worker
# and the task. A shuffle takes (value of any dtype, int64 lane or distance, int64 mask of the warp's lanes that take
# part), and is always the whole right side of an `Assign`.
SHUFFLES = frozenset("shuffle_xor shuffle_up shuffle_from".split())
HARDWARE = frozenset({"thread", "block"}) | SHUFFLES

# What an `Atomic` statement may do. On integers, the order of such updates cannot show.
ATOMIC = frozenset("add min max bitand bitor bitxor".split())

ALL = ARITHMETIC.union(
    BITWISE, MATH, BY_RECIPROCAL, COMPARISONS, PREDICATES, LAZY, BLEND, SETTLE, DETACH, CONVERSIONS, INDEXING, HARDWARE
)

TRUE, FALSE = Const(True, BOOL), Const(False, BOOL)
THREAD, BLOCK = Op("thread", (), INDEX), Op("block", (), INDEX)


def const(value: Any, dtype: np.dtype = INDEX) -> Const:
    """`value`, rounded or wrapped to `dtype`."""
    with np.errstate(all="ignore"):
        return Const(np.asarray(value).astype(dtype).item(), dtype)


def expr(value: Expr | int) -> Expr:
    return Const(value, INDEX) if isinstance(value, int) else value


def op(name: str, *args: Expr | int) -> Op:
    """An operation whose dtype follows from its arguments. A Python integer stands for an int64."""
    operands = tuple(map(expr, args))
    if name in COMPARISONS or name in PREDICATES:
        return Op(name, operands, BOOL)
    return Op(name, operands, operands[1 if name in ("select", "blend") else 0].dtype)


def cast(value: Expr, dtype: np.dtype) -> Expr:
    return value if value.dtype == dtype else Op("cast", (value,), dtype)


def select(test: Expr, then: Expr, otherwise: Expr) -> Expr:
    """The simplest expression for `then if test else otherwise`."""
    if isinstance(test, Const):
        return then if test.value else otherwise
    if then == otherwise:
        return then
    if otherwise == FALSE:
        return test if then == TRUE else op("and", test, then)
    return op("or", test, otherwise) if then == TRUE else op("select", test, then, otherwise)


def all_of(*tests: Expr) -> Expr:
    """The tests joined by `and`."""
    needed = [test for test in tests if test != TRUE]
    return functools.reduce(lambda p, q: op("and", p, q), needed) if needed else TRUE


def inside(shape: tuple[Expr, ...], index: tuple[Expr, ...]) -> Expr:
    """Whether `index` is in bounds."""
    return all_of(*(op("and", op("ge", i, 0), op("lt", i, n)) for i, n in zip(index, shape)))


def is_op(value: Expr, *names: str) -> bool:
    return isinstance(value, Op) and value.name in names


def unwidened(value: Expr) -> Expr:
    """`value` without a cast that loses nothing, from a dtype that has arithmetic of its own."""
    if not isinstance(value, Op) or value.name != "cast":
        return value
    narrow, wide = value.args[0].dtype, value.dtype
    computes = narrow.kind in "iu" or narrow == np.float32
    lossless = wide.kind in "iuf" and wide.itemsize > narrow.itemsize and np.can_cast(narrow, wide)
    return value.args[0] if computes and lossless else value
