"""Which loops that sort are maps, once each iteration has temporaries of its own."""

import unittest

import numpy as np

from gufunc.analysis.lines import line_loops
from tests.support import cpu_only
from tests.transform.support import prepared


def is_spread(kernel, layout):
    row = prepared(kernel, layout)
    return bool(line_loops(row.body, row.buffers, row.facts))


@cpu_only
class LineLoops(unittest.TestCase):
    def test_lines_that_are_sorted_in_place(self):
        def kernel(a):
            a.sort(axis=1)

        self.assertTrue(is_spread(kernel, "mn ->"))

    def test_a_quantile_that_may_be_out_of_range(self):
        def kernel(a, q, out):
            out[:] = np.quantile(a, q, axis=0)

        self.assertTrue(is_spread(kernel, "mn - -> n"))

    def test_a_window_that_reads_earlier_results(self):
        def kernel(a):
            for i in range(1, len(a) - 1):
                a[i] = np.median(a[i - 1 : i + 2])

        self.assertFalse(is_spread(kernel, "n ->"))

    def test_a_running_value(self):
        def kernel(a, out):
            level = 0.0
            for i in range(len(a)):
                level = out[i] = np.median(a[i] + level)

        self.assertFalse(is_spread(kernel, "mn -> m"))

    def test_a_sorted_line_that_outlives_its_iteration(self):
        def kept(a, out):
            line = np.sort(a[0])
            for i in range(len(a)):
                out[i] = line[0]
                line = np.sort(a[i])

        def last(a, out):
            order = np.argsort(a[0])
            for i in range(len(a)):
                order = np.argsort(a[i])
            out[0] = order[0]

        for kernel in kept, last:
            self.assertFalse(is_spread(kernel, "mn -> m"))

    def test_a_temporary_that_is_only_partly_renewed(self):
        def kernel(a, out):
            window = np.zeros(3)
            for i in range(len(a)):
                window[i % 3] = a[i]
                out[i] = np.median(window)

        self.assertFalse(is_spread(kernel, "n -> n"))
