"""Every kind of fold, on rows of every scale and in every order of memory."""

import unittest

import numpy as np

from tests.differential.compare import SPREAD, Call, agree
from tests.differential.data import ROWS, awkward, labels


def float_folds(a, kept, values, places):
    total, product, last = -0.0, 2.0, 7.0
    high, low = np.float32(-1), np.float32(np.inf)
    count, first_high, last_low = 0, -1, -1
    for i in range(len(a)):
        total += a[i]
        kept[0] -= a[i]
        product *= -1.0 if a[i] < 0 else 1.0
        if not np.isnan(a[i]):
            count += 1
            last = a[i]
        if a[i] > high:
            high, first_high = a[i], i
        if a[i] <= low:
            low, last_low = a[i], i
    values[0], values[1], values[2], values[3], values[4] = total, product, last, high, low
    places[0], places[1], places[2] = count, first_high, last_low


def two_passes(a, out, where):
    n = len(a)
    best, total, at = np.float32(-9), 0.0, -1
    for i in range(n):
        if a[i] > best:
            best, at = a[i], i
    for i in range(n):
        out[i] = a[i] - best
        total += out[i]
    for i in range(n):
        out[i] /= total
    where[0] = at * at + n * n


class Kinds(unittest.TestCase):
    def test_float_folds_share_a_loop(self):
        call = Call(float_folds, "(n)->(),(5),(3)", [awkward(3 * ROWS, 300)], "f4 f8 i8")
        call.check_schedules()
        call.expect("fold", SPREAD, default={"cpu": "vectors", "cuda": "lanes"})

    def test_integer_folds_wrap_and_share_a_loop(self):
        def kernel(a, narrow, out):
            product, both, either, parity, least = 3, -1, 64, 5, 99
            some, every = False, True
            for i in range(len(a)):
                narrow[0] += a[i]
                product *= 2 * a[i] + 1
                both &= ~a[i]
                either |= a[i]
                parity ^= a[i] * i
                least = min(least, a[i] - i)
                some = some or a[i] * i == 11 * 99
                every = every and a[i] * i != 11 * 98
            out[0], out[1], out[2], out[3], out[4], out[5], out[6] = product, both, either, parity, least, some, every

        agree(
            kernel,
            "(n)->(),(7)",
            labels(60, 101, dtype=np.int32),
            out="i1 i8",
            order="F",
            verdicts="fold",
            schedules=SPREAD,
        )

    def test_extremes_treat_nan_and_zeros_as_their_spelling_does(self):
        def kernel(a, out):
            sticks = restarts = propagates = late = a[0]
            for i in range(1, len(a)):
                sticks = max(sticks, a[i])
                restarts = max(a[i], restarts)
                propagates = np.minimum(propagates, a[i])
                if a[i] >= late:
                    late = a[i]
            out[0], out[1], out[2], out[3] = sticks, restarts, propagates + 0.0, late

        agree(
            kernel, "(n)->(4)", awkward(3 * ROWS, 100), out="f4", order="unaligned", verdicts="fold", schedules=SPREAD
        )

    def test_indices_beside_an_extreme_survive_an_overlapping_last_strip(self):
        def kernel(a, skip, out):
            high, low = np.float32(-1), np.float32(9)
            first, mirrored, last, label, valid = -5, -6, -7, -8, -9
            for i in range(skip + 3, len(a)):
                if a[i] > high:
                    high, first, mirrored = a[i], i, len(a) - 2 * i
                if a[i] <= low:
                    low, last, label = a[i], i + skip, int(a[i] > 0)
                if not np.isnan(a[i]):
                    valid = i
            out[0], out[1], out[2], out[3], out[4] = first, mirrored, last, label, valid

        agree(
            kernel, "(n),()->(5)", awkward(3 * ROWS, 300), labels(3 * ROWS), out="i8", verdicts="fold", schedules=SPREAD
        )

        def from_one(a, out):
            best, where = a[0], 0
            for i in range(1, len(a)):
                if a[i] >= best:
                    best, where = a[i], 3 * i
            out[0] = where

        agree(from_one, "(n)->()", awkward(3 * ROWS, 300), out="i8", verdicts="fold", schedules=SPREAD)


class Lengths(unittest.TestCase):
    def test_passes_on_rows_above_130_000(self):
        agree(two_passes, "(n)->(n),()", awkward(2, 131_075), out="f4 i8", verdicts="fold fold map", schedules=SPREAD)

    def test_default_schedule_at_every_scale(self):
        for rows, length, order, cpu, cuda in [
            (67, 0, "C", "serial", "serial"),
            (67, 1, "C", "serial", "serial"),
            (300, 3, "C", "vectors", "staged"),
            (67, 16, "unaligned", "vectors", "staged"),
            (300, 33, "F", "together", "serial"),
            (ROWS, 1024, "C", "vectors", "lanes"),
            (ROWS, 1027, "reversed", "vectors", "chunks"),
            (ROWS, 9000, "unaligned", "vectors", "lanes"),
            (3, 140_000, "F", "vectors", "chunks"),
        ]:
            with self.subTest(rows=rows, length=length, order=order):
                call = Call(two_passes, "(n)->(n),()", [awkward(rows, length)], "f4 i8", order)
                call.check()
                call.expect("fold fold map" if length > 1 else "", default={"cpu": cpu, "cuda": cuda})
