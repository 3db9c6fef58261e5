"""Small kernels, reduced from random ones that went wrong."""

import unittest

import numpy as np

from tests.differential.compare import SPREAD, Call, agree
from tests.differential.data import ROWS, awkward, labels
from tests.support import cpu_only, run_python

INTERLEAVED = """
from tests.differential import compare, data, test_regressions
inputs = data.awkward(11, 1027), data.finite(11, 1027), data.labels(11, 1027)
compare.agree(test_regressions.branches, "(n),(n),(n)->(),(12),(n)", *inputs, out="f4 f4 f4", cache=False)
"""


def branches(x, y, k, one, bins, row):
    n, u = len(x), x[0]
    for i in range(n):
        if (y[-1 - i] >= one[0] or (i + 1 < n and x[i + 1] > x[i])) and not abs(y[-1 - i]) >= u:
            bins[k[i // 2]] = min(bins[k[i // 2]], np.float32(1.5))
        if i + 1 < n and x[i + 1] > x[i] and y[-1 - i] == row[i // 2] and np.float32(1.5) > one[0]:
            u = max(row[0], u)


class Regressions(unittest.TestCase):
    def test_scratch_bins_are_read_whole_after_a_group_by(self):
        def kernel(a, label, means):
            sums, counts = np.zeros(12), np.zeros(12, np.int64)
            for i in range(len(a)):
                sums[label[i]] += a[i]
                counts[label[i]] += 1
            means[:] = sums / counts

        agree(
            kernel,
            "(n),(n)->(12)",
            awkward(ROWS, 64),
            labels(ROWS, 64),
            out="f8",
            verdicts="map group-by map",
            schedules=SPREAD,
        )

    def test_a_choice_between_a_value_and_zero_keeps_the_sign_of_zero(self):
        def kernel(a, out):
            x, zero = a[0], np.float32(0)
            out[0], out[1], out[2], out[3] = min(x, 0.0), min(0.0, x), max(x, 0.0), max(0.0, x)
            out[4], out[5], out[6], out[7] = min(x, zero), min(zero, x), max(x, -zero), max(-zero, x)
            out[8] = x if not 0.0 < x else 0.0
            out[9] = x if not x < 0.0 else 0.0
            out[10] = 0.0 if not x > 0.0 else x
            out[11] = -0.0 if not x <= 0.0 else x

        call = Call(kernel, "(n)->(12)", [np.array([[-0.0], [0], [1], [-1], [np.nan]], np.float32)], "f8")
        call.oracle = kernel  # plain Python: LLVM loses some of these signs in numba.njit too
        call.check()

    def test_a_minimum_seeded_with_zero_takes_a_later_negative_zero(self):
        def kernel(a, least, others):
            m, count = 0.0, 0
            for i in range(len(a)):
                m = min(a[i] * a[i // 2], m)
                count += a[i - 1] != a[0]
            least[0], others[0] = m, count

        agree(
            kernel, "(n)->(),()", np.array([[0, -0.0], [-0.0, 0], [1, -0.0]], np.float32), out="f8 i8", verdicts="fold"
        )

    def test_a_product_that_overflows_wraps_before_it_is_compared(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[i] = a[i] * 1537228672809129301 >= 1

        a = labels(3, 40)
        call = Call(kernel, "(n)->(n)", [a], "b1")
        np.testing.assert_array_equal(call.by_njit(call.zeros)[0], a * 1537228672809129301 >= 1)
        call.check_schedules()
        call.expect("map", SPREAD)

    def test_the_serial_redo_of_a_maximum_with_nan_is_not_cut_into_pieces(self):
        def kernel(a, out):
            high = a[0]
            for i in range(len(a)):
                high = max(a[i], high)
            out[0] = high

        agree(kernel, "(n)->()", awkward(ROWS, 300), out="f4", verdicts="fold", schedules=SPREAD)

    @cpu_only
    def test_llvm_prints_no_warning_for_interleaved_rows(self):
        self.assertEqual(run_python("-c", "import os; os.dup2(1, 2)\n" + INTERLEAVED), "")

    def test_a_bin_that_is_only_assigned_to_itself(self):
        def kernel(label, bins, out):
            seen = 1
            for i in range(len(label)):
                if label[i] > 1:
                    seen = bins[label[i]]
                    bins[label[i]] = bins[label[i]]
            out[0] = seen

        agree(kernel, "(n)->(12),()", labels(ROWS, 100), out="i8 i8", verdicts="serial")

    def test_a_maximum_that_is_reset_keeps_the_sign_of_a_zero(self):
        def kernel(a, out):
            highest = a[0]
            for i in range(len(a)):
                if i % 5 == 0:
                    highest = a[i - 1]
                highest = max(highest, a[i])
                out[i] = highest

        zeros = np.random.default_rng(0).choice(np.float32([0.0, -0.0, -1]), (ROWS, 100))
        agree(kernel, "(n)->(n)", zeros, out="f4", verdicts="scan")

    def test_a_counter_that_is_named_as_a_stride_is(self):
        def kernel(a, out):
            for step in range(len(a)):
                out[0] += a[step]

        agree(kernel, "(n)->(n)", awkward(ROWS, 9), out="f4", order="stepped", verdicts="fold")
