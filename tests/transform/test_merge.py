"""Loops that meet in a temporary."""

import numpy as np

from gufunc.transform.merge import merge_loops
from tests.transform.support import PassTest, simplified


def through_a_temporary(a, out):
    t = np.empty(len(a), np.float32)
    for i in range(len(a)):
        t[i] = -a[i]
    for j in range(len(a)):
        out[j] = t[j] * t[j]


class Merge(PassTest):
    def refuses(self, kernel, is_parallel=lambda body, counter: True):
        row = simplified(kernel, "n -> n")
        self.assertEqual(merge_loops(row.body, row.buffers, is_parallel), row.body)

    def test_the_temporary_becomes_a_variable(self):
        row = simplified(through_a_temporary, "n -> n")
        expected = """
            for k in range(n.size):
                scratch.element = -a[k]
                out[k] = scratch.element * scratch.element
        """
        self.check(row, merge_loops(row.body, row.buffers, lambda body, counter: True), expected)

    def test_parallel_work_does_not_become_serial(self):
        self.refuses(through_a_temporary, lambda body, counter: len(body) > 1)

    def test_a_reader_of_another_element(self):
        def kernel(a, out):
            t = np.empty(len(a), np.float32)
            for i in range(len(a)):
                t[i] = -a[i]
            for j in range(len(a)):
                out[j] = t[len(a) - 1 - j]

        self.refuses(kernel)

    def test_a_reader_that_needs_the_total_of_the_first_loop(self):
        def kernel(a, out):
            t, total = np.empty(len(a), np.float32), 0.0
            for i in range(len(a)):
                t[i] = -a[i]
                total += a[i]
            for j in range(len(a)):
                out[j] = t[j] - total

        self.refuses(kernel)

    def test_a_reader_that_may_end_early(self):
        def kernel(a, out):
            t = np.empty(len(a), np.float32)
            for i in range(len(a)):
                t[i] = out[i] = -a[i]
            for j in range(len(a)):
                if t[j] > 0:
                    break
                out[j] = t[j] + t[j]

        self.refuses(kernel)
