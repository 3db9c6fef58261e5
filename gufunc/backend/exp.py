"""A float32 `exp` for the CPU with no call and no branch, so that a loop around it can be vectorised."""

from __future__ import annotations

import math

from gufunc.backend.values import Register, call

LOWEST, HIGHEST = -104.0, 89.0  # beyond these the result is 0 or infinite
ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits
LN2_HIGH = 355 / 512  # so few bits that its product with any exponent is exact
LN2_LOW = math.log(2) - LN2_HIGH
TAYLOR = [1 / math.factorial(k) for k in range(7, 1, -1)]  # the first term left out is below 0.1 ulp


def exp_float32(x: Register) -> Register:
    """2**k * exp(r), where x = k * log(2) + r. A NaN passes through every step."""
    x = x.unless(x < LOWEST, LOWEST)
    x = x.unless(x > HIGHEST, HIGHEST)
    shifted = _multiply_add(x, 1 / math.log(2), ROUNDER)
    k = shifted - ROUNDER
    r = _multiply_add(k, -LN2_LOW, _multiply_add(k, -LN2_HIGH, x))
    series = x.like(TAYLOR[0])
    for coefficient in TAYLOR[1:]:
        series = _multiply_add(series, r, coefficient)
    series = _multiply_add(series, r * r, r) + 1
    # Two factors, since 2**k itself may be out of range where the result is subnormal or near the largest float.
    exponent = shifted.view("int32") - x.like(ROUNDER).view("int32")
    half = exponent >> 1
    return series * (half + 127 << 23).view(x.dtype) * (exponent - half + 127 << 23).view(x.dtype)


def _multiply_add(a: Register, b: Register | float, c: Register | float) -> Register:
    """Fused if the processor can do so."""
    return a.new(call(a.builder, "llvm.fmuladd.f32", a.llvm.type, [a.llvm, a.like(b).llvm, a.like(c).llvm]))
