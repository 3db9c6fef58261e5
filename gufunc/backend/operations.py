"""The meaning of the IR's operations, in LLVM that is the same on both targets and never raises or traps."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

import numpy as np
from llvmlite import ir

from gufunc.backend import division, elementary
from gufunc.backend.casts import cast
from gufunc.backend.values import Register, call
from gufunc.ir import ops
from gufunc.ir.nodes import BOOL

LARGEST_MULTIPLIED_POWER = 0x10000  # above it Numba calls `pow`


def result_type(name: str, dtypes: list[np.dtype]) -> np.dtype:
    if name in ops.COMPARISONS or name in ops.PREDICATES:
        return BOOL
    if name in ("abs", "real", "imag") and dtypes[0].kind == "c":
        return np.finfo(dtypes[0]).dtype
    if name == "complex":
        return np.result_type(dtypes[0], np.complex64)
    return dtypes[name == "blend"]


def add(a: Register, b: Register) -> Register:
    if a.kind == "c":
        return (a.real + b.real).paired(a.imag + b.imag)
    return a | b if a.kind == "b" else a + b


def sub(a: Register, b: Register) -> Register:
    return (a.real - b.real).paired(a.imag - b.imag) if a.kind == "c" else a - b


def mul(a: Register, b: Register) -> Register:
    if a.kind == "c":
        return (a.real * b.real - a.imag * b.imag).paired(a.real * b.imag + a.imag * b.real)
    return a * b


def high_product(a: Register, b: Register) -> Register:
    builder, wide = a.builder, ir.IntType(2 * a.bits)
    if a.flavour.cuda:
        return a.new(call(builder, "__nv_umul64hi", a.llvm.type, [a.llvm, b.llvm], "readnone", "nounwind"))
    product = builder.mul(builder.zext(a.llvm, wide), builder.zext(b.llvm, wide))
    return a.new(builder.trunc(builder.lshr(product, wide(a.bits)), a.llvm.type))


def div(a: Register, b: Register) -> Register:
    """For complex numbers, Smith's method, which squares nothing that could overflow."""
    if a.kind != "c":
        return a / b
    flat = absolute(b.real) >= absolute(b.imag)
    large, small = b.real.where(flat, b.imag), b.imag.where(flat, b.real)
    ratio = small / large
    scale = large + small * ratio
    real = (a.real + a.imag * ratio).where(flat, a.real * ratio + a.imag) / scale
    imag = (a.imag - a.real * ratio).where(flat, a.imag * ratio - a.real) / scale
    return real.paired(imag).unless(b.equals(0), lambda: (a.real / 0).paired(a.imag / 0))


def divide_whole(a: Register, b: Register) -> tuple[Register, Register]:
    """The quotient and the remainder. LLVM drops the one that goes unused."""
    if a.kind == "f":
        return _divide_floats(a, b)
    zero = b.equals(0)
    if a.kind != "i":
        divisor = b.unless(zero, 1)
        return a.apply("udiv", divisor).unless(zero, 0), a.apply("urem", divisor)
    negates = b.equals(-1)  # the hardware traps on the lowest integer over -1
    divisor = b.unless(zero | negates, 1)
    quotient, remainder = a.apply("sdiv", divisor), a.apply("srem", divisor)
    rounded_up = ~remainder.equals(0) & ((remainder ^ b) < 0)
    quotient = quotient.unless(rounded_up, quotient - 1).unless(negates, -a).unless(zero, 0)
    return quotient, remainder.unless(rounded_up, remainder + b)


def _divide_floats(a: Register, b: Register) -> tuple[Register, Register]:
    remainder = a.math("fmod", b)
    exact = remainder.equals(0)
    rounded_up = ~exact & ((remainder < 0) ^ (b < 0))
    quotient = (a - remainder) / b
    quotient = quotient.unless(rounded_up, quotient - 1)
    whole, ratio = quotient.math("floor"), a / b
    whole = whole.unless(quotient - whole > 0.5, whole + 1)
    whole = whole.unless(quotient.equals(0), a.like(0).math("copysign", ratio)).unless(b.equals(0), ratio)
    return whole, remainder.unless(rounded_up, remainder + b).unless(exact, a.like(0).math("copysign", b))


def power(a: Register, b: Register) -> Register:
    if b.kind == "f":
        return a.math("pow", b)
    if b.kind == "c":
        return _complex_power(a, b)
    negative = b < 0
    count = b.unless(negative, -b).resized(f"u{b.dtype.itemsize}")
    product = _multiplied_power(a, count)
    if a.kind in "biu":
        return product.unless(negative & ~absolute(a).equals(1), 0)
    product = product.unless(negative, lambda: div(a.like(1), product))
    if a.kind == "c":
        return product
    wide = np.dtype(np.float64)
    return product.unless(count > LARGEST_MULTIPLIED_POWER, lambda: cast(power(cast(a, wide), cast(b, wide)), a.dtype))


def _multiplied_power(a: Register, count: Register) -> Register:
    """By repeated squaring. LLVM writes the loop out if `count` is constant."""
    builder, one = a.builder, a.like(1)
    before, loop, after = builder.block, builder.append_basic_block("power"), builder.append_basic_block("powered")
    builder.branch(loop)
    builder.position_at_end(loop)
    first = one, a, count
    product, square, rest = state = [value.new(builder.phi(value.llvm.type)) for value in first]
    following = product.where((rest & 1).equals(0), mul(product, square)), mul(square, square), rest >> 1
    for phi, initial, repeated in zip(state, first, following):
        phi.llvm.add_incoming(initial.llvm, before)
        phi.llvm.add_incoming(repeated.llvm, loop)
    builder.cbranch(following[2].equals(0).llvm, after, loop)
    builder.position_at_end(after)
    return following[0]


