"""Rows in the lanes of vectors, with their elements transposed."""

import numpy as np

from gufunc.schedule.schedule import Kind, Schedule
from tests.transform.support import PassTest, lowered

LOCKSTEP = Schedule(Kind.LOCKSTEP, 8)


class Lockstep(PassTest):
    def checked(self, kernel, layout="n -> n", dtypes=None):
        return self.check_on_cpu(lowered(kernel, layout, dtypes, rows=9, n=21), LOCKSTEP)

    def test_a_moving_sum_turns_each_of_its_streams(self):
        def kernel(a, out):
            total = 0.0
            for i in range(len(a)):
                total += a[i]
                if i >= 3:
                    total -= a[i - 3]
                out[i] = total

        self.assertEqual(self.checked(kernel).count("transposed"), 3)

    def test_backwards_an_element_that_is_not_stored_keeps_its_value(self):
        def kernel(a, out):
            last = np.float32(0)
            for i in range(len(a) - 1, -1, -1):
                if np.isnan(a[i]):
                    out[i] = last
                else:
                    last = a[i]

        self.assertEqual(self.checked(kernel).count("by -8"), 3)

    def test_a_strided_stream_is_copied_by_element(self):
        def kernel(a, out):
            total = 0
            for i in range(len(a) // 2):
                total += a[2 * i]
                out[i] = total

        self.assertEqual(self.checked(kernel, dtypes="i2 i8").count("transposed"), 1)

    def test_steps_that_may_meet_in_an_element_are_refused(self):
        def lagging(a, out):
            for i in range(5, len(a)):
                out[i] = out[i - 5] * a[i]

        def compacting(a, out):
            count = 0
            for x in a:
                if x > 0:
                    out[count] = x
                    count += 1

        for kernel in lagging, compacting:
            with self.subTest(kernel.__name__), self.assertRaisesRegex(ValueError, "does not apply"):
                self.checked(kernel)
