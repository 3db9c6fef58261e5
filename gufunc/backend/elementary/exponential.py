"""`exp`, and the functions that are built on it. A NaN passes through every step."""

from __future__ import annotations

import math

from gufunc.backend.elementary.arithmetic import (
    LN2,
    clamp,
    exponent_bias,
    fraction_bits,
    multiply_add,
    nearest_integer,
    polynomial,
)
from gufunc.backend.elementary.coefficients import ERF, ERFC, EXP, TANH
from gufunc.backend.values import Register

# Arguments beyond which a result no longer changes, by the width of the float.
EXP_RANGE = {32: (-104.0, 89.0), 64: (-746.0, 710.0)}
EXPM1_LOWEST = -40.0
TANH_HIGHEST = 20.0
ERF_HIGHEST = 6.0

# Where the polynomials about zero end.
TANH_NEAR = 0.625
ERF_NEAR = 1.0


def exp(x: Register) -> Register:
    """2**k * exp(r), where x = k * log(2) + r."""
    x = clamp(x, *EXP_RANGE[x.bits])
    k, exponent = nearest_integer(x, 1 / math.log(2), 2 * exponent_bias(x))
    # Two factors, since 2**k itself may be out of range where the result is subnormal or near the largest float.
    first = exponent >> 1 << fraction_bits(x)
    second = (exponent << fraction_bits(x)) - first
    scale = first.view(x.dtype)
    return multiply_add(_reduced_expm1(x, k), scale, scale) * second.view(x.dtype)


def expm1(x: Register) -> Register:
    """(2**k - 1 + 2**k * r) + 2**k * (exp(r) - 1 - r), halved so that 2**k cannot overflow.

    The first part may cancel, so it takes the part of r that is exact.
    """
    clamped, (high, low) = clamp(x, EXPM1_LOWEST, EXP_RANGE[x.bits][1]), LN2[x.bits]
    k, exponent = nearest_integer(clamped, 1 / math.log(2), exponent_bias(x) - 1)
    scale = (exponent << fraction_bits(x)).view(x.dtype)
    exact, correction = multiply_add(k, -high, clamped), k * -low
    r = exact + correction
    rest = multiply_add(r * r, polynomial(r, EXP), correction)
    half = multiply_add(scale, rest, multiply_add(scale, exact, scale - 0.5))
    return (half + half).unless(x.math("fabs") < 2.0 ** -(fraction_bits(x) + 2), x)  # half of it might be subnormal


def tanh(x: Register) -> Register:
    """A polynomial near zero, and 1 - 2 / (exp(2 * x) + 1) beyond."""
    size, square = x.math("fabs"), x * x
    near = multiply_add(size * square, polynomial(square, TANH), size)
    clamped = size.unless(size > TANH_HIGHEST, TANH_HIGHEST)
    scale, growth = _exp_parts(clamped + clamped)
    far = x.like(1) - x.like(2) / multiply_add(growth, scale, scale + 1)
    return far.unless(size < TANH_NEAR, near).math("copysign", x)


def erf(x: Register) -> Register:
    """A polynomial near zero, and 1 - exp(another) beyond. A scalar loop branches, and a vector computes both."""
    size = x.math("fabs")

    def far() -> Register:
        scale, growth = _exp_parts(polynomial(size.unless(size > ERF_HIGHEST, ERF_HIGHEST) - ERF_NEAR, ERFC))
        return (x.like(1) - multiply_add(growth, scale, scale)).math("copysign", x)

    return multiply_add(x, polynomial(x * x, ERF), x).unless(size > ERF_NEAR, far)


def _exp_parts(x: Register) -> tuple[Register, Register]:
    """2**k and exp(r) - 1, for an `x` at which 2**k is a normal float."""
    k, exponent = nearest_integer(x, 1 / math.log(2), exponent_bias(x))
    return (exponent << fraction_bits(x)).view(x.dtype), _reduced_expm1(x, k)


def _reduced_expm1(x: Register, k: Register) -> Register:
    """exp(r) - 1, where r = x - k * log(2)."""
    high, low = LN2[x.bits]
    r = multiply_add(k, -low, multiply_add(k, -high, x))
    return multiply_add(r * r, polynomial(r, EXP), r)
