"""Small kernels, reduced from random ones that went wrong."""

import unittest

import numpy as np

from tests.differential.compare import Call, agree
from tests.differential.data import ROWS, awkward, labels


class Regressions(unittest.TestCase):
    def test_scratch_bins_are_read_whole_after_a_group_by(self):
        def kernel(a, label, means):
            sums, counts = np.zeros(12), np.zeros(12, np.int64)
            for i in range(len(a)):
                sums[label[i]] += a[i]
                counts[label[i]] += 1
            means[:] = sums / counts

        agree(kernel, "(n),(n)->(12)", awkward(ROWS, 64), labels(ROWS, 64), out="f8")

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

        agree(kernel, "(n)->(),()", np.array([[0, -0.0], [-0.0, 0], [1, -0.0]], np.float32), out="f8 i8")

    def test_a_product_that_overflows_wraps_before_it_is_compared(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[i] = a[i] * 1537228672809129301 >= 1

        a = labels(3, 40)
        call = Call(kernel, "(n)->(n)", [a], "b1")
        np.testing.assert_array_equal(call.by_njit(call.zeros)[0], a * 1537228672809129301 >= 1)
        call.check_schedules()
