"""Only the iterations that may do something run."""

import numpy as np

from gufunc.schedule.schedule import Kind, Schedule
from tests.transform.support import PassTest, lowered

LENGTH = 75  # two rounds, and a third that overlaps the second


def first_rise(a, out):
    for i in range(len(a) - 1):
        if a[i] > 0 and a[i + 1] >= 0:
            out[0] = i
            return


def last_positive(a, out):
    i = len(a) - 1
    while i >= 0 and not a[i] > 0:
        i -= 1
    out[0] = i


def third_positive(a, out):
    count = 0
    for i in range(len(a)):
        if a[i] > 0:
            count += 1
            if count == 3:
                out[0] = i
                break


def peaks(a, out):
    count = 0
    for i in range(len(a)):
        if a[i] > 0 and count < 70 and a[i] >= a[i - 1]:
            out[count] = i
            count += 1


def carried_to_the_end(a, out):
    """`last` matters to no iteration of the steady range, but to those after it."""
    last = np.float32(0)
    for i in range(len(a)):
        if i < len(a) - 2:
            last = a[i] + np.float32(i)
        if a[i] > 0:
            out[int(a[i])] += last


class Sift(PassTest):
    def checked(self, kernel, layout):
        """A row for each of the places at which rounds begin and end, one without a hit, and one of nothing else."""
        row = lowered(kernel, layout, rows=9, n=LENGTH)
        operands = row.operands()
        operands[0][:] = 0
        for number, place in enumerate((0, 31, 32, 43, 64, LENGTH - 2, LENGTH - 1)):
            operands[0][number, place::5] = 1
        operands[0][-1] = 1
        return self.check_on_cpu(row, Schedule(Kind.VECTORS), operands)

    def test_searches_go_in_rounds_in_both_directions(self):
        for kernel in first_rise, last_positive, third_positive:
            with self.subTest(kernel.__name__):
                self.assertIn("vector for lane' in range(32)", self.checked(kernel, "n -> -"))

    def test_a_compaction_tests_a_batch_of_rounds_ahead(self):
        self.assertIn("batch", self.checked(peaks, "n -> n"))

    def test_an_iteration_that_always_acts_is_not_sifted(self):
        def with_a_map(a, out):
            out[:] = 0
            carried_to_the_end(a, out)

        self.assertNotIn("bits", self.checked(with_a_map, "n -> n"))

    def test_a_test_of_what_the_loop_stores_is_not_run_ahead(self):
        def kernel(a, out):
            out[:] = a
            for i in range(len(a) - 9):
                if out[i] > 0:
                    out[i + 7] = -out[i + 7]

        self.assertNotIn("bits", self.checked(kernel, "n -> n"))
