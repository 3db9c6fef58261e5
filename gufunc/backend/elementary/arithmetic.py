"""The steps that the elementary functions share: polynomials, rounding to integers, and the fields of a float."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from gufunc.backend.values import Register

# log(2) in two parts, by the width of the float. The first has so few bits that its product with an exponent is exact.
LN2 = {
    32: (float.fromhex("0x1.62e4p-1"), float.fromhex("0x1.7f7d1cp-20")),
    64: (float.fromhex("0x1.62e42fefa38p-1"), float.fromhex("0x1.ef35793c7673p-45")),
}


def multiply_add(a: Register, b: Register | float, c: Register | float) -> Register:
    """Fused if the processor can do so."""
    return a.math("fma", a.like(b), a.like(c)) if a.flavour.has_fma else a * b + c


def polynomial(x: Register, by_width: Mapping[int, Sequence[float]]) -> Register:
    """Horner's rule in x**2 over pairs of terms, which halves its latency."""
    coefficients = [x.like(each) for each in by_width[x.bits]]
    pairs = [multiply_add(x, odd, even) for even, odd in zip(coefficients[::2], coefficients[1::2])]
    if len(coefficients) % 2:
        pairs.append(coefficients[-1])
    square, total = x * x, pairs.pop()
    for pair in reversed(pairs):
        total = multiply_add(total, square, pair)
    return total


def nearest_integer(x: Register, factor: float, offset: int = 0) -> tuple[Register, Register]:
    """The integer nearest to `x * factor`: as a float, and plus `offset` in the low bits of a word.

    A sum that is so large that its last bit is worth one does the rounding. It needs no conversion, which AVX2 lacks
    between float64 and int64, and which LLVM makes poison of a NaN.
    """
    rounder = 1.5 * 2 ** fraction_bits(x) + offset
    shifted = multiply_add(x, factor, rounder)
    return shifted - rounder, word(shifted)


def word(x: Register) -> Register:
    return x.view(f"uint{x.bits}")


def fraction_bits(x: Register) -> int:
    return int(np.finfo(x.dtype).nmant)


def exponent_bias(x: Register) -> int:
    return int(np.finfo(x.dtype).maxexp) - 1


def clamp(x: Register, lowest: float, highest: float) -> Register:
    """Keeps a NaN."""
    x = x.unless(x < lowest, lowest)
    return x.unless(x > highest, highest)
