"""Regrouping and fusing may move rounding errors, and must add no overflow, underflow or NaN."""

import math
import unittest

import numpy as np

from tests.differential import wild
from tests.differential.compare import Call, agree
from tests.differential.data import to_host
from tests.support import build, cuda_only, emulator_only

ROWS = len(wild.FLAVOURS)


def products(a, whole, running):
    p, q = 1.0, 1e-200
    for i in range(len(a)):
        p = p * a[i] * a[-1 - i]
    for i in range(len(a)):
        q *= a[i]
        running[i] = q
    whole[0] = p


def decay(a, start, out, last):
    s = start
    for i in range(len(a)):
        out[i] = s
        s = a[i] if i % 700 == 600 else 0.25 * s + a[i]
    last[0] = s


def statistics(a, smooth, spread):
    level, mean, squares, count = a[2], 0.0, 0.0, 0
    for i in range(len(a)):
        if not np.isnan(a[i]):
            level += 0.3 * (a[i] - level)
            count += 1
            delta = a[i] - mean
            mean += delta / count
            squares += delta * (a[i] - mean)
        smooth[i] = level
    spread[0] = squares


class Regrouping(unittest.TestCase):
    def test_products_whose_parts_leave_the_range(self):
        agree(
            products,
            "(n)->(),(n)",
            wild.rows(ROWS, 1000),
            out="f8 f8",
            verdicts="fold scan",
            same=wild.assert_same_kind,
        )

    def test_a_recurrence_from_any_incoming_state(self):
        starts = np.array([np.nan, np.inf, 1e300, 1e-300, 0, 1])[:, None]
        agree(
            decay,
            "(n),()->(n),()",
            wild.rows(ROWS, 1000),
            starts,
            out="f8 f8",
            verdicts="scan",
            same=wild.assert_same_kind,
        )

    def test_a_constant_row_stays_exactly_constant(self):
        rows = np.repeat([[0.1], [1e9 / 7], [-3.3]], 3001, axis=1)
        rows[1:, :2] = rows[1:, 100::7] = np.nan
        agree(statistics, "(n)->(n),()", rows, out="f8 f8", verdicts="scan")

    def test_a_row_that_only_begins_as_a_constant_one_loses_no_digits(self):
        rows = wild.rows(ROWS, 3001)[:1] * np.where(np.arange(3001) < 40, 0, 1)
        rows[:, :40] = 1e25
        Call(statistics, "(n)->(n),()", [np.repeat(rows, 9, axis=0)], "f8 f8", same=wild.assert_same_kind).check()

    @emulator_only
    def test_tame_rows_are_not_redone(self):
        import softgpu

        rows = np.stack([wild.rows(1, 3001)[0], np.ones(3001), np.arange(3001) % 1000 != 900] * 3)
        for kernel, layout, inputs in [
            (lambda a: a.prod(), "(n)->()", [rows]),
            (decay, "(n),()->(n),()", [rows, 1.0]),
            (statistics, "(n)->(n),()", [rows]),
        ]:
            with self.subTest(kernel.__name__), softgpu.count() as counts:
                build(kernel, None, layout)(*inputs)
            self.assertLess(counts.longest_thread, 15_000)


def differences(a, b, leg, total):
    for i in range(len(a)):
        leg[i] = math.sqrt(a[i] * a[i] - b[i] * b[i])
        total[0] += a[i] * a[i]
        total[0] -= b[i] * b[i]


class Fusing(unittest.TestCase):
    def test_equal_products_cancel_exactly(self):
        x = np.random.default_rng(0).random((40, 100))
        leg, total = map(to_host, build(differences, None, "(n),(n)->(n),()")(x, x.copy()))
        self.assertFalse(leg.any() or total.any())

    @cuda_only
    def test_only_a_sum_is_fused_unless_mathematics_is_fast(self):
        def kernel(a, out):
            s = 0.0
            for i in range(len(a)):
                s += a[i] * a[i]
            for i in range(len(a)):
                out[i] = a[i] * s + 1

        def fused(**options):
            lines = build(kernel, None, "(n)->(n)", **options).explain(np.ones((4, 3))).splitlines()
            return {line.split()[0][0] for line in lines if "fma(" in line}

        self.assertEqual([fused(strict=True), fused(), fused(fastmath=True)], [set(), {"s"}, {"s", "o"}])
