"""Integers that are uniform in a range."""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend.library.checks import unsupported
from gufunc.frontend.library.random.bits import drop_spare_bits, next_bits, next_half, next_word
from gufunc.frontend.library.random.methods import draws, method, refuse
from gufunc.frontend.library.random.state import high_product

_ONE = np.uint64(1)
_LARGEST_HALF, _LARGEST_WORD = np.uint64(2**32 - 1), np.uint64(2**64 - 1)


@method
def integers(
    rng: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
) -> Any:
    whole = np.dtype(dtype)
    if whole.kind not in "biu":
        unsupported("a generator's `integers` takes an integer or bool dtype")
    first, end = (np.int64(0), _bound(low)) if high is None else (_bound(low), _bound(high))
    drop_spare_bits(rng)
    drawn = draws(_between, rng, size, first, end, bool(endpoint), whole)
    is_pythons = int is dtype  # in this order, since a kernel takes `np.int64 is int` for a test of dtypes
    return whole.type(drawn) if size is None and np.ndim(drawn) == 0 and not is_pythons else drawn


def _bound(value: Any) -> Any:
    """As an int64, or as a uint64 if it is one."""
    given = np.asarray(value).dtype
    if given.kind == "f":
        refuse(~(np.abs(value) < 2.0**63), "a bound that is a float must be less than 2**63")
    return np.uint64(value) if given == np.uint64 else np.int64(value)


def _below(p: Any, q: Any) -> Any:
    """`p < q` by value. The operator compares an int64 and a uint64 as floats."""
    if p.dtype == q.dtype:
        return p < q
    return (p < 0 or np.uint64(p) < q) if p.dtype.kind == "i" else (q > 0 and p < np.uint64(q))


def _between(rng: Any, first: Any, end: Any, closed: Any, whole: Any) -> Any:
    """NumPy checks the bounds only if it draws."""
    width = 1 if whole.kind == "b" else 8 * whole.itemsize
    last = end - end.dtype.type(not closed)
    refuse(_below(end, first) if closed else not _below(first, end), "low >= high, so there is no integer to draw")
    if whole.kind != "i" or width < 64:
        refuse(_below(first, np.int64(-1 << width - 1 if whole.kind == "i" else 0)), "low is out of bounds for dtype")
    if width < 64 or (whole.kind == "i" and end.dtype.kind == "u"):
        most = np.int64(_LARGEST_WORD >> 64 - width + (whole.kind == "i"))
        refuse(end != 0 and _below(most, last), "high is out of bounds for dtype")
    return whole.type(np.uint64(first) + up_to(rng, np.uint64(last) - np.uint64(first), width))


def up_to(rng: Any, most: Any, width: int = 64) -> Any:
    """Uniform from 0 to `most`, a uint64 that fits in `width` bits.

    Lemire's method: the upper half of random bits times the count, unless the lower half shows a surplus case.
    """
    if not most:
        return most
    if width == 64 and most > _LARGEST_HALF:
        return _up_to_in_words(rng, most)
    width = min(width, 32)
    count, mask = most + _ONE, (_ONE << width) - _ONE
    while True:
        product = next_bits(rng, width) * count
        if product & mask >= count or product & mask >= (mask - most) % count:
            return product >> width


def _up_to_in_words(rng: Any, most: Any) -> Any:
    count = most + _ONE
    while True:
        word = next_word(rng)
        if not count:
            return word
        if word * count >= count or word * count >= (_LARGEST_WORD - most) % count:
            return high_product(word, count)


def masked_up_to(rng: Any, most: int) -> Any:
    """Uniform from 0 to a positive `most`, by drawing as many bits as it has until they are in range."""
    mask = most | most >> 1
    mask |= mask >> 2
    mask |= mask >> 4
    mask |= mask >> 8
    mask |= mask >> 16
    mask |= mask >> 32
    while True:
        value = np.int64(next_word(rng) if most >> 32 else next_half(rng)) & mask
        if value <= most:
            return value
