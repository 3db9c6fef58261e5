"""The float64 quotient a / b from y = 1 / b, with a multiplication and two fused multiply-adds.

    q = a * y;  r = fma(-b, q, a);  result = fma(r, y, q)

This is the correctly rounded quotient if nothing overflows or underflows. To see why, scale a and b into [1, 2), and
let u = 2**-53 and Q = a / b. Then y = (1 + e) / b with |e| <= b * u / 2, and for an exact r the last step rounds
Q + (Q - q) * e. That must lie on Q's side of every midpoint m between two floats. Let d = |Q - m|.

Take a < b, where floats are u apart. As a - b * m is a multiple of u**2 and not zero, d >= u**2 / b. And a * y is
within a * u / 2 of Q, so |Q - q| < 1.5 * u.

1. If d >= 3 * u**2, the term with e is below 1.5 * u**2, and so is what a rounding of r adds.
2. If d is less and q is next to m, r is exact, and the term is at most (u / 2 + d) * b * u / 2. That is below d, since
   b**2 / 4 < 1 - u.
3. If q is not next to m, then a * y is at least u from m, so d >= u * (1 - a / 2). That is below 3 * u**2 only for the
   two largest floats, a = 2 - 4 * u and b = 2 - 2 * u. There q = 1, and the result is 1 - u, which is right.

For a >= b, floats are 2 * u apart. Then q is always next to Q, and the second case holds with every distance doubled.
"""

from __future__ import annotations

from gufunc.backend.values import Register
from gufunc.ir.ops import MODERATE

_EXPONENT_IN_HIGH_WORD = 20  # the place of its lowest bit
_BIAS = 1023


def div_by_reciprocal(a: Register, b: Register, y: Register) -> Register:
    """A moderate q vouches for a too. Any other, zero included, takes the division.

    The test is on 32-bit integers, which a GPU runs up to 64 times as fast as float64.
    """
    q = a * y
    doubled = (q.view("uint64") >> 32).resized("uint32") << 1  # drops the sign
    lowest, span = (each << _EXPONENT_IN_HIGH_WORD + 1 for each in (_BIAS - MODERATE, 2 * MODERATE))
    return _corrected(a, b, y, q).unless(doubled - lowest >= span, lambda: a / b, rare=True)


def div_for_float32(a: Register, b: Register, y: Register) -> Register:
    """Needs no branch. Where the steps underflow or give NaN, q is itself a zero, an infinity or NaN in float32."""
    q = a * y
    corrected = _corrected(a, b, y, q)
    return corrected.where(corrected.math("fabs") > 2.0**-MODERATE, q)


def _corrected(a: Register, b: Register, y: Register, q: Register) -> Register:
    return (-b).math("fma", q, a).math("fma", y, q)
