"""Loads that all iterations share."""

from gufunc.ir import walk
from gufunc.transform.hoist import hoist_loads
from tests.transform.rewrites import RewriteTest


class Hoist(RewriteTest):
    def test_a_load_that_only_its_guard_kept_in_bounds(self):
        def kernel(a, taps, w, out):
            for i in range(len(a)):
                out[i] = a[i] * taps[w + 7] if w < 6 else 0

        row, body = self.rewritten(hoist_loads, kernel, "n n - -> n", "f4 f4 i8 f4")
        self.check(row, body)
        self.assertEqual(walk.read(next(walk.loops(body)).body), {"a"})

    def test_an_array_that_the_loop_changes(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[i] = a[i] + out[3]

        self.refuses(hoist_loads, kernel)
