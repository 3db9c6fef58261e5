"""A loop of independent iterations moves inside the loops of its body."""

from dataclasses import replace

import numpy as np

from gufunc.ir.nodes import For
from gufunc.transform.jam import Jam, can_jam
from tests.transform.support import PassTest, prepared


class Jamming(PassTest):
    def jammed(self, kernel, expected=None):
        """Whether every inner loop could be entered."""
        row = prepared(kernel, "mn -> m", m=4, n=7)
        (outer,) = (statement for statement in row.body if isinstance(statement, For))
        self.check(row, Jam(replace(outer, body=()), 4, (), row.memory).run(outer.body), expected)
        return can_jam(outer.body, outer.counter)

    def test_only_what_crosses_an_inner_loop_gets_an_array(self):
        def kernel(a, out):
            for i in range(a.shape[0]):
                s = np.float32(0)
                for j in range(a.shape[1]):
                    x = a[i, j]
                    s += x * x
                out[i] = s

        expected = """
            for k in range(4):
                s = f32(0.0)
                s'[k] = s
            for k_1 in range(n.size):
                for k in range(4):
                    s = s'[k]
                    x = a[k, k_1]
                    s = s + x * x
                    s'[k] = s
            for k in range(4):
                s = s'[k]
                out[k] = s
        """
        self.assertTrue(self.jammed(kernel, expected))

    def test_a_loop_whose_length_differs_between_lanes_is_not_entered(self):
        def kernel(a, out):
            for i in range(a.shape[0]):
                for j in range(i):
                    out[i] += a[j, j]

        self.assertFalse(self.jammed(kernel))

    def test_a_loop_that_may_end_early_is_not_entered(self):
        def kernel(a, out):
            for i in range(a.shape[0]):
                for j in range(a.shape[1]):
                    if a[i, j] > 2:
                        break
                    out[i] = a[i, j]

        self.assertFalse(self.jammed(kernel))
