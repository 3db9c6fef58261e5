"""`sin` and `cos`, from both polynomials of r, where |x| = n * pi / 2 + r."""

from __future__ import annotations

import math

from gufunc.backend.elementary.arithmetic import multiply_add, nearest_integer, polynomial, word
from gufunc.backend.elementary.coefficients import COS, SIN
from gufunc.backend.elementary.rare import library_where
from gufunc.backend.values import Register

# pi / 2 in three parts, by the width of the float
HALF_PI = {
    32: ("0x1.921fb6p+0", "-0x1.777a5cp-25", "-0x1.ee59dap-50"),
    64: ("0x1.921fb54442d18p+0", "0x1.1a62633145c07p-54", "-0x1.f1976b7ed8fbcp-110"),
}
# Up to here the last part's term seldom rounds r a second time. A larger argument needs hundreds of bits of pi.
LARGEST = {32: 2.0**17, 64: 2.0**32}


def sin(x: Register) -> Register:
    size = x.math("fabs")
    signed = (word(_shifted_sine(size, 0)) ^ word(x) ^ word(size)).view(x.dtype)
    return library_where(size > LARGEST[x.bits], "sin", x, signed)


def cos(x: Register) -> Register:
    size = x.math("fabs")
    return library_where(size > LARGEST[x.bits], "cos", x, _shifted_sine(size, 1))


def _shifted_sine(x: Register, quarter_turns: int) -> Register:
    """sin(x + quarter_turns * pi / 2)"""
    n, quadrant = nearest_integer(x, 2 / math.pi, quarter_turns)
    r = x
    for part in HALF_PI[x.bits]:
        r = multiply_add(n, -float.fromhex(part), r)
    square = r * r
    sine = multiply_add(r * square, polynomial(square, SIN), r)
    cosine = multiply_add(square, polynomial(square, COS), 1)
    odd = (quadrant << x.bits - 1).view(f"int{x.bits}") < 0
    return (word(cosine.where(odd, sine)) ^ quadrant >> 1 << x.bits - 1).view(x.dtype)
