"""Division through a reciprocal gives the division's own bits."""

import unittest
from fractions import Fraction
from unittest import mock

import numpy as np

from gufunc.backend import native
from tests.differential.compare import assert_same_bits
from tests.support import TARGET, build, cpu_only

ALL_ONES = 2**53 - 1
COLUMNS = 96


def quotients(a, b, wide, narrow):
    for i in range(len(a)):
        wide[i] = a[i] / b
        narrow[i] = a[i] / b


def by_other_divisors(a, window, single, out):
    for i in range(len(a)):
        out[0, i] = a[i] / min(i + 1, window)
        out[1, i] = a[i] / max(window, 20 - i)
        out[2, i] = a[i] / single
        out[3, i] = a[i] / -3


def near_midpoints(divisor):
    """The significands whose quotients by this odd one lie closest to the midpoint of two floats."""
    found = []
    for modulus in 2**53, 2**54:
        inverse = pow(divisor, -1, modulus)
        for distance in range(-15, 16, 2):
            midpoint = -distance * inverse % modulus | 2**53
            found.append((divisor * midpoint + distance) // modulus)
    return found


def hard_cases(count, seed=0):
    """Rows of dividends, and a divisor for each."""
    rng = np.random.default_rng(seed)
    odd = [*(ALL_ONES - 2 * k for k in range(8)), 2**52 + 1, *map(int, rng.integers(2**52, 2**53, count) | 1)]
    ends = [0, 5e-324, 3e-310, 2.0**-1022, 2.0**-1000, 2.0**-400, 1, 3, 2.0**400, 2.0**1023, np.inf, np.nan]
    ends = np.array([*ends, *np.nextafter(ends[2:-1], 0), 2.0**-150, 2.0**128 - 2.0**103])
    exponents = rng.choice([0, 0, 0, 100, 399, 401, 600, 970, 1020], (len(odd), COLUMNS + 1))
    scales = rng.choice([-1, 1], exponents.shape) * 2.0 ** (exponents * rng.choice([-1, 1], exponents.shape) - 52)
    significands = [[*near_midpoints(each), ALL_ONES, ALL_ONES - 1, 2**52, each] for each in odd]
    b = np.concatenate([np.array(odd, float) * scales[:, 0], ends, -ends])
    a = np.array([np.resize(row, COLUMNS) for row in significands], float) * scales[:, 1:]
    a = np.concatenate([a, np.resize([*ends, *-ends], (2 * len(ends), COLUMNS))])
    # Quotients at the midpoints of float32, subnormal and overflowing ones too.
    singles = np.frombuffer(rng.bytes(4 * len(b) * 32), np.float32).reshape(-1, 32)
    ties = (singles.astype(float) + np.nextafter(singles, np.float32(0))) / 2 * b[:, None]
    every_end = np.broadcast_to([*ends, *-ends], (len(b), 2 * len(ends)))
    return np.hstack([a, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), every_end]), b


def rounded(value, bits):
    """To the nearest float of this many bits, for a value below 4."""
    unit = Fraction(2) ** (2 - bits)
    while value and abs(value) < unit * 2 ** (bits - 1):
        unit /= 2
    return round(value / unit) * unit


class Division(unittest.TestCase):
    def setUp(self):
        self.enterContext(np.errstate(all="ignore"))

    def check_hard_cases(self, count, changed):
        f, (a, b) = build(quotients, "void(f8[:], f8, f8[:], f4[:])", "(n),()->(n),(n)"), hard_cases(count)
        self.assertEqual("reciprocal" in f.explain(a, b), changed)
        wide, narrow = f(a, b)
        assert_same_bits(wide, a / b[:, None], "float64")
        assert_same_bits(narrow, (a / b[:, None]).astype(np.float32), "float32")

    def test_midpoints_and_extremes(self):
        self.check_hard_cases(300, changed=TARGET == "cuda" or native.has_fma())

    @cpu_only
    def test_a_processor_without_fused_multiply_adds_divides(self):
        with mock.patch.object(native, "has_fma", return_value=False):
            self.check_hard_cases(10, changed=False)

    def test_divisors_that_settle_are_narrow_or_constant(self):
        f = build(by_other_divisors, "void(f8[:], i8, f4, f4[:, :])", "(n),(),()->(4,n)")
        a = hard_cases(10)[0]
        window = np.resize([7, 0, -3, 1000, 2**62 + 1], len(a))[:, None]
        single = np.resize(np.array([3, 0, -0.0, 1e-45, 3e38, np.inf, np.nan], np.float32), len(a))[:, None]
        i = np.arange(a.shape[1])
        wanted = [a / np.minimum(i + 1, window), a / np.maximum(window, 20 - i), a / single, a / -3]
        assert_same_bits(f(a, window[:, 0], single[:, 0]), np.stack(wanted, 1).astype(np.float32), "quotients")

    @cpu_only
    def test_the_formula_holds_for_every_pair_of_short_floats(self):
        for bits in range(3, 8):
            floats = [Fraction(k, 2 ** (bits - 1)) for k in range(2 ** (bits - 1), 2**bits)]
            for b in floats:
                y = rounded(1 / b, bits)
                for a in floats:
                    q = rounded(a * y, bits)
                    self.assertEqual(rounded(q + rounded(a - b * q, bits) * y, bits), rounded(a / b, bits))
