"""O'Neill's PCG64: a linear congruence of 128 bits, whose halves are folded into one and rotated."""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend.library.random.state import get, high_product, put

_FACTOR_HIGH, _FACTOR_LOW = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)

# Stands above the spare bits, and so tells how many are left.
_MARK = np.uint64(1 << 32)


def advance(rng: Any) -> None:
    high, low, step = get(rng, "high"), get(rng, "low"), get(rng, "step_low")
    new_low = low * _FACTOR_LOW + step
    added = high_product(low, _FACTOR_LOW) + low * _FACTOR_HIGH + get(rng, "step_high") + np.uint64(new_low < step)
    put(rng, high=high * _FACTOR_LOW + added, low=new_low)


def next_word(rng: Any) -> Any:
    """64 bits."""
    advance(rng)
    high = get(rng, "high")
    folded, turn = high ^ get(rng, "low"), high >> 58
    return folded >> turn | folded << (-turn & np.uint64(63))


def next_half(rng: Any) -> Any:
    """32 bits, as a uint64. A word serves twice, its lower half first, whatever else is drawn in between."""
    bits = get(rng, "spare_half")
    put(rng, spare_half=0)
    if not bits:
        bits = next_word(rng)
        put(rng, spare_half=_MARK | bits >> 32)
    return np.uint64(np.uint32(bits))


def next_bits(rng: Any, width: int) -> Any:
    """1, 8, 16 or 32 bits, as a uint64. Half a word serves several times, from its lowest bits up."""
    if width == 32:
        return next_half(rng)
    bits = get(rng, "spare_bits")
    if bits <= np.uint64(1):
        bits = _MARK | next_half(rng)
    put(rng, spare_bits=bits >> width)
    return bits & np.uint64((1 << width) - 1)


def drop_spare_bits(rng: Any) -> None:
    """What `next_bits` has left over does not outlast a call of a method."""
    put(rng, spare_bits=0)


def next_fraction(rng: Any, dtype: Any = np.float64) -> Any:
    """Uniform on [0, 1)."""
    if dtype == np.float32:
        return np.float32(np.int64(next_half(rng) >> 8)) * np.float32(1 / (1 << 24))
    return np.float64(np.int64(next_word(rng) >> 11)) * (1 / (1 << 53))


def positive_fraction(rng: Any) -> Any:
    """Uniform on (0, 1)."""
    while True:
        u = next_fraction(rng)
        if u > 0:
            return u
