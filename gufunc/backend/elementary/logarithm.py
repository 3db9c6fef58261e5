"""`log` and `log1p`, as k * log(2) + log(1 + f), where 1 + f lies in [3/4, 3/2) and f is exact."""

from __future__ import annotations

import math

import numpy as np

from gufunc.backend.elementary.arithmetic import LN2, exponent_bias, fraction_bits, multiply_add, polynomial, word
from gufunc.backend.elementary.coefficients import LOG
from gufunc.backend.values import Register


def log(x: Register) -> Register:
    shift = fraction_bits(x)
    subnormal = x < float(np.finfo(x.dtype).smallest_normal)
    carried = _carried(x.unless(subnormal, x * 2.0**shift))
    k = _exponent(carried, x.dtype) - x.like(_offset(x)).unless(subnormal, _offset(x) + shift)
    significand = ((carried & (1 << shift) - 1) + word(x.like(0.75))).view(x.dtype)
    return _scaled_log1p(_with_special_values(x, k), significand - 1, significand + 1)


def log1p(x: Register) -> Register:
    """The rounded 1 + x only gives k. Then f = x / 2**k + (1 / 2**k - 1), with a factor that keeps 1 / 2**k normal."""
    shift, rounded = fraction_bits(x), x + 1
    carried = _carried(rounded)
    k = _exponent(carried, x.dtype) - _offset(x)
    field = (carried >> shift) - exponent_bias(x) << shift  # taking it from a float's bits divides that by 2**k
    f = (word(x) - field).view(x.dtype) + multiply_add((word(x.like(4)) - field).view(x.dtype), 0.25, -1)
    return _scaled_log1p(_with_special_values(rounded, k), f, f + 2).math("copysign", x)


def _carried(x: Register) -> Register:
    """The bits of a positive normal `x`, where a significand from 3/2 on has carried into the exponent."""
    return word(x) + (1 << fraction_bits(x) - 1)


def _exponent(bits: Register, dtype: np.dtype) -> Register:
    """The exponent plus `_offset`, by putting its field into the low bits of a float whose last bit is worth one."""
    shift = int(np.finfo(dtype).nmant)
    return (bits >> shift | word(bits.view(dtype).like(2**shift))).view(dtype)


def _offset(x: Register) -> int:
    return (1 << fraction_bits(x)) + exponent_bias(x)


def _scaled_log1p(k: Register, f: Register, two_plus_f: Register) -> Register:
    """log(1 + f) = 2 * atanh(s), where s = f / (2 + f). With 2 * s as f - s * f, its rounding matters little."""
    high, low = LN2[f.bits]
    s = f / two_plus_f
    square = s * s
    rest = multiply_add(s, multiply_add(square, polynomial(square, LOG), -f), k * low)
    return multiply_add(k, high, f + rest)


def _with_special_values(x: Register, k: Register) -> Register:
    """They go in through k, which is ready long before the quotient.

    The tests come one at a time, since LLVM turns `0 < x < inf` into ten integer instructions.
    """
    return k.where(x < math.inf, x).unless(x < 0, math.nan).unless(x.equals(0), -math.inf)