def _complex_power(a: Register, b: Register) -> Register:
    def polar() -> Register:
        radius, angle = absolute(a), a.imag.math("atan2", a.real)
        length, phase = radius.math("pow", b.real), angle * b.real
        real = b.imag.equals(0)
        length = length.where(real, length / (angle * b.imag).math("exp"))
        phase = phase.where(real, phase + b.imag * radius.math("log"))
        result = (length * phase.math("cos")).paired(length * phase.math("sin"))
        of_zero = radius.like(math.nan).paired(math.nan).unless(b.real > 0, 0)
        return result.unless(a.equals(0), of_zero).unless(b.equals(0), 1)

    return mul(a, a).unless(~b.equals(2), polar)


def absolute(a: Register) -> Register:
    if a.kind == "c":
        return a.real.math("hypot", a.imag)
    return a.math("fabs") if a.kind == "f" else a.unless(a < 0, -a)


def less(a: Register, b: Register, order: Callable[[Register, Register], Register] = operator.lt) -> Register:
    """Complex numbers are ordered as in NumPy: by their real parts, then by their imaginary parts."""
    if a.kind != "c":
        return order(a, b)
    return (a.real < b.real) & ~isnan(a.imag) & ~isnan(b.imag) | a.real.equals(b.real) & order(a.imag, b.imag)


def isnan(a: Register) -> Register:
    return ~a.equals(a)


def isinf(a: Register) -> Register:
    if a.kind == "c":
        return isinf(a.real) | isinf(a.imag)
    return absolute(a).equals(math.inf) if a.kind == "f" else isnan(a)


def isfinite(a: Register) -> Register:
    if a.kind == "c":
        return isfinite(a.real) & isfinite(a.imag)
    return absolute(a) < math.inf if a.kind == "f" else a.equals(a)


def shift_left(a: Register, count: Register) -> Register:
    """To LLVM, a shift by the width or more is poison."""
    within = count & a.bits - 1
    return (a << within).where(within.equals(count), a.like(0))


def shift_right(a: Register, count: Register) -> Register:
    within = count & a.bits - 1
    return (a >> within).where(within.equals(count), a >> a.bits - 1 if a.kind == "i" else a.like(0))


def ldexp(a: Register, exponent: Register) -> Register:
    limit = 1 << 16  # beyond every float's range, and within C's int
    return a.math("ldexp", exponent.unless(exponent > limit, limit).unless(exponent < -limit, -limit).resized("int32"))


OPERATIONS: dict[str, Callable[..., Register]] = {
    **{name: functools.partial(elementary.function, name) for name in ops.MATH},
    "add": add,
    "sub": sub,
    "mul": mul,
    "mulhi": high_product,
    "div": div,
    "div_by_reciprocal": division.div_by_reciprocal,
    "div_for_float32": division.div_for_float32,
    "floordiv": lambda a, b: divide_whole(a, b)[0],
    "mod": lambda a, b: divide_whole(a, b)[1],
    "pow": power,
    "neg": lambda a: (-a.real).paired(-a.imag) if a.kind == "c" else -a,
    "conj": lambda a: a.real.paired(-a.imag) if a.kind == "c" else a,
    "fma": lambda a, b, c: a.math("fma", b, c) if a.kind == "f" else add(mul(a, b), c),
    "max": lambda p, q: q.where(less(p, q), p),
    "min": lambda p, q: q.where(less(q, p), p),
    "maximum": lambda p, q: p.where(less(q, p, operator.le) | isnan(p), q),
    "minimum": lambda p, q: p.where(less(p, q, operator.le) | isnan(p), q),
    "fmax": lambda p, q: p.where(less(q, p, operator.le) | isnan(q), q),
    "fmin": lambda p, q: p.where(less(p, q, operator.le) | isnan(q), q),
    "bitand": operator.and_,
    "bitor": operator.or_,
    "bitxor": operator.xor,
    "invert": operator.invert,
    "shl": shift_left,
    "shr": shift_right,
    "lt": less,
    "le": lambda a, b: less(a, b, operator.le),
    "gt": lambda a, b: less(b, a),
    "ge": lambda a, b: less(b, a, operator.le),
    "eq": Register.equals,
    "ne": lambda a, b: ~a.equals(b),
    "isnan": isnan,
    "isinf": isinf,
    "isfinite": isfinite,
    "signbit": lambda a: (a.view(f"i{a.dtype.itemsize}") if a.kind == "f" else a) < 0,
    "blend": lambda test, a, b: a.where(test, b),
    "abs": absolute,
    "real": lambda a: a.real,
    "imag": lambda a: a.imag,
    "complex": Register.paired,
    "ldexp": ldexp,
    "wrap": lambda i, n: i.unless(i < 0, i.new(i.builder.add(i.llvm, n.llvm, flags=["nsw"]))),
    "idiv": lambda a, b: a.apply("udiv", b),
    "imod": lambda a, b: a.apply("urem", b),
}
