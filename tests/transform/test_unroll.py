"""Short loops over a filter's state."""

import numpy as np

from gufunc.transform.unroll import unroll_state
from tests.transform.rewrites import RewriteTest


class Unroll(RewriteTest):
    def test_a_delay_line_becomes_a_recurrence(self):
        def kernel(a, out):
            z = np.zeros(3)
            for i in range(len(a)):
                y = a[i] - z[2]
                for k in range(2):
                    z[2 - k] = z[1 - k]
                z[0] = y
                out[i] = y

        self.gives("map scan", unroll_state, kernel, which=1)

    def test_a_short_loop_over_no_state(self):
        def kernel(a, out):
            for i in range(len(a)):
                for k in range(3):
                    out[i] += a[k]

        self.refuses(unroll_state, kernel)
