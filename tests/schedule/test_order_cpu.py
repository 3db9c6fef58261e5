"""Each of the CPU's sorts and selections, compiled, on lengths around those at which another takes over."""

import unittest

import numpy as np
from numpy.testing import assert_array_equal

from gufunc.schedule.schedule import SERIAL, Kind, Schedule
from tests.support import build, cpu_only

LENGTHS = sorted({edge + k for edge in (2, 4, 8, 16, 32, 64, 96, 128, 256, 512, 1024) for k in (-1, 0, 1)})
SPECIAL = [np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf, 1.0, -1.0]


def rows(length, dtype):
    rng, rising = np.random.default_rng(length), np.arange(length)
    noise, special = rng.standard_normal(length), rng.choice(SPECIAL, length)
    mixed, dry = np.where(rng.random(length) < 0.3, special, noise), np.maximum(noise - 0.5, 0)
    clustered = np.sign(noise) * (1 + 1e-10 * rng.random(length))  # they differ only in their last bits
    patterns = rising, -rising, rising * 0, rising % 2, np.minimum(rising, rising[::-1])
    return np.array([noise, special, mixed, dry, clustered, *patterns], dtype)


def statistics(a, counts, q, ordered, order, middle, picked):
    count = counts[0]  # from an array, so that all lengths share one program
    ordered[:count] = np.sort(a[:count])
    order[:count] = np.argsort(a[:count])
    middle[0] = np.median(a[:count])
    picked[0] = np.nanquantile(a[:count], q, method="higher")


@cpu_only
class OrderOnTheCpu(unittest.TestCase):
    def check(self, dtype, schedule, lengths):
        ufunc = build(statistics, None, "(n),(1),()->(n),(n),(),()")
        for length in lengths:
            given = rows(length, dtype)
            padded, q = np.pad(given, [(0, 0), (0, max(lengths) - length)]), np.roll(np.linspace(0, 1, 10), length)
            ordered, order, middle, picked = ufunc(padded, [length], q, schedule=schedule)
            with self.subTest(dtype=dtype, length=length), np.errstate(invalid="ignore"):
                assert_array_equal(ordered[:, :length], np.sort(given))
                bits = f"u{given.itemsize}"
                assert_array_equal(np.sort(ordered[:, :length].view(bits)), np.sort(given.view(bits)))
                assert_array_equal(order[:, :length], np.argsort(given, kind="stable"))
                assert_array_equal(middle, np.median(given, axis=1))
                for row, fraction, got in zip(given, q, picked):
                    valid = row[~np.isnan(row)]
                    assert_array_equal(got, np.quantile(valid, fraction, method="higher") if len(valid) else np.nan)

    def test_in_one_task(self):
        for dtype in "float32", "float64":
            self.check(dtype, Schedule(Kind.VECTORS), LENGTHS)

    def test_as_the_serial_schedule_has_it(self):
        self.check("float32", SERIAL, LENGTHS)

    def test_shared_among_tasks(self):
        self.check("float32", Schedule(Kind.PIECES), (1, 63, 65, 4095, 4097, 70_001))

    def test_a_rolling_median_of_rows_that_lie_side_by_side(self):
        def rolling(a, windows, out):
            for i in range(len(a)):
                out[i] = np.median(a[max(0, i - windows[0] + 1) : i + 1])

        given = np.asfortranarray(np.random.default_rng(0).integers(-9, 9, (11, 90), np.int16))
        ufunc = build(rolling, None, "(n),(1)->(n)")
        for window in 3, 70:
            wanted = [np.median(given[:, max(0, i - window + 1) : i + 1], axis=1) for i in range(90)]
            assert_array_equal(ufunc(given, [window], schedule=Schedule(Kind.TOGETHER, 4)), np.transpose(wanted))
